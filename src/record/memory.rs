//! The memory that a model and its context take, and whether the machine has it.

use serde::{Deserialize, Serialize};

use super::DeviceKind;

/// The memory of the host, or of one GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub name: String,
    pub kind: DeviceKind,
    pub total: u64,
    /// What would be free without this model and its context.
    pub free: u64,
    pub weights: u64,
    /// The cache and the buffers for computing.
    pub working: u64,
}

impl Pool {
    pub fn used(&self) -> u64 {
        self.weights + self.working
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub host: Pool,
    pub gpus: Vec<Pool>,
    /// The part of the host's weights that stays mapped from the file, which the system can page.
    pub mapped: u64,
    /// The attention cache and recurrent state, which are part of the working memory.
    pub cache: u64,
    /// What counts as resident and needs no more room: the worker itself, and pages of the file that were
    /// read only to be repacked.
    pub overhead: u64,
    /// What is to stay free on each GPU.
    pub margin: u64,
}

impl Memory {
    pub fn pools(&self) -> impl Iterator<Item = &Pool> {
        std::iter::once(&self.host).chain(&self.gpus)
    }

    pub fn pools_mut(&mut self) -> impl Iterator<Item = &mut Pool> {
        std::iter::once(&mut self.host).chain(&mut self.gpus)
    }

    /// The worker's resident memory, without a GPU's buffers.
    pub fn resident(&self) -> u64 {
        self.host.used() + self.overhead
    }

    pub fn on_gpus(&self) -> u64 {
        self.gpus.iter().map(Pool::used).sum()
    }

    /// Whether a GPU takes its memory from the host's.
    pub fn is_shared(&self) -> bool {
        self.integrated().next().is_some()
    }

    fn integrated(&self) -> impl Iterator<Item = &Pool> {
        self.gpus
            .iter()
            .filter(|gpu| gpu.kind == DeviceKind::Integrated)
    }

    /// The bytes that the host and its integrated GPUs have left between them; negative if they lack some.
    ///
    /// The host's free memory says nothing here. It never counts what the firmware set aside for the GPU, and on
    /// Linux it is not credited with pages that the GPU has freed. But the two cannot both have the same pages,
    /// and the machine has at least as many as the larger of them reports.
    pub fn shared_spare(&self) -> Option<i64> {
        let largest = self
            .integrated()
            .map(|gpu| gpu.total)
            .max()?
            .max(self.host.total);
        let used = self.host.used() + self.integrated().map(Pool::used).sum::<u64>();
        Some(largest as i64 - used as i64 - self.margin as i64)
    }

    /// Whether each GPU that is used holds its part and keeps its margin.
    pub fn fits_gpus(&self) -> bool {
        self.gpus
            .iter()
            .all(|gpu| gpu.used() == 0 || gpu.used() + self.margin <= gpu.free)
    }

    /// Whether all of it can be in memory at once.
    pub fn fits(&self) -> bool {
        self.fits_gpus()
            && self.host.used() <= self.host.free
            && self.shared_spare().is_none_or(|spare| spare >= 0)
    }

    /// A pool whose lack the system would answer by killing the process, and the bytes that are needed of it.
    /// Mapped weights can be paged, and a discrete GPU refuses for itself.
    pub fn fatal_lack(&self) -> Option<(&Pool, u64)> {
        let on_host = (&self.host, self.host.used() - self.mapped);
        let on_gpus = self.integrated().map(|gpu| (gpu, gpu.used()));
        std::iter::once(on_host)
            .chain(on_gpus)
            .find(|(pool, needed)| *needed > pool.free)
    }
}
