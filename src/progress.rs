//! Progress on standard error: a bar with a time estimate on a terminal, plain lines elsewhere.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use crate::text::{percent, printable, tell};

const STEPS: u64 = 10_000;
const PLAIN_EVERY: Duration = Duration::from_secs(15);

pub struct Progress {
    label: String,
    bar: Option<ProgressBar>,
    begun: Instant,
    told: Instant,
}

impl Progress {
    pub fn start(label: String) -> Progress {
        let bar = (std::io::stderr().is_terminal()
            && std::env::var("TERM").is_ok_and(|term| term != "dumb"))
        .then(|| {
            let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}% {msg}")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::new(STEPS)
                .with_style(style)
                .with_prefix(printable(&label))
        });

        match &bar {
            Some(bar) => bar.tick(),
            None => tell(&label),
        }

        Progress {
            label,
            bar,
            begun: Instant::now(),
            told: Instant::now(),
        }
    }

    pub fn set(&mut self, share: f64) {
        let share = share.clamp(0.0, 1.0);
        let left = match share {
            0.005.. => format!(
                "about {} left",
                HumanDuration(self.begun.elapsed().mul_f64((1.0 - share) / share))
            ),
            _ => String::new(),
        };

        if let Some(bar) = &self.bar {
            bar.set_message(left);
            bar.set_position((share * STEPS as f64) as u64);
        } else if self.told.elapsed() >= PLAIN_EVERY {
            self.told = Instant::now();
            tell(format_args!("{}: {} {left}", self.label, percent(share)));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
            tell(format_args!(
                "{} ({:.1} s)",
                self.label,
                self.begun.elapsed().as_secs_f64()
            ));
        }
    }
}
