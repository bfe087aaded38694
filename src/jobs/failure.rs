//! A job that a model could not do, as one of its results.

use serde_json::{Value, json};

use super::{Brief, Item, Job, RowStart, object};
use crate::folder::Run;
use crate::record::{Cause, Failure, Head, JsonObject, Outcome};

struct FailureItem<'a> {
    run: &'a Run,
    failure: &'a Failure,
    fields: &'static [&'static str],
}

pub(super) fn items<'a>(run: &'a Run, job: &dyn Job) -> Vec<Box<dyn Item + 'a>> {
    let own = run
        .state
        .failures
        .iter()
        .filter(|failure| failure.job == job.format().name);

    own.map(|failure| {
        Box::new(FailureItem {
            run,
            failure,
            fields: job.row_fields(),
        }) as Box<dyn Item>
    })
    .collect()
}

impl Item for FailureItem<'_> {
    fn head(&self) -> &Head {
        &self.failure.head
    }

    fn row(&self) -> JsonObject {
        let Failure {
            head,
            job,
            pack,
            reason,
        } = self.failure;
        let mut row = object(&RowStart::new(head, job, Outcome::Error));
        row.extend(
            self.fields
                .iter()
                .map(|&name| (name.to_owned(), Value::Null)),
        );

        if let Some(pack) = pack {
            row.insert("pack".to_owned(), json!(pack));
        }
        row.insert("cause".to_owned(), json!(Cause::Error));
        row.insert("reason".to_owned(), json!(reason));
        row
    }

    fn brief(&self) -> Brief<'_> {
        let Failure {
            head,
            job,
            pack,
            reason,
        } = self.failure;

        Brief {
            pack: pack.as_deref(),
            cause: Some(Cause::Error),
            reason: Some(reason),
            ..Brief::new(job, self.run.title(head), String::new(), Outcome::Error)
        }
    }

    fn fault(&self) -> Option<&str> {
        Some(&self.failure.reason)
    }

    fn was_tried(&self) -> bool {
        false
    }
}
