//! llama-bench's Markdown tables, in a log or in someone's notes.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::records::{Found, Record};
use crate::text::{join, pattern};

/// The columns whose titles are not the names of their fields.
const RENAMED: [(&str, &str); 19] = [
    ("backend", "backends"),
    ("ngl", "n_gpu_layers"),
    ("threads", "n_threads"),
    ("sm", "split_mode"),
    ("nkvo", "no_kv_offload"),
    ("fa", "flash_attn"),
    ("dev", "devices"),
    ("ts", "tensor_split"),
    ("ot", "tensor_buft_overrides"),
    ("mmap", "use_mmap"),
    ("dio", "use_direct_io"),
    ("embd", "embeddings"),
    ("nopo", "no_op_offload"),
    ("noh", "no_host"),
    ("lm", "load_mode"),
    ("rpk", "repack"),
    ("fitt", "fit_target"),
    ("fitc", "fit_min_ctx"),
    ("ncmoe", "n_cpu_moe"),
];

/// None unless the line is a row. Notes may quote a table, and make a figure bold.
fn cells(line: &str) -> Option<Vec<&str>> {
    let inside = line
        .trim_start_matches([' ', '\t', '>'])
        .strip_prefix('|')?;
    let inside = inside.trim_end();
    let cells = inside.strip_suffix('|').unwrap_or(inside).split('|');
    Some(
        cells
            .map(|cell| cell.trim().trim_matches(['*', '`']).trim())
            .collect(),
    )
}

fn is_rule(line: &str) -> bool {
    cells(line).is_some_and(|cells| {
        cells
            .iter()
            .all(|cell| pattern!(r"\A:?-+:?\z").is_match(cell))
    })
}

/// Such as `4.58 GiB` or `8.03 B`.
fn amount(text: &str) -> Option<String> {
    let (number, unit) = text.split_once(' ')?;
    let unit = match unit {
        "MiB" => f64::from(1 << 20),
        "GiB" => f64::from(1 << 30),
        "M" => 1e6,
        "B" => 1e9,
        _ => return None,
    };
    Some(format!(
        "{:.0}",
        number.replace(',', ".").parse::<f64>().ok()? * unit
    ))
}

/// What the lines before a table say of the GPUs.
#[derive(Default)]
struct Gpus {
    names: Vec<String>,
    have_failed: bool,
}

impl Gpus {
    fn hear(&mut self, line: &str) {
        let listed = pattern!(r"ggml_vulkan: (\d+) = ([^|]+?) \||\A\s*Device (\d+): ([^,]+),");
        if let Some(found) = listed.captures(line) {
            let (_, [number, name]) = found.extract();
            if number == "0" {
                *self = Gpus::default();
            }
            self.names.push(name.to_owned());
        } else if pattern!(r"ggml_vulkan: No devices found|ggml_cuda_init: failed to initialize")
            .is_match(line)
        {
            *self = Gpus {
                names: Vec::new(),
                have_failed: true,
            };
        }
    }

    /// A table names the back ends that were built in, even where none found a device.
    fn info(&self, backends: &str) -> String {
        let is_cpu_only = backends
            .split(',')
            .all(|name| ["", "CPU", "BLAS", "RPC"].contains(&name.trim()));
        match &self.names[..] {
            _ if is_cpu_only || self.have_failed => String::new(),
            [] => "an unnamed device".to_owned(),
            names => join(names, ", "),
        }
    }
}

fn fields(header: &[&str], row: &[&str], gpus: &Gpus) -> Result<HashMap<String, String>> {
    // A setting at its default has no column. The threads' default depends on the machine, so they are unknown.
    let mut fields = HashMap::from([
        ("flash_attn", "-1".to_owned()),
        ("n_threads", "0".to_owned()),
    ]);
    for (&title, &cell) in header.iter().zip(row) {
        let renamed = RENAMED.iter().find(|(short, _)| *short == title);
        fields.insert(renamed.map_or(title, |(_, name)| name), cell.to_owned());
    }
    let given = |title: &str| fields.get(title).map_or("", String::as_str);

    let test = pattern!(r"\A(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: ?@ ?d(\d+))?\z")
        .captures(given("test"))
        .filter(|test| test.get(1).or(test.get(2)).is_some())
        .with_context(|| {
            format!(
                "the test is `{}`; write it as llama-bench does, like pp512 or tg128 @ d4096",
                given("test")
            )
        })?;
    // A comma is the decimal sign only before two digits, and a change of encoding may have mangled the ±.
    let rate = pattern!(r"\A(\d+(?:\.\d+|,\d\d)?)(?:\s*[^\d\s.,]+\s*(\d+(?:\.\d+|,\d\d)?))?\z")
        .captures(given("t/s"))
        .with_context(|| {
            format!(
                "the rate is `{}`; write it as llama-bench does, like 41.20 ± 0.05",
                given("t/s")
            )
        })?;
    let part = |found: &regex::Captures, group| {
        found
            .get(group)
            .map_or(String::new(), |own| own.as_str().replace(',', "."))
    };

    let derived = [
        // The table has no file name, so the size stands where the folder would, and tells two of one type apart.
        (
            "model_filename",
            format!(
                "{}/{}",
                given("size"),
                given("model").replace(['/', '\\'], " ")
            ),
        ),
        ("model_type", given("model").to_owned()),
        ("model_size", amount(given("size")).unwrap_or_default()),
        (
            "model_n_params",
            amount(given("params")).unwrap_or_default(),
        ),
        ("gpu_info", gpus.info(given("backends"))),
        ("n_prompt", part(&test, 1)),
        ("n_gen", part(&test, 2)),
        ("n_depth", part(&test, 3)),
        ("avg_ts", part(&rate, 1)),
        ("stddev_ts", part(&rate, 2)),
    ];
    fields.extend(derived);
    Ok(fields
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect())
}

