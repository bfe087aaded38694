//! One row of a llama-bench file, read by field name, since each version has other fields.

use std::collections::HashMap;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use crate::jobs::speed::bench_row::BenchRow;
use crate::options::Settings;
use crate::record::Placement;
use crate::{stats, text};

/// Before it had `backends`, llama-bench had a flag for each.
const OLD_BACKENDS: [(&str, &str); 7] = [
    ("cuda", "CUDA"),
    ("vulkan", "Vulkan"),
    ("metal", "Metal"),
    ("sycl", "SYCL"),
    ("opencl", "OpenCL"),
    ("kompute", "Kompute"),
    ("blas", "BLAS"),
];

/// The settings that are only named, each with the values that mean its default.
const OTHER_SETTINGS: [(&str, &[&str]); 15] = [
    ("tensor_split", &["0", "0.00"]),
    ("tensor_buft_overrides", &["none"]),
    ("use_mmap", ON),
    ("use_direct_io", OFF),
    ("devices", &["auto", "none"]),
    ("load_mode", &["auto"]),
    ("lazy_mode", &["auto"]),
    ("repack", ON),
    ("no_host", OFF),
    ("embeddings", OFF),
    ("poll", &["50"]),
    ("cpu_mask", &["0x0"]),
    ("cpu_strict", OFF),
    ("fit_target", OFF),
    ("fit_min_ctx", OFF),
];
const ON: &[&str] = &["1", "true"];
const OFF: &[&str] = &["0", "false"];

pub struct Fields<'a>(pub HashMap<&'a str, &'a str>);

