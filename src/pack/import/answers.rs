//! Chooses the check that suits a column of answers, and writes it for each case.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::choices::CheckKind;
use super::draft::Draft;
use super::numbers::{Notation, is_code};
use super::{names, options};
use crate::check::answer::marks::{self, Kind};
use crate::check::answer::numeral::Number;
use crate::check::answer::option::{index_of, letter};
use crate::check::answer::phrase::{bare, occurs};
use crate::check::{choice, exact, math};
use crate::input::grid::{Cell, Grid, Origin};
use crate::text::{excerpt, join, pattern, plain};

const MOST_LABELS: usize = 200;
/// With this many cases for each, answers are classes and not facts that happen to repeat.
const CASES_FOR_A_LABEL: usize = 3;

pub const FOR_CHOICE: &str =
    "End your reply with the letter of the right option, in the form \"Answer: X\".";
const FOR_SHORT_ANSWER: &str = "Reply with the answer alone.";
const FOR_MATH: &str = "Put your final answer in \\boxed{}.";

/// One case's expected answer.
struct Answer {
    cell: Cell,
    /// With the cell's own text first.
    accepted: Vec<String>,
    /// It was the `\boxed{}` of a worked solution.
    was_boxed: bool,
}

/// The items of a list, of SQuAD's `{"text": [...]}`, or of TriviaQA's `{"value": ..., "aliases": [...]}`.
fn alternatives(cell: &Cell) -> Option<Vec<String>> {
    let items = match cell.structure()? {
        Value::Array(items) => items,
        Value::Object(fields) => match fields.get("aliases") {
            Some(Value::Array(aliases)) => fields
                .get("value")
                .into_iter()
                .chain(aliases)
                .cloned()
                .collect(),
            _ if fields.contains_key("answer_start") => fields.get("text")?.as_array()?.clone(),
            _ => return None,
        },
        _ => return None,
    };

    let are_scalars = items
        .iter()
        .all(|item| !item.is_array() && !item.is_object() && !item.is_null());
    let texts = Vec::from_iter(
        items
            .iter()
            .map(|item| plain(item).trim().to_owned())
            .filter(|text| !text.is_empty()),
    );
    (are_scalars && !texts.is_empty()).then_some(texts)
}

impl Answer {
    fn of(cell: Cell, takes_lists: bool) -> Answer {
        let text = cell.text.trim();
        let after_hashes = text.rsplit_once("####").map(|(_, rest)| rest.trim());
        let after_hashes = after_hashes.filter(|rest| Number::whole_text(rest).is_some());
        let boxed = text.contains("\\boxed").then(|| {
            marks::all(text)
                .into_iter()
                .find(|mark| mark.kind == Kind::Box)
        });
        let boxed = boxed.flatten().map(|mark| mark.line);

        let was_boxed = boxed.is_some();
        let listed = takes_lists.then(|| alternatives(&cell)).flatten();
        let accepted = listed.or_else(|| Some(vec![after_hashes.map(str::to_owned).or(boxed)?]));

        match accepted {
            Some(accepted) => Answer {
                cell: Cell::of_text(&accepted[0]),
                accepted,
                was_boxed,
            },
            None => Answer {
                accepted: vec![text.to_owned()],
                cell,
                was_boxed,
            },
        }
    }

    fn text(&self) -> &str {
        &self.accepted[0]
    }

    fn is_latex(&self) -> bool {
        let has_markup = pattern!(
            r"\\(?:[dt]?frac|sqrt|pi|text|circ|infty|left|begin|cdot|times|mbox|[{!%$])|[\w)]\^[\w{\\]|\{,\}|[√π]"
        );
        self.was_boxed || has_markup.is_match(self.text())
    }

    /// A few words, and not a command or a code in which every character counts.
    fn is_phrase(&self) -> bool {
        let text = self.text();
        text.split_whitespace().count() <= 12
            && !text.contains(['\n', '{', '}', '<', '>', '=', ';', '|', '\\', '*', '`'])
    }
}