pub fn read(log: &str, name: &str) -> Result<Found> {
    let mut found = Found::default();
    let mut gpus = Gpus::default();
    let mut header: Option<(Vec<&str>, bool)> = None;
    // The rows from here on have yet to be told their build, which follows a table.
    let mut unsigned = 0;

    let mut lines = log.lines().zip(1..).peekable();
    while let Some((line, number)) = lines.next() {
        let Some(row) = cells(line) else {
            gpus.hear(line);
            if let Some(build) = pattern!(r"\bbuild: (\w+) \((\d+)\)").captures(line) {
                for Record { fields, .. } in &mut found.records[unsigned..] {
                    fields.insert("build_commit".to_owned(), build[1].to_owned());
                    fields.insert("build_number".to_owned(), build[2].to_owned());
                }
                unsigned = found.records.len();
            }
            continue;
        };

        let is_closed = line.trim_end().ends_with('|');
        if lines.next_if(|(next, _)| is_rule(next)).is_some() {
            let is_of_rates = ["model", "test", "t/s"]
                .iter()
                .all(|title| row.contains(title));
            header = is_of_rates.then_some((row, is_closed));
            unsigned = if is_of_rates {
                found.records.len()
            } else {
                unsigned
            };
        } else if let Some((titles, closes_its_rows)) = &header {
            let place = format!("{name}:{number}");
            if row.len() == titles.len() && is_closed == *closes_its_rows {
                let fields = fields(titles, &row, &gpus).context(place.clone())?;
                found.records.push(Record { place, fields });
            } else {
                found.broken.push(place);
            }
        }
    }

    ensure!(
        found.records.is_empty() || !pattern!(r"(?m)^- dyno \S+, llama\.cpp ").is_match(log),
        "{name} is dyno's own report; give the run's folder instead"
    );
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTES: &str = "Tried the new driver.

| what | cost |
|---|---|
| card | 900 |

ggml_vulkan: 0 = Radeon 8060S (radv) | uma: 1 | fp16: 1
> | model | size | params | backend | ngl | test | t/s |
> | --- | ---: | ---: | --- | --: | ---: | ---: |
> | llama 8B Q4_0 | 4.50 GiB | 8.03 B | Vulkan | 99 | pp512 @ d4096 | **812,40 Â± 3,10** |
a line of the log | with a bar
> | llama 8B Q4_0 | 4.50 GiB | 8.03 B | Vulkan | 99 | tg 128 | 41.25 ± 0.05 |

build: 0a1b2c3d (7001)
";

    #[test]
    fn a_table_in_notes_has_its_tests_its_device_and_its_build() {
        let found = read(NOTES, "notes").unwrap();
        let names = [
            "n_prompt",
            "n_gen",
            "n_depth",
            "avg_ts",
            "stddev_ts",
            "model_size",
            "gpu_info",
            "build_number",
        ];
        let rows = Vec::from_iter(
            found
                .records
                .iter()
                .map(|own| names.map(|name| own.fields[name].as_str())),
        );

        assert_eq!(
            rows,
            [
                [
                    "512",
                    "",
                    "4096",
                    "812.40",
                    "3.10",
                    "4831838208",
                    "Radeon 8060S (radv)",
                    "7001"
                ],
                [
                    "",
                    "128",
                    "",
                    "41.25",
                    "0.05",
                    "4831838208",
                    "Radeon 8060S (radv)",
                    "7001"
                ],
            ]
        );
        assert!(found.broken.is_empty());
    }

    #[test]
    fn a_table_that_is_cut_anywhere_gives_no_wrong_rate() {
        for (end, _) in NOTES.char_indices() {
            let records = read(&NOTES[..end], "notes").unwrap().records;
            let rates = Vec::from_iter(records.iter().map(|own| own.fields["avg_ts"].as_str()));
            assert!(["812.40", "41.25"].starts_with(&rates), "{rates:?}");
        }
    }

    #[test]
    fn a_build_whose_gpu_failed_ran_on_the_cpu_and_a_grouped_number_is_refused() {
        let failed = NOTES.replace("0 = Radeon", "No devices found");
        assert_eq!(
            read(&failed, "notes").unwrap().records[0].fields["gpu_info"],
            ""
        );

        let error = read(&NOTES.replace("812,40", "1,812"), "notes")
            .err()
            .unwrap();
        assert!(format!("{error:#}").starts_with("notes:10: the rate is"));
    }
}
