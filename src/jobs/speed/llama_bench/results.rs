//! A llama-bench file's results, as timings and as rows.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use indexmap::IndexMap;

use super::fields::Fields;
use super::records::{self, Record};
use crate::digest;
use crate::folder::ModelCard;
use crate::jobs::speed::bench_row::{BenchRow, OwnFields, SpeedRow};
use crate::jobs::speed::results::FORMAT;
use crate::jobs::speed::timing::{Doubt, Origin, Timing};
use crate::jobs::{Brief, Item, RowStart, object};
use crate::options::{Flash, SettingValues, Settings};
use crate::record::{Head, JsonObject, Order, Outcome, Placement, PlanPosition, Rate, Test};

/// It follows the name of each model that llama-bench timed.
pub const MARK: &str = " (llama-bench)";

/// The results in a file that come from one build on one machine.
pub struct BenchResults {
    pub file_name: String,
    pub origin: Arc<Origin>,
    tests: Vec<BenchTest>,
}

struct BenchTest {
    head: Head,
    row: BenchRow,
    placement: Placement,
    samples_ns: Vec<u64>,
    samples_ts: Vec<f64>,
    time: Option<jiff::Timestamp>,
}

/// Under dyno's names. A fork of llama.cpp may have cache types and split modes that dyno has no variant for.
fn settings_of(row: &BenchRow) -> SettingValues {
    let mut settings = Settings {
        threads: row.n_threads,
        batch_size: row.n_batch,
        ubatch_size: row.n_ubatch,
        flash_attn: row.flash_attn.to_string().parse().unwrap_or(Flash::Auto),
        no_kv_offload: row.no_kv_offload,
        no_op_offload: row.no_op_offload != 0,
        ..Settings::default()
    };
    settings.offload.n_gpu_layers = row.n_gpu_layers;
    settings.offload.n_cpu_moe = row.n_cpu_moe;
    settings.offload.main_gpu = row.main_gpu;

    let mut values = SettingValues::of(&settings);
    if row.n_threads == 0 {
        values.set("threads", "unknown");
    }
    values.set("cache_type_k", &row.type_k);
    values.set("cache_type_v", &row.type_v);
    values.set("split_mode", &row.split_mode);
    values
}

impl BenchTest {
    fn read(fields: &Fields, label: String, line: u32) -> Result<BenchTest> {
        let placement = fields.placement()?;
        let row = fields.bench_row(label, &placement)?;
        let head = Head {
            reused: false,
            id: digest::id(&(line, fields.file_name(), row.avg_ts)),
            model: row.model_filename.as_str().into(),
            axes: Arc::default(),
            order: Order {
                subject: PlanPosition::default(),
                within: vec![line],
            },
        };

        Ok(BenchTest {
            head,
            row,
            placement,
            samples_ns: fields.samples_ns(),
            samples_ts: serde_json::from_str(fields.text("samples_ts")).unwrap_or_default(),
            time: fields.time()?,
        })
    }

    fn test(&self) -> Test {
        Test {
            n_prompt: self.row.n_prompt,
            n_gen: self.row.n_gen,
            n_depth: self.row.n_depth,
            n_streams: 1,
        }
    }

    /// The rate of each repetition. Only JSON has them.
    fn samples(&self) -> Vec<f64> {
        if self.samples_ns.is_empty() {
            self.samples_ts.clone()
        } else {
            self.test().rates(&self.samples_ns)
        }
    }

    fn rate(&self) -> Rate {
        Rate {
            mean: self.row.avg_ts,
            deviation: self.row.stddev_ts,
        }
    }

    fn title(&self) -> String {
        format!("{}{}", self.head.model, self.head.axes)
    }
}

impl BenchResults {
    fn new(path: &Path, first: &Fields, mut tests: Vec<BenchTest>) -> BenchResults {
        let settings: Vec<SettingValues> =
            tests.iter().map(|test| settings_of(&test.row)).collect();
        let varied = SettingValues::varying(&settings);
        for (test, mut axes) in tests.iter_mut().zip(settings) {
            axes.retain(|name, _| varied.contains(name));
            test.head.axes = Arc::new(axes);
        }

        let llama_cpp = match first.text("build_number") {
            "" => "of an unnamed build".to_owned(),
            number => format!("b{number} {}", first.text("build_commit"))
                .trim_end()
                .to_owned(),
        };

        let origin = Origin {
            cpu: first.device_name("cpu_info"),
            llama_cpp,
            ..Origin::default()
        };
        let file_name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();

        BenchResults {
            file_name,
            origin: Arc::new(origin),
            tests,
        }
    }

    pub fn last_time(&self) -> Option<jiff::Timestamp> {
        self.tests.iter().filter_map(|test| test.time).max()
    }

