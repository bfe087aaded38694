//! Which cases of two packs are the same case.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::pack::{Case, Pack};

/// The id and the question, or one of them.
type Key = fn(&Case) -> (&str, &str);

pub struct Matching<'a> {
    /// Each earlier case with its later self, in the earlier pack's order.
    pub pairs: Vec<(&'a Case, &'a Case)>,
    pub added: Vec<&'a str>,
    pub removed: Vec<&'a str>,
    /// How many of the pairs have the very same question.
    pub unchanged: usize,
}

impl<'a> Matching<'a> {
    /// By id and question, then by the question alone, as when a new row has shifted the numbers, and then by id.
    pub fn of(old: &'a Pack, new: &'a Pack) -> Matching<'a> {
        let keys: [Key; 3] = [
            |case| (&case.id, case.question(None)),
            |case| ("", case.question(None)),
            |case| (&case.id, ""),
        ];

        let mut partners: Vec<Option<&Case>> = vec![None; old.cases.len()];
        let mut taken: HashSet<&str> = HashSet::new();
        for key in keys {
            let mut waiting: HashMap<_, VecDeque<&Case>> = HashMap::new();
            for case in new.cases.iter().filter(|case| !taken.contains(&*case.id)) {
                waiting.entry(key(case)).or_default().push_back(case);
            }

            for (case, partner) in old
                .cases
                .iter()
                .zip(&mut partners)
                .filter(|(_, own)| own.is_none())
            {
                *partner = waiting.get_mut(&key(case)).and_then(VecDeque::pop_front);
                taken.extend(partner.map(|own| &*own.id));
            }
        }

        let all = || old.cases.iter().zip(&partners);
        let pairs = Vec::from_iter(all().filter_map(|(case, partner)| Some((case, (*partner)?))));
        Matching {
            unchanged: pairs
                .iter()
                .filter(|(old, new)| old.question(None) == new.question(None))
                .count(),
            pairs,
            added: new
                .cases
                .iter()
                .map(|case| &*case.id)
                .filter(|id| !taken.contains(id))
                .collect(),
            removed: all()
                .filter(|(_, partner)| partner.is_none())
                .map(|(case, _)| &*case.id)
                .collect(),
        }
    }
}

/// The later run's pack of the same name, or else the one that has the most of its questions.
pub fn counterpart<'a>(old: &Pack, earlier: &[Pack], later: &'a [Pack]) -> Option<&'a Pack> {
    let renamed = later
        .iter()
        .filter(|new| earlier.iter().all(|other| other.name != new.name));
    let overlaps = renamed.map(|new| (Matching::of(old, new).unchanged, new));
    let by_questions = || {
        overlaps
            .filter(|(shared, _)| *shared > 0)
            .max_by_key(|(shared, _)| *shared)
    };

    let by_name = later.iter().find(|new| new.name == old.name);
    by_name.or_else(|| Some(by_questions()?.1))
}
