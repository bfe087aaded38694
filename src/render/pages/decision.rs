//! The answer of `dyno choose`, and its dry run.

use serde_json::{Value, json};

use crate::choose::{Decision, Outlook, ServerCommand};
use crate::page::{Field, Page, Prose, Row};
use crate::text::{bytes, join, tokens};

fn headline(decision: &Decision) -> Prose {
    match (&decision.choice, decision.is_settled) {
        (Some(choice), true) => {
            Prose::strong(format!("Use {}.", choice.name)).sentence(&decision.why)
        }
        (Some(choice), false) => Prose::strong(format!(
            "The best so far is {}, but this is unsettled.",
            choice.name
        )),
        (None, is_settled) => {
            let start = Prose::strong(if is_settled {
                "Nothing qualifies."
            } else {
                "Nothing qualifies so far."
            });
            match decision.nearest_miss.map(|index| &decision.dropped[index]) {
                Some(own) => start.sentence(format!(
                    "The nearest miss is {}: {}.",
                    own.candidate.name, own.reason
                )),
                None => start,
            }
        }
    }
}

/// `spell` writes the command, with or without the folders of its files.
pub fn page(decision: &Decision, spell: fn(&ServerCommand) -> String) -> Page {
    let mut page = Page::default();
    page.paragraph(headline(decision));
    page.list(decision.figures.iter().cloned());

    let sureness = [decision.how_sure.clone(), decision.cost()];
    page.paragraph(sureness.join(" ").trim_start());
    if !decision.ties.is_empty() {
        let names = join(decision.ties.iter().map(|own| &own.name), "; ");
        page.paragraph(Prose::strong("A tie:").sentence(format!("these were as good: {names}.")));
    }

    if !decision.dropped.is_empty() {
        page.paragraph("Dropped:");
        page.list(
            decision
                .dropped
                .iter()
                .map(|own| format!("{}: {}.", own.candidate.name, own.reason)),
        );
    }

    if let Some(command) = &decision.command {
        let saving = command
            .unsaved_template
            .map(|name| format!(", once its template from models.toml is saved as {name}"));
        page.paragraph(format!(
            "This serves it as it was measured{}:",
            saving.unwrap_or_default()
        ));
        page.code("sh", &spell(command));
    }
    page
}

pub fn object(decision: &Decision) -> Value {
    let choice = decision.choice.as_ref();
    json!({
        "choice": choice.map(|own| &own.model),
        "settings": choice.map(|own| &own.settings),
        "settled": decision.is_settled,
        "why": decision.why,
        "figures": decision.figures,
        "how_sure": decision.how_sure,
        "ties": Vec::from_iter(decision.ties.iter().map(|own| &own.label)),
        "dropped": decision.dropped,
        "nearest_miss": decision.nearest_miss.map(|index| &decision.dropped[index].candidate.label),
        "command": decision.command.as_ref().map(ServerCommand::to_run),
        "replies": decision.replies,
        "reused_replies": decision.reused_replies,
        "replies_if_exhaustive": decision.replies_if_exhaustive,
    })
}

pub fn outlook(outlook: &Outlook) -> Page {
    let mut page = Page::default();
    page.table(outlook.candidates.iter().map(|own| {
        Row::new()
            .left("candidate", format!("{}{}", own.model, own.settings))
            .right("size", own.size_bytes.map(Field::bytes))
            .right(
                "download",
                Some(own.download_bytes)
                    .filter(|&size| size > 0)
                    .map(Field::bytes),
            )
            .right("most replies", Field::count(own.most_replies))
            .left("ruled out", own.ruled_out.as_ref())
    }));

    let downloads = match outlook.download_bytes {
        0 => "It downloads nothing".to_owned(),
        size => format!("It downloads {}", bytes(size)),
    };
    page.paragraph(format!(
        "{downloads}, and takes at most {} replies. Each has up to {} tokens of answer, and up to {} of thinking. \
         Speed tests, divergence and needles come on top, where the choice needs them.",
        outlook.most_replies,
        tokens(outlook.most_answer_tokens),
        tokens(outlook.most_thinking_tokens),
    ));
    page
}
