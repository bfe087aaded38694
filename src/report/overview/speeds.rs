//! A model's prompt test and generation test at one depth, from one machine and one set of settings.

use crate::record::{Measurement, SpeedRecord};
use crate::report::speed::{self, Doubt};

#[derive(Clone, Copy)]
pub struct Timing<'a> {
    pub record: &'a SpeedRecord,
    pub found: &'a Measurement,
}

impl Timing<'_> {
    pub fn rate(&self) -> Option<f64> {
        self.found.rate(&self.record.test).0
    }

    pub fn doubts(&self) -> Vec<Doubt> {
        speed::doubts(self.record, self.found)
    }

    /// A device whose logits are wrong has a rate that is worth nothing.
    pub fn sound_rate(&self) -> Option<f64> {
        self.rate().filter(|_| !self.doubts().contains(&Doubt::Diverges))
    }

    /// Whether it is pp512 or tg128.
    pub fn is_usual(&self) -> bool {
        matches!((self.record.test.n_prompt, self.record.test.n_gen), (512, 0) | (0, 128))
    }

    pub fn unusual_test(&self) -> Option<String> {
        (!self.is_usual()).then(|| self.record.test.to_string())
    }

    pub fn shown(&self) -> String {
        let Some(rate) = self.rate() else { return String::new() };
        let test = self.unusual_test().map(|test| format!(" ({test})")).unwrap_or_default();
        format!("{rate:.1}{test}{}", speed::marks(&self.doubts()))
    }

    fn merit(&self) -> (bool, bool, &str) {
        (self.is_usual(), self.found.is_contended() != Some(true), &self.record.test_time)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Speeds<'a> {
    pub prompt: Option<Timing<'a>>,
    pub generation: Option<Timing<'a>>,
}

impl<'a> Speeds<'a> {
    /// Keeps the usual test before another, an undisturbed one before a contended one, and then the newest.
    pub fn offer(&mut self, timing: Timing<'a>) {
        let slot = if timing.record.test.n_prompt > 0 { &mut self.prompt } else { &mut self.generation };
        if slot.is_none_or(|old| timing.merit() >= old.merit()) {
            *slot = Some(timing);
        }
    }

    pub fn timings(self) -> impl Iterator<Item = Timing<'a>> {
        self.prompt.into_iter().chain(self.generation)
    }

    pub fn memory(self) -> Option<u64> {
        let peak = |Timing { found, .. }| Some(found.peak_ram_bytes? + found.peak_vram_bytes.unwrap_or(0));
        self.timings().filter_map(peak).max()
    }
}
