//! What a context of any shape would take of each pool of memory, and which shapes the machine can afford.

use crate::engine::shape::Shape;
use crate::options::Flash;
use crate::record::Memory;

/// The bytes that a context takes of one pool, by what they grow with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub fixed: f64,
    /// Sliding windows and recurrent states.
    pub cache_per_slot: f64,
    pub logits_per_slot: f64,
    pub cache_per_cell: f64,
    /// For each cell that one token can attend to: the mask, and with plain attention the scores.
    pub mask_per_cell: f64,
    pub scores_per_cell: f64,
}

/// How much of the free memory a context may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allowance {
    /// Each GPU keeps its margin, and the host a fifth of what the weights leave, for scorers and servers.
    Comfortable,
    /// All of it. This is for one sequence that cannot do with less.
    Everything,
}

#[derive(Clone, Debug)]
pub struct Room {
    /// The pools with the weights in them, and no context.
    pub memory: Memory,
    /// One for each pool, the host's first.
    pub footprints: Vec<Footprint>,
    pub window: u32,
    pub ubatch_size: u32,
    /// Fewer cells than a context that llama.cpp has refused, whatever the free memory says.
    pub most_cells: u64,
}

impl Room {
    pub fn total_cells(&self, shape: &Shape) -> u64 {
        shape.total_cells(self.window, self.ubatch_size)
    }

    pub fn memory_with(&self, shape: &Shape) -> Memory {
        let slots = f64::from(shape.slots);
        let attended = f64::from(shape.cells);
        let cells = self.total_cells(shape) as f64;

        let mut memory = self.memory.clone();
        let mut all_caches = 0.0;
        for (pool, own) in memory.pools_mut().zip(&self.footprints) {
            let cache = slots * own.cache_per_slot + cells * own.cache_per_cell;
            let scores = if shape.flash == Flash::Off {
                own.scores_per_cell
            } else {
                0.0
            };
            let compute = own.fixed
                + f64::from(shape.logit_rows()) * own.logits_per_slot
                + attended * (own.mask_per_cell + scores);
            pool.working = (cache + compute) as u64;
            all_caches += cache;
        }
        memory.cache = all_caches as u64;
        memory
    }

    /// Whether the weights and such a context can all be in memory, with the margins kept.
    pub fn has_room_for(&self, shape: &Shape) -> bool {
        self.memory_with(shape).fits()
    }

    pub fn affords(&self, shape: &Shape, allowance: Allowance) -> bool {
        self.affords_beside(shape, 0, allowance)
    }

    fn affords_beside(&self, shape: &Shape, copy_on_host: u64, allowance: Allowance) -> bool {
        let mut memory = self.memory_with(shape);
        memory.host.working += copy_on_host;

        let host = &memory.host;
        let beside_weights = host.free.saturating_sub(host.weights);
        let by_paging = host.free.saturating_sub(host.weights - memory.mapped);
        let for_context = match allowance {
            // Weights that must be paged gain the most from a batch, so they still leave it some room.
            Allowance::Comfortable => (beside_weights / 5 * 4).max(by_paging / 10),
            Allowance::Everything => by_paging,
        };
        if allowance == Allowance::Everything {
            memory.margin = 0;
        }

        memory.host.working <= for_context
            && memory.fits_gpus()
            && memory.shared_spare().is_none_or(|spare| spare >= 0)
            && self.total_cells(shape) <= self.most_cells
    }

    /// The most cells, from those of `shape` up to `wanted`, that it can have beside a copy of this many bytes.
    pub fn largest(
        &self,
        shape: &Shape,
        wanted: u32,
        copy_on_host: u64,
        allowance: Allowance,
    ) -> u32 {
        let affords =
            |cells: u32| self.affords_beside(&Shape { cells, ..*shape }, copy_on_host, allowance);
        if affords(wanted) {
            return wanted;
        }

        let mut enough = shape.cells;
        let mut too_many = wanted;
        while enough + 1 < too_many {
            let middle = enough.midpoint(too_many);
            if affords(middle) {
                enough = middle;
            } else {
                too_many = middle;
            }
        }
        enough
    }

    /// The cells, up to `wanted`, that a context can reach by doubling. Each time, the host holds a copy of
    /// the old cache while the new one is made.
    pub fn reach(&self, shape: &Shape, wanted: u32, allowance: Allowance) -> u32 {
        let mut shape = *shape;
        while shape.cells < wanted {
            let doubled = shape.cells.saturating_mul(2).min(wanted);
            shape.cells = self.largest(&shape, doubled, self.memory_with(&shape).cache, allowance);
            if shape.cells < doubled {
                break;
            }
        }

        shape.cells
    }
}
