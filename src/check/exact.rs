//! The `exact` check.

use anyhow::Result;

use super::{Fault, Judged, Keys, Reading, ReplyCheck, quoted, require};

struct Exact {
    value: String,
    ignore_case: bool,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    Ok(Box::new(Exact {
        value: keys.text("value")?,
        ignore_case: keys.flag("ignore_case")?,
    }))
}

impl ReplyCheck for Exact {
    fn judge(&self, reply: &str, _: &mut Reading) -> Judged {
        let expected = self.value.trim();
        let is_same = if self.ignore_case {
            reply.to_lowercase() == expected.to_lowercase()
        } else {
            reply == expected
        };

        require(is_same, || {
            Fault::wrong(format!(
                "expected exactly {}, but the reply is {}",
                quoted(expected),
                quoted(reply)
            ))
        })
    }
}
