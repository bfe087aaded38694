//! The `keywords` check: whole words, and not when negated.

use anyhow::Result;

use super::answer::claims::Claims;
use super::keys::{groups, terms};
use super::{Fault, Judged, Keys, Reading, ReplyCheck, quoted};
use crate::record::Cause;

/// For each group that the text affirms, the first term by which it does.
pub(super) fn affirmed<'a>(text: &str, groups: &'a [Vec<String>]) -> Vec<&'a str> {
    let claims = Claims::of(text);
    groups
        .iter()
        .filter_map(|group| group.iter().find(|term| claims.affirms(term)))
        .map(|term| term.trim_end_matches('*'))
        .collect()
}

fn lacking(claims: &Claims, group: &[String]) -> Fault {
    let all = quoted(&group.join(", "));
    Fault::wrong(
        match group.iter().find(|term| !claims.mentions(term).is_empty()) {
            Some(term) => format!(
                "the text negates {}, and affirms none of {all}",
                quoted(term)
            ),
            None => format!("the text affirms none of {all}: each is missing"),
        },
    )
}

pub(super) fn check(reply: &str, groups: &[Vec<String>], none: &[String]) -> Judged {
    let claims = Claims::of(reply);
    if let Some(group) = groups
        .iter()
        .find(|group| !group.iter().any(|term| claims.states(term)))
    {
        return Err(lacking(&claims, group));
    }

    match none.iter().find(|term| claims.affirms(term)) {
        Some(term) => Err(Fault::new(
            Cause::Forbidden,
            format!("the text affirms {}", quoted(term)),
        )),
        None => Ok(()),
    }
}

struct Keywords {
    groups: Vec<Vec<String>>,
    none: Vec<String>,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let groups = keys
        .table
        .as_written("groups")
        .take_with("groups", groups)?;
    let none = keys.table.as_written("none").take_with("none", terms)?;
    keys.table
        .required("groups", (groups.is_some() || none.is_some()).then_some(()))?;

    Ok(Box::new(Keywords {
        groups: groups.unwrap_or_default(),
        none: none.unwrap_or_default(),
    }))
}

impl ReplyCheck for Keywords {
    fn judge(&self, reply: &str, _: &mut Reading) -> Judged {
        check(reply, &self.groups, &self.none)
    }
}
