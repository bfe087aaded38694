//! The weights of the open model: where they go, and loading them once for each placement.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::model::{Load, Model};
use super::outline::{Description, Outline};
use super::protocol::LongestContext;
use super::shape::Shape;
use super::sizing::Demand;
use super::{fit, memory};
use crate::options::{Offload, Settings};
use crate::record::{Memory, Pool};
use crate::text::{bytes, join};

pub struct Weights {
    path: PathBuf,
    placed: Option<Placed>,
}

/// One placement of the weights, loaded or not.
pub struct Placed {
    /// What was asked for, which `outline.offload` differs from if it was fitted.
    asked: Offload,
    fitted_for: Option<(Demand, Settings)>,
    pub outline: Outline,
    described: Option<(Settings, Description)>,
    loaded: Option<Loaded>,
}

#[derive(Clone)]
pub struct Loaded {
    pub model: Rc<Model>,
    pub took: Duration,
}

/// Whether weights may move to the host to make room for a context.
#[derive(Clone, Copy)]
pub enum Fitting {
    Off,
    /// Any placement with room will do, so the one in use is kept if it can be.
    IfNeeded(Demand),
    /// The placement is measured, so it must not depend on what ran before.
    Afresh(Demand),
}

impl Fitting {
    /// For a speed trial in a context of this shape.
    pub fn for_trial(settings: &Settings, shape: &Shape) -> Fitting {
        let cells = shape.cells.max(settings.offload.least_context());
        let demand = Demand {
            least: Shape { cells, ..*shape },
            wanted_cells: cells,
        };

        if settings.offload.fits_trials() {
            Fitting::Afresh(demand)
        } else {
            Fitting::Off
        }
    }
}

