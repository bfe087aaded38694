//! The `regex` check.

use anyhow::Result;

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
        require(matches(&self.pattern, reply), || {
            let about = self
                .name
                .as_ref()
                .map_or_else(|| quoted(&self.pattern), |name| format!("for: {name}"));
            Fault::wrong(format!("the reply does not match the pattern {about}"))
        })
    }
}
