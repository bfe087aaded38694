//! Shows progress: of the whole plan while one is running, and otherwise of one stage.

use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::schedule::{Load, Part, Schedule};
use crate::text::{BARS, duration, percent, printable, tell};

const STEPS: u64 = 10_000;
const PLAIN_EVERY: Duration = Duration::from_secs(15);
/// Less work than this says too little about the rest.
const LEAST_SHARE: f64 = 0.005;

/// A bar on a terminal, and a line now and then elsewhere.
struct Meter {
    bar: Option<ProgressBar>,
    begun: Instant,
    told: Instant,
    /// It never falls.
    share: f64,
}

impl Meter {
    fn new() -> Meter {
        let is_live = std::io::stderr().is_terminal()
            && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let style = ProgressStyle::with_template("{bar:12} {percent:>3}% {prefix}{wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());

        Meter {
            bar: is_live.then(|| BARS.add(ProgressBar::new(STEPS).with_style(style))),
            begun: Instant::now(),
            told: Instant::now(),
            share: 0.0,
        }
    }

    fn announce(&self, label: &str) {
        match &self.bar {
            Some(bar) => bar.set_message(printable(label)),
            None => tell(label),
        }
    }

    fn show(&mut self, label: &str, seconds_left: f64) {
        let spent = self.begun.elapsed().as_secs_f64();
        self.share = self.share.max(spent / (spent + seconds_left));
        let left = format!("about {} left", duration(seconds_left));

        if let Some(bar) = &self.bar {
            bar.set_prefix(format!("{left}; "));
            bar.set_position((self.share * STEPS as f64) as u64);
        } else if self.told.elapsed() >= PLAIN_EVERY {
            self.told = Instant::now();
            tell(format_args!("{label}: {}, {left}", percent(self.share)));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}

struct Running {
    schedule: Schedule,
    meter: Meter,
    part_begun: Instant,
}

/// Stages start deep inside the jobs, and find the plan here.
static RUNNING: Mutex<Option<Running>> = Mutex::new(None);

fn running() -> MutexGuard<'static, Option<Running>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While it lives, every stage is shown as a piece of these parts.
pub struct WholePlan(());

impl WholePlan {
    pub fn start(parts: Vec<Part>) -> WholePlan {
        *running() = (!parts.is_empty()).then(|| Running {
            schedule: Schedule::new(parts),
            meter: Meter::new(),
            part_begun: Instant::now(),
        });
        WholePlan(())
    }

    pub fn during_part<T>(&self, index: usize, work: impl FnOnce() -> T) -> T {
        if let Some(plan) = running().as_mut() {
            plan.schedule.begin_part(index);
            plan.part_begun = Instant::now();
        }

        let result = work();
        if let Some(plan) = running().as_mut() {
            plan.schedule
                .end_part(plan.part_begun.elapsed().as_secs_f64());
        }
        result
    }
}

impl Drop for WholePlan {
    fn drop(&mut self) {
        *running() = None;
    }
}

/// One stage of work.
pub struct Progress {
    label: String,
    /// None while the plan's is shown.
    own: Option<Meter>,
    has_load: bool,
}

impl Progress {
    /// For a stage that takes time, and is no part of any job's load.
    pub fn start(label: String) -> Progress {
        let mut progress = Progress {
            label,
            own: None,
            has_load: false,
        };

        match running().as_ref() {
            Some(plan) => {
                if let Some(place) = plan.schedule.place() {
                    progress.label = format!("{place}: {}", progress.label);
                }
                plan.meter.announce(&progress.label);
            }
            None => progress.own.insert(Meter::new()).announce(&progress.label),
        }
        progress
    }

    pub fn of_load(label: String, load: Load) -> Progress {
        let mut progress = Progress::start(label);
        progress.has_load = true;
        if let Some(plan) = running().as_mut() {
            plan.schedule.begin_stage(load);
        }
        progress
    }

    pub fn set(&mut self, share: f64) {
        let share = share.clamp(0.0, 1.0);

        if let Some(meter) = &mut self.own {
            if share >= LEAST_SHARE {
                let spent = meter.begun.elapsed().as_secs_f64();
                meter.show(&self.label, spent * (1.0 - share) / share);
            }
        } else if let Some(plan) = running().as_mut() {
            if self.has_load && share >= LEAST_SHARE {
                plan.schedule.advance(share);
            }
            if let Some(left) = plan
                .schedule
                .seconds_left(plan.part_begun.elapsed().as_secs_f64())
            {
                plan.meter.show(&self.label, left);
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(meter) = self.own.take().filter(|meter| meter.bar.is_some()) {
            let seconds = meter.begun.elapsed().as_secs_f64();
            drop(meter);
            tell(format_args!("{} ({seconds:.1} s)", self.label));
        }
    }
}
