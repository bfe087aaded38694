//! How long the rest of a plan will take, from the pace of what is done.

use std::collections::HashMap;
use std::iter::Sum;
use std::ops::{Add, Mul};

/// A piece of work goes by the pace of earlier ones until this share of it has been timed.
const TRUSTED_AFTER: f64 = 0.1;

/// Work, in tokens.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub read: f64,
    /// By one stream.
    pub written_alone: f64,
    /// By many streams at once.
    pub written_together: f64,
}

impl Load {
    pub fn reading(tokens: f64) -> Load {
        Load {
            read: tokens,
            ..Load::default()
        }
    }
}

impl Add for Load {
    type Output = Load;

    fn add(self, other: Load) -> Load {
        Load {
            read: self.read + other.read,
            written_alone: self.written_alone + other.written_alone,
            written_together: self.written_together + other.written_together,
        }
    }
}

impl Mul<f64> for Load {
    type Output = Load;

    fn mul(self, times: f64) -> Load {
        Load {
            read: self.read * times,
            written_alone: self.written_alone * times,
            written_together: self.written_together * times,
        }
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Load>>(loads: I) -> Load {
        loads.fold(Load::default(), Add::add)
    }
}

/// One model's work in one job.
#[derive(Clone, Copy)]
pub struct Part {
    /// The parts of one job are misjudged alike, so each corrects the next.
    pub job: u32,
    /// What is left of it when the sitting begins.
    pub load: Load,
    /// A first guess at the seconds that a token takes to read, and to write alone.
    pub reading_seconds: f64,
    pub writing_seconds: f64,
}

impl Part {
    /// The guessed seconds. Streams share each pass over the weights, but a token never costs less than reading it.
    pub fn cost_of(&self, load: Load) -> f64 {
        let together = (self.writing_seconds / 4.0).max(1.5 * self.reading_seconds);
        load.read * self.reading_seconds
            + load.written_alone * self.writing_seconds
            + load.written_together * together
    }

    fn cost(&self) -> f64 {
        self.cost_of(self.load)
    }
}

/// Real seconds, beside the guessed ones of the same work.
#[derive(Clone, Copy, Default)]
struct Timed {
    seconds: f64,
    cost: f64,
}

impl Timed {
    /// Seconds for each guessed one, as if work of this `weight` had gone at the `expected` pace too.
    fn pace(self, expected: f64, weight: f64) -> f64 {
        (self.seconds + expected * weight) / (self.cost + weight).max(f64::MIN_POSITIVE)
    }
}

/// The part that is running.
#[derive(Default)]
struct Current {
    index: usize,
    /// The costs of its earlier stages, and of the one that is running.
    finished: f64,
    stage: f64,
    share_of_stage: f64,
}

pub struct Schedule {
    parts: Vec<Part>,
    current: Current,
    by_job: HashMap<u32, Timed>,
}

impl Schedule {
    pub fn new(parts: Vec<Part>) -> Schedule {
        Schedule {
            parts,
            current: Current::default(),
            by_job: HashMap::new(),
        }
    }

    /// Such as `job 3 of 16`; None if there is only one.
    pub fn place(&self) -> Option<String> {
        (self.parts.len() > 1)
            .then(|| format!("job {} of {}", self.current.index + 1, self.parts.len()))
    }

    /// Parts run in order, and some may be passed over.
    pub fn begin_part(&mut self, index: usize) {
        self.current = Current {
            index,
            ..Current::default()
        };
    }

    /// A part that had nothing to do, or that failed at once, says nothing about the pace.
    pub fn end_part(&mut self, seconds: f64) {
        let part = self.parts[self.current.index];
        if self.done() > 0.0 {
            let timed = self.by_job.entry(part.job).or_default();
            timed.seconds += seconds;
            timed.cost += part.cost();
        }
    }

    pub fn begin_stage(&mut self, load: Load) {
        self.current.finished += self.current.stage;
        self.current.stage = self.parts[self.current.index].cost_of(load);
        self.current.share_of_stage = 0.0;
    }

    pub fn advance(&mut self, share_of_stage: f64) {
        self.current.share_of_stage = self.current.share_of_stage.max(share_of_stage);
    }

    fn done(&self) -> f64 {
        self.current.finished + self.current.stage * self.current.share_of_stage
    }

    /// `seconds` are those that the running part has taken. None until something has been timed.
    pub fn seconds_left(&self, seconds: f64) -> Option<f64> {
        let own = self.parts[self.current.index];
        let running = Timed {
            seconds,
            cost: self.done(),
        };
        let all = self.by_job.values().fold(running, |all, timed| Timed {
            seconds: all.seconds + timed.seconds,
            cost: all.cost + timed.cost,
        });
        if all.cost <= 0.0 {
            return None;
        }

        let pace_of = |part: &Part| {
            let timed = self.by_job.get(&part.job).copied().unwrap_or_default();
            timed.pace(all.seconds / all.cost, TRUSTED_AFTER * part.cost())
        };
        // Follow-up work may go beyond what was planned.
        let whole = own.cost().max(self.current.finished + self.current.stage);
        let own_pace = running.pace(pace_of(&own), TRUSTED_AFTER * whole);

        let later = self.parts[self.current.index + 1..].iter().map(|part| {
            let is_first_of_its_job = part.job == own.job && !self.by_job.contains_key(&part.job);
            part.cost()
                * if is_first_of_its_job {
                    own_pace
                } else {
                    pace_of(part)
                }
        });
        Some((whole - running.cost) * own_pace + later.sum::<f64>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(job: u32, tokens: f64) -> Part {
        Part {
            job,
            load: Load::reading(tokens),
            reading_seconds: 0.001,
            writing_seconds: 0.01,
        }
    }

    /// Runs a part of this size as far as `share`.
    fn run(schedule: &mut Schedule, index: usize, tokens: f64, share: f64) {
        schedule.begin_part(index);
        schedule.begin_stage(Load::reading(tokens));
        schedule.advance(share);
    }

    #[test]
    fn a_wrong_first_guess_is_mended_by_the_first_timing() {
        let mut schedule = Schedule::new(vec![part(0, 1000.0), part(1, 3000.0)]);
        assert_eq!(schedule.seconds_left(5.0), None);

        run(&mut schedule, 0, 1000.0, 0.5);
        assert_eq!(schedule.place().unwrap(), "job 1 of 2");
        assert!((schedule.seconds_left(10.0).unwrap() - 70.0).abs() < 1e-6);
    }

    #[test]
    fn each_job_learns_its_own_pace_from_the_first_model() {
        let mut schedule = Schedule::new([0, 1, 0, 1].map(|job| part(job, 1000.0)).to_vec());
        for (index, seconds) in [10.0, 100.0].into_iter().enumerate() {
            run(&mut schedule, index, 1000.0, 1.0);
            schedule.end_part(seconds);
        }

        run(&mut schedule, 2, 1000.0, 0.5);
        assert!((100.0..110.0).contains(&schedule.seconds_left(5.0).unwrap()));
    }

    #[test]
    fn work_done_before_a_resume_counts_neither_as_time_nor_as_pace() {
        let mut schedule = Schedule::new(vec![part(0, 0.0), part(0, 1000.0)]);
        schedule.end_part(0.01);

        run(&mut schedule, 1, 1000.0, 0.25);
        schedule.advance(0.1);
        assert!((schedule.seconds_left(10.0).unwrap() - 30.0).abs() < 1e-6);
    }
}
