//! What one run measured of speed.

use std::sync::Arc;

use serde::Serialize;

use super::results::{SpeedResults, Tuned};
use super::timing::{Doubt, Origin, Timing};
use crate::folder::Run;
use crate::options::SettingValues;
use crate::pack::new::safe_name;
use crate::privacy;
use crate::record::{Agreement, Measurement, Source, SpeedRecord};

#[derive(Serialize)]
pub struct SpeedSummary<'a> {
    pub tests: Vec<MeasuredTest<'a>>,
    pub tunings: Vec<Tuning<'a>>,
}

/// A timing, with what only dyno's own have.
#[derive(Serialize)]
pub struct MeasuredTest<'a> {
    pub timing: Timing,
    pub measurement: &'a Measurement,
    pub agreement: Option<Agreement>,
}

/// The outcome of a search, as an entry of `models.toml` would take it.
#[derive(Serialize)]
pub struct Tuning<'a> {
    pub entry_name: String,
    /// None for a model that `models.toml` already has.
    pub source: Option<String>,
    pub tuned: &'a Tuned,
}

fn doubts(record: &SpeedRecord, measurement: &Measurement) -> Vec<Doubt> {
    let doubts = [
        (Doubt::Contended, measurement.is_contended() == Some(true)),
        (
            Doubt::Noisy,
            measurement.rate(&record.test).is_noisy() == Some(true),
        ),
        (
            Doubt::Diverges,
            record
                .agreement
                .is_some_and(|agreement| agreement.diverges()),
        ),
    ];

    doubts
        .into_iter()
        .filter_map(|(doubt, applies)| applies.then_some(doubt))
        .collect()
}

fn timing(
    run: &Run,
    origin: &Arc<Origin>,
    record: &SpeedRecord,
    measurement: &Measurement,
) -> Timing {
    let placement = &measurement.placement;
    let devices = run.setup.manifest.devices.iter();
    let alike = devices.filter(|own| {
        own.description == placement.device_description && own.driver == placement.driver
    });

    Timing {
        model: run.card(&record.head.model),
        title: run.title(&record.head),
        test: record.test,
        rate: measurement.rate(&record.test),
        samples: measurement.rates(&record.test),
        doubts: doubts(record, measurement),
        peak_bytes: measurement
            .peak_ram_bytes
            .map(|ram| ram + measurement.peak_vram_bytes.unwrap_or(0)),
        settings: SettingValues::of(&record.settings),
        overridden: SettingValues::of(&record.overridden),
        placement: placement.clone(),
        has_twin_device: alike.count() > 1,
        origin: origin.clone(),
        time: record.test_time.parse().ok().max(run.began()),
    }
}

fn measured_tests(run: &Run) -> Vec<MeasuredTest<'_>> {
    let manifest = &run.setup.manifest;
    let origin = Arc::new(Origin {
        cpu: manifest.machine.cpu.clone(),
        llama_cpp: manifest.build.llama_cpp.clone(),
        cpu_features: manifest.build.cpu_features.join(" "),
    });

    let mut tests = Vec::new();
    for record in run.state.results::<SpeedResults>().in_order() {
        if let Ok(measurement) = &record.result {
            let timing = timing(run, &origin, record, measurement);
            tests.push(MeasuredTest {
                timing,
                measurement,
                agreement: record.agreement,
            });
        }
    }
    tests
}

/// In the plan's order.
pub fn timings(run: &Run) -> Vec<Timing> {
    measured_tests(run)
        .into_iter()
        .map(|test| test.timing)
        .collect()
}

fn tuning<'a>(run: &Run, tuned: &'a Tuned) -> Tuning<'a> {
    let label = &tuned.model;
    if !label.contains('/') && !label.ends_with(".gguf") {
        let without_quantization = label.split(':').next().unwrap_or_default();
        return Tuning {
            entry_name: without_quantization.to_owned(),
            source: None,
            tuned,
        };
    }

    let source = match run.setup.model(label).map(|model| &model.entry.source) {
        Some(Source::Gguf(path)) => privacy::anonymous(&path.display().to_string()),
        _ => label.clone(),
    };
    Tuning {
        entry_name: safe_name(run.name(label).trim_end_matches(".gguf")),
        source: Some(source),
        tuned,
    }
}

impl SpeedSummary<'_> {
    pub fn of(run: &Run) -> SpeedSummary<'_> {
        let tunings = run
            .state
            .results::<SpeedResults>()
            .tuned
            .iter()
            .map(|tuned| tuning(run, tuned));

        SpeedSummary {
            tests: measured_tests(run),
            tunings: tunings.collect(),
        }
    }
}
