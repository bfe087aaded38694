//! The `regex` check.

use anyhow::Result;

use super::answer::typography::plain_marks;
use super::keys::{matches, pattern};
use super::{Fault, Judged, Keys, Reading, ReplyCheck, quoted, require};

struct Pattern {
    /// As text, since a large pack could not hold them all compiled.
    pattern: String,
    name: Option<String>,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    Ok(Box::new(Pattern {
        pattern: keys.table.need_with("pattern", pattern)?,
        name: keys.name.map(str::to_owned),
    }))
}

impl ReplyCheck for Pattern {
    fn judge(&self, reply: &str, _: &mut Reading) -> Judged {
        // A pattern for the whole reply describes what a parser takes, and one that names characters means them.
        let is_for_prose = self.pattern.is_ascii()
            && !crate::text::pattern!(r"\\[zxupP]|ascii|-~|^\^.*\$$").is_match(&self.pattern);
        let holds = matches(&self.pattern, reply)
            || (is_for_prose && matches(&self.pattern, &plain_marks(reply)));

        require(holds, || {
            let about = self
                .name
                .as_ref()
                .map_or_else(|| quoted(&self.pattern), |name| format!("for: {name}"));
            Fault::wrong(format!("the reply does not match the pattern {about}"))
        })
    }
}
