//! Reads llama-bench's own JSON, JSON Lines and CSV, by field name, as runs that join the tables.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::folder::{Run, Setup};
use crate::pack::table::{self, column_key};
use crate::plan::Plan;
use crate::record::{
    Build, Head, Identity, Machine, Manifest, Measurement, ModelEntry, ModelRecord, Placement, RUN_FORMAT, Source,
    SpeedRecord, State, Test,
};
use crate::{digest, text};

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
/// What dyno's settings have no place for, each with the values that mean its default.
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
/// Every version of llama-bench writes these.
const NEEDED: [&str; 6] = ["model_filename", "n_threads", "n_gpu_layers", "n_prompt", "n_gen", "avg_ts"];

struct Fields<'a>(HashMap<String, &'a str>);

impl Fields<'_> {
    fn text(&self, name: &str) -> &str {
        self.0.get(name).copied().unwrap_or_default()
    }

    fn name(&self, field: &str) -> String {
        let name = Some(self.text(field)).filter(|name| !name.is_empty()).unwrap_or("an unnamed device");
        // An RPC device is named by its host and port.
        text::pattern!(r"[\w.-]+:\d{4,5}\b").replace_all(name, "HOST").into_owned()
    }

    fn file(&self) -> &str {
        self.text("model_filename").rsplit(['/', '\\']).next().unwrap_or_default()
    }

    /// The model's name, with what tells it from the file's others of that name, and its unusual settings.
    fn label(&self, all: &[Fields]) -> String {
        let twins = || all.iter().filter(|other| other.file() == self.file());
        let mut paths: Vec<&str> = twins().map(|other| other.text("model_filename")).collect();
        paths.sort_unstable();
        paths.dedup();
        let place = paths.iter().position(|path| *path == self.text("model_filename")).filter(|_| paths.len() > 1);
        let which = place.map(|at| format!(" {} #{}", self.text("model_type"), at + 1)).unwrap_or_default();
        let unusual = OTHER_SETTINGS.iter().filter(|(name, usual)| {
            !self.text(name).is_empty() && !usual.contains(&self.text(name).to_lowercase().as_str())
        });
        let settings: String =
            unusual.map(|(name, _)| format!(" {name}={}", self.name(name).replace('/', ":"))).collect();
        format!("{}{which}{settings} (llama-bench)", self.file())
    }

    fn is_set(&self, name: &str) -> bool {
        ON.contains(&self.text(name).to_lowercase().as_str())
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        let read = |text: &str| {
            text.parse().ok().with_context(|| {
                format!("`{name}` is `{text}`, which is not a plain number; use the file as llama-bench wrote it")
            })
        };
        Some(self.text(name)).filter(|text| !text.is_empty()).map(read).transpose()
    }

    /// In llama-bench's own form, since it decides which result is the newest.
    fn time(&self) -> Result<String> {
        let given = self.text("test_time");
        if given.is_empty() {
            return Ok(String::new());
        }
        let in_utc = |_| format!("{given}Z").parse();
        let time = given.parse::<jiff::Timestamp>().or_else(in_utc).ok().with_context(|| {
            format!("`test_time` is `{given}`; write it like 2026-01-31T10:00:00Z, as llama-bench does")
        })?;
        Ok(time.strftime("%FT%TZ").to_string())
    }

    fn placement(&self) -> Result<Placement> {
        let flagged = OLD_BACKENDS.iter().filter(|(flag, _)| self.is_set(flag)).map(|(_, name)| name);
        let named =
            [self.text("backends").to_owned(), text::join(flagged, ",")].into_iter().find(|names| !names.is_empty());
        // llama-bench names the back ends that were built in, and the layers that were asked for.
        let has_gpu = !self.text("gpu_info").is_empty() || named.as_ref().is_some_and(|names| names.contains("Metal"));
        let on_gpu = has_gpu && self.number::<i32>("n_gpu_layers")? != Some(0) && self.text("devices") != "none";
        let backend = named.filter(|_| on_gpu).unwrap_or("CPU".to_owned());
        let device_description = self.name(if on_gpu { "gpu_info" } else { "cpu_info" });
        Ok(Placement { device: backend.clone(), backend, device_description, ..Placement::default() })
    }

    fn settings(&self) -> Result<crate::record::Settings> {
        let flash = match self.text("flash_attn") {
            "-1" => "auto",
            _ if self.is_set("flash_attn") => "on",
            _ => "off",
        };
        let mut settings = json!({"flash_attn": flash, "no_kv_offload": self.is_set("no_kv_offload"), "no_op_offload": self.is_set("no_op_offload")});
        let numbers = [
            ("threads", "n_threads"),
            ("batch_size", "n_batch"),
            ("ubatch_size", "n_ubatch"),
            ("n_gpu_layers", ""),
            ("n_cpu_moe", ""),
            ("main_gpu", ""),
        ];
        for (own, theirs) in numbers {
            if let Some(number) = self.number::<i64>(if theirs.is_empty() { own } else { theirs })? {
                settings[own] = number.into();
            }
        }
        for (own, theirs) in [("cache_type_k", "type_k"), ("cache_type_v", "type_v"), ("split_mode", "split_mode")] {
            if !self.text(theirs).is_empty() {
                settings[own] = self.text(theirs).into();
            }
        }
        Ok(serde_json::from_value(settings)?)
    }

    fn record(&self, line: u32, all: &[Fields]) -> Result<SpeedRecord> {
        let whole = |name| Ok::<u32, anyhow::Error>(self.number(name)?.unwrap_or(0));
        let test =
            Test { n_prompt: whole("n_prompt")?, n_gen: whole("n_gen")?, n_depth: whole("n_depth")?, n_streams: 1 };
        let mean = self
            .number::<f64>("avg_ts")?
            .filter(|rate| rate.is_finite() && *rate > 0.0)
            .context("`avg_ts` is missing")?;
        ensure!(!self.file().is_empty(), "`model_filename` is empty; delete the row");
        ensure!(self.text("job").is_empty(), "these are dyno's own rows; give the run's folder instead");
        let found = Measurement {
            samples_ns: serde_json::from_str(self.text("samples_ns")).unwrap_or_default(),
            reported: Some((mean, self.number("stddev_ts")?)),
            placement: self.placement()?,
            model_type: self.text("model_type").to_owned(),
            model_size: self.number("model_size")?.unwrap_or(0),
            model_n_params: self.number("model_n_params")?.unwrap_or(0),
            ..Measurement::default()
        };
        let id = digest::id(&(line, self.file(), mean));
        let head = Head { id, model: self.label(all).into(), axes: Default::default(), order: vec![line] };
        let test_time = self.time()?;
        Ok(SpeedRecord {
            head,
            test,
            settings: self.settings()?,
            overridden: Default::default(),
            test_time,
            result: Ok(found),
            agreement: None,
        })
    }
}