pub struct Answers<'a> {
    all: Vec<Answer>,
    notation: Notation,
    /// The key of their column; empty for the last turns of chats.
    key: String,
    /// A chat is sent as it was logged.
    may_instruct: bool,
    draft: &'a mut Draft,
}

/// The distinct ones, each in its first spelling, in the order of the alphabet.
pub fn distinct<'a>(texts: impl Iterator<Item = &'a str>, most: usize) -> Option<Vec<String>> {
    let mut spellings = BTreeMap::new();
    for text in texts {
        spellings.entry(bare(text)).or_insert(text);
        if spellings.len() > most {
            return None;
        }
    }
    Some(spellings.into_values().map(str::to_owned).collect())
}

impl<'a> Answers<'a> {
    pub fn new(
        grid: &Grid,
        cells: Vec<Cell>,
        key: String,
        may_instruct: bool,
        draft: &'a mut Draft,
    ) -> Answers<'a> {
        // A list is the answer itself where the prompts ask for one, or where it is not of words.
        let are_all_lists = cells.iter().all(|cell| alternatives(cell).is_some());
        let is_partly_lists = cells.iter().any(|cell| cell.origin == Origin::Structure)
            && cells.iter().any(|cell| cell.structure().is_none());
        let has_words = cells.iter().any(|cell| cell.text.contains(['"', '\'']));
        let asks_for_list =
            draft.prompts_all(|sent| pattern!(r"(?i)\b(?:json|list|array)\b").is_match(sent));
        let takes_lists = names::ALTERNATIVES.contains(&key.as_str())
            || is_partly_lists
            || (are_all_lists && has_words && !asks_for_list);

