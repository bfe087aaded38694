//! `dyno speed`.

use serde_json::json;

use crate::support::{Place, Ran, column, sum, tiny};

const SPEED: &str = "speed -m tiny.gguf -t 1";

#[test]
fn tests_have_llama_benchs_labels_order_and_arithmetic() {
    let rows = Place::new().rows(&format!("{SPEED} -p 8-16*2 -n 4 -pg 8,2 -d 0,32 -r 3"));
    assert_eq!(
        column(&rows, "test"),
        json!([
            "pp8",
            "pp16",
            "tg4",
            "pp8+tg2",
            "pp8 @ d32",
            "pp16 @ d32",
            "tg4 @ d32",
            "pp8+tg2 @ d32"
        ])
    );

    let rates: Vec<f64> = rows[7]["samples_ns"]
        .as_array()
        .unwrap()
        .iter()
        .map(|time| 10e9 / time.as_f64().unwrap())
        .collect();
    let mean = rates.iter().sum::<f64>() / 3.0;
    let deviation = (rates.iter().map(|rate| (rate - mean).powi(2)).sum::<f64>() / 2.0).sqrt();

    assert!(
        (rows[7]["avg_ts"].as_f64().unwrap() - mean).abs() < 1e-6
            && (rows[7]["stddev_ts"].as_f64().unwrap() - deviation).abs() < 1e-6
    );
    assert_eq!(rows[7]["noisy"], deviation > 0.05 * mean);
    assert!(
        ["ttft_ms", "load_ms", "peak_ram_bytes"]
            .iter()
            .all(|field| rows[7][field].as_f64() > Some(0.0))
    );
}

#[test]
fn a_curve_over_depth_costs_one_prefill_on_every_kind_of_cache() {
    let place = Place::new();
    for kind in tiny::KINDS {
        place.write("m.gguf", tiny::model(kind, 0).bytes());
        let rows = place.rows("speed -m m.gguf -t 1 -p 4 -n 2 -d 700,0,300 -r 2 --parallel 1,3");
        assert_eq!(
            (rows.len(), sum(&rows, "prefill_tokens"), &rows[2]["test"]),
            (9, 700, &json!("tg2 @ d700 x3")),
            "{kind}"
        );
    }
}

#[test]
fn one_repetition_has_no_spread() {
    let place = Place::new();
    place
        .ok(&format!("{SPEED} -p 8 -n 0 -r 1 --out run"))
        .says(&["± n/a"]);
    assert!(place.rows("report run")[0]["stddev_ts"].is_null());
}

#[test]
fn lists_of_engine_settings_are_axes_and_reach_llama_cpp() {
    let rows = Place::new().rows(&format!("{SPEED} -p 256 -n 0 -r 1 -fa 0,1 -ctk f16,q8_0 -mmp 0 -nkvo 1 -sm none -ncmoe 1 -ot attn=CPU -ub 64 -ngl 0 --no-warmup --delay 0"));
    assert_eq!(
        rows[1]["axes"],
        json!({"cache_type_k": "f16", "flash_attn": "on"})
    );
    assert_eq!(
        [
            column(&rows, "flash_attn"),
            column(&rows, "flash_attn_used")
        ],
        [json!([0, 1, 0, 1]), json!([false, true, false, true])]
    );

    // 256 cells, 4 layers, 64 values: 2 bytes each, or 34 for 32 of them.
    assert_eq!(
        [&rows[0]["cache_bytes"], &rows[2]["cache_bytes"]],
        [256 * 4 * (128 + 128), 256 * 4 * (68 + 128)]
    );
    assert_eq!(
        json!([
            rows[0]["load_mode"],
            rows[0]["tensor_buft_overrides"],
            rows[0]["n_ubatch"]
        ]),
        json!(["none", "attn=CPU", 64])
    );
}

#[test]
fn a_sliding_window_takes_the_cache_that_llama_cpps_tools_give_it() {
    let place = Place::new();
    place.write("m.gguf", tiny::model("window", 0).bytes());
    // Two layers hold every token; two hold the window and a micro-batch, rounded up to 256.
    assert_eq!(
        place.rows("speed -m m.gguf -p 8 -n 0 -r 1 -c 32k")[0]["cache_bytes"],
        (32_768 + 768) * 2 * 256
    );
}

#[test]
fn a_row_says_where_it_ran_and_an_absent_gpu_is_an_error() {
    let place = Place::new();
    let row = &place.rows(&format!("{SPEED} -p 8 -n 0 -r 1 -dev all"))[0];
    assert_eq!(
        json!([
            row["device"],
            row["layers_offloaded"],
            row["peak_vram_bytes"]
        ]),
        json!(["CPU", 0, null])
    );

    place.refuses(&format!("{SPEED} -ngl 99"), &["-ngl 99", "GPU"]);
    place.refuses(&format!("{SPEED} -dev Vulkan7"), &["Vulkan7"]);
}

