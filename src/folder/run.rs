//! A run as it stands, for reading.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::cards::{ModelCard, cards};
use super::setup::{JOURNAL, Setup};
use crate::plan::{Formats, empty_state};
use crate::privacy;
use crate::record::{Head, State};

pub struct Run {
    pub path: PathBuf,
    pub setup: Setup,
    pub state: State,
    cards: HashMap<String, Arc<ModelCard>>,
}

fn folder_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

impl Run {
    pub fn new(path: PathBuf, setup: Setup, state: State) -> Run {
        let cards = cards(&setup, &state, &folder_name(&path));
        Run {
            path,
            setup,
            state,
            cards,
        }
    }

    /// A run may be read while it is being written.
    pub fn read(folder: &Path, formats: Formats) -> Result<Run> {
        let setup = Setup::read(folder, formats)?;

        let path = folder.join(JOURNAL);
        let journal =
            File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut state = empty_state(formats);
        state.read(BufReader::new(journal), &path.display().to_string())?;

        Ok(Run::new(folder.to_owned(), setup, state))
    }

    pub fn folder_name(&self) -> String {
        folder_name(&self.path)
    }

    pub fn began(&self) -> Option<jiff::Timestamp> {
        self.setup.manifest.created.parse().ok()
    }

    /// A note may be about something else than one of the run's models, such as a judge. That has only a name.
    pub fn card(&self, label: &str) -> Arc<ModelCard> {
        let only_a_name = || {
            Arc::new(ModelCard {
                name: privacy::bare(label),
                ..ModelCard::default()
            })
        };
        self.cards.get(label).cloned().unwrap_or_else(only_a_name)
    }

    /// A model's name in tables.
    pub fn name(&self, label: &str) -> String {
        self.card(label).name.clone()
    }

    /// The model's name, and the engine settings that vary.
    pub fn title(&self, head: &Head) -> String {
        format!("{}{}", self.card(&head.model).name, head.axes)
    }
}