        let all = Vec::from_iter(cells.into_iter().map(|cell| Answer::of(cell, takes_lists)));
        Answers {
            notation: Notation::of(grid, all.iter().map(|answer| &answer.cell)),
            all,
            key,
            may_instruct,
            draft,
        }
    }

    fn share(&self, holds: impl Fn(&Answer) -> bool) -> f64 {
        self.all.iter().filter(|answer| holds(answer)).count() as f64 / self.all.len() as f64
    }

    fn is_number(&self, answer: &Answer) -> bool {
        let as_number = |text: &String| Number::whole_text(text);
        let is_one_value = answer
            .accepted
            .iter()
            .all(|own| as_number(own) == as_number(&answer.accepted[0]));
        is_one_value
            && !is_code(answer.text())
            && !matches!(self.notation.read(&answer.cell), Ok(None))
    }

    /// All the labels that exist, if the answers are classes.
    fn labels(&self) -> Option<Vec<String>> {
        let texts = self
            .all
            .iter()
            .flat_map(|answer| &answer.accepted)
            .map(String::as_str);
        let labels = distinct(texts, MOST_LABELS).filter(|labels| labels.len() > 1)?;

        let is_class = names::CLASS.contains(&self.key.as_str())
            && self.share(|own| own.text().len() < 60) == 1.0;
        let repeats = self.all.len() >= CASES_FOR_A_LABEL * labels.len();
        (is_class || repeats || self.are_named(&labels)).then_some(labels)
    }

    fn are_named(&self, labels: &[String]) -> bool {
        self.draft
            .prompts_all(|sent| labels.iter().all(|label| occurs(&bare(label), sent)))
    }

    fn are_letters_of_options(&self) -> bool {
        let mut cases = self.all.iter().zip(&self.draft.cases);
        let shows_options = |prompt: &str| choice::offers(prompt, 0) && choice::offers(prompt, 1);
        cases.all(|(answer, case)| index_of(answer.text()).is_some() && shows_options(&case.sent()))
    }

    fn suitable_kind(&self) -> CheckKind {
        let is_structure = |answer: &Answer| {
            answer.text().starts_with(['[', '{'])
                && serde_json::from_str::<Value>(answer.text()).is_ok()
        };
        let is_maths = |answer: &Answer| {
            answer.is_latex()
                || (answer.text().contains(|c: char| c.is_ascii_digit())
                    && math::is_formula(answer.text()))
        };
        let is_algebra = |answer: &Answer| {
            pattern!(r"^[(\[]-?[0-9]+, ?-?[0-9]|[0-9][a-z] ?[-+=]|\b[xy] ?[-+=] ?[0-9]")
                .is_match(answer.text())
        };
        let pairs = self.all.iter().zip(&self.draft.cases);
        let prose = pairs
            .filter(|(answer, case)| exact::is_free_prose(answer.text(), &case.sent()))
            .count();

        let numbers = self.share(|answer| self.is_number(answer));
        let codes = self.share(|answer| is_code(answer.text()));
        let is_few_numbers = names::CLASS.contains(&self.key.as_str())
            && self
                .labels()
                .is_some_and(|labels| labels.len() <= 20 && labels.len() < self.all.len())
            && self.share(|answer| answer.text().parse::<i8>().is_ok()) == 1.0;
        let is_about_case = self.draft.prompts_all(|sent| {
            pattern!(r"(?i)(?:upper|lower|title|camel|snake|kebab)[-_ ]?case|capitali[sz]e|capital letters").is_match(sent)
        });

        if self.are_letters_of_options() {
            CheckKind::Choice
        } else if self.share(is_structure) == 1.0 {
            CheckKind::Json
        } else if 4 * prose > self.all.len() {
            CheckKind::Judge
        } else if self.share(|own| own.is_latex() || is_algebra(own)) > 0.0
            && self.share(is_maths) > 0.5
        {
            CheckKind::Math
        } else if numbers > 0.0 && numbers + codes > 0.5 && !is_few_numbers {
            CheckKind::Number
        } else if self.share(Answer::is_phrase) < 0.9 || is_about_case || codes == 1.0 {
            CheckKind::Exact
        } else {
            CheckKind::Label
        }
    }

    /// `is_forced` is whether the user chose the kind.
    fn check(
        &self,
        kind: CheckKind,
        is_forced: bool,
        answer: &Answer,
        prompt: &str,
    ) -> Result<(String, Value)> {
        let text = answer.text();
        let is_not = |what: &str| {
            format!(
                "`{}` is not {what}; mend it, or choose another --check",
                excerpt(text, 40)
            )
        };
        let any_of = join(answer.accepted.iter().map(|own| regex::escape(own)), "|");

        let check = match (kind, answer.accepted.as_slice()) {
            (CheckKind::Number, _) if is_forced || self.is_number(answer) => {
                let shown = self
                    .notation
                    .read(&answer.cell)?
                    .with_context(|| is_not("a number"))?;
                return Ok((shown.text(), shown.check(text, self.notation)));
            }
            (CheckKind::Math, [only]) => {
                return Ok((
                    format!("\\boxed{{{only}}}"),
                    json!({"kind": "math", "value": only}),
                ));
            }
            (CheckKind::Choice, _) => {
                let right = index_of(text).with_context(|| is_not("the letter of an option"))?;
                let mut check = json!({"kind": "choice", "value": letter(right)});
                if let Some(texts) = options::in_prompt(prompt).filter(|texts| right < texts.len())
                {
                    check["options"] = texts.into();
                }
                check
            }
            (CheckKind::Json, _) => match serde_json::from_str(text)
                .ok()
                .with_context(|| is_not("JSON"))?
            {
                Value::Null => json!({"kind": "json", "schema": {"type": "null"}}),
                Value::Array(_) | Value::Object(_) => json!({"kind": "json", "equals": text}),
                scalar => json!({"kind": "json", "equals": scalar}),
            },
            (CheckKind::Judge, accepted) => json!({
                "kind": "judge",
                "ask": format!(
                    "Does the reply say the same as this known good answer, in all that matters to the user? Give 5 if \
                     it does, 3 if it leaves out something that matters, and 1 if it contradicts it.\n\n{}",
                    accepted.join("\n\nOr:\n\n")
                ),
            }),
            (CheckKind::Exact, [only]) => json!({"kind": "exact", "value": only}),
            (CheckKind::Exact, _) => {
                json!({"kind": "regex", "pattern": format!("\\A(?:{any_of})\\z")})
            }
            (CheckKind::Contains, [only]) => json!({"kind": "contains", "values": [only]}),
            (CheckKind::Contains, _) => json!({"kind": "regex", "pattern": any_of}),
            (CheckKind::Code, _) => bail!("--check code needs the fields of HumanEval or of MBPP"),
            (_, [only]) => json!({"kind": "label", "value": only}),
            (_, accepted) => json!({"kind": "label", "value": accepted}),
        };
        Ok((text.to_owned(), check))
    }

    /// What a model must be told for the check to be fair, unless the prompts say it.
    fn instruction(&self, kind: CheckKind) -> Option<String> {
        let labels = &self.draft.labels;
        let is_open_question = |sent: &str| {
            sent.ends_with('?')
                && !pattern!(r"(?i)\b(?:one word|only|alone|brief|briefly|reply|respond)\b")
                    .is_match(sent)
        };

        match kind {
            CheckKind::Label if !labels.is_empty() && !self.are_named(labels) => Some(format!(
                "Reply with one of these labels, and nothing else: {}.",
                labels.join(", ")
            )),
            CheckKind::Label if labels.is_empty() && self.draft.prompts_all(is_open_question) => {
                Some(FOR_SHORT_ANSWER.to_owned())
            }
            CheckKind::Math if !self.draft.prompts_all(|sent| sent.contains("boxed")) => {
                Some(FOR_MATH.to_owned())
            }
            _ => None,
        }
    }

    pub fn add_checks(self, chosen: Option<CheckKind>) -> Result<()> {
        let kind = chosen.unwrap_or_else(|| self.suitable_kind());
        let mut checks = Vec::with_capacity(self.all.len());
        for (answer, case) in self.all.iter().zip(&self.draft.cases) {
            checks.push(
                self.check(kind, chosen.is_some(), answer, &case.prompt)
                    .context(case.place.clone())?,
            );
        }
        for (case, (reference, check)) in self.draft.cases.iter_mut().zip(checks) {
            case.reference = Some(reference);
            case.checks.push(check);
        }

        if kind == CheckKind::Label {
            self.draft.labels = self.labels().unwrap_or_default();
        }
        self.draft.instruction = self.instruction(kind).filter(|_| self.may_instruct);
        self.draft.meaning = meaning(kind, !self.draft.labels.is_empty()).to_owned();
        if self.all.iter().any(|answer| answer.accepted.len() > 1) {
            self.draft.meaning += "; of a list of answers, any one will do";
        }

        let are_numbers = self
            .draft
            .labels
            .iter()
            .all(|label| label.parse::<i64>().is_ok());
        if are_numbers && !self.draft.labels.is_empty() && self.draft.instruction.is_some() {
            crate::text::warn(
                "the labels are numbers, and nothing tells the model what they mean; say it with --system",
            );
        }
        Ok(())
    }
}

pub fn meaning(kind: CheckKind, has_labels: bool) -> &'static str {
    match kind {
        CheckKind::Choice => "the reply chooses the right option",
        CheckKind::Label if has_labels => "the reply gives the expected label and no other",
        CheckKind::Label => "the reply gives the expected words, whatever their case and emphasis",
        CheckKind::Number => "the reply's final number is the expected one",
        CheckKind::Math => "the reply's final answer is equivalent to the expected one",
        CheckKind::Json => "the reply is the expected JSON",
        CheckKind::Exact => "the reply is exactly the expected text",
        CheckKind::Contains => "the reply contains the expected text",
        CheckKind::Judge => {
            "a judge, which --judge names, finds that the reply says the same as the expected one"
        }
        CheckKind::Code => "the reply's function passes the problem's tests",
    }
}
