//! A model with no weights loaded, and the description of it that the sizing works from.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::context::Context;
use super::memory;
use super::model::{Load, Model};
use super::shape::{self, Shape};
use super::sizing::{Dimensions, Footprint, Hardware, Room, Shares};
use crate::engine::vocab::Vocab;
use crate::options::{CacheLayout, Flash, Offload, Settings};
use crate::record::Memory;

/// Even an outline keeps some bytes for each cell, so a larger context is extrapolated to, not made.
const LARGEST_CONTEXT: u32 = 1 << 19;
/// The sizes of a cache are told from two contexts that differ by this many cells.
const PROBE_STEP: u32 = 16_384;

pub struct Outline {
    pub path: PathBuf,
    pub offload: Offload,
    pub model: Rc<Model>,
}

/// A placed model, in the sizing's terms. What is free is not filled in.
#[derive(Clone)]
pub struct Description {
    pub model: Dimensions,
    pub hardware: Hardware,
    pub room: Room,
}

impl Description {
    /// The bytes of its cache, or of its recurrent state, that a token reads after so many others.
    pub fn cache_read_at(&self, depth: u32) -> u64 {
        let Dimensions {
            cell_bytes,
            window,
            window_cell_bytes,
            ..
        } = self.model;
        let beside_cells = match window > 0.0 {
            true => window_cell_bytes * window.min(depth.into()),
            false => self
                .room
                .footprints
                .iter()
                .map(|own| own.cache_per_slot)
                .sum(),
        };
        (cell_bytes * f64::from(depth) + beside_cells) as u64
    }
}

/// A context of one sequence, as far as the description needs it.
struct Probe {
    memory: Memory,
    /// The cache in each pool, the host's first.
    caches: Vec<f64>,
    has_flash: bool,
    logits_bytes: f64,
}

impl Outline {
    pub fn load(path: &Path, offload: Offload) -> Result<Outline> {
        let model = Model::load(path, &offload, Load::Outline)?;
        Ok(Outline {
            path: path.to_owned(),
            offload,
            model,
        })
    }

    /// What llama.cpp would allocate for this shape. What is free is not filled in.
    pub fn memory(&self, settings: &Settings, shape: &Shape) -> Result<Memory> {
        let at = |cells: u32| {
            let context = Context::new(&self.model, settings, &Shape { cells, ..*shape })?;
            anyhow::Ok(memory::of(&context, &self.offload))
        };

        let caches = if shape.layout == CacheLayout::Separate {
            shape.slots
        } else {
            1
        };

        let most = (LARGEST_CONTEXT / caches).next_multiple_of(512);

        let mut memory = at(shape.cells.min(most))?;
        if shape.cells > most {
            let half = at(most / 2)?;
            let steps = f64::from(shape.cells - most) / f64::from(most / 2);
            let grow = |full: &mut u64, half: u64| {
                *full += (full.saturating_sub(half) as f64 * steps) as u64
            };
            grow(&mut memory.cache, half.cache);
            memory
                .pools_mut()
                .zip(half.pools())
                .for_each(|(full, half)| grow(&mut full.working, half.working));
        }

        memory.margin = settings.offload.margin();
        Ok(memory)
    }

    fn probe(&self, settings: &Settings, cells: u32) -> Result<Probe> {
        // Plain attention's extra memory is known from the dimensions, so flash is tried wherever it may be used.
        let flash = if settings.flash_attn == Flash::On {
            Flash::On
        } else {
            Flash::Auto
        };

        let context = Context::new(
            &self.model,
            settings,
            &Shape {
                cells,
                slots: 1,
                layout: CacheLayout::Unified,
                flash,
                scored_rows: 0,
            },
        )?;

        let memory = memory::of(&context, &self.offload);

        let mut caches = vec![0.0; memory.pools().count()];
        for buffer in context.buffers() {
            let gpu = buffer.gpu.map(|name| {
                memory
                    .gpus
                    .iter()
                    .position(|gpu| gpu.name == name)
                    .unwrap_or(0)
            });
            caches[gpu.map_or(0, |index| index + 1).min(memory.gpus.len())] += buffer.cache as f64;
        }

        Ok(Probe {
            memory,
            caches,
            has_flash: context.flash,
            logits_bytes: memory::logits_bytes(&context) as f64,
        })
    }