impl<'a> Fields<'a> {
    /// Empty if the row lacks it.
    pub fn text(&self, field: &str) -> &'a str {
        self.0.get(field).copied().unwrap_or_default()
    }

    fn given(&self, field: &str) -> Option<&'a str> {
        Some(self.text(field)).filter(|text| !text.is_empty())
    }

    /// An RPC device is named by its host and port, which are left out.
    pub fn device_name(&self, field: &str) -> String {
        let unnamed = if field == "cpu_info" {
            "an unnamed CPU"
        } else {
            "an unnamed device"
        };
        let name = self.given(field).unwrap_or(unnamed);
        text::pattern!(r"[\w.-]+:\d{4,5}\b")
            .replace_all(name, "HOST")
            .into_owned()
    }

    pub fn path(&self) -> &'a str {
        self.text("model_filename")
    }

    pub fn file_name(&self) -> &'a str {
        self.path().rsplit(['/', '\\']).next().unwrap_or_default()
    }

    /// ` name=value` for each of the other settings that is not at its default.
    pub fn unusual_settings(&self) -> String {
        let is_unusual = |(field, usual): &&(&str, &[&str])| {
            self.given(field)
                .is_some_and(|value| !usual.contains(&value.to_lowercase().as_str()))
        };
        let unusual = OTHER_SETTINGS.iter().filter(is_unusual);
        unusual
            .map(|(field, _)| format!(" {field}={}", self.device_name(field).replace('/', ":")))
            .collect()
    }

    fn is_on(&self, field: &str) -> bool {
        ON.contains(&self.text(field).to_lowercase().as_str())
    }

    fn number<T: FromStr>(&self, field: &str) -> Result<Option<T>> {
        let read = |text: &str| {
            text.parse().ok().with_context(|| {
                format!("`{field}` is `{text}`, which is not a plain number; use the file as llama-bench wrote it")
            })
        };
        self.given(field).map(read).transpose()
    }

    /// It decides which result is the newest.
    pub fn time(&self) -> Result<Option<jiff::Timestamp>> {
        let Some(given) = self.given("test_time") else {
            return Ok(None);
        };

        let time = given.parse().or_else(|_| format!("{given}Z").parse()).ok();
        time.map(Some).with_context(|| {
            format!(
                "`test_time` is `{given}`; write it like 2026-01-31T10:00:00Z, as llama-bench does"
            )
        })
    }

    /// Only its JSON has them.
    pub fn samples_ns(&self) -> Vec<u64> {
        serde_json::from_str(self.text("samples_ns")).unwrap_or_default()
    }

    /// llama-bench names the back ends that were built in, and the layers that were asked for.
    pub fn placement(&self) -> Result<Placement> {
        let flagged = OLD_BACKENDS
            .iter()
            .filter(|(flag, _)| self.is_on(flag))
            .map(|(_, name)| name);
        let built_in = self
            .given("backends")
            .map_or_else(|| text::join(flagged, ","), str::to_owned);

        let has_gpu = self.given("gpu_info").is_some() || built_in.contains("Metal");
        let on_gpu = has_gpu
            && self.number::<i32>("n_gpu_layers")? != Some(0)
            && self.text("devices") != "none";

        let backend = if on_gpu && !built_in.is_empty() {
            built_in
        } else {
            "CPU".to_owned()
        };
        let device_description = self.device_name(if on_gpu { "gpu_info" } else { "cpu_info" });
        Ok(Placement {
            device: backend.clone(),
            backend,
            device_description,
            ..Placement::default()
        })
    }

    /// The row as a current llama-bench would write it, with `label` for its model.
    pub fn bench_row(&self, label: String, placement: &Placement) -> Result<BenchRow> {
        let rate = self
            .number::<f64>("avg_ts")?
            .filter(|rate| rate.is_finite() && *rate > 0.0);
        ensure!(rate.is_some(), "`avg_ts` is missing");
        ensure!(
            !self.file_name().is_empty(),
            "`model_filename` is empty; delete the row"
        );
        ensure!(
            self.given("job").is_none(),
            "these are dyno's own rows; give the run's folder instead"
        );

        let usual = Settings::default();
        let word = |field: &str, usual: &dyn ToString| {
            self.given(field)
                .map_or_else(|| usual.to_string(), str::to_owned)
        };
        let times: Vec<f64> = self
            .samples_ns()
            .into_iter()
            .map(|time| time as f64)
            .collect();

        Ok(BenchRow {
            build_commit: self.text("build_commit").to_owned(),
            cpu_info: self.device_name("cpu_info"),
            gpu_info: (placement.backend != "CPU").then(|| placement.device_description.clone()),
            backends: Some(placement.backend.clone()),
            model_filename: label,
            model_type: Some(self.text("model_type").to_owned()),
            model_size: Some(self.number("model_size")?.unwrap_or(0)),
            model_n_params: Some(self.number("model_n_params")?.unwrap_or(0)),
            n_batch: self.number("n_batch")?.unwrap_or(usual.batch_size),
            n_ubatch: self.number("n_ubatch")?.unwrap_or(usual.ubatch_size),
            n_threads: self.number("n_threads")?.unwrap_or(usual.threads),
            type_k: word("type_k", &usual.cache_type_k),
            type_v: word("type_v", &usual.cache_type_v),
            n_gpu_layers: self
                .number("n_gpu_layers")?
                .unwrap_or(usual.offload.n_gpu_layers),
            n_cpu_moe: self.number("n_cpu_moe")?.unwrap_or(usual.offload.n_cpu_moe),
            split_mode: word("split_mode", &usual.offload.split_mode),
            main_gpu: self.number("main_gpu")?.unwrap_or(usual.offload.main_gpu),
            no_kv_offload: self.is_on("no_kv_offload"),
            flash_attn: if self.text("flash_attn") == "-1" {
                -1
            } else {
                self.is_on("flash_attn").into()
            },
            no_op_offload: self.is_on("no_op_offload").into(),
            n_prompt: self.number("n_prompt")?.unwrap_or(0),
            n_gen: self.number("n_gen")?.unwrap_or(0),
            n_depth: self.number("n_depth")?.unwrap_or(0),
            test_time: self
                .time()?
                .map(|time| time.strftime("%FT%TZ").to_string())
                .unwrap_or_default(),
            avg_ns: stats::mean(&times).map(|time| time as u64),
            stddev_ns: stats::deviation(&times).map(|time| time as u64),
            avg_ts: rate,
            stddev_ts: self.number("stddev_ts")?,
            ..BenchRow::default()
        })
    }
}
