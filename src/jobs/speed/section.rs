//! Lays out one run's throughput: llama-bench's table, and what it leaves out.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::summary::{MeasuredTest, SpeedSummary, Tuning};
use super::timing::Doubt;
use crate::options::{SettingValues, Settings};
use crate::page::{Chart, Curve, Field, Figure, Page, Prose, Row};
use crate::record::Test;
use crate::text;

/// A column of llama-bench's that is shown only when its setting is not the default.
struct SettingColumn {
    setting: &'static str,
    title: &'static str,
    add: fn(Row, &'static str, String) -> Row,
}

const fn left(setting: &'static str, title: &'static str) -> SettingColumn {
    SettingColumn {
        setting,
        title,
        add: Row::left,
    }
}

const fn right(setting: &'static str, title: &'static str) -> SettingColumn {
    SettingColumn {
        setting,
        title,
        add: Row::right,
    }
}

const SETTING_COLUMNS: [SettingColumn; 20] = [
    right("n_cpu_moe", "n_cpu_moe"),
    right("batch_size", "n_batch"),
    right("ubatch_size", "n_ubatch"),
    right("cache_type_k", "type_k"),
    right("cache_type_v", "type_v"),
    right("main_gpu", "main_gpu"),
    right("split_mode", "sm"),
    right("no_kv_offload", "nkvo"),
    right("flash_attn", "fa"),
    left("device", "dev"),
    left("tensor_split", "ts"),
    left("override_tensor", "ot"),
    right("load_mode", "lm"),
    right("no_op_offload", "nopo"),
    right("no_host", "noh"),
    right("repack", "rpk"),
    right("fit_target", "fitt"),
    right("fit_ctx", "fitc"),
    right("ctx_size", "n_ctx"),
    left("cache_layout", "cache"),
];

/// llama-bench writes on and off as 1 and 0.
fn setting_text(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(value) if *value == true || value == "on" => "1".to_owned(),
        Some(value) if *value == false || value == "off" => "0".to_owned(),
        Some(other) => text::plain(other),
    }
}

fn parameters(count: u64) -> Field {
    let count = count as f64;
    let text = if count < 1e9 {
        format!("{:.2} M", count / 1e6)
    } else {
        format!("{:.2} B", count / 1e9)
    };
    Field::figure(count, text)
}

fn rates_table(page: &mut Page, tests: &[&MeasuredTest]) {
    let usual = SettingValues::of(&Settings::default());
    let is_set = |name| {
        tests
            .iter()
            .any(|test| test.timing.settings.get(name) != usual.get(name))
    };
    let columns: Vec<_> = SETTING_COLUMNS
        .iter()
        .filter(|column| is_set(column.setting))
        .collect();
    let any_gpu = tests
        .iter()
        .any(|test| test.timing.placement.backend != "CPU");

    page.table(tests.iter().map(
        |MeasuredTest {
             timing,
             measurement,
             ..
         }| {
            let mut row = Row::new()
                .left("model", &timing.model.name)
                .right("size", Field::bytes(measurement.model_size))
                .right("params", parameters(measurement.model_n_params))
                .left("backend", &timing.placement.backend)
                .right(
                    "ngl",
                    any_gpu.then(|| Field::count(timing.placement.layers_offloaded)),
                )
                .right("threads", setting_text(timing.settings.get("threads")));
            for column in &columns {
                row = (column.add)(
                    row,
                    column.title,
                    setting_text(timing.settings.get(column.setting)),
                );
            }

            row.right("test", timing.test.to_string())
                .right("t/s", timing.rate_field())
                .left("note", text::join(&timing.doubts, ", "))
        },
    ));
}

fn details_row(
    MeasuredTest {
        timing,
        measurement,
        agreement,
    }: &MeasuredTest,
) -> Row {
    let placement = &timing.placement;
    let streams = text::count(timing.test.n_streams as usize, "stream");
    let first_token = Field::measured(
        measurement
            .first_token_ms()
            .map(|time| Field::decimal(time, 1)),
    );

    let shared = if measurement.shared_memory {
        " (shared)"
    } else {
        ""
    };

    let divergence =
        agreement.map(|agreement| Field::measured(agreement.kl.map(|kl| Field::decimal(kl, 4))));

    Row::new()
        .left("model", &timing.title)
        .right("test", timing.test.to_string())
        .left("device", &placement.device)
        .left("driver", placement.driver_in_words())
        .right(
            "layers on GPU",
            Field::fraction(
                placement.layers_offloaded.into(),
                placement.layers_total.into(),
            ),
        )
        .right(
            "first token",
            first_token.followed_by(format_args!(" ms at {streams}")),
        )
        .right(
            "load",
            Field::decimal(measurement.load_ns as f64 / 1e9, 2).followed_by(" s"),
        )
        .right(
            "peak RAM",
            Field::measured(measurement.peak_ram_bytes.map(Field::bytes)),
        )
        .right(
            "peak VRAM",
            measurement
                .peak_vram_bytes
                .map(|bytes| Field::bytes(bytes).followed_by(shared)),
        )
        .right("read a token", measurement.token_bytes.map(Field::bytes))
        .right(
            "bandwidth",
            measurement
                .bandwidth(&timing.test)
                .map(|bytes| Field::decimal(bytes / 1e9, 1).followed_by(" GB/s")),
        )
        .right("KL from CPU", divergence)
}

