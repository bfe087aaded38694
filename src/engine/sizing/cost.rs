//! What a step costs, from the model's dimensions, the device and the work.
//!
//! A pass reads the weights once and multiplies them by every row. Attention is where the layouts differ: in
//! separate caches a sequence attends over its own cells, and in a unified one over everybody's, though in one
//! multiplication, which pays while most of them are shared. Only the ratios between candidates matter, so one set
//! of rates stands for each kind of device. `docs/performance.md` says where they come from.

use super::workload::{Wave, Workload};
use crate::engine::schedule::{Batching, Limits, Visit};
use crate::engine::shape::Shape;
use crate::options::{CacheLayout, Flash};
use crate::record::DeviceKind;

/// llama.cpp attends over a multiple of this many cells.
const PADDING: f64 = 256.0;

#[derive(Clone, Debug)]
pub struct Dimensions {
    pub layers: f64,
    pub bytes_per_weight: f64,
    /// The weights that every token goes through, without the output layer.
    pub dense_weights: f64,
    pub output_weights: f64,
    pub expert_weights: f64,
    /// The share of the experts that one token goes through.
    pub experts_used: f64,
    /// One cell of the layers that keep every token.
    pub cell_bytes: f64,
    /// The tokens in a sliding window, and one cell of the layers that have it.
    pub window: f64,
    pub window_cell_bytes: f64,
    /// The multiplications that one token's attention makes for each byte of cache.
    pub products_per_cached_byte: f64,
    pub head_size: f64,
    /// The devices can do flash attention for this model.
    pub has_flash: bool,
    pub needs_separate_flash: bool,
    /// Its cache can drop a tail.
    pub rewinds: bool,
}

/// The part of each kind of work that one side does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shares {
    pub layers: f64,
    pub experts: f64,
    pub attention: f64,
}

#[derive(Clone, Debug)]
pub struct Hardware {
    pub threads: u32,
    /// None if no layer is on one.
    pub gpu: Option<DeviceKind>,
    pub on_gpu: Shares,
}

impl Hardware {
    pub fn most_streams(&self) -> usize {
        if self.gpu.is_some() { 64 } else { 32 }
    }

    pub fn is_all_on_gpu(&self) -> bool {
        self.on_gpu.layers == 1.0 && self.on_gpu.attention == 1.0
    }

    fn sides(&self) -> impl Iterator<Item = Side> {
        let Shares {
            layers,
            experts,
            attention,
        } = self.on_gpu;
        let rest = Shares {
            layers: 1.0 - layers,
            experts: 1.0 - experts,
            attention: 1.0 - attention,
        };
        let gpu = self.gpu.map(|kind| Side {
            rates: Rates::of_gpu(kind),
            shares: self.on_gpu,
        });

        std::iter::once(Side {
            rates: Rates::of_cpu(self.threads),
            shares: rest,
        })
        .chain(gpu)
    }
}

/// Products a second in attention: for a token that attends alone, and for each further one beside it.
#[derive(Clone, Copy)]
struct AttentionRates {
    alone: f64,
    together: f64,
}

#[derive(Clone, Copy)]
struct Rates {
    /// Seconds for starting one layer's operations, however small.
    layer: f64,
    /// Bytes a second.
    read: f64,
    /// The same for weights that several rows are multiplied by, whose kernels do not read them in order.
    read_for_batch: f64,
    allocate: f64,
    /// Seconds for starting the copy of one layer's cache.
    copy: f64,
    /// Products a second with the weights.
    multiply: f64,
    flash: AttentionRates,
    plain: AttentionRates,
    /// With fewer rows than this, flash attention takes them one by one, each over the cells of its own sequence.
    flash_tile: f64,
    /// How much slower it then reads cells that lie interleaved with other sequences'.
    scatter: f64,
    /// What it pays for a cell that is masked for a whole block of rows, as a share of a real one at a head of 64.
    masked: f64,
}

impl Rates {
    fn of_cpu(threads: u32) -> Rates {
        let threads = f64::from(threads);
        Rates {
            layer: 40e-6,
            read: (9e9 * threads).min(80e9),
            read_for_batch: (3e9 * threads).min(60e9),
            allocate: 1.5e9,
            copy: 0.0,
            multiply: 28e9 * threads,
            flash: AttentionRates {
                alone: 3.5e9 * threads,
                together: 14e9 * threads,
            },
            plain: AttentionRates {
                alone: 4e9 * threads,
                together: 10e9 * threads,
            },
            flash_tile: 64.0,
            scatter: 4.0,
            masked: 0.3,
        }
    }

