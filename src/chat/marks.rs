//! The marks that a model puts around its thinking, and how they are found.
//!
//! As in llama.cpp, the families with a form of their own are known by a sign in their template, and any other
//! template is made to write a turn with thinking, to see what it puts around it.

use serde_json::json;

use super::{Template, message};
use crate::record::{JsonObject, Marks};
use crate::text::pattern;

struct Family {
    /// The text by which a template shows that it is of this family.
    sign: &'static str,
    open: &'static str,
    close: &'static str,
    header_end: &'static str,
    closer: &'static str,
    answer_open: &'static str,
    answer_close: &'static str,
}

const fn family(
    sign: &'static str,
    open: &'static str,
    close: &'static str,
    closer: &'static str,
) -> Family {
    Family {
        sign,
        open,
        close,
        header_end: "",
        closer,
        answer_open: "",
        answer_close: "",
    }
}

const USUAL: Family = family("</think>", "<think>", "</think>", "\n</think>\n\n");
const COHERE: Family = family(
    "<|END_THINKING|>",
    "<|START_THINKING|>",
    "<|END_THINKING|>",
    "<|END_THINKING|>",
);

/// Where thinking and answer are messages of their own, `close` is the start of the answer's, since a reply may have
/// only that one. The more specific signs come first.
const FAMILIES: &[Family] = &[
    // gpt-oss
    Family {
        header_end: "<|message|>",
        ..family(
            "<|channel|>",
            "<|channel|>analysis<|message|>",
            "<|channel|>final",
            "<|end|><|start|>assistant<|channel|>final<|message|>",
        )
    },
    // Muse
    family(
        "to=self<|message|>",
        " to=self<|message|>",
        "to=user<|message|>",
        "<|eom|><|start|>assistant to=user<|message|>",
    ),
    // Solar
    family(
        "<|begin|>assistant<|think|>",
        "<|think|>",
        "<|content|>",
        "<|end|><|begin|>assistant<|content|>",
    ),
    // Kimi K3
    Family {
        answer_close: "<|close|>response",
        ..family(
            "open_tag('think'",
            "<|open|>think<|sep|>",
            "<|open|>response<|sep|>",
            "<|close|>think<|sep|><|open|>response<|sep|>",
        )
    },
    // Apriel
    Family {
        answer_close: "[END FINAL RESPONSE]",
        ..family(
            "[BEGIN FINAL RESPONSE]",
            "Here are my reasoning steps:",
            "[BEGIN FINAL RESPONSE]",
            "\n[BEGIN FINAL RESPONSE]\n",
        )
    },
    // Apertus
    family(
        "<|inner_prefix|>",
        "<|inner_prefix|>",
        "<|inner_suffix|>",
        "<|inner_suffix|>",
    ),
    // Gemma 4
    family(
        "<channel|>",
        "<|channel>thought",
        "<channel|>",
        "\n<channel|>",
    ),
    Family {
        sign: "<|END_TEXT|>",
        answer_open: "<|START_TEXT|>",
        answer_close: "<|END_TEXT|>",
        ..COHERE
    },
    Family {
        answer_open: "<|START_RESPONSE|>",
        answer_close: "<|END_RESPONSE|>",
        ..COHERE
    },
    family("[THINK]", "[THINK]", "[/THINK]", "[/THINK]"),
    family(
        "<seed:think>",
        "<seed:think>",
        "</seed:think>",
        "</seed:think>",
    ),
    family(
        "<mm:think>",
        "<mm:think>",
        "</mm:think>",
        "\n</mm:think>\n\n",
    ),
    // Granite 3
    Family {
        sign: "<response></response>",
        answer_open: "<response>",
        answer_close: "</response>",
        ..USUAL
    },
    USUAL,
    Family {
        sign: "<think>",
        ..USUAL
    },
];

impl Family {
    fn marks(&self) -> Marks {
        Marks {
            open: self.open.to_owned(),
            close: self.close.to_owned(),
            header_end: self.header_end.to_owned(),
            closer: self.closer.to_owned(),
            answer_open: self.answer_open.to_owned(),
            answer_close: self.answer_close.to_owned(),
        }
    }
}

impl Default for Marks {
    fn default() -> Self {
        USUAL.marks()
    }
}

impl Marks {
    pub fn between(open: &str, close: &str) -> Marks {
        let closer = close.to_owned();
        Marks {
            open: open.trim().to_owned(),
            close: close.trim().to_owned(),
            closer,
            ..Marks::default()
        }
    }

    /// None for a template that shows no sign of thinking.
    pub fn of_template(template: &Template, vars: &JsonObject) -> Option<Marks> {
        let known = FAMILIES
            .iter()
            .find(|family| template.source.contains(family.sign));
        known
            .map(Family::marks)
            .or_else(|| Marks::as_written_by(template, vars))
    }