    /// llama-bench records no hash, so a name and a size stand in for one.
    fn card(&self, row: &BenchRow) -> ModelCard {
        let stand_in = digest::id(&(&row.model_filename, row.model_size));
        ModelCard {
            name: row.model_filename.clone(),
            source_key: stand_in.clone(),
            weights_hash: Some(stand_in),
            size_bytes: row.model_size.filter(|&size| size > 0),
            found_in: self.file_name.clone(),
            ..ModelCard::default()
        }
    }

    pub fn timings(&self) -> Vec<Timing> {
        let timing = |test: &BenchTest| Timing {
            model: Arc::new(self.card(&test.row)),
            title: test.title(),
            test: test.test(),
            rate: test.rate(),
            samples: test.samples(),
            doubts: Vec::from_iter((test.rate().is_noisy() == Some(true)).then_some(Doubt::Noisy)),
            peak_bytes: None,
            settings: settings_of(&test.row),
            overridden: SettingValues::default(),
            placement: test.placement.clone(),
            has_twin_device: false,
            origin: self.origin.clone(),
            time: test.time,
        };

        self.tests.iter().map(timing).collect()
    }

    pub fn bench_rows(&self) -> Vec<BenchRow> {
        self.tests.iter().map(|test| test.row.clone()).collect()
    }

    pub fn items(&self) -> Vec<Box<dyn Item + '_>> {
        self.tests
            .iter()
            .map(|test| {
                Box::new(BenchItem {
                    origin: &self.origin,
                    test,
                }) as Box<dyn Item>
            })
            .collect()
    }
}

struct BenchItem<'a> {
    origin: &'a Origin,
    test: &'a BenchTest,
}

impl Item for BenchItem<'_> {
    fn head(&self) -> &Head {
        &self.test.head
    }

    fn row(&self) -> JsonObject {
        let BenchTest {
            head,
            row,
            placement,
            samples_ns,
            ..
        } = self.test;

        object(&SpeedRow {
            bench: row.clone(),
            start: RowStart::new(head, &FORMAT.name, Outcome::Done),
            own: OwnFields {
                device: Some(&placement.device),
                backend: Some(&placement.backend),
                device_description: Some(&placement.device_description),
                test: self.test.test().to_string(),
                n_streams: 1,
                samples_ns: Some(samples_ns),
                samples_ts: Some(self.test.samples()),
                noisy: self.test.rate().is_noisy(),
                llama_cpp: &self.origin.llama_cpp,
                ..OwnFields::default()
            },
        })
    }

    fn brief(&self) -> Brief<'_> {
        Brief::new(
            &FORMAT.name,
            self.test.title(),
            self.test.test().to_string(),
            Outcome::Done,
        )
    }

    fn fault(&self) -> Option<&str> {
        None
    }
}

/// The model's name, with what tells it from the file's others of that name, and its unusual settings.
fn label(fields: &Fields, paths_by_name: &HashMap<&str, BTreeSet<&str>>) -> String {
    let mut label = fields.file_name().to_owned();

    let paths = &paths_by_name[fields.file_name()];
    if paths.len() > 1 {
        let number = paths.range(..=fields.path()).count();
        if fields.text("model_type") != label {
            label += &format!(" {}", fields.text("model_type"));
        }
        label += &format!(" #{number}");
    }
    format!("{label}{}{MARK}", fields.unusual_settings())
}

pub fn read(path: &Path) -> Result<Vec<BenchResults>> {
    let records = records::read(path)?;

    let mut rows = Vec::new();
    let mut paths_by_name: HashMap<&str, BTreeSet<&str>> = HashMap::new();
    for Record { place, fields } in &records {
        let fields = Fields(
            fields
                .iter()
                .map(|(name, text)| (name.as_str(), text.as_str()))
                .collect(),
        );
        paths_by_name
            .entry(fields.file_name())
            .or_default()
            .insert(fields.path());
        rows.push((place, fields));
    }

    let mut groups: IndexMap<[&str; 4], (&Fields, Vec<BenchTest>)> = IndexMap::new();
    for ((place, fields), line) in rows.iter().zip(0..) {
        let test = BenchTest::read(fields, label(fields, &paths_by_name), line)
            .with_context(|| place.to_string())?;
        let build_and_machine = ["build_commit", "build_number", "cpu_info", "gpu_info"]
            .map(|field| fields.text(field));
        groups
            .entry(build_and_machine)
            .or_insert((fields, Vec::new()))
            .1
            .push(test);
    }

    Ok(groups
        .into_values()
        .map(|(first, tests)| BenchResults::new(path, first, tests))
        .collect())
}
