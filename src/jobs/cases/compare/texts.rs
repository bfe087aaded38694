//! Shows what changed between two runs as text: prompts, and the replies of cases that flipped.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::matching::Matching;
use crate::jobs::cases::section::moved_cases;
use crate::jobs::cases::summary::{Difference, ReplySet, Scored};
use crate::pack::Case;
use crate::page::Page;
use crate::text::{count, join, plain};

const MOST_SHOWN: usize = 10;
/// Of a longer reply only the end is shown, where its answer is.
const LONGEST: usize = 1200;

fn sent(set: &ReplySet, case: &Case) -> String {
    let messages = set.pack.messages(case, set.condition.variant.as_deref());
    let with_role = |message: &serde_json::Value| match plain(&message["role"]).as_str() {
        "user" => plain(&message["content"]),
        role => format!("[{role}] {}", plain(&message["content"])),
    };
    join(messages.iter().map(with_role), "\n")
}

/// The lines from the first that differs to the last, as a patch shows them.
fn patch(before: &str, after: &str) -> String {
    let [old, new] = [before, after].map(|text| Vec::from_iter(text.lines()));
    let start = old
        .iter()
        .zip(&new)
        .take_while(|(old, new)| old == new)
        .count();
    let from_the_end = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = from_the_end.take_while(|(old, new)| old == new).count();

    let marked = |sign: char, lines: &[&str]| {
        Vec::from_iter(
            lines[start..lines.len() - end]
                .iter()
                .map(|line| format!("{sign} {line}")),
        )
    };
    [marked('-', &old), marked('+', &new)].concat().join("\n")
}

/// Each change, with the cases that have it.
pub fn changed_prompts<'a>(
    old: &ReplySet,
    new: &ReplySet,
    matching: &Matching<'a>,
) -> IndexMap<String, Vec<&'a str>> {
    let mut changes: IndexMap<String, Vec<&str>> = IndexMap::new();
    for (earlier, later) in &matching.pairs {
        let before = sent(old, earlier);
        let after = sent(new, later);
        if before != after {
            changes
                .entry(patch(&before, &after))
                .or_default()
                .push(&later.id);
        }
    }
    changes
}

pub fn add_prompts(page: &mut Page, changes: &IndexMap<String, Vec<&str>>) {
    for (patch, ids) in changes.iter().take(MOST_SHOWN) {
        page.paragraph(format!(
            "Cases with this change of prompt: {}",
            moved_cases(ids, MOST_SHOWN)
        ));
        page.code("diff", patch);
    }
    if changes.len() > MOST_SHOWN {
        page.paragraph(format!(
            "Not shown: {} of prompt.",
            count(changes.len() - MOST_SHOWN, "more change")
        ));
    }
}

fn add_reply(page: &mut Page, when: &str, scored: &Scored) {
    let reason = scored
        .reason()
        .map(|reason| format!(": {}", crate::privacy::anonymous(reason)));
    page.paragraph(format!(
        "{when}, {}{}",
        scored.outcome,
        reason.unwrap_or_default()
    ));

    let reply = scored.completion().map_or("", |done| done.reply.trim());
    match reply.char_indices().rev().nth(LONGEST) {
        Some((start, _)) => page.code("text", &format!("…{}", &reply[start..])),
        None if reply.is_empty() => {}
        None => page.code("text", reply),
    }
}

/// Of several trials, one that went the way that the case did.
fn telling_reply<'a>(set: &'a ReplySet, id: &str, passed: bool) -> Option<&'a Scored<'a>> {
    let mut replies = set.replies.iter();
    replies.find(|scored| {
        &*scored.case.id == id && scored.score.is_some() && scored.passed() == passed
    })
}

/// Those that got worse come first.
pub fn add_flips(
    page: &mut Page,
    old: &ReplySet,
    new: &ReplySet,
    matching: &Matching,
    difference: &Difference,
) {
    let earlier_ids: HashMap<&str, &str> = matching
        .pairs
        .iter()
        .map(|(old, new)| (&*new.id, &*old.id))
        .collect();
    let worse = difference.worse.iter().map(|id| (*id, false));
    let better = difference.better.iter().map(|id| (*id, true));

    for (id, passes_now) in worse.chain(better).take(MOST_SHOWN) {
        let before = telling_reply(old, earlier_ids[id], !passes_now);
        if let Some((before, after)) = before.zip(telling_reply(new, id, passes_now)) {
            page.heading(
                3,
                format!("{id} got {}", if passes_now { "better" } else { "worse" }),
            );
            add_reply(page, "Before", before);
            add_reply(page, "After", after);
        }
    }

    let flips = difference.worse.len() + difference.better.len();
    if flips > MOST_SHOWN {
        page.paragraph(format!(
            "Not shown: the replies of {}.",
            count(flips - MOST_SHOWN, "more case")
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_has_only_the_lines_that_differ() {
        assert_eq!(patch("a\nb\nc", "a\nB\nB\nc"), "- b\n+ B\n+ B");
        assert_eq!(patch("a\na", "a"), "- a");
    }
}