/// One chart for each test that ran at several depths, with a curve for each model.
fn depth_charts(page: &mut Page, tests: &[MeasuredTest]) {
    let mut charts: IndexMap<Test, IndexMap<&str, Curve>> = IndexMap::new();
    for MeasuredTest { timing, .. } in tests {
        let curves = charts
            .entry(Test {
                n_depth: 0,
                ..timing.test
            })
            .or_default();
        let curve = curves.entry(&timing.title).or_insert(Curve {
            name: timing.title.clone(),
            points: Vec::new(),
        });

        // A curve has no room for a mark, and would show the other process as a dip.
        if let Some(rate) = timing.rate.mean.filter(|_| !timing.has(Doubt::Contended)) {
            curve.points.push((f64::from(timing.test.n_depth), rate));
        }
    }

    for (test, curves) in charts {
        if curves.values().any(|curve| curve.points.len() > 1) {
            let title = format!("{test} over depth, in tokens a second");
            page.chart(Chart {
                stem: "depth",
                title,
                figure: Figure::OverDepth(curves.into_values().collect()),
            });
        }
    }
}

fn add_tuning(
    page: &mut Page,
    Tuning {
        entry_name,
        source,
        tuned,
    }: &Tuning,
) {
    page.paragraph(format!(
        "The best settings found are {:.2} times as fast as the first ones tried. For models.toml:",
        tuned.speedup
    ));
    if tuned.contended > 0 {
        let tests = text::count(tuned.contended as usize, "contended test");
        let warning = Prose::strong(format!("The search went by {tests}."));
        page.paragraph(warning.sentence("Run it again on a quiet machine before you use these."));
    }

    let mut best = tuned.best.clone();
    best.model_draft
        .iter_mut()
        .for_each(|label| label.0 = crate::privacy::anonymous(&label.0));
    let mut entry = json!({"backend": {&tuned.backend: best}});
    if let Some(source) = source {
        entry["source"] = json!(source);
    }
    let lines = toml::to_string(&json!({"models": {entry_name: entry}}));
    page.code(
        "toml",
        &lines.expect("options that were given are all values of TOML"),
    );
}

fn served_row(
    MeasuredTest {
        timing,
        measurement,
        ..
    }: &MeasuredTest,
) -> Option<Row> {
    let served = measurement.served.as_ref()?;
    Some(
        Row::new()
            .left("model", &timing.model.name)
            .left("backend", "served")
            .right("test", timing.test.to_string())
            .right("t/s", timing.rate_field())
            .right(
                "server's t/s",
                crate::stats::mean(&served.server_rates).map(|rate| Field::decimal(rate, 2)),
            )
            .right(
                "first token",
                measurement
                    .first_token_ms()
                    .map(|time| Field::decimal(time, 1).followed_by(" ms")),
            )
            .right("prompt tokens", Field::count(served.prompt_tokens))
            .left("note", text::join(&timing.doubts, ", ")),
    )
}

fn add_tests(page: &mut Page, tests: &[MeasuredTest]) {
    page.heading(2, "Speed");
    let local = Vec::from_iter(
        tests
            .iter()
            .filter(|test| test.measurement.served.is_none()),
    );
    rates_table(page, &local);
    page.table(local.iter().copied().map(details_row));
    page.table(tests.iter().filter_map(served_row));

    let doubts = tests
        .iter()
        .flat_map(|test| &test.timing.doubts)
        .map(|doubt| doubt.explain());
    let footnotes = tests.iter().filter_map(|test| test.timing.footnote());
    page.list(BTreeSet::from_iter(doubts.chain(footnotes)));
    depth_charts(page, tests);
}

/// `real` is the part on real prompts.
pub fn page(SpeedSummary { tests, tunings }: &SpeedSummary, real: Page) -> Page {
    let mut page = Page::default();
    if !tests.is_empty() {
        add_tests(&mut page, tests);
    }

    page.append(real);
    for tuning in tunings {
        add_tuning(&mut page, tuning);
    }
    page
}
