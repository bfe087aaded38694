//! The throughput tables of one run.

use anyhow::Result;
use serde_json::{Value, json};

use super::chart;
use super::markdown::{Page, Row, figure, row};
use crate::folder::Run;
use crate::record::{Measurement, Settings, Source, SpeedRecord, Test, Tuned};
use crate::text;

/// llama-bench's column for each setting that it shows only when it is set.
const COLUMNS: [(&str, &str); 20] = [
    ("n_cpu_moe", ">n_cpu_moe"),
    ("batch_size", ">n_batch"),
    ("ubatch_size", ">n_ubatch"),
    ("cache_type_k", ">type_k"),
    ("cache_type_v", ">type_v"),
    ("main_gpu", ">main_gpu"),
    ("split_mode", ">sm"),
    ("no_kv_offload", ">nkvo"),
    ("flash_attn", ">fa"),
    ("device", "dev"),
    ("tensor_split", "ts"),
    ("override_tensor", "ot"),
    ("load_mode", ">lm"),
    ("no_op_offload", ">nopo"),
    ("no_host", ">noh"),
    ("repack", ">rpk"),
    ("fit_target", ">fitt"),
    ("fit_ctx", ">fitc"),
    ("ctx_size", ">n_ctx"),
    ("cache_layout", "cache"),
];

pub(super) fn records(run: &Run) -> Vec<&SpeedRecord> {
    let mut records: Vec<&SpeedRecord> = run.state.speed.values().map(Box::as_ref).collect();
    records.sort_by_key(|record| &record.head.order);
    records
}

pub(super) fn measured(run: &Run) -> Vec<(&SpeedRecord, &Measurement)> {
    records(run).into_iter().filter_map(|record| Some((record, record.result.as_ref().ok()?))).collect()
}

pub(super) fn rate(record: &SpeedRecord, found: &Measurement) -> String {
    let (mean, deviation) = found.rate(&record.test);
    format!("{} ± {}", figure(mean, 2), figure(deviation, 2))
}

/// What makes a measured rate less than sure. It goes wherever the rate goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Doubt {
    Contended,
    Noisy,
    Diverges,
}

impl Doubt {
    pub fn word(self) -> &'static str {
        match self {
            Doubt::Contended => "contended",
            Doubt::Noisy => "noisy",
            Doubt::Diverges => "DIVERGES",
        }
    }

    pub fn explain(self) -> String {
        let meaning = match self {
            Doubt::Contended => {
                "other processes took the cores during the test, so the rate is too low; close them, and measure again"
            }
            Doubt::Noisy => "the standard deviation is above 5% of the mean; close other programs, or raise -r",
            Doubt::Diverges => {
                "this device's logits differ from the CPU's on a fixed text, so its speed may be that of a wrong answer"
            }
        };
        format!("{}: {meaning}", self.word())
    }
}

pub(super) fn doubts(record: &SpeedRecord, found: &Measurement) -> Vec<Doubt> {
    let doubts = [
        (Doubt::Contended, found.is_contended() == Some(true)),
        (Doubt::Noisy, found.is_noisy(&record.test) == Some(true)),
        (Doubt::Diverges, record.agreement.is_some_and(|agreement| agreement.diverges())),
    ];
    doubts.into_iter().filter_map(|(doubt, applies)| applies.then_some(doubt)).collect()
}

/// The words for some doubts, each after a space, to follow a figure.
pub(super) fn marks(doubts: &[Doubt]) -> String {
    doubts.iter().map(|doubt| format!(" {}", doubt.word())).collect()
}

pub(super) fn driver(found: &Measurement) -> String {
    text::join([&found.placement.driver, &found.placement.driver_version].into_iter().flatten(), " ")
}

fn tuned_lines(run: &Run, tuned: &Tuned) -> Result<String> {
    let source =
        run.setup.manifest.models.iter().find(|model| model.label == tuned.model).map(|model| &model.entry.source);
    let named = !tuned.model.contains('/') && !tuned.model.ends_with(".gguf");
    let name = if named {
        tuned.model.split(':').next().unwrap_or_default().to_owned()
    } else {
        crate::pack::new::safe_name(run.name(&tuned.model).trim_end_matches(".gguf"))
    };
    let mut entry = json!({"backend": {&tuned.backend: tuned.best}});
    if !named {
        entry["source"] = if let Some(Source::Gguf(path)) = source {
            json!(crate::privacy::anonymous(&path.display().to_string()))
        } else {
            json!(tuned.model)
        };
    }
    Ok(toml::to_string(&json!({"models": {name: entry}}))?)
}

