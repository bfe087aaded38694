//! A model behind an endpoint, and how it is to be asked.

use super::client::Client;
use super::lessons::Lessons;
use super::refusal::Refusal;
use crate::record::{EffortMapping, Endpoint, JsonObject, Marks, ModelEntry, Source};
use crate::text;
use anyhow::{Result, anyhow, bail};
use std::collections::BTreeMap;

pub struct Remote {
    pub(super) client: Client,
    pub(super) model: String,
    pub(super) concurrency: usize,
    pub(super) fields: JsonObject,
    pub(super) effort: BTreeMap<String, EffortMapping>,
    pub(super) marks: Option<Marks>,
    pub(super) max_thinking: Option<u32>,
    pub(super) lessons: Lessons,
    /// A reply that shows thinking is asked for again even if it is whole, so that all have one sampling.
    pub(super) samples_alike: bool,
}

impl Remote {
    pub fn open(
        endpoint: &Endpoint,
        entry: &ModelEntry,
        max_thinking: u32,
        offline: bool,
    ) -> Result<Remote> {
        Ok(Remote {
            client: Client::new(endpoint, offline)?,
            model: endpoint.model.clone(),
            concurrency: endpoint.concurrency as usize,
            fields: endpoint.fields.clone(),
            effort: entry.effort.clone(),
            marks: entry.marks.clone(),
            max_thinking: Some(max_thinking),
            lessons: Lessons::default(),
            samples_alike: true,
        })
    }

    /// A judge's sampling is not what is measured, so any verdict that is whole stands.
    pub fn for_judging(self) -> Remote {
        Remote {
            samples_alike: false,
            ..self
        }
    }

    /// Gives an endpoint whose address names no model the only one that its server has.
    pub fn name_the_model(entry: &mut ModelEntry, offline: bool) -> Result<()> {
        let Source::Endpoint(endpoint) = &mut entry.source else {
            return Ok(());
        };

        if !endpoint.model.is_empty() {
            return Ok(());
        }

        let listed = Client::new(endpoint, offline)?.ask("models", None, |reply, _| Ok(reply));
        let listed = listed.map_err(|fault| match fault.refusal {
            Refusal::Lasting(remedy) => anyhow!("{}; {remedy}", fault.said),
            _ => anyhow!(
                "{}; name the model, as in http://host:port/v1#model",
                fault.said
            ),
        })?;

        let names: Vec<&str> = listed["data"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|model| model["id"].as_str())
            .collect();

        endpoint.model = match names.as_slice() {
            [only] => (*only).to_owned(),
            [] => bail!(
                "the server lists no model; load one, or name it as in http://host:port/v1#model"
            ),
            _ => bail!(
                "the server has several models; after a `#`, name one of: {}",
                text::excerpt(&names.join(", "), 600)
            ),
        };

        Ok(())
    }
}
