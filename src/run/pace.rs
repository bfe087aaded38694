//! How fast a subject reads and writes: as it was last timed on this machine, or else by a guess.

use std::fs;
use std::path::PathBuf;

use super::subject::Subject;
use crate::model::reading::Reading;
use crate::options::Devices;
use crate::progress::{Load, Part};
use crate::record::{DeviceKind, Test};
use crate::{digest, machine};

/// A first guess at a device. Writing is bound by the weights' bytes, and reading by their number.
struct Power {
    bytes_a_second: f64,
    parameters_a_second: f64,
}

const CPU: Power = Power {
    bytes_a_second: 20e9,
    parameters_a_second: 60e9,
};
const GPU: Power = Power {
    bytes_a_second: 300e9,
    parameters_a_second: 10e12,
};
/// For a model behind a server, of which nothing is known.
const SERVED: Pace = Pace {
    reading: 1000.0,
    writing: 50.0,
};
/// A shorter test is no guide to longer work.
const LEAST_TOKENS: u32 = 16;

/// In tokens a second, with one stream and an empty cache.
#[derive(Clone, Copy)]
pub struct Pace {
    pub reading: f64,
    pub writing: f64,
}

/// The file that holds one of the two rates.
fn note(subject: &Subject, kind: &str) -> Option<PathBuf> {
    let manifest = &subject.run.setup.manifest;
    let settings = subject.settings().ok()?.settings;
    let devices = Vec::from_iter(manifest.devices.iter().map(|device| &device.description));

    let key = digest::id(&(
        &subject.identity.as_ref()?.weights_hash,
        &manifest.machine,
        devices,
        settings.offload.unfitted(),
        settings.threads,
    ));
    Some(
        machine::data_folder()
            .ok()?
            .join("rates")
            .join(format!("{key}.{kind}")),
    )
}

impl Pace {
    /// Keeps the rate of a plain test. A data folder that cannot be written costs only the estimate.
    pub fn remember(subject: &Subject, test: &Test, rate: f64) {
        let kind = match (test.n_prompt, test.n_gen, test.n_depth, test.n_streams) {
            (LEAST_TOKENS.., 0, 0, 1) => "pp",
            (0, LEAST_TOKENS.., 0, 1) => "tg",
            _ => return,
        };

        if let Some(path) = note(subject, kind) {
            let _ = path.parent().map(fs::create_dir_all);
            let _ = fs::write(path, rate.to_string());
        }
    }

    pub fn remembered(subject: &Subject) -> Option<Pace> {
        let rate = |kind| {
            let rate: f64 = fs::read_to_string(note(subject, kind)?)
                .ok()?
                .parse()
                .ok()?;
            (rate.is_finite() && rate > 0.0).then_some(rate)
        };
        Some(Pace {
            reading: rate("pp")?,
            writing: rate("tg")?,
        })
    }

    fn guessed(subject: &Subject) -> Pace {
        let devices = &subject.run.setup.manifest.devices;
        let has_gpu = devices.iter().any(|device| device.kind != DeviceKind::Cpu);
        let is_on_cpu = subject
            .settings()
            .is_ok_and(|own| !has_gpu || own.settings.offload.device == Devices::Cpu);
        let power = if is_on_cpu { CPU } else { GPU };

        let weights = subject
            .identity
            .as_ref()
            .and_then(|own| Reading::of(&own.path).ok());
        weights.map_or(SERVED, |weights| Pace {
            reading: power.parameters_a_second / weights.active_parameters().max(1.0),
            writing: power.bytes_a_second / weights.bytes_a_token(1).max(1) as f64,
        })
    }
}

/// Timed rates and guessed ones are on different scales, so the timed ones count only if every subject has them.
pub fn parts(work: &[(&Subject, Load)]) -> Vec<Part> {
    let timed: Option<Vec<Pace>> = work
        .iter()
        .map(|(subject, _)| Pace::remembered(subject))
        .collect();
    let paces = timed.unwrap_or_else(|| {
        work.iter()
            .map(|(subject, _)| Pace::guessed(subject))
            .collect()
    });

    let part = |(&(subject, load), pace): (&(&Subject, Load), Pace)| Part {
        job: subject.position.job,
        load,
        reading_seconds: 1.0 / pace.reading,
        writing_seconds: 1.0 / pace.writing,
    };
    work.iter().zip(paces).map(part).collect()
}