impl Weights {
    pub fn new(path: PathBuf) -> Weights {
        Weights { path, placed: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Decides where the weights go. No context may be alive, since its memory would seem to be taken.
    pub fn place(&mut self, settings: &Settings, fitting: Fitting) -> Result<&mut Placed> {
        let asked = settings.offload.unfitted();
        let fitting = if asked.is_explicit() {
            Fitting::Off
        } else {
            fitting
        };

        let mut kept = self.placed.take().filter(|placed| placed.asked == asked);
        if let Some(placed) = &kept
            && !placed.serves(settings, fitting)?
        {
            // The free memory is measured next, and these weights must not be in it.
            kept = None;
        }
        let placed = match kept {
            Some(placed) => placed,
            None => Placed::new(&self.path, settings, fitting)?,
        };
        Ok(self.placed.insert(placed))
    }

    /// Weights are moved to the host only if the shortest context needs that, and not for the sake of a longer one.
    pub fn longest_context(
        &mut self,
        settings: &Settings,
        contexts: &[u32],
    ) -> Result<LongestContext> {
        // One slot waits on the haystack while another asks.
        let shape = |cells: u32| Shape::of(settings, cells, 2);
        let shortest = contexts
            .first()
            .copied()
            .unwrap_or(0)
            .max(settings.offload.least_context());
        let demand = Demand {
            least: shape(shortest),
            wanted_cells: contexts.last().copied().unwrap_or(0),
        };

        let fitting = if settings.offload.fits_replies() {
            Fitting::IfNeeded(demand)
        } else {
            Fitting::Off
        };

        let room = self.place(settings, fitting)?.describe(settings)?.room;

        let count = contexts
            .iter()
            .take_while(|&&cells| room.has_room_for(&shape(cells)))
            .count();

        let needs = |&cells: &u32| {
            room.memory_with(&shape(cells))
                .pools()
                .map(Pool::used)
                .sum()
        };

        Ok(LongestContext {
            count,
            next_needs: contexts.get(count).map(needs),
        })
    }
}

impl Placed {
    fn new(path: &Path, settings: &Settings, fitting: Fitting) -> Result<Placed> {
        let asked = settings.offload.unfitted();
        let outline = Outline::load(path, asked.clone())?;
        let whole = Placed {
            asked,
            fitted_for: None,
            outline,
            described: None,
            loaded: None,
        };

        let (Fitting::IfNeeded(demand) | Fitting::Afresh(demand)) = fitting else {
            return Ok(whole);
        };

        if whole.outline.model.gpus.is_empty() {
            return Ok(whole);
        }

        let least = whole.estimate(settings, &demand.least)?;
        if least.fits_gpus() {
            return Ok(whole);
        }

        let quarter = least.gpus.iter().map(|gpu| gpu.free).sum::<u64>() / 4;
        let affordable = quarter / (least.cache / u64::from(demand.least.cells)).max(1);
        let cells = u64::from(demand.wanted_cells)
            .min(affordable)
            .max(demand.least.cells.into()) as u32;

        let offload = fit::fitted(
            path,
            &whole.outline.model,
            settings,
            &Shape {
                cells,
                ..demand.least
            },
        )?;

        Ok(Placed {
            fitted_for: Some((demand, settings.clone())),
            outline: Outline::load(path, offload)?,
            ..whole
        })
    }

    fn serves(&self, settings: &Settings, fitting: Fitting) -> Result<bool> {
        let has_room = |demand: &Demand| -> Result<bool> {
            if self.outline.model.gpus.is_empty() {
                return Ok(true);
            }
            let mut memory = self.estimate(settings, &demand.least)?;
            // The driver's own buffers have since come out of the margin, which is what it is for.
            memory.margin /= if self.loaded.is_some() { 2 } else { 1 };
            Ok(memory.fits_gpus())
        };

        let same_needs = |earlier: &Settings| {
            Settings {
                threads: settings.threads,
                ..earlier.clone()
            } == *settings
        };

        match (fitting, &self.fitted_for) {
            (Fitting::Off, fitted_for) => Ok(fitted_for.is_none()),
            (Fitting::IfNeeded(demand) | Fitting::Afresh(demand), None) => has_room(&demand),
            (Fitting::Afresh(demand), Some((earlier, made_with))) => {
                Ok(demand == *earlier && same_needs(made_with))
            }
            (Fitting::IfNeeded(demand), Some((earlier, made_with))) => {
                let was_allowed_for =
                    demand.least.cells <= earlier.least.cells && same_needs(made_with);
                Ok(
                    was_allowed_for
                        || (made_with.offload == settings.offload && has_room(&demand)?),
                )
            }
        }
    }

    pub fn fitted(&self) -> Option<Offload> {
        self.fitted_for
            .as_ref()
            .map(|_| self.outline.offload.clone())
    }

    pub fn is_loaded(&self) -> bool {
        self.loaded.is_some()
    }

    /// The memory that the weights and a context would take, beside what is free.
    pub fn estimate(&self, settings: &Settings, shape: &Shape) -> Result<Memory> {
        let mut memory = self.outline.memory(settings, shape)?;
        memory::find_free(&mut memory, self.is_loaded());
        Ok(memory)
    }

    /// An estimate that counts the worker itself too, as it is now: with the vocabulary and the drivers loaded.
    pub fn forecast(&self, settings: &Settings, shape: &Shape) -> Result<Memory> {
        let mut memory = self.estimate(settings, shape)?;
        memory.overhead += memory::resident()
            .filter(|_| !self.is_loaded())
            .unwrap_or(0);
        Ok(memory)
    }

    /// The model and the devices in the sizing's terms, with what is free now.
    pub fn describe(&mut self, settings: &Settings) -> Result<Description> {
        let mut description = match self.described.take() {
            Some((made_with, description)) if made_with == *settings => description,
            _ => self.outline.describe(settings)?,
        };
        self.described = Some((settings.clone(), description.clone()));
        memory::find_free(&mut description.room.memory, self.is_loaded());
        Ok(description)
    }

    pub fn load(&mut self) -> Result<Loaded> {
        if let Some(loaded) = &self.loaded {
            return Ok(loaded.clone());
        }

        let begun = Instant::now();
        let model = Model::load(&self.outline.path, &self.outline.offload, Load::Weights)?;
        Ok(self
            .loaded
            .insert(Loaded {
                model,
                took: begun.elapsed(),
            })
            .clone())
    }

    /// Where the weights went, if they had to be fitted.
    pub fn whereabouts(&self, memory: &Memory) -> Option<String> {
        self.fitted_for.as_ref()?;
        let model = &self.outline.model;
        let on_gpus = join(
            memory
                .gpus
                .iter()
                .map(|gpu| format!("{} on {}", bytes(gpu.weights), gpu.name)),
            ", ",
        );

        let partial = match self.outline.offload.override_tensor.matches("=CPU").count() {
            0 => String::new(),
            layers => {
                format!(", {layers} of them with feed-forward weights or experts left in RAM")
            }
        };

        Some(format!(
            "the model was fitted to the GPU's memory: {on_gpus} and {} in RAM ({} of {} layers offloaded{partial})",
            bytes(memory.host.weights),
            model.layers_offloaded,
            model.layers_total,
        ))
    }
}

/// Refuses what the system would end by killing the process.
pub fn insist_on_room(memory: &Memory, cells: u32) -> Result<()> {
    let Some((pool, needed)) = memory.fatal_lack() else {
        return Ok(());
    };

    bail!(
        "the model and a context of {cells} tokens need {} of the {} memory, but {} is available; \
         lower -c or the lengths, use -ctk q8_0 -ctv q8_0, or take a smaller quantization",
        bytes(needed),
        if pool.name == memory.host.name {
            "host's".to_owned()
        } else {
            format!("{}'s", pool.name)
        },
        bytes(pool.free)
    )
}
