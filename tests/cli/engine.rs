//! What the engine takes of the machine, and what it says of itself.

use serde_json::{Value, json};

use crate::support::{Place, Ran, WANTS_YES, column, sum, tiny};

/// With a float cache and plain attention, the shape of a batch moves logits far less than the gaps between them.
const STEADY: &str = "-t 1 -fa off -ctk f32 -ctv f32";

fn questions(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("{number}: question {}", number * 7919))
}

#[test]
fn a_cache_grows_with_its_replies_and_changes_none_of_them() {
    let place = Place::new();
    place.pack(
        "p",
        "[decoding]\nmax_tokens = 2100\n",
        questions(2),
        WANTS_YES,
    );

    for kind in tiny::KINDS {
        place.write("m.gguf", tiny::model(kind, 0).bytes());
        let reference = place.rows(&format!("run p -m m.gguf {STEADY} --parallel 1 --no-reuse"));

        for layout in ["separate", "unified"] {
            let run = format!("{kind}-{layout}");
            let rows = place.rows(&format!(
                "run p -m m.gguf {STEADY} --parallel 2 --cache-layout {layout} --out {run}"
            ));
            assert_eq!(column(&rows, "reply"), column(&reference, "reply"), "{run}");
            assert!(sum(&place.journal(&run, "engine"), "growths") > 0, "{run}");
            assert!(
                sum(&rows, "evaluated_tokens") <= sum(&reference, "evaluated_tokens"),
                "{run}"
            );
        }
    }
}

#[test]
fn thinking_is_not_given_its_worst_case_and_the_report_has_the_streams_that_ran() {
    let place = Place::new();
    place.write(
        "m.gguf",
        tiny::model("dense", 0)
            .number("llama.context_length", 262_144)
            .bytes(),
    );
    place.pack("p", "", questions(12), WANTS_YES);

    let forecast = &place.rows("run p -m m.gguf --effort full --parallel 12 --dry-run")[0];
    // A cell is 4 layers of 64 keys and 64 values, at 2 bytes each.
    let cells = |field: &str| forecast[field].as_u64().unwrap() / 1024 / 12;
    assert!(cells("cache_bytes") <= 2048, "{forecast}");

    place
        .ok("run p -m m.gguf --effort 40 --max-tokens 8 --parallel 12 --out all")
        .says(&["up to 12 sequences together"]);
    place
        .ok("run p -m m.gguf --max-tokens 8 --parallel 12 --case c000,c001")
        .says(&["up to 2 sequences together"]);
    assert_eq!(
        place.journal("all", "engine")[0]["settings"]["parallel"],
        12
    );
}

