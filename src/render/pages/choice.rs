//! Puts the outcome of `--need` into words.

use crate::page::{Page, Prose};
use crate::summary::choice::{Caveat, Choice, Qualified, Unmeasured};
use crate::text::{self, join};

fn caveat(caveat: &Caveat) -> String {
    match caveat {
        Caveat::UnusualTest(test) => test.to_string(),
        Caveat::Doubted { doubt, figure } => format!("a {doubt} {figure}"),
        Caveat::UnconfirmedSweep => "an unconfirmed sweep".to_owned(),
        Caveat::DivergenceNearTheBar => "a KLD whose interval reaches past the bar".to_owned(),
        Caveat::PartOfPack { pack, extent } => format!("{pack} ({extent})"),
        Caveat::CutOff { pack, share } => format!("{pack} with {share}"),
    }
}

pub fn qualified(choice: &Choice) -> String {
    let one = |Qualified { name, caveats, .. }: &Qualified| match caveats.is_empty() {
        true => name.clone(),
        false => format!(
            "{name}, going by {}",
            join(caveats.iter().map(caveat), " and ")
        ),
    };

    join(choice.qualified.iter().map(one), "; ")
}

/// A line for each model that may yet meet the conditions.
pub fn remedies(choice: &Choice) -> Vec<String> {
    let one = |Unmeasured {
                   name,
                   figures,
                   commands,
               }: &Unmeasured| {
        format!(
            "{name} has no {}; to measure it: {}",
            figures.join(" or "),
            join(commands, " && ")
        )
    };

    choice.unmeasured.iter().map(one).collect()
}

pub(super) fn add(page: &mut Page, choice: &Choice) {
    let asked = choice.asked.join(", ");
    if choice.qualified.is_empty() {
        let answer = Prose::strong(format!("No model meets {asked}."));
        page.paragraph(answer.sentence("A figure that was not measured meets nothing."));
    } else {
        if let Some(name) = &choice.smallest {
            page.paragraph(Prose::strong(format!(
                "The smallest that meets {asked} is {name}."
            )));
        }
        page.paragraph(
            Prose::strong(format!("Meeting {asked}:")).sentence(qualified(choice) + "."),
        );
    }

    if let Some(depth) = choice.implied_depth {
        let depth = text::tokens(depth);
        page.paragraph(format!(
            "Beside that context, speed and memory count at a depth of {depth} tokens."
        ));
    }

    if !choice.undecided.is_empty() {
        let names = Prose::strong("Undecided:").sentence(choice.undecided.join("; ") + ".");
        page.paragraph(
            names.sentence("The speed was contended, so measure it again on a quiet machine."),
        );
    }

    if !choice.unmeasured.is_empty() {
        page.code("text", &remedies(choice).join("\n"));
    }
}
