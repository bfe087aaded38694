//! What changed from one run to another: each job's results, and the settings and hashes.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::pairing::Pairing;
pub use super::settings::SettingChange;
use crate::folder::Run;
use crate::jobs::{self, Change, Comparison, Side, object};
use crate::record::JsonObject;

pub struct Diff {
    pub comparisons: Vec<Comparison>,
    /// The names of the models that only the later run has.
    pub new_models: Vec<String>,
    pub settings: Vec<SettingChange>,
}

#[derive(Serialize)]
struct SettingRow<'a> {
    kind: &'static str,
    #[serde(flatten)]
    change: &'a SettingChange,
    regression: bool,
}

impl Diff {
    /// With no `models`, it compares those that the runs share.
    pub fn of(before: &Run, after: &Run, models: &[String]) -> Result<Diff> {
        let pairing = match models {
            [] => Pairing::of(before, after)?,
            names => Pairing::named(before, after, names)?,
        };

        let mut comparisons = Vec::new();
        for job in jobs::ALL {
            let sides = pairing.pairs.iter().map(|&(old, new)| {
                (
                    Side {
                        run: before,
                        model: old,
                    },
                    Side {
                        run: after,
                        model: new,
                    },
                )
            });
            comparisons.extend(sides.map(|(old, new)| job.compare(old, new)));
        }

        let mut of_models = Comparison::new("model");
        for label in &pairing.only_before {
            of_models.add_missing(before.name(label));
        }
        comparisons.push(of_models);

        let diff = Diff {
            comparisons,
            new_models: pairing
                .only_after
                .iter()
                .map(|label| after.name(label))
                .collect(),
            settings: super::settings::changes(before, after, &pairing),
        };
        ensure!(
            diff.changes().any(|change| change.figures.is_some()),
            "{} and {} have no test, needle sweep, passage or case in common",
            before.path.display(),
            after.path.display()
        );
        Ok(diff)
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.comparisons
            .iter()
            .flat_map(|comparison| &comparison.changes)
    }

    pub fn rows(&self) -> Vec<JsonObject> {
        let settings = self.settings.iter().map(|change| {
            object(&SettingRow {
                kind: "setting",
                change,
                regression: false,
            })
        });

        self.changes().map(object).chain(settings).collect()
    }
}