#[test]
fn the_weights_load_once_for_each_placement() {
    let place = Place::new();
    place.pack("p", "", questions(2), WANTS_YES);
    place.write(
        "plan.toml",
        "models = ['tiny.gguf']\nmax_tokens = 2\nflash_attn = ['on', 'off']\n[speed]\nn_prompt = 8\nn_gen = 2\nrepetitions = 1\n\
         [needle]\nlengths = [1024]\ndepths = [50]\ntrials = 2\nno_confirm = true\n[run]\npacks = ['p', 'starter']\n",
    );
    // An outline, which reads no weights, never maps the file.
    let loads = |command: &str| {
        place
            .ok(&format!("{command} --verbose"))
            .err
            .matches("(load_mode = mmap)")
            .count()
    };

    assert_eq!(loads("sweep plan.toml"), 1);
    assert_eq!(loads("sweep plan.toml --repack 0,1"), 2);
    assert_eq!(loads("speed -m tiny.gguf --tune -p 300 -n 2 -r 1"), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_dry_run_counts_the_saved_prefill_and_comes_within_a_tenth() {
    let place = Place::new();
    place.write("m.gguf", tiny::model("dense", 0).bytes());
    let test = "speed -m m.gguf -t 1 -p 0 -n 2 -d 4000 -c 200k -r 1 -fa on -ub 16";
    let forecast = place.rows(&format!("{test} --dry-run"))[0]["ram_bytes"]
        .as_f64()
        .unwrap();
    let shallow = place.rows(&format!("{test} --dry-run").replace("4000", "0"))[0]["ram_bytes"]
        .as_f64()
        .unwrap();
    let saved_prefill = 4000.0 * 1024.0;
    assert!(forecast - shallow > 0.8 * saved_prefill);

    let taken = place.rows(test)[0]["peak_ram_bytes"].as_f64().unwrap() + saved_prefill;
    assert!(
        (0.9..1.1).contains(&(forecast / taken)),
        "{forecast} against {taken}"
    );
}

#[test]
fn llama_cpps_warning_of_degraded_output_reaches_the_report() {
    let place = Place::new();
    place.write(
        "m.gguf",
        tiny::model("dense", 0)
            .without("tokenizer.ggml.pre")
            .bytes(),
    );

    place
        .ok("run starter -m m.gguf --max-tokens 1 --out run")
        .says(&["note: m.gguf: llama.cpp warns"]);
    assert!(
        place
            .read("run/RESULTS.md")
            .contains("GENERATION QUALITY WILL BE DEGRADED")
    );
    assert!(
        !place
            .ok("run starter -m tiny.gguf --max-tokens 1")
            .err
            .contains("warns")
    );
}

#[test]
fn speed_takes_the_fitting_flags_as_llama_bench_does() {
    let rows = Place::new().rows("speed -m tiny.gguf -p 8 -n 0 -r 1 -fitt 512,2048 -fitc 8k");
    assert_eq!(
        [column(&rows, "fit_target"), column(&rows, "fit_min_ctx")],
        [json!([512, 2048]), json!([8192, 8192])]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_trial_beside_a_busy_process_is_contended_and_is_repeated_unless_r_is_given() {
    let place = Place::new();
    let beside_busy = |flags: &str| {
        let line = format!(
            "cpu=$(taskset -pc $$ | grep -oE '[0-9]+$'); taskset -c $cpu sh -c 'while :; do :; done' >/dev/null 2>&1 & \
             taskset -c $cpu \"$0\" speed -m tiny.gguf -p 0 -n 400 -o jsonl {flags}; kill $!"
        );
        Ran::of(place.shell(&line))
            .says(&["contended: other processes"])
            .rows()
            .remove(0)
    };

    let marks = |row: Value| {
        json!([
            row["contended"],
            row["discarded_attempts"],
            row["samples_ns"].as_array().unwrap().len()
        ])
    };
    assert_eq!(marks(beside_busy("")), json!([true, 2, 5]));
    assert_eq!(marks(beside_busy("-r 3")), json!([true, 0, 3]));
}

/// A run whose tg100 took these milliseconds, and waited for a core during this share of them.
fn timed(place: &Place, run: &str, milliseconds: [u64; 3], waiting: f64) {
    place.ok(&format!("speed -m tiny.gguf -p 0 -n 100 -r 3 --out {run}"));
    let mut entry = place.journal(run, "speed").remove(0);
    let samples = milliseconds.map(|time| time * 1_000_000);
    entry["result"]["Ok"]["samples_ns"] = json!(samples);
    entry["result"]["Ok"]["waited_ns"] = json!(samples.map(|time| (time as f64 * waiting) as u64));
    place.write(
        &format!("{run}/journal.jsonl"),
        format!("{entry}\n{{\"entry\":\"finished\"}}\n"),
    );
}

#[test]
fn contended_and_noisy_go_with_a_rate_into_every_table_and_gate() {
    let place = Place::new();
    timed(&place, "quiet", [1000, 1001, 999], 0.0);
    timed(&place, "busy", [2500, 2501, 2499], 0.6);
    timed(&place, "noisy", [800, 1000, 1300], 0.0);

    place
        .ok("report busy --need 'tg>=30'")
        .says(&["40.0 (tg100) contended", "and a contended tg"]);
    place
        .dyno("report busy --need 'tg>=80'")
        .exits(1)
        .says(&["**Undecided:** tiny.gguf"]);
    place
        .dyno("report busy --need 'tg<=50'")
        .exits(1)
        .says(&["**Undecided:** tiny.gguf"]);
    place
        .ok("report noisy --need 'tg>=80'")
        .says(&["(tg100) noisy", "and a noisy tg"]);
    place.ok("report busy -o html").says(&["contended"]);

    // A newer trial that was contended does not replace a clean one.
    let both = place.ok("report quiet busy --need 'tg>=80'").out;
    let by_back_end = both
        .split("by back end")
        .nth(1)
        .unwrap()
        .split("##")
        .next()
        .unwrap();
    assert!(
        by_back_end.contains("100.00 ± 0.10") && !by_back_end.contains("40.00"),
        "{both}"
    );

    place
        .dyno("diff quiet busy --fail-on-regression")
        .exits(1)
        .says(&["cannot tell: contended"]);
    place
        .dyno("diff busy quiet --fail-on-regression")
        .exits(1)
        .says(&["cannot tell: contended"]);
}
