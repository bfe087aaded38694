//! Notices when other processes take the cores, and gives some up.
//!
//! llama.cpp's threads meet at a barrier after every operation, and spin there. When one of them has lost its
//! core the rest spin until it is back, so one thread too many is far slower than one too few.

use std::time::{Duration, Instant};

/// Waiting is judged over stretches of at least this long.
const STRETCH: Duration = Duration::from_millis(60);
/// With more threads than this waiting on average, there are too many.
const TOO_MANY_WAITING: f64 = 0.25;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// The time for which this process's threads have been ready to run and had no core, added up. Linux only.
pub fn time_waited() -> Option<Duration> {
    let mut total = None;
    for thread in std::fs::read_dir("/proc/self/task").ok()?.flatten() {
        // A thread may end between the listing and the reading.
        let Ok(figures) = std::fs::read_to_string(thread.path().join("schedstat")) else {
            continue;
        };
        let waited = Duration::from_nanos(figures.split_whitespace().nth(1)?.parse().ok()?);
        total = Some(total.unwrap_or_default() + waited);
    }

    total
}

/// Decides how many threads to use from how long they wait. It reads no clock.
struct Policy {
    most: u32,
    threads: u32,
    /// How long to go on before trying more threads again.
    pause: Duration,
    calm_for: Duration,
}

impl Policy {
    fn new(most: u32) -> Policy {
        Policy {
            most,
            threads: most,
            pause: SHORTEST_PAUSE,
            calm_for: Duration::ZERO,
        }
    }

    fn observe(&mut self, elapsed: Duration, waited: Duration) -> u32 {
        let waiting = waited.as_secs_f64() / elapsed.as_secs_f64();
        if waiting > TOO_MANY_WAITING && self.threads > 1 {
            self.threads = self.threads.saturating_sub(waiting.ceil() as u32).max(1);
            // Trouble soon after the last change means that the other process is there to stay.
            self.pause = if self.calm_for < self.pause {
                (2 * self.pause).min(LONGEST_PAUSE)
            } else {
                SHORTEST_PAUSE
            };
            self.calm_for = Duration::ZERO;
            return self.threads;
        }

        self.calm_for += elapsed;
        if self.threads < self.most && self.calm_for >= self.pause && waiting <= TOO_MANY_WAITING {
            self.threads += (self.most - self.threads).div_ceil(2);
            self.calm_for = Duration::ZERO;
        }
        self.threads
    }
}

/// Follows the machine from batch to batch.
pub struct Governor {
    policy: Policy,
    since: Instant,
    waited: Option<Duration>,
}

impl Governor {
    pub fn new(most_threads: u32) -> Governor {
        Governor {
            policy: Policy::new(most_threads),
            since: Instant::now(),
            waited: time_waited(),
        }
    }

    /// The threads for the next batch.
    pub fn threads(&mut self) -> u32 {
        let elapsed = self.since.elapsed();
        if elapsed >= STRETCH && self.policy.most > 1 {
            let now = time_waited();
            if let Some((now, before)) = now.zip(self.waited) {
                self.policy.observe(elapsed, now.saturating_sub(before));
            }
            self.since = Instant::now();
            self.waited = now;
        }

        self.policy.threads
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The threads in each stretch of ten seconds, on cores that this many busy processes share.
    fn play(policy: &mut Policy, cores: u32, busy: u32) -> Vec<u32> {
        let stretch = |_| {
            let threads = f64::from(policy.threads);
            let running = (f64::from(cores) / (threads + f64::from(busy))).min(1.0);
            policy.observe(STRETCH, STRETCH.mul_f64(threads * (1.0 - running)))
        };
        (0..166).map(stretch).collect()
    }

    #[test]
    fn a_quiet_machine_keeps_every_thread() {
        assert!(
            play(&mut Policy::new(16), 16, 0)
                .iter()
                .all(|&threads| threads == 16)
        );
    }

    #[test]
    fn busy_processes_are_left_their_cores_and_these_are_taken_back_afterwards() {
        for (cores, busy, fair) in [(2, 1, 1), (2, 6, 1), (16, 1, 15), (16, 4, 12)] {
            let mut policy = Policy::new(cores);
            let beside = play(&mut policy, cores, busy);
            let at_fair_share = beside.iter().filter(|&&threads| threads == fair).count();
            assert!(
                at_fair_share >= 150,
                "{cores} cores, {busy} busy: {beside:?}"
            );

            play(&mut policy, cores, 0);
            assert_eq!(play(&mut policy, cores, 0).last(), Some(&cores));
        }
    }
}
