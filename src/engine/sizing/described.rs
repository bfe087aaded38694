//! Machines and models for the tests, known only by their figures.

use super::*;
use crate::record::{DeviceKind, Memory, Pool};

pub const GIB: f64 = (1u64 << 30) as f64;

/// The figures are those of the models' own configurations, with an f16 cache.
pub struct Model {
    pub gibibytes: f64,
    pub dimensions: Dimensions,
}

pub fn dimensions(
    layers: f64,
    cell_kibibytes: f64,
    queries_per_key: f64,
    head_size: f64,
) -> Dimensions {
    Dimensions {
        layers,
        bytes_per_weight: 0.6,
        dense_weights: 0.0,
        output_weights: 0.5e9,
        expert_weights: 0.0,
        experts_used: 1.0,
        cell_bytes: cell_kibibytes * 1024.0,
        window: 0.0,
        window_cell_bytes: 0.0,
        products_per_cached_byte: queries_per_key / 2.0,
        head_size,
        has_flash: true,
        needs_separate_flash: false,
        rewinds: true,
    }
}

/// Llama 3.1 8B at Q4_K_M.
pub fn dense_8b() -> Model {
    Model {
        gibibytes: 4.6,
        dimensions: Dimensions {
            dense_weights: 7e9,
            ..dimensions(32.0, 128.0, 4.0, 128.0)
        },
    }
}

/// Qwen3-30B-A3B at Q4_K_M.
pub fn mixture_30b() -> Model {
    let usual = dimensions(48.0, 96.0, 8.0, 128.0);
    Model {
        gibibytes: 17.3,
        dimensions: Dimensions {
            dense_weights: 1.2e9,
            expert_weights: 29e9,
            experts_used: 8.0 / 128.0,
            ..usual
        },
    }
}

/// gpt-oss-120b, half of whose layers have a window of 128 tokens.
pub fn mixture_120b() -> Model {
    let usual = Dimensions {
        window: 128.0,
        window_cell_bytes: 36.0 * 1024.0,
        rewinds: false,
        ..dimensions(36.0, 36.0, 8.0, 64.0)
    };

    Model {
        gibibytes: 59.0,
        dimensions: Dimensions {
            dense_weights: 1.5e9,
            expert_weights: 115e9,
            experts_used: 4.0 / 128.0,
            ..usual
        },
    }
}

/// SmolLM2-135M at Q8_0.
pub fn starter() -> Model {
    let usual = dimensions(30.0, 22.5, 3.0, 64.0);
    Model {
        gibibytes: 0.14,
        dimensions: Dimensions {
            bytes_per_weight: 1.06,
            dense_weights: 106e6,
            output_weights: 28e6,
            ..usual
        },
    }
}

/// The host's total and free gibibytes, and each GPU's.
pub struct Machine {
    host: (f64, f64),
    gpus: &'static [(f64, f64)],
    kind: DeviceKind,
}

/// The system sees only the 32 GB that the firmware leaves it.
pub const STRIX_CARVED: Machine = Machine {
    host: (31.0, 27.0),
    gpus: &[(96.0, 95.5)],
    kind: DeviceKind::Integrated,
};
/// An earlier model's pages lie in the kernel's pool, where the host's figure does not count them as free.
pub const STRIX_GTT: Machine = Machine {
    host: (124.0, 45.0),
    gpus: &[(120.0, 119.0)],
    kind: DeviceKind::Integrated,
};
pub const APPLE_128: Machine = Machine {
    host: (128.0, 110.0),
    gpus: &[(96.0, 96.0)],
    kind: DeviceKind::Integrated,
};
pub const APPLE_32: Machine = Machine {
    host: (32.0, 24.0),
    gpus: &[(21.3, 21.3)],
    kind: DeviceKind::Integrated,
};
pub const CARD_24: Machine = Machine {
    host: (64.0, 58.0),
    gpus: &[(24.0, 23.2)],
    kind: DeviceKind::Gpu,
};
pub const TWO_CARDS: Machine = Machine {
    host: (64.0, 58.0),
    gpus: &[(24.0, 23.5), (8.0, 6.8)],
    kind: DeviceKind::Gpu,
};
pub const TWO_CORES: Machine = Machine {
    host: (24.0, 22.0),
    gpus: &[],
    kind: DeviceKind::Cpu,
};

