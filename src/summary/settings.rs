//! The settings and hashes that differ between two runs, among those of what both have.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::method::{Method, ModelUse};
use super::pairing::Pairing;
use crate::folder::Run;
use crate::jobs::cases::counterpart;
use crate::jobs::{both, object};
use crate::record::{EngineUse, ModelEntry};
use crate::{privacy, text};

/// None is a setting that was not given.
#[derive(Serialize)]
pub struct SettingChange {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Settings and hashes in words, by a name that spells out where each belongs.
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

    /// Those that belong to no one job, pack or model.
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
        facts.add("prices", &manifest.prices);
        facts.add("defaults", manifest.defaults);
        facts
    }
}

struct BothRuns {
    old: Facts,
    new: Facts,
}

impl BothRuns {
    fn add<T: Serialize>(&mut self, name: &str, old: T, new: T) {
        self.old.add(name, old);
        self.new.add(name, new);
    }

    fn add_work(&mut self, before: &Run, after: &Run) {
        let haystacks = [before, after].map(|run| run.setup.manifest.haystack_hash.as_ref());
        if let [Some(old), Some(new)] = haystacks {
            self.add("haystack_hash", old, new);
        }

        for old in &before.setup.plan.jobs {
            if let Some(new) = after.setup.plan.job(&old.format.name) {
                self.add(
                    &format!("plan {}", old.format.name),
                    old.options.given(),
                    new.options.given(),
                );
            }
        }

        for old in &before.setup.packs {
            if let Some(new) = counterpart(old, &before.setup.packs, &after.setup.packs) {
                let name = both(&old.name, &new.name);
                self.add(&format!("pack {name} version"), &old.version, &new.version);
                self.add(&format!("pack {name} hash"), &old.hash, &new.hash);
            }
        }
    }

    fn add_engines(&mut self, name: &str, old: &[&EngineUse], new: &[&EngineUse]) {
        let has_one_setup = |all: &[&EngineUse], own: &EngineUse| {
            all.iter()
                .all(|other| other.job != own.job || other.axes == own.axes)
        };

        for own in old {
            let is_partner = |other: &&&EngineUse| {
                other.job == own.job
                    && (other.axes == own.axes
                        || (has_one_setup(old, own) && has_one_setup(new, other)))
            };
            if let Some(other) = new.iter().rfind(is_partner) {
                self.add(
                    &format!("{name} {}{} engine", own.job, own.axes),
                    &own.settings,
                    &other.settings,
                );
            }
        }
    }
}

fn engine_uses<'a>(run: &'a Run, label: &str) -> Vec<&'a EngineUse> {
    run.state
        .engine_uses
        .iter()
        .filter(|used| used.model == label)
        .collect()
}

pub fn changes(before: &Run, after: &Run, pairing: &Pairing) -> Vec<SettingChange> {
    let mut facts = BothRuns {
        old: Facts::of(before),
        new: Facts::of(after),
    };
    facts.add_work(before, after);

    let [old_models, new_models] = [before, after].map(|run| Method::of(run).models);
    for &(old, new) in &pairing.pairs {
        let name = match pairing.pairs.len() {
            1 => "model".to_owned(),
            _ => format!("model {}", both(&before.name(old), &after.name(new))),
        };

        for (facts, models, label) in [
            (&mut facts.old, &old_models, old),
            (&mut facts.new, &new_models, new),
        ] {
            if let Some(model) = models.iter().find(|model| model.record.label == label) {
                facts.add_model(&name, model);
            }
        }
        facts.add_engines(&name, &engine_uses(before, old), &engine_uses(after, new));
    }

    let names: BTreeSet<&String> = facts.old.0.keys().chain(facts.new.0.keys()).collect();
    let change = |name: &String| SettingChange {
        name: name.clone(),
        before: facts.old.0.get(name).cloned(),
        after: facts.new.0.get(name).cloned(),
    };
    names
        .into_iter()
        .map(change)
        .filter(|change| change.before != change.after)
        .collect()
}
