//! llama-bench's results as people keep them.

use serde_json::json;

use crate::support::{Place, column};

fn table(build: u32, rate: &str) -> String {
    format!(
        "ggml_vulkan: 0 = Some GPU (radv) | uma: 1
| model | size | params | backend | ngl | test | t/s |
| --- | ---: | ---: | --- | --: | ---: | ---: |
| llama 8B Q4_0 | 4.33 GiB | 8.03 B | Vulkan | 99 | pp512 | 700.50 ± 3.10 |
| llama 8B Q4_0 | 4.33 GiB | 8.03 B | Vulkan | 99 | tg128 | {rate} ± 0.05 |
| llama 8B Q4_0 | 4.33 GiB | 8.03 B | Vulkan | 99 | tg128 @ d8192 | 30.00 ± 0.05 |

build: abc ({build})
"
    )
}

#[test]
fn tables_in_notes_are_reported_with_their_builds_and_charted_over_depth() {
    let place = Place::new();
    let notes = format!(
        "# Notes\n\n{}\nAfter the upgrade:\n\n```\n{}```\n",
        table(1, "44.00"),
        table(2, "33.00")
    );
    place.write("notes.md", notes.replace('\n', "\r\n"));

    let rows = place.rows("report notes.md");
    assert_eq!(
        column(&rows, "avg_ts"),
        json!([700.5, 44.0, 30.0, 700.5, 33.0, 30.0])
    );
    assert_eq!(column(&rows[..3], "n_depth"), json!([0, 0, 8192]));
    assert!(rows.iter().all(|row| row["backend"] == "Vulkan"));

    place.ok("report notes.md").says(&[
        "Some GPU (radv), llama.cpp b1",
        "llama.cpp b2",
        "44.00",
        "33.00",
    ]);
    place
        .ok("report notes.md -o html")
        .says(&["tg128 over depth"]);
}

#[test]
fn json_after_a_log_and_cut_short_gives_its_whole_rows_and_says_so() {
    let row = json!({
        "build_commit": "abc", "model_filename": "m.gguf", "n_threads": 8, "n_gpu_layers": 0,
        "n_prompt": 512, "n_gen": 0, "avg_ts": 900.5,
    });
    let whole = format!("load_backend: loaded CPU\n[\n{row:#},\n{row:#}\n]\n");
    let place = Place::new();
    place.write("bench.json", &whole[..whole.len() - 7]);

    let ran = place
        .ok("report bench.json -o jsonl")
        .says(&["bench.json:12: this result is cut short"]);
    assert_eq!(column(&ran.rows(), "avg_ts"), json!([900.5]));
}

#[test]
fn a_diff_of_two_tables_finds_the_test_that_fell() {
    let place = Place::new();
    place.write("before.md", table(1, "44.00"));
    place.write("after.md", table(2, "33.00"));

    let ran = place
        .dyno("diff before.md after.md --fail-on-regression -o jsonl")
        .exits(1);
    assert_eq!(
        column(&ran.rows()[..3], "verdict"),
        json!(["within the noise", "clearly slower", "within the noise"])
    );
    place
        .ok("diff before.md after.md")
        .says(&["-25.0%", "b1 abc", "b2 abc"]);
}

#[test]
fn a_run_is_compared_with_llama_bench_and_its_own_report_is_not_taken_for_one() {
    let place = Place::new();
    place.write("bench.md", table(1, "44.00"));
    place.ok("speed -m tiny.gguf -r 2 --out run");

    place
        .ok("diff bench.md run")
        .says(&["llama 8B Q4_0 (llama-bench) → tiny.gguf tg128"]);
    place.refuses("report run/RESULTS.md", &["give the run's folder"]);
}
