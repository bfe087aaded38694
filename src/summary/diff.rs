//! What changed from one run to another: each job's results, and the settings and hashes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::method::{Method, ModelUse};
use crate::folder::Run;
use crate::jobs::{self, Change, Comparison, object};
use crate::record::{JsonObject, ModelEntry};
use crate::{privacy, text};

pub struct Diff {
    pub comparisons: Vec<Comparison>,
    pub settings: Vec<SettingChange>,
}

/// None is a setting that was not given.
#[derive(Serialize)]
pub struct SettingChange {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Serialize)]
struct SettingRow<'a> {
    kind: &'static str,
    #[serde(flatten)]
    change: &'a SettingChange,
    regression: bool,
}

/// Every setting and hash of a run, in words, by a name that spells out where it belongs.
#[derive(Default)]
struct Facts(BTreeMap<String, String>);

impl Facts {
    /// A struct is added field by field, so that a new field is compared with no change here.
    fn add(&mut self, name: &str, fact: impl Serialize) {
        match json!(fact) {
            Value::Null => {}
            Value::Object(fields) => {
                for (field, value) in fields {
                    self.add(&format!("{name} {field}"), value);
                }
            }
            other => {
                self.0
                    .insert(name.to_owned(), privacy::anonymous(&text::plain(&other)));
            }
        }
    }

    fn add_model(&mut self, name: &str, model: &ModelUse) {
        let mut entry = object(&ModelEntry {
            template: None,
            ..model.record.entry.clone()
        });
        if let Some(identity) = model.identity {
            // The same weights at another path are no change.
            entry.remove("source");
            self.add(&format!("{name} weights_hash"), &identity.weights_hash);
            self.add(&format!("{name} template_hash"), &identity.template_hash);
        }

        self.add(name, entry);
        self.add(&format!("{name} name"), &model.card.name);
        self.add(&format!("{name} served_model"), &model.card.served);
        if !model.samplings.is_empty() {
            self.add(
                &format!("{name} sampling_used"),
                text::join(model.samplings.keys(), "; "),
            );
        }
    }

    fn of(run: &Run) -> Facts {
        let manifest = &run.setup.manifest;
        let devices = manifest.devices.iter().map(|device| {
            let parts = [
                Some(&device.description),
                device.driver.as_ref(),
                device.driver_version.as_ref(),
            ];
            text::join(parts.into_iter().flatten(), " ")
        });

        let mut facts = Facts::default();
        facts.add("build", &manifest.build);
        facts.add("machine", &manifest.machine);
        facts.add("devices", Vec::from_iter(devices));
        facts.add("scorer_version", manifest.scorer_version);
        facts.add("template_date", &manifest.template_date);
        facts.add("haystack_hash", &manifest.haystack_hash);
        facts.add("prices", &manifest.prices);
        facts.add("defaults", manifest.defaults);

        for job in &run.setup.plan.jobs {
            facts.add(&format!("plan {}", job.format.name), job.options.given());
        }

        for pack in &manifest.packs {
            facts.add(&format!("pack {} version", pack.name), &pack.version);
            facts.add(&format!("pack {} hash", pack.name), &pack.hash);
        }

        for model in Method::of(run).models {
            let name = if manifest.models.len() == 1 {
                "model".to_owned()
            } else {
                format!("model {}", model.card.name)
            };

            facts.add_model(&name, &model);
            for used in run
                .state
                .engine_uses
                .iter()
                .filter(|used| used.model == model.record.label)
            {
                facts.add(
                    &format!("{name} {}{} engine", used.job, used.axes),
                    &used.settings,
                );
            }
        }

        facts
    }
}

fn setting_changes(before: &Run, after: &Run) -> Vec<SettingChange> {
    let Facts(old) = Facts::of(before);
    let Facts(new) = Facts::of(after);

    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let change = |name: &String| SettingChange {
        name: name.clone(),
        before: old.get(name).cloned(),
        after: new.get(name).cloned(),
    };
    names
        .into_iter()
        .map(change)
        .filter(|change| change.before != change.after)
        .collect()
}

impl Diff {
    pub fn of(before: &Run, after: &Run) -> Result<Diff> {
        let comparisons = jobs::ALL
            .iter()
            .map(|job| job.compare(before, after))
            .collect();
        let diff = Diff {
            comparisons,
            settings: setting_changes(before, after),
        };

        ensure!(
            diff.changes().any(|change| change.figures.is_some()),
            "{} and {} have no test, needle sweep or case in common",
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
