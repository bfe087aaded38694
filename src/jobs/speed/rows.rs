//! A run's speed tests, one by one.

use std::rc::Rc;

use super::bench_row::{BenchRow, OwnFields, SpeedRow};
use super::options::SpeedOptions;
use super::results::{FORMAT, SpeedResults};
use crate::folder::Run;
use crate::jobs::{Brief, Item, RowStart, object};
use crate::options::{Axis, Flash, SettingValues};
use crate::record::{DeviceKind, Head, JsonObject, Measurement, Outcome, SpeedRecord};
use crate::{stats, text};

/// llama-bench's fields as they are before a test has run.
fn settings_row(run: &Run, record: &SpeedRecord) -> BenchRow {
    let SpeedRecord { settings, test, .. } = record;
    let offload = &settings.offload;
    let manifest = &run.setup.manifest;

    let gpus = manifest
        .devices
        .iter()
        .filter(|device| device.kind != DeviceKind::Cpu);
    let shares = offload
        .tensor_split
        .split('/')
        .map(|share| format!("{:.2}", share.parse().unwrap_or(0.0)));

    let overrides = if offload.override_tensor.is_empty() {
        "none"
    } else {
        &offload.override_tensor
    };

    BenchRow {
        build_commit: manifest.build.llama_commit.clone(),
        cpu_info: manifest.machine.cpu.clone(),
        gpu_info: Some(text::join(gpus.map(|gpu| &gpu.description), ", ")),
        model_filename: record.head.model.to_string(),
        n_batch: settings.batch_size,
        n_ubatch: settings.ubatch_size,
        n_threads: settings.threads,
        cpu_mask: Some("0x0"),
        cpu_strict: Some(false),
        poll: Some(50),
        type_k: settings.cache_type_k.to_string(),
        type_v: settings.cache_type_v.to_string(),
        n_gpu_layers: offload.n_gpu_layers,
        n_cpu_moe: offload.n_cpu_moe,
        split_mode: offload.split_mode.to_string(),
        main_gpu: offload.main_gpu,
        no_kv_offload: settings.no_kv_offload,
        flash_attn: match settings.flash_attn {
            Flash::Auto => -1,
            Flash::Off => 0,
            Flash::On => 1,
        },
        devices: Some(offload.device.to_string()),
        tensor_split: Some(text::join(shares, "/")),
        tensor_buft_overrides: Some(overrides.to_owned()),
        load_mode: Some(offload.load_mode.to_string()),
        lazy_mode: Some("auto"),
        embeddings: Some(false),
        no_op_offload: settings.no_op_offload.into(),
        no_host: Some(offload.no_host),
        repack: Some(offload.repack),
        fit_target: Some(if offload.fits_trials() {
            offload.margin() >> 20
        } else {
            0
        }),
        fit_min_ctx: Some(if offload.fits_trials() {
            offload.least_context()
        } else {
            0
        }),
        n_prompt: test.n_prompt,
        n_gen: test.n_gen,
        n_depth: test.n_depth,
        test_time: record.test_time.clone(),
        ..BenchRow::default()
    }
}

fn bench_row(run: &Run, record: &SpeedRecord) -> BenchRow {
    let row = settings_row(run, record);
    let Ok(measurement) = &record.result else {
        return row;
    };

    let times = measurement.sample_times();
    let rate = measurement.rate(&record.test);
    BenchRow {
        backends: Some(measurement.placement.backend.clone()),
        model_type: Some(measurement.model_type.clone()),
        model_size: Some(measurement.model_size),
        model_n_params: Some(measurement.model_n_params),
        avg_ns: stats::mean(&times).map(|time| time as u64),
        stddev_ns: stats::deviation(&times).map(|time| time as u64),
        avg_ts: rate.mean,
        stddev_ts: rate.deviation,
        ..row
    }
}

/// The measured tests for llama-bench's SQL table, and how many it cannot hold. It has no column for streams, so
/// a test with several would pass for a single stream's.
pub fn bench_rows(run: &Run) -> (Vec<BenchRow>, usize) {
    let mut measured = run.state.results::<SpeedResults>().in_order();
    measured.retain(|record| record.result.as_ref().is_ok_and(|own| own.served.is_none()));

    let single = measured.iter().filter(|record| record.test.n_streams == 1);
    let rows: Vec<BenchRow> = single.map(|record| bench_row(run, record)).collect();
    let left_out = measured.len() - rows.len();
    (rows, left_out)
}

fn measured_fields<'a>(record: &SpeedRecord, measurement: &'a Measurement) -> OwnFields<'a> {
    let placement = &measurement.placement;
    OwnFields {
        device: Some(&placement.device),
        backend: Some(&placement.backend),
        device_description: Some(&placement.device_description),
        driver: placement.driver.as_deref(),
        driver_version: placement.driver_version.as_deref(),
        layers_offloaded: Some(placement.layers_offloaded),
        layers_total: Some(placement.layers_total),
        samples_ns: Some(&measurement.samples_ns),
        samples_ts: Some(measurement.rates(&record.test)),
        ttft_ms: measurement.first_token_ms(),
        load_ms: Some(measurement.load_ns as f64 / 1e6),
        peak_ram_bytes: measurement.peak_ram_bytes,
        peak_vram_bytes: measurement.peak_vram_bytes,
        shared_memory: Some(measurement.shared_memory),
        cache_bytes: Some(measurement.cache_bytes),
        prefill_tokens: Some(measurement.prefill_tokens),
        flash_attn_used: Some(measurement.flash_attn_used),
        noisy: measurement.rate(&record.test).is_noisy(),
        contended: measurement.is_contended(),
        discarded_attempts: Some(measurement.discarded_attempts),
        bytes_per_token: measurement.token_bytes,
        bandwidth_gbs: measurement.bandwidth(&record.test).map(|bytes| bytes / 1e9),
        ..OwnFields::default()
    }
}