pub struct Setup {
    pub model: Dimensions,
    pub hardware: Hardware,
    pub room: Room,
    pub settings: Settings,
    pub sharing: Sharing,
}

impl Setup {
    /// llama.cpp splits layers over GPUs by their free memory. `in_ram` is the gibibytes of experts that fitting moved.
    pub fn fitted(machine: &Machine, model: &Model, in_ram: f64) -> Setup {
        let pool = |name: &str, kind, (total, free): (f64, f64), weights: f64| Pool {
            name: name.to_owned(),
            kind,
            total: (total * GIB) as u64,
            free: (free * GIB) as u64,
            weights: (weights * GIB) as u64,
            working: 0,
        };

        let Dimensions {
            cell_bytes,
            window_cell_bytes,
            window,
            ..
        } = model.dimensions;

        let footprint = |share: f64| Footprint {
            fixed: 0.3 * GIB,
            cache_per_slot: share * window_cell_bytes * (window + 512.0),
            logits_per_slot: 600e3,
            cache_per_cell: share * cell_bytes,
            mask_per_cell: 2048.0,
            scores_per_cell: if share > 0.0 { 32.0 * 512.0 * 4.0 } else { 0.0 },
        };

        let on_cpu = machine.gpus.is_empty();
        let all_free: f64 = machine.gpus.iter().map(|gpu| gpu.1).sum();
        let host = pool(
            "RAM",
            DeviceKind::Cpu,
            machine.host,
            if on_cpu { model.gibibytes } else { in_ram },
        );

        let gpus = machine.gpus.iter().map(|&gpu| {
            pool(
                "GPU",
                machine.kind,
                gpu,
                (model.gibibytes - in_ram) * gpu.1 / all_free,
            )
        });

        let memory = Memory {
            mapped: host.weights,
            host,
            gpus: gpus.collect(),
            cache: 0,
            overhead: 0,
            margin: 1 << 30,
        };
        let shares = std::iter::once(f64::from(u8::from(on_cpu)))
            .chain(machine.gpus.iter().map(|gpu| gpu.1 / all_free));

        let on_gpu = Shares {
            layers: 1.0,
            experts: 1.0 - in_ram / model.gibibytes,
            attention: 1.0,
        };

        Setup {
            model: model.dimensions.clone(),
            hardware: match on_cpu {
                true => Hardware {
                    threads: 2,
                    gpu: None,
                    on_gpu: Shares::default(),
                },
                false => Hardware {
                    threads: 16,
                    gpu: Some(machine.kind),
                    on_gpu,
                },
            },
            room: Room {
                memory,
                footprints: shares.map(footprint).collect(),
                window: window as u32,
                ubatch_size: 512,
                most_cells: u64::MAX,
            },
            settings: Settings::default(),
            sharing: Sharing::default(),
        }
    }

    pub fn new(machine: &Machine, model: &Model) -> Setup {
        Setup::fitted(machine, model, 0.0)
    }

    pub fn plan(&self, sequences: &[Sequence]) -> Vec<Part> {
        let Setup {
            model,
            hardware,
            room,
            settings,
            sharing,
        } = self;

        Sizer {
            model,
            hardware,
            room,
            settings,
            sharing: *sharing,
            timed: false,
        }
        .plan(sequences)
        .unwrap()
    }

    pub fn choose(&self, sequences: &[Sequence]) -> Choice {
        let parts = self.plan(sequences);
        assert_eq!(parts.len(), 1);
        parts[0].choice
    }

    pub fn at_its_largest(&self, choice: &Choice) -> Memory {
        self.room.memory_with(&Shape {
            cells: choice.limits.most_cells as u32,
            ..choice.shape
        })
    }
}