    fn as_written_by(template: &Template, vars: &JsonObject) -> Option<Marks> {
        const THOUGHT: &str = "probe-of-a-thought";
        const ANSWER: &str = "probe-of-an-answer";
        let mut vars = vars.clone();
        vars.extend(["enable_thinking", "thinking"].map(|switch| (switch.to_owned(), json!(true))));

        let question = message("user", "Hello");
        let prompt = template
            .render(std::slice::from_ref(&question), &vars)
            .ok()?;

        vars.insert("add_generation_prompt".to_owned(), json!(false));
        let turn = json!({
            "role": "assistant",
            "content": ANSWER,
            "reasoning_content": THOUGHT,
            "reasoning": THOUGHT,
            "thinking": THOUGHT,
        });
        let exchange = template.render(&[question, turn], &vars).ok()?;
        let (before, after) = exchange.split_once(THOUGHT)?;
        let (closer, _) = after
            .split_once(ANSWER)
            .filter(|(closer, _)| !closer.trim().is_empty())?;

        // Either the model writes the opening mark, or it is the last thing in the prompt.
        let written = before
            .strip_prefix(prompt.as_str())
            .filter(|rest| !rest.trim().is_empty());
        let last_mark = || {
            Some(
                pattern!(r"(?:<[^<>]+>|\[[^\[\]]+\]|[^\n<>\[\]]+)\z")
                    .find(before.trim_end())?
                    .as_str(),
            )
        };

        Some(Marks::between(written.or_else(last_mark)?, closer))
    }

    /// The marks in a whole reply from a model whose template is unknown.
    pub fn of_reply(text: &str) -> Marks {
        // Tags such as `<response>` may be what was asked for, so only a template makes them marks.
        let families = || FAMILIES.iter().filter(|family| family.open != USUAL.open);
        let is_shown = |family: &&Family| {
            text.contains(family.close) || text.trim_start().starts_with(family.open.trim())
        };
        let is_wrapped =
            |family: &&Family| !family.answer_open.is_empty() && text.contains(family.answer_open);
        let known = families()
            .find(is_wrapped)
            .or_else(|| families().find(is_shown));

        let tagged = || {
            let found = pattern!(r"\A\s*<((?:\w+:)?think(?::\w+)?)>|</((?:\w+:)?think(?::\w+)?)>")
                .captures(text)?;
            let tag = found.get(1).or(found.get(2))?.as_str();
            Some(Marks::between(&format!("<{tag}>"), &format!("</{tag}>")))
        };
        known.map(Family::marks).or_else(tagged).unwrap_or_default()
    }

    pub fn is_opened_by(&self, prompt: &str) -> bool {
        prompt.trim_end().ends_with(&self.open) && !self.is_closed_by(prompt)
    }

    pub fn is_closed_by(&self, prompt: &str) -> bool {
        prompt
            .trim_end()
            .ends_with(&format!("{}{}", self.close, self.header_end))
    }

    /// What ends the thinking's own message, where it has one.
    pub fn turn_end(&self) -> &str {
        self.closer
            .split_once(&self.close)
            .map_or("", |(before, _)| before.trim())
    }

    /// Whether the model thinks unless it is stopped, whatever the template's variables say.
    pub fn has_no_switch(&self) -> bool {
        !self.turn_end().is_empty() || self.answer_close == "[END FINAL RESPONSE]"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::PINNED_DATE;

    fn marks_of(turn: &str, start: &str) -> Option<(String, String)> {
        let source = format!(
            "{{% for m in messages %}}<{{{{ m.role }}}}>{{% if m.role == 'assistant' %}}{turn}{{% endif %}}\
             {{{{ m.content }}}}<end>{{% endfor %}}{{% if add_generation_prompt %}}<assistant>{start}{{% endif %}}"
        );
        let template = Template::new(source, "m", PINNED_DATE).unwrap();
        Marks::of_template(&template, &JsonObject::new()).map(|marks| (marks.open, marks.close))
    }

    #[test]
    fn marks_that_no_family_has_are_read_off_the_template() {
        let pair = |open: &str, close: &str| Some((open.to_owned(), close.to_owned()));
        assert_eq!(
            marks_of("<hm>\n{{ m.reasoning_content }}\n</hm>\n", ""),
            pair("<hm>", "</hm>")
        );
        assert_eq!(
            marks_of("[MUSE]{{ m.thinking }}[SAY]", "[MUSE]"),
            pair("[MUSE]", "[SAY]")
        );
        assert_eq!(
            marks_of("Notes:\n{{ m.reasoning }}\nVerdict: ", "Notes:\n"),
            pair("Notes:", "Verdict:")
        );
        assert_eq!(marks_of("", ""), None);
    }
}