#[test]
fn a_flag_that_cannot_be_honoured_is_refused_by_name() {
    let place = Place::new();
    for flag in ["--numa", "-embd", "--poll", "-rpc", "-xyz"] {
        place.refuses(&format!("{SPEED} {flag} 1"), &[flag]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn threads_follow_the_cores_that_the_process_may_use() {
    let place = Place::new();
    let pinned = |flags: &str| {
        Ran::of(place.shell(&format!("cpu=$(taskset -pc $$ | grep -oE '[0-9]+$'); taskset -c $cpu \"$0\" speed -m tiny.gguf -p 4 -n 0 -r 1 -o jsonl {flags}"))).exits(0)
    };
    assert_eq!(pinned("").rows()[0]["n_threads"], 1);

    pinned("-t 16").says(&["warning: 16 threads"]);
    place.ok("run starter -m tiny.gguf -t 2 --max-tokens 1 --out run");
    let settings = &place.journal("run", "engine")[0]["settings"];
    assert_eq!(
        json!([
            settings["n_threads"],
            settings["n_threads_batch"],
            settings["n_ubatch"]
        ]),
        json!([2, 2, 512])
    );
}

#[test]
fn csv_and_sql_keep_llama_benchs_columns_and_text_stays_text() {
    let place = Place::new();
    place.write("=it's.gguf", tiny::model("dense", 0).bytes());
    let csv = place
        .ok(r#"speed -m "=it's.gguf" -p 8 -n 0 -r 1 --out run -o csv"#)
        .says(&[",'=it's.gguf,"])
        .out;
    assert!(
        csv.starts_with(
            "build_commit,build_number,cpu_info,gpu_info,backends,model_filename,model_type,"
        ),
        "{csv}"
    );

    place.ok("report run -o sql").says(&[
        "CREATE TABLE IF NOT EXISTS llama_bench (",
        "stddev_ts REAL",
        "'=it''s.gguf'",
        ", NULL);",
    ]);
}

#[test]
fn tune_prints_lines_that_models_toml_takes() {
    let place = Place::new();
    let out = place
        .ok("speed -m tiny.gguf --tune -p 300 -n 2 -r 1 -t 1,2")
        .out;

    let lines = out
        .split("```toml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();

    place.write("models.toml", lines);
    let best =
        toml::from_str::<serde_json::Value>(lines).unwrap()["models"]["tiny"]["backend"]["cpu"]
            .clone();
    let row = &place.rows("speed -m tiny -p 8 -n 0 -r 1")[0];
    assert_eq!(
        [&row["n_threads"], &row["n_ubatch"], &row["n_batch"]],
        [&best["threads"], &best["ubatch_size"], &best["batch_size"]]
    );
}

#[test]
fn a_report_joins_builds_into_one_table_with_a_column_for_each_driver() {
    let place = Place::new();
    place.write(
        "models.toml",
        "[models.m]\nsource = 'tiny.gguf'\n[models.m.backend.cpu]\nflash_attn = 'off'\n",
    );
    place.ok("speed -m m -p 8 -n 0 -r 1 --out cpu");

    // Runs as a Vulkan build would have written them.
    for (run, driver, kl) in [("a", "radv", 0.001), ("b", "AMDVLK", 2.0)] {
        place.ok(&format!("speed -m tiny.gguf -p 8 -n 0 -r 1 --out {run}"));
        let mut entry = place.journal(run, "speed").remove(0);
        let placement = &mut entry["result"]["Ok"]["placement"];
        placement["backend"] = json!("Vulkan");
        placement["device_description"] = json!("Card");
        placement["driver"] = json!(driver);
        entry["agreement"] = json!({"kl": kl, "same_top_token": 1.0});
        place.write(&format!("{run}/journal.jsonl"), format!("{entry}\n"));
    }

    place.write(
        "b/manifest.json",
        place
            .read("b/manifest.json")
            .replace("\"cpu_features\": [", "\"cpu_features\": [\"MORE\","),
    );

    let out = place
        .ok("report cpu a b")
        .says(&[
            "† m on CPU: flash_attn = off",
            "differ in their CPU features",
        ])
        .out;

    let table: Vec<Vec<&str>> = out
        .lines()
        .skip_while(|line| *line != "## Tokens a second, by back end")
        .skip(2)
        .take_while(|line| line.starts_with('|'))
        .map(|line| line.split('|').map(str::trim).collect())
        .collect();
    assert_eq!(
        (table.len(), &table[0][4..6]),
        (3, &["Vulkan: Card (radv)", "Vulkan: Card (AMDVLK)"][..])
    );
    assert!(
        table[2][3].ends_with('†')
            && table[2][4].ends_with("n/a")
            && table[2][5].ends_with("DIVERGES"),
        "{out}"
    );
}
