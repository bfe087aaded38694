//! How reports name a run's models, and what makes two of them the same model.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::setup::Setup;
use crate::record::{Endpoint, ModelRecord, Source, State};
use crate::{digest, privacy, text};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ModelCard {
    /// In tables. A file's folder is left out, and so is an endpoint's host.
    pub name: String,
    /// As `-m` takes it in a published command; None where dyno cannot run it.
    pub argument: Option<String>,
    /// Equal for the same weights, or the same model on the same server.
    pub source_key: String,
    /// Equal where `models.toml` does the same to the replies.
    pub entry_key: String,
    pub weights_hash: Option<String>,
    pub size_bytes: Option<u64>,
    /// The models that an endpoint's server says answered.
    pub served: Option<String>,
    /// The run or the file that it is from, for telling namesakes apart.
    pub found_in: String,
}

fn published_label(model: &ModelRecord) -> String {
    match &model.entry.source {
        // Its slash is a repository's, and not a folder's.
        Source::Hub { repo, .. } if model.label.starts_with(repo.as_str()) => model.label.clone(),
        _ => privacy::bare(&model.label),
    }
}

fn endpoint_name(label: &str, endpoint: &Endpoint, served: Option<&String>) -> String {
    let asked = privacy::model_name(&endpoint.model);
    let is_address = label.contains("://");
    match served.filter(|served| **served != asked) {
        Some(served) if is_address => format!("{served} (endpoint, asked for {asked})"),
        None if is_address => format!("{asked} (endpoint)").trim_start().to_owned(),
        Some(served) => format!("{label} (served by {served})"),
        None => label.to_owned(),
    }
}

fn card(setup: &Setup, state: &State, model: &ModelRecord, found_in: &str) -> ModelCard {
    let entry = &model.entry;
    // A base need not be among the run's models.
    let identity = model
        .identity
        .as_ref()
        .or(setup.identity(state, &model.label));
    let served_names = state.served(&model.label);
    let served = served_names
        .map(|names| text::join(names.iter().map(|name| privacy::model_name(name)), " and "));

    let source_key = match (identity, &entry.source) {
        (Some(identity), _) => identity.weights_hash.clone(),
        (_, Source::Endpoint(endpoint)) => {
            let answered =
                served_names.map_or(endpoint.model.clone(), |names| text::join(names, " "));
            digest::id(&(&endpoint.url, answered, &endpoint.fields))
        }
        // Saved replies have no weights to tell them by, so each file with no name is a model.
        _ if model.label == Source::UNNAMED => setup.manifest.created.clone(),
        _ => model.label.clone(),
    };

    let name = match &entry.source {
        Source::Endpoint(endpoint) => endpoint_name(&model.label, endpoint, served.as_ref()),
        _ => published_label(model),
    };

    ModelCard {
        name,
        argument: (!matches!(entry.source, Source::Saved)).then(|| published_label(model)),
        source_key,
        entry_key: digest::id(&(
            &entry.template,
            &entry.vars,
            &entry.sampling,
            &entry.effort,
            &entry.marks,
        )),
        weights_hash: identity.map(|identity| identity.weights_hash.clone()),
        size_bytes: identity.map(|identity| identity.size_bytes),
        served,
        found_in: found_in.to_owned(),
    }
}

/// By label. Models that would have one name are numbered.
pub(super) fn cards(
    setup: &Setup,
    state: &State,
    found_in: &str,
) -> HashMap<String, Arc<ModelCard>> {
    let mut by_name: HashMap<String, Vec<(&str, ModelCard)>> = HashMap::new();
    for model in &setup.manifest.models {
        let card = card(setup, state, model, found_in);
        by_name
            .entry(card.name.clone())
            .or_default()
            .push((&model.label, card));
    }

    let mut cards = HashMap::new();
    if let Some(base) = &setup.manifest.base {
        cards.insert(
            base.label.clone(),
            Arc::new(card(setup, state, base, found_in)),
        );
    }

    for namesakes in by_name.into_values() {
        let needs_number = namesakes.len() > 1;
        for ((label, mut card), number) in namesakes.into_iter().zip(1..) {
            if needs_number {
                card.name += &format!(" ({number})");
            }
            cards.insert(label.to_owned(), Arc::new(card));
        }
    }
    cards
}