struct SpeedItem<'a> {
    run: &'a Run,
    options: Rc<SpeedOptions>,
    record: &'a SpeedRecord,
}

pub fn items(run: &Run) -> Vec<Box<dyn Item + '_>> {
    let options = Rc::new(run.setup.plan.options::<SpeedOptions>(&FORMAT));
    let records = run.state.results::<SpeedResults>().records.values();
    records
        .map(|record| {
            Box::new(SpeedItem {
                run,
                options: options.clone(),
                record,
            }) as Box<dyn Item>
        })
        .collect()
}

/// A server's settings are its own, so this has none of llama-bench's fields for those.
#[derive(serde::Serialize)]
struct ServedRow<'a> {
    #[serde(flatten)]
    start: RowStart<'a>,
    test: String,
    #[serde(flatten)]
    lengths: crate::record::Test,
    served: bool,
    backend: &'static str,
    avg_ts: Option<f64>,
    stddev_ts: Option<f64>,
    samples_ts: Option<Vec<f64>>,
    server_ts: Option<f64>,
    ttft_ms: Option<f64>,
    prompt_tokens: Option<u32>,
    noisy: Option<bool>,
    reason: Option<&'a str>,
}

impl SpeedItem<'_> {
    fn served_row(&self) -> ServedRow<'_> {
        let SpeedRecord {
            head, test, result, ..
        } = self.record;
        let measurement = result.as_ref().ok();
        let served = measurement.and_then(|own| own.served.as_ref());
        let rate = measurement.map(|own| own.rate(test));

        ServedRow {
            start: RowStart::new(head, &FORMAT.name, self.outcome()).with_axes(&self.own_axes()),
            test: test.to_string(),
            lengths: *test,
            served: true,
            backend: "served",
            avg_ts: rate.and_then(|rate| rate.mean),
            stddev_ts: rate.and_then(|rate| rate.deviation),
            samples_ts: measurement.map(|own| own.rates(test)),
            server_ts: served.and_then(|own| stats::mean(&own.server_rates)),
            ttft_ms: measurement.and_then(Measurement::first_token_ms),
            prompt_tokens: served.map(|own| own.prompt_tokens),
            noisy: rate.and_then(|rate| rate.is_noisy()),
            reason: self.fault(),
        }
    }

    fn outcome(&self) -> Outcome {
        if self.record.result.is_ok() {
            Outcome::Done
        } else {
            Outcome::Error
        }
    }

    fn own_axes(&self) -> SettingValues {
        let test = self.record.test;
        let options = &self.options;
        let all = [
            (
                "n_prompt",
                test.n_prompt,
                options.n_prompt.as_ref().is_some_and(Axis::varies),
            ),
            (
                "n_gen",
                test.n_gen,
                options.n_gen.as_ref().is_some_and(Axis::varies),
            ),
            (
                "n_depth",
                test.n_depth,
                options.n_depth.as_ref().is_some_and(Axis::varies),
            ),
            (
                "streams",
                test.n_streams,
                options.streams.as_ref().is_some_and(Axis::varies),
            ),
        ];

        let mut axes = SettingValues::default();
        for (name, value, varies) in all {
            if varies {
                axes.set(name, value);
            }
        }

        axes
    }
}

impl Item for SpeedItem<'_> {
    fn head(&self) -> &Head {
        &self.record.head
    }

    fn row(&self) -> JsonObject {
        let record = self.record;
        if self
            .run
            .setup
            .identity(&self.run.state, &record.head.model)
            .is_none()
        {
            return object(&self.served_row());
        }

        let build = &self.run.setup.manifest.build;
        let measured = record
            .result
            .as_ref()
            .map(|measurement| measured_fields(record, measurement));

        object(&SpeedRow {
            bench: bench_row(self.run, record),
            start: RowStart::new(&record.head, &FORMAT.name, self.outcome())
                .with_axes(&self.own_axes()),
            own: OwnFields {
                test: record.test.to_string(),
                n_streams: record.test.n_streams,
                logits_noise: record.agreement.and_then(|agreement| agreement.noise),
                logits_kl: record.agreement.and_then(|agreement| agreement.kl),
                diverges: record.agreement.map(|agreement| agreement.diverges()),
                overridden: record.overridden.clone(),
                llama_cpp: &build.llama_cpp,
                cpu_features: Some(build.cpu_features.join(" ")),
                reason: self.fault(),
                ..measured.unwrap_or_default()
            },
        })
    }

    fn brief(&self) -> Brief<'_> {
        let model = format!("{}{}", self.run.title(self.head()), self.own_axes());
        Brief {
            reason: self.fault(),
            ..Brief::new(
                &FORMAT.name,
                model,
                self.record.test.to_string(),
                self.outcome(),
            )
        }
    }

    fn fault(&self) -> Option<&str> {
        self.record.result.as_ref().err().map(String::as_str)
    }

    fn was_tried(&self) -> bool {
        self.record.result.is_ok()
    }
}