    fn of_gpu(kind: DeviceKind) -> Rates {
        // An integrated GPU has about a quarter of a card's bandwidth, and of its arithmetic.
        let scale = if kind == DeviceKind::Integrated {
            0.25
        } else {
            1.0
        };

        Rates {
            layer: 100e-6,
            read: 800e9 * scale,
            read_for_batch: 800e9 * scale,
            allocate: 20e9,
            copy: 200e-6,
            multiply: 30e12 * scale,
            flash: AttentionRates {
                alone: 2e12 * scale,
                together: 15e12 * scale,
            },
            plain: AttentionRates {
                alone: 0.5e12 * scale,
                together: 4e12 * scale,
            },
            flash_tile: 1.0,
            scatter: 1.0,
            masked: 0.05,
        }
    }
}

struct Side {
    rates: Rates,
    shares: Shares,
}

/// Tokens that attend in one pass, and the cells that they attend over.
#[derive(Clone, Copy)]
struct Attention {
    rows: f64,
    /// They are of one sequence.
    is_prompt: bool,
    /// The cells of a row's own sequence, and those of them that lie interleaved with others'.
    own: f64,
    interleaved: f64,
    /// The cells of the longest sequence in separate caches, or of all in a unified one.
    span: f64,
}

/// One candidate, to be priced.
pub struct Pricing<'a> {
    pub model: &'a Dimensions,
    pub hardware: &'a Hardware,
    pub shape: Shape,
    pub limits: Limits,
    pub ubatch_size: usize,
    pub cache_bytes: f64,
}

