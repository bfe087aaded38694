//! Gives each model the files that its methods of speculation need, and refuses what cannot work.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;

use super::prepare::folder_of;
use crate::engine::Worker;
use crate::folder::Setup;
use crate::model::gguf::Header;
use crate::model::{self, Registry};
use crate::options::{EngineOptions, OptionSet, SpecType};
use crate::record::{Identity, ModelEntry, ModelRecord, Source};

pub struct DraftFinder<'a> {
    pub registry: &'a Registry,
    /// The folder to which paths in the plan are relative.
    pub base: &'a Path,
    pub offline: bool,
    /// Any draft that can be found is wanted, whether or not the plan names its method.
    pub takes_any: bool,
}

/// The options that any job may run the model with.
fn all_options(setup: &Setup, entry: &ModelEntry) -> Vec<EngineOptions> {
    let planned = setup
        .plan
        .jobs
        .iter()
        .map(|job| job.options.get::<EngineOptions>().over(&entry.engine));
    let has_backend = |name: &String| {
        setup
            .manifest
            .devices
            .iter()
            .any(|own| own.backend.eq_ignore_ascii_case(name))
    };
    let special = entry.backends.iter().filter(|(name, _)| has_backend(name));
    planned.chain(special.map(|(_, own)| own.clone())).collect()
}

impl DraftFinder<'_> {
    fn fetch(&self, label: &str) -> Result<PathBuf> {
        let entry = self.registry.resolve(label, folder_of(label, self.base))?;
        model::provide(&entry.source, self.offline).context("-md")
    }

    fn identify(&self, model: &Identity, path: PathBuf, kind: SpecType) -> Result<Identity> {
        let draft = model::identify(&path, &ModelEntry::of(Source::Gguf(path.clone())))?;
        if kind == SpecType::Simple {
            model::insist_on_generator(&draft)?;
            ensure!(
                Worker::open(&model.path)?.0.suits_draft(&draft.path)?,
                "the draft {} has another vocabulary; name a smaller model of the same family with -md",
                path.display()
            );
        }
        Ok(draft)
    }

    fn add_to(
        &self,
        model: &mut ModelRecord,
        identity: &Identity,
        options: &[EngineOptions],
    ) -> Result<()> {
        let listed = IndexSet::<_>::from_iter(options.iter().flat_map(EngineOptions::spec_types));
        let named = options
            .iter()
            .find_map(|own| own.model_draft.as_ref())
            .map(|label| label.0.as_str());
        let has_head = Header::read(&identity.path)?.has_mtp_head;

        for kind in SpecType::WITH_WEIGHTS
            .into_iter()
            .filter(|kind| self.takes_any || listed.contains(kind))
        {
            // A named draft serves the method that its name suggests, or else those that are listed.
            let serves = |label: &&str| {
                let suggested = SpecType::of_file(label);
                suggested == kind || (listed.contains(&kind) && !listed.contains(&suggested))
            };
            let path = match named.filter(serves) {
                Some(label) => Some(self.fetch(label)?),
                None if kind == SpecType::Mtp && has_head => {
                    model.drafts.insert(kind, None);
                    continue;
                }
                None => {
                    model::draft_beside(&model.entry.source, &identity.path, kind, self.offline)?
                }
            };

            let lack = if kind == SpecType::Mtp {
                "it has no MTP head, and "
            } else {
                ""
            };
            ensure!(
                path.is_some() || !listed.contains(&kind),
                "{lack}{kind} has no draft model for it; name one with -md"
            );
            if let Some(path) = path {
                model
                    .drafts
                    .insert(kind, Some(self.identify(identity, path, kind)?));
            }
        }
        Ok(())
    }

    /// Gives the labels of the models that cannot draft as asked, each with the reason.
    pub fn equip(&self, setup: &mut Setup) -> Vec<(String, String)> {
        let mut problems = Vec::new();
        for index in 0..setup.manifest.models.len() {
            let options = all_options(setup, &setup.manifest.models[index].entry);
            let model = &mut setup.manifest.models[index];
            let is_wanted = self.takes_any || options.iter().any(EngineOptions::speculates);

            if let Some(identity) = model.identity.clone().filter(|_| is_wanted)
                && let Err(error) = self.add_to(model, &identity, &options)
            {
                problems.push((model.label.clone(), format!("{}: {error:#}", model.label)));
            }
        }
        problems
    }
}