fn run_of(path: &Path, fields: &Fields, mut records: Vec<SpeedRecord>) -> Run {
    let settings: Vec<Value> = records.iter().map(|record| json!(record.settings)).collect();
    for (record, own) in records.iter_mut().zip(&settings) {
        let varied = own
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, value)| settings.iter().any(|other| other[key] != **value));
        record.head.axes = std::sync::Arc::new(varied.map(|(key, value)| (key.clone(), value.clone())).collect());
    }
    let mut models: Vec<ModelRecord> = Vec::new();
    for (label, size) in records
        .iter()
        .filter_map(|record| Some((record.head.model.to_string(), record.result.as_ref().ok()?.model_size)))
    {
        // llama-bench records no hash, so a name and a size stand in for one.
        let identity = Identity {
            path: Default::default(),
            weights_hash: digest::id(&(&label, size)),
            template_hash: None,
            size_bytes: size,
            architecture: String::new(),
            trained_context: None,
        };
        let model = ModelRecord { label, entry: ModelEntry::of(Source::Saved), identity: Some(identity) };
        models.extend(models.iter().all(|other| other.label != model.label).then_some(model));
    }
    let commit = fields.text("build_commit").to_owned();
    let manifest = Manifest {
        format: RUN_FORMAT,
        created: records.iter().map(|record| record.test_time.clone()).max().unwrap_or_default(),
        build: Build {
            llama_cpp: match fields.text("build_number") {
                "" => "of an unnamed build".to_owned(),
                number => format!("b{number} {commit}").trim_end().to_owned(),
            },
            llama_commit: commit,
            ..Build::default()
        },
        machine: Machine { cpu: fields.name("cpu_info"), ..Machine::default() },
        models,
        ..Manifest::default()
    };
    let mut state = State::default();
    state.finished = true;
    state.speed = records.into_iter().map(|record| (record.head.id.clone(), Box::new(record))).collect();
    Run { path: path.to_owned(), setup: Setup { plan: Plan::default(), manifest, packs: Vec::new() }, state }
}

/// One run for each build and machine in the file.
pub fn read(path: &Path) -> Result<Vec<Run>> {
    let known =
        |header: &[String]| NEEDED.iter().filter(|name| header.iter().any(|own| column_key(own) == **name)).count();
    let grid = table::read(path, encoding_rs::UTF_8, &known)?;
    ensure!(
        known(&grid.header) == NEEDED.len() && !grid.rows.is_empty(),
        "{} is neither a run folder nor llama-bench's results, which have {}; write those with -o json, jsonl or csv",
        path.display(),
        NEEDED.join(", ")
    );
    let all: Vec<Fields> = grid
        .rows
        .iter()
        .map(|(_, cells)| {
            Fields(grid.header.iter().map(|name| column_key(name)).zip(cells.iter().map(|cell| cell.trim())).collect())
        })
        .collect();
    let mut groups: Vec<(&Fields, Vec<SpeedRecord>)> = Vec::new();
    for (((place, _), fields), line) in grid.rows.iter().zip(&all).zip(0..) {
        let record = fields.record(line, &all).with_context(|| place.clone())?;
        let same = |other: &Fields| {
            ["build_commit", "cpu_info", "gpu_info"].iter().all(|name| other.text(name) == fields.text(name))
        };
        match groups.iter_mut().find(|(other, _)| same(other)) {
            Some((_, records)) => records.push(record),
            None => groups.push((fields, vec![record])),
        }
    }
    Ok(groups.into_iter().map(|(fields, records)| run_of(path, fields, records)).collect())
}