/// One chart for each test that ran at several depths, with a line for each model.
fn depth_charts(page: &mut Page, run: &Run, measured: &[(&SpeedRecord, &Measurement)]) {
    let mut tests: indexmap::IndexMap<String, indexmap::IndexMap<String, Vec<(f64, f64)>>> = Default::default();
    for (record, found) in measured {
        let lines = tests.entry(Test { n_depth: 0, ..record.test }.to_string()).or_default();
        // A curve has no room for a mark, and would show the other process as a dip.
        let rate = found.rate(&record.test).0.filter(|_| found.is_contended() != Some(true));
        let point = rate.map(|rate| (f64::from(record.test.n_depth), rate));
        lines.entry(run.title(&record.head.model, &record.head.axes)).or_default().extend(point);
    }
    for (test, lines) in tests.into_iter().filter(|(_, lines)| lines.values().any(|points| points.len() > 1)) {
        let title = format!("{test} over depth, in tokens a second");
        page.image("depth", &title, chart::over_depth(&title, &lines.into_iter().collect::<Vec<_>>()));
    }
}

pub(super) fn section(page: &mut Page, run: &Run) -> Result<()> {
    let measured = measured(run);
    if measured.is_empty() {
        return Ok(());
    }
    let usual = json!(Settings::default());
    let shown: Vec<_> = COLUMNS
        .iter()
        .filter(|(key, _)| measured.iter().any(|(record, _)| json!(record.settings)[key] != usual[key]))
        .collect();
    let any_gpu = measured.iter().any(|(_, found)| found.placement.backend != "CPU");
    let settings = |record: &SpeedRecord, found: &Measurement| {
        let (values, mut row): (Value, Row) = (json!(record.settings), Vec::new());
        row.extend(row![">ngl" => if any_gpu { found.placement.layers_offloaded.to_string() } else { String::new() }, ">threads" => record.settings.threads]);
        for (key, column) in &shown {
            let cell = match (&values[key], values[key].as_str()) {
                (Value::Bool(flag), _) => u8::from(*flag).to_string(),
                (_, Some(word @ ("on" | "off"))) if *key == "flash_attn" => u8::from(word == "on").to_string(),
                (Value::Null, _) => String::new(),
                (other, _) => text::plain(other),
            };
            row.push(((*column).to_owned(), cell));
        }
        row
    };
    page.heading(2, "Speed");
    page.table(measured.iter().map(|(record, found)| {
        let params = found.model_n_params as f64;
        let params = if params < 1e9 { format!("{:.2} M", params / 1e6) } else { format!("{:.2} B", params / 1e9) };
        let mut row = row!["model" => run.name(&record.head.model), ">size" => text::bytes(found.model_size), ">params" => params, "backend" => found.placement.backend];
        row.extend(settings(record, found));
        row.extend(row![">test" => record.test, ">t/s" => rate(record, found), "note" => text::join(doubts(record, found).into_iter().map(Doubt::word), ", ")]);
        row
    }));
    page.table(measured.iter().map(|(record, found)| {
        let placement = &found.placement;
        let shared = if found.shared_memory { " (shared)" } else { "" };
        row![
            "model" => run.title(&record.head.model, &record.head.axes),
            ">test" => record.test,
            "device" => placement.device,
            "driver" => driver(found),
            ">layers on GPU" => format!("{}/{}", placement.layers_offloaded, placement.layers_total),
            ">first token" => format!("{} ms at {}", figure(found.first_token_ms(), 1), text::count(record.test.n_streams as usize, "stream")),
            ">load" => format!("{:.2} s", found.load_ns as f64 / 1e9),
            ">peak RAM" => found.peak_ram_bytes.map_or("n/a".to_owned(), text::bytes),
            ">peak VRAM" => found.peak_vram_bytes.map(|bytes| text::bytes(bytes) + shared).unwrap_or_default(),
            ">KL from CPU" => record.agreement.map(|agreement| figure(agreement.kl, 4)).unwrap_or_default(),
        ]
    }));
    let mut notes: Vec<String> =
        measured.iter().flat_map(|(record, found)| doubts(record, found)).map(Doubt::explain).collect();
    notes.extend(measured.iter().filter_map(|(record, found)| super::backends::footnote(run, record, found)));
    notes.sort();
    notes.dedup();
    page.list(notes);
    depth_charts(page, run, &measured);
    for tuned in &run.state.tuned {
        page.paragraph(format!(
            "The best settings found are {:.2} times as fast as the first ones tried. For models.toml:",
            tuned.speedup
        ));
        if tuned.contended > 0 {
            let tests = text::count(tuned.contended as usize, "contended test");
            page.paragraph(format!(
                "**The search went by {tests}.** Run it again on a quiet machine before you use these."
            ));
        }
        page.code("toml", &tuned_lines(run, tuned)?);
    }
    Ok(())
}
