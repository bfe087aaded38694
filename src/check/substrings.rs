//! The `contains` and `forbids` checks.

use anyhow::Result;

use super::answer::typography::plain_marks;
use super::keys::terms;
use super::{Fault, Judged, Keys, Reading, ReplyCheck, quoted};
use crate::record::Cause;

struct Substrings {
    values: Vec<String>,
    ignore_case: bool,
    are_forbidden: bool,
}

fn read(keys: &mut Keys, are_forbidden: bool) -> Result<Box<dyn ReplyCheck>> {
    let values = keys.table.as_written("values").need_with("values", terms)?;
    Ok(Box::new(Substrings {
        values,
        ignore_case: keys.flag("ignore_case")?,
        are_forbidden,
    }))
}

pub fn read_contains(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    read(keys, false)
}

pub fn read_forbids(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    read(keys, true)
}

impl ReplyCheck for Substrings {
    fn judge(&self, reply: &str, _: &mut Reading) -> Judged {
        let fold = |text: &str| {
            if self.ignore_case {
                text.to_lowercase()
            } else {
                text.to_owned()
            }
        };
        let reply = fold(reply);
        let plain = plain_marks(&reply);

        // A value that is only a mark, such as a dash, means that very mark.
        let occurs = |value: &str| {
            let value = fold(value);
            reply.contains(&value)
                || (value.contains(char::is_alphanumeric) && plain.contains(&value))
        };

        match self
            .values
            .iter()
            .find(|value| occurs(value) == self.are_forbidden)
        {
            None => Ok(()),
            Some(value) if self.are_forbidden => Err(Fault::new(
                Cause::Forbidden,
                format!("the reply has {}, which is forbidden", quoted(value)),
            )),
            Some(value) => Err(Fault::wrong(format!("the reply lacks {}", quoted(value)))),
        }
    }
}