    pub fn describe(&self, settings: &Settings) -> Result<Description> {
        let window = self.model.window().min(LARGEST_CONTEXT);
        let cells = (window + settings.ubatch_size.min(LARGEST_CONTEXT))
            .max(2048)
            .next_multiple_of(256);
        let small = self.probe(settings, cells)?;
        let large = self.probe(settings, cells + PROBE_STEP)?;

        let heads = self.number("attention.head_count").unwrap_or(32.0).max(1.0);
        let scores = heads * f64::from(settings.ubatch_size) * size_of::<f32>() as f64;
        let footprint = |pool: usize| {
            let compute = |probe: &Probe| {
                probe
                    .memory
                    .pools()
                    .nth(pool)
                    .map_or(0.0, |own| own.working as f64)
                    - probe.caches[pool]
            };
            let cache_per_cell = (large.caches[pool] - small.caches[pool]) / f64::from(PROBE_STEP);

            Footprint {
                fixed: compute(&small),
                cache_per_slot: (small.caches[pool] - cache_per_cell * f64::from(cells)).max(0.0),
                logits_per_slot: if compute(&small) > 0.0 {
                    small.logits_bytes
                } else {
                    0.0
                },
                cache_per_cell,
                mask_per_cell: (compute(&large) - compute(&small)).max(0.0) / f64::from(PROBE_STEP),
                scores_per_cell: if small.has_flash && cache_per_cell > 0.0 {
                    scores
                } else {
                    0.0
                },
            }
        };

        let footprints: Vec<Footprint> = (0..small.caches.len()).map(footprint).collect();

        let model = self.dimensions(settings, &footprints, small.has_flash)?;
        let hardware = self.hardware(settings, &model, &small);
        let mut memory = small.memory;
        memory.margin = settings.offload.margin();

        let room = Room {
            memory,
            footprints,
            window,
            ubatch_size: settings.ubatch_size,
            most_cells: u64::MAX,
        };

        Ok(Description {
            model,
            hardware,
            room,
        })
    }

    fn architecture(&self) -> String {
        self.model
            .metadata("general.architecture")
            .unwrap_or_default()
    }

    /// None too where each layer has a number of its own.
    fn number(&self, key: &str) -> Option<f64> {
        self.model
            .metadata(&format!("{}.{key}", self.architecture()))?
            .parse()
            .ok()
    }

    fn dimensions(
        &self,
        settings: &Settings,
        footprints: &[Footprint],
        has_flash: bool,
    ) -> Result<Dimensions> {
        let (_, bytes, parameters) = self.model.summary();
        let parameters = (parameters as f64).max(1.0);
        let layers = f64::from(self.model.layers_total.max(2) - 1);
        let width = self.number("embedding_length").unwrap_or(4096.0);
        let heads = self.number("attention.head_count").unwrap_or(32.0).max(1.0);
        let cached_heads = self
            .number("attention.head_count_kv")
            .unwrap_or((heads / 4.0).ceil())
            .max(1.0);

        let output =
            (width * f64::from(Vocab::of(self.model.clone()).size())).min(parameters / 2.0);
        let expert_count = self.number("expert_count").unwrap_or(0.0);
        let expert_width = self
            .number("expert_feed_forward_length")
            .or(self.number("feed_forward_length"));
        let experts = (3.0 * width * expert_width.unwrap_or(width) * expert_count * layers)
            .min(0.97 * (parameters - output));

        let window = f64::from(self.model.window());
        let cell_bytes: f64 = footprints.iter().map(|own| own.cache_per_cell).sum();
        let slot_bytes: f64 = footprints.iter().map(|own| own.cache_per_slot).sum();
        Ok(Dimensions {
            layers,
            bytes_per_weight: bytes as f64 / parameters,
            dense_weights: parameters - output - experts,
            output_weights: output,
            expert_weights: experts,
            experts_used: self.number("expert_used_count").unwrap_or(1.0) / expert_count.max(1.0),
            cell_bytes,
            window,
            window_cell_bytes: if window > 0.0 {
                slot_bytes / (window + f64::from(settings.ubatch_size))
            } else {
                0.0
            },
            products_per_cached_byte: heads
                / cached_heads
                / shape::bytes_per_cached_value(settings),
            head_size: self
                .number("attention.key_length")
                .unwrap_or(width / heads)
                .max(1.0),
            has_flash,
            // Anywhere else its sparse attention falls back to dense, with only a warning. A recurrent
            // model decodes together only slots that follow one another, as separate caches do.
            needs_separate_flash: self.architecture() == "minimax-m3" || cell_bytes + window == 0.0,
            rewinds: self.model.rewinds(),
        })
    }

    fn hardware(&self, settings: &Settings, model: &Dimensions, probe: &Probe) -> Hardware {
        let layers = f64::from(self.model.layers_offloaded) / f64::from(self.model.layers_total);
        let on_gpus: u64 = probe.memory.gpus.iter().map(|gpu| gpu.weights).sum();
        let other_weights = layers * (model.dense_weights + model.output_weights);
        let experts = (on_gpus as f64 / model.bytes_per_weight - other_weights)
            / model.expert_weights.max(1.0);
        let caches: f64 = probe.caches.iter().sum();

        Hardware {
            threads: settings.threads,
            gpu: self
                .model
                .gpus
                .first()
                .map(|gpu| gpu.kind)
                .filter(|_| layers > 0.0),
            on_gpu: Shares {
                layers,
                experts: experts.clamp(0.0, 1.0),
                attention: 1.0 - probe.caches[0] / caches.max(1.0),
            },
        }
    }
}