impl Pricing<'_> {
    pub fn seconds(&self, work: &Workload) -> f64 {
        let parked = work.parked_cells(self.limits.parallel);
        let wave_seconds = |(wave, visits): (Wave, &[Visit])| {
            let prompts: f64 = visits
                .iter()
                .map(|visit| self.prompt(&wave, visit, work.prompt_length(visit), parked))
                .sum();
            prompts + wave.mean_reply * self.step(&wave, parked)
        };

        self.setting_up()
            + work
                .waves(self.limits.parallel)
                .map(wave_seconds)
                .sum::<f64>()
    }

    fn is_unified(&self) -> bool {
        self.shape.layout == CacheLayout::Unified
    }

    fn setting_up(&self) -> f64 {
        let own = |side: Side| side.shares.attention * self.cache_bytes / side.rates.allocate;
        // Making a context builds its graph several times.
        2e-3 * self.model.layers + self.hardware.sides().map(own).sum::<f64>()
    }

    /// A typical batch of a wave's output.
    fn step(&self, wave: &Wave, parked: f64) -> f64 {
        let rows = wave.rows as f64;
        let written = wave.mean_written;
        let span = match self.is_unified() {
            true => wave.distinct_prompt as f64 + rows * written + parked,
            false => wave.longest_prompt as f64 + written,
        };

        let interleaved = if self.is_unified() && wave.rows > 1 {
            written
        } else {
            0.0
        };

        let attention = Attention {
            rows,
            is_prompt: false,
            own: wave.mean_prompt + written,
            interleaved,
            span,
        };

        self.pass(rows, rows) + self.products(rows, rows) + self.attention(attention)
    }

    /// The tokens of a prompt that no earlier one has, and giving it a slot.
    fn prompt(&self, wave: &Wave, visit: &Visit, length: usize, parked: f64) -> f64 {
        let is_fork = visit.new_tokens < length;
        // A reply that ends leaves a gap about half the time.
        let copies = if self.is_unified() {
            0.0
        } else {
            f64::from(u8::from(is_fork)) + 0.5 * (1.0 - 1.0 / wave.rows as f64)
        };
        if visit.new_tokens == 0 {
            return copies * self.copy();
        }

        let tokens = visit.new_tokens as f64;
        let chunk = match self.limits.batching {
            Batching::Exact { grain } => grain,
            _ => self.ubatch_size,
        };
        // In mixed batches only the prefixes that others wait for need a pass of their own.
        let own_passes = visit.new_nodes - usize::from(self.limits.batching == Batching::Mixed);
        let passes = own_passes as f64 + tokens / chunk as f64;
        let rows = (tokens / passes).clamp(1.0, chunk as f64);

        let own = length as f64 - tokens / 2.0;
        let neighbours = match self.is_unified() {
            true => (wave.rows - 1) as f64 * (wave.mean_new_prompt + wave.mean_written) + parked,
            false => 0.0,
        };
        let attention = Attention {
            rows,
            is_prompt: true,
            own,
            interleaved: 0.0,
            span: own + rows / 2.0 + neighbours,
        };

        passes * self.pass(rows, 1.0)
            + self.products(tokens, 1.0)
            + tokens / rows * self.attention(attention)
            + copies * self.copy()
    }

    /// Reading the weights that this many rows need, which is paid once however many they are.
    fn pass(&self, rows: f64, outputs: f64) -> f64 {
        let model = self.model;
        let experts_touched = 1.0 - (1.0 - model.experts_used.min(1.0)).powf(rows);
        let dense = model.dense_weights + outputs.min(1.0) * model.output_weights;
        let own = |Side { rates, shares }: Side| {
            let dense_read = if rows > 1.0 {
                rates.read_for_batch
            } else {
                rates.read
            };
            // An expert has few rows even in a batch, and takes them one by one.
            let experts = shares.experts * experts_touched * model.expert_weights / rates.read;
            let reading = (shares.layers * dense / dense_read + experts) * model.bytes_per_weight;
            shares.layers * model.layers * rates.layer + reading
        };

        self.hardware.sides().map(own).sum()
    }

    /// Multiplying this many rows by the weights, and some of them by the output layer.
    fn products(&self, rows: f64, outputs: f64) -> f64 {
        let model = self.model;
        let dense = rows * model.dense_weights + outputs * model.output_weights;
        let experts = rows * model.experts_used * model.expert_weights;
        let own = |Side { rates, shares }: Side| {
            (shares.layers * dense + shares.experts * experts) / rates.multiply
        };
        self.hardware.sides().map(own).sum()
    }

    /// A separate cache is copied whole, however little it holds.
    fn copy(&self) -> f64 {
        let bytes = self.cache_bytes / f64::from(self.shape.slots);
        let own = |Side { rates, shares }: Side| {
            shares.attention * (self.model.layers * rates.copy + 2.0 * bytes / rates.read)
        };
        self.hardware.sides().map(own).sum()
    }

    fn attention(&self, attention: Attention) -> f64 {
        let model = self.model;
        // Every fork has a window of its own, even in a unified cache.
        let own = attention.own.min(model.window);
        let sequences = if self.is_unified() {
            self.limits.parallel as f64
        } else {
            1.0
        };
        let windowed = Attention {
            own,
            interleaved: attention.interleaved.min(own),
            span: own * sequences,
            ..attention
        };

        let own = |Side { rates, shares }: Side| {
            let whole = model.cell_bytes * self.attention_per_byte(&rates, attention);
            shares.attention
                * (whole + model.window_cell_bytes * self.attention_per_byte(&rates, windowed))
        };
        self.hardware.sides().map(own).sum()
    }

    /// The seconds of one pass's attention, for each byte of a cell.
    fn attention_per_byte(&self, rates: &Rates, attention: Attention) -> f64 {
        let Attention {
            rows,
            is_prompt,
            own,
            interleaved,
            span,
        } = attention;
        let is_flash = self.shape.flash != Flash::Off;
        let kernel = if is_flash { rates.flash } else { rates.plain };

        // Part of the cost is for each head, whatever its size. The rates are those of heads of 64.
        let products = self.model.products_per_cached_byte * (0.5 + 32.0 / self.model.head_size);
        let alone = (products / kernel.alone).max(1.0 / rates.read);
        let together = alone + (rows - 1.0) * products / kernel.together;
        let padded = span.max(PADDING / 2.0) + PADDING / 2.0;

        match (is_flash, is_prompt || self.is_unified()) {
            (true, _) if rows < rates.flash_tile => {
                rows * alone * (own + interleaved * (rates.scatter - 1.0))
            }
            // It passes over the blocks of other sequences' cells, but each head must read their mask to know them.
            (true, true) if is_prompt => {
                let masked = (span - own).max(0.0) * rates.masked * 64.0 / self.model.head_size;
                together * (own + masked)
            }
            (true, false) => rows * alone * own,
            (_, true) => together * padded,
            (false, false) => rows * alone * padded,
        }
    }
}
