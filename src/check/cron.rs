//! The `cron` check.

use anyhow::{Context, Result};

use super::forms::Schedule;
use super::{Fault, Judged, Keys, Reading, ReplyCheck, quoted, require};

struct Cron(Schedule);

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let parse = |text: String| Schedule::parse(&text).context("expected five cron fields");
    Ok(Box::new(Cron(keys.table.need_with("value", parse)?)))
}

impl ReplyCheck for Cron {
    fn judge(&self, reply: &str, _: &mut Reading) -> Judged {
        let Some(schedule) = Schedule::parse(reply) else {
            return Err(Fault::format(format!(
                "{} is not a five-field cron schedule",
                quoted(reply)
            )));
        };

        require(schedule.fires_with(&self.0), || {
            Fault::wrong(format!(
                "the schedule {} fires at other times than were asked for",
                quoted(reply)
            ))
        })
    }
}
