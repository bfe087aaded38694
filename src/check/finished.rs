//! The `finished` check.

use anyhow::Result;

use super::{Fault, Judged, Keys, Reading, ReplyCheck, require};
use crate::record::Cause;

struct Finished;

pub fn read(_: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    Ok(Box::new(Finished))
}

impl ReplyCheck for Finished {
    fn judge(&self, _: &str, reading: &mut Reading) -> Judged {
        require(!reading.cut_off && !reading.completion.budget_hit, || {
            Fault::new(
                Cause::Unfinished,
                "a limit on tokens or on thinking ended it, not the model".to_owned(),
            )
        })
    }
}
