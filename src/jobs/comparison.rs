//! What a job finds when it compares two runs.

use std::collections::HashMap;

use serde::Serialize;

use super::object;
use crate::folder::Run;
use crate::page::Page;
use crate::record::JsonObject;

/// One model's results in a run.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub run: &'a Run,
    /// Its label.
    pub model: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Held,
    /// It is worse by more than noise, or cannot be shown not to be.
    Regressed,
}

/// A row of `dyno diff`.
#[derive(Serialize)]
pub struct Change {
    pub kind: &'static str,
    pub name: String,
    /// The job's own, which has `before` and `after`. None if the second run lacks the result.
    #[serde(flatten)]
    pub figures: Option<JsonObject>,
    pub verdict: String,
    pub regression: bool,
}

pub struct Comparison {
    kind: &'static str,
    pub page: Page,
    pub changes: Vec<Change>,
}

impl Comparison {
    pub fn new(kind: &'static str) -> Comparison {
        Comparison {
            kind,
            page: Page::default(),
            changes: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        name: String,
        figures: &impl Serialize,
        verdict: impl ToString,
        standing: Standing,
    ) {
        self.changes.push(Change {
            kind: self.kind,
            name,
            figures: Some(object(figures)),
            verdict: verdict.to_string(),
            regression: standing == Standing::Regressed,
        });
    }

    pub fn add_missing(&mut self, name: String) {
        self.page
            .list([format!("{name} is in the first run only.")]);
        let verdict = "the second run lacks it".to_owned();
        self.changes.push(Change {
            kind: self.kind,
            name,
            figures: None,
            verdict,
            regression: true,
        });
    }
}

/// Where a result stands: in a group of like results, such as one test, and under a name, such as its model's.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PairingKey {
    pub group: String,
    pub name: String,
}

/// For each old result, the new one of its group and name. Where each run has only one in a group, those two
/// are paired, whatever their names.
pub fn paired<'a, T>(
    old: &[T],
    new: &'a [T],
    place: impl Fn(&T) -> PairingKey,
) -> Vec<Option<&'a T>> {
    let mut old_counts: HashMap<String, usize> = HashMap::new();
    for result in old {
        *old_counts.entry(place(result).group).or_default() += 1;
    }

    let mut by_group: HashMap<String, Vec<&T>> = HashMap::new();
    let mut by_place: HashMap<PairingKey, &T> = HashMap::new();
    for result in new {
        by_group
            .entry(place(result).group)
            .or_default()
            .push(result);
        by_place.entry(place(result)).or_insert(result);
    }

    let partner = |own: PairingKey| match by_group.get(&own.group).map(Vec::as_slice) {
        Some([only]) if old_counts[&own.group] == 1 => Some(*only),
        _ => by_place.get(&own).copied(),
    };
    old.iter().map(&place).map(partner).collect()
}

/// One name for a pair.
pub fn both(old: &str, new: &str) -> String {
    if old == new {
        old.to_owned()
    } else {
        format!("{old} → {new}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_pair_by_name_unless_each_run_has_only_one_of_the_kind() {
        let place = |result: &&str| {
            let (group, name) = result.split_once(' ').unwrap();
            PairingKey {
                group: group.to_owned(),
                name: name.to_owned(),
            }
        };
        let new = ["pp q4", "tg b", "tg c"];

        let partners = paired(&["pp q8", "tg a", "tg b", "pg a"], &new, place);
        assert_eq!(partners, [Some(&"pp q4"), None, Some(&"tg b"), None]);
    }
}
