//! A gate passes only on what was measured, and a table joins only what belongs together.

use serde_json::json;

use crate::support::{Place, WANTS_YES, column};

fn with_pack(cases: usize) -> Place {
    let place = Place::new();
    place.pack("p", "", (0..cases).map(|case| case.to_string()), WANTS_YES);
    place
}

/// Gives every speed test of a run, at each depth, a rate in tokens a second.
fn set_rates(place: &Place, run: &str, rate: impl Fn(u64) -> f64) {
    let path = format!("{run}/journal.jsonl");
    let changed = |line: &str| {
        let mut entry: serde_json::Value = serde_json::from_str(line).unwrap();
        if entry["entry"] == "speed" {
            let tokens = entry["test"]["n_prompt"].as_f64().unwrap()
                + entry["test"]["n_gen"].as_f64().unwrap();
            let time = (tokens / rate(entry["test"]["n_depth"].as_u64().unwrap()) * 1e9) as u64;
            entry["result"]["Ok"]["samples_ns"] = json!([time]);
        }
        format!("{entry}\n")
    };

    place.write(
        &path,
        place.read(&path).lines().map(changed).collect::<String>(),
    );
}

fn table_of_models(place: &Place, runs: &str) -> Vec<String> {
    let report = place.ok(&format!("report {runs}")).out;
    let table = report
        .lines()
        .skip_while(|line| !line.starts_with("| ---"))
        .skip(1)
        .take_while(|line| line.starts_with('|'));
    table
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

#[test]
fn beside_a_context_speed_and_memory_count_at_that_depth() {
    let place = Place::new();
    place.ok("speed -m tiny.gguf -p 0 -n 4 -d 0,1k -r 1 -t 1 --out run");
    set_rates(&place, "run", |depth| if depth == 0 { 100.0 } else { 5.0 });

    place
        .ok("report run --need 'tg>=20,tg@1k>=4,memory@1k<=8GiB'")
        .says(&["tg t/s at 1k"]);
    place.dyno("report run --need 'tg@1k>=20'").exits(1);

    let lacks = |needs: &str, text: &str| {
        drop(
            place
                .dyno(&format!("report run --need '{needs}'"))
                .exits(1)
                .says(&[text]),
        )
    };

    lacks(
        "context>=2k,tg>=20",
        "has no context or tg@2k; to measure it: dyno needle -m tiny.gguf && dyno speed -m tiny.gguf -d 2048",
    );
    lacks("context>=2k,memory<=8GiB", "has no context or memory@2k;");
    lacks(
        "context>=2k,tg@0>=20",
        "has no context; to measure it: dyno needle -m tiny.gguf\n",
    );

    assert!(
        !place
            .dyno("report run --need 'context>=1k,tg>=20'")
            .exits(1)
            .out
            .contains("to measure it")
    );
}

#[test]
fn settings_that_can_change_replies_keep_their_scores_apart() {
    let place = with_pack(1);
    for (run, flags) in [("on", "-fa on"), ("off", "-fa off")] {
        place.ok(&format!(
            "run p -m tiny.gguf --max-tokens 1 {flags} --out {run}"
        ));
    }

    let journal = place.read("on/journal.jsonl");
    place.write(
        "on/journal.jsonl",
        journal.replace(
            r#""score":0.0,"cause":"truncated""#,
            r#""score":1.0,"cause":null"#,
        ),
    );

    place.ok("speed -m tiny.gguf -p 0 -n 4 -r 1 -fa on,off --out speed");

    let table = table_of_models(&place, "on off speed");
    let row = |name: &str| table.iter().find(|line| line.contains(name)).unwrap();
    assert!(
        table.len() == 2
            && row("flash_attn=on").contains("| 100% (")
            && row("flash_attn=off").contains("| 0% ("),
        "{table:?}"
    );

    place.ok("run p -m tiny.gguf --max-tokens 1 --out usual");
    place.ok("run p -m tiny.gguf --max-tokens 1 --out elsewhere");
    let journal = place.read("elsewhere/journal.jsonl");
    place.write(
        "elsewhere/journal.jsonl",
        journal.replace(r#""backend":"CPU""#, r#""backend":"ROCm""#),
    );

    let table = table_of_models(&place, "usual elsewhere");
    assert!(
        table.len() == 2 && table[1].contains("on ROCm"),
        "{table:?}"
    );
}

#[test]
fn the_back_end_table_keeps_every_build_and_names_unlike_threads() {
    let place = Place::new();
    let result = |build: u32, model: &str, threads: u32, rate: u32| {
        json!({
            "build_commit": format!("c{build}"), "build_number": build, "gpu_info": "A card", "backends": "ROCm",
            "model_filename": model, "n_threads": threads, "n_gpu_layers": 99, "n_prompt": 512, "n_gen": 0, "avg_ts": rate,
        })
    };

    place.write(
        "bench.json",
        json!([
            result(1, "a.gguf", 8, 900),
            result(2, "a.gguf", 8, 1100),
            result(2, "b.gguf", 4, 70)
        ])
        .to_string(),
    );

    let report = place.ok("report bench.json").out;
    let table = report.split("by back end").nth(1).unwrap();
    assert!(
        [
            "900.0",
            "1100.0",
            "llama.cpp b1 c1",
            "threads=8",
            "threads=4"
        ]
        .iter()
        .all(|part| table.contains(part)),
        "{table}"
    );
}

#[test]
fn the_quality_chart_sets_only_like_tests_side_by_side() {
    let place = with_pack(1);
    for (name, seed, tokens) in [("a", 1, 4), ("b", 2, 4), ("c", 3, 2)] {
        place.write(
            &format!("{name}.gguf"),
            crate::support::tiny::model("dense", seed).bytes(),
        );
        place.write(
            "plan.toml",
            format!("[speed]\nn_prompt = 0\nn_gen = {tokens}\nrepetitions = 1\n[run]\npacks = ['p']\nmax_tokens = 1\n"),
        );
        place.ok(&format!("sweep plan.toml -m {name}.gguf --out {name}"));
    }

    place.ok("report a b c --out site");
    let chart = place.read("site/speed-1.svg");
    assert!(
        chart.contains("(tg4)") && chart.contains("b.gguf") && !chart.contains("c.gguf"),
        "{chart}"
    );
}

#[test]
fn saved_replies_that_leave_cases_out_clear_no_gate() {
    let place = with_pack(20);
    place.replies([("c000", "yes")]);
    place
        .dyno("score p replies.jsonl --min-pass 0.9 --out run")
        .exits(1)
        .says(&["no reply to 19 cases"]);
    place
        .ok("report run -o junit")
        .says(&[r#"tests="20" failures="0" errors="19""#]);
    place.ok("score p replies.jsonl --min-pass 0.9 --case c000");
}

#[test]
fn saved_replies_end_as_their_server_said() {
    let place = with_pack(5);
    let lines = [
        json!({"case": "c000", "reply": "hm</think>yes", "finish_reason": "stop"}),
        json!({"case": "c001", "reply": "yes", "finish_reason": "length"}),
        json!({"case": "c002", "reply": "hm</think>ye", "finish_reason": "length"}),
        json!({"case": "c003", "reply": "ye", "finish_reason": "abort"}),
        json!({"case": "c004", "reply": null, "finish_reason": "content_filter"}),
    ];

    place.write(
        "replies.jsonl",
        lines.map(|line| format!("{line}\n")).concat(),
    );

    let ran = place
        .dyno("score p replies.jsonl -o jsonl")
        .exits(3)
        .says(&["67% cut off"]);
    assert_eq!(
        column(&ran.rows(), "cause"),
        json!([null, "truncated", "truncated", "error", "content_filter"])
    );
}

#[test]
fn a_score_with_many_replies_cut_off_says_so_wherever_it_appears() {
    let place = with_pack(20);
    let score = |cut: usize, run: &str| {
        let line = |case| json!({"case": format!("c{case:03}"), "reply": "yes", "finish": if case < cut { "length" } else { "stop" }});
        place.write(
            "replies.jsonl",
            (0..20)
                .map(|case| format!("{}\n", line(case)))
                .collect::<String>(),
        );
        place.ok(&format!("score p replies.jsonl --out {run}")).out
    };

    assert!(!score(1, "few").contains("cut off") && score(2, "many").contains("10% cut off"));
    assert!(table_of_models(&place, "many")[0].contains("10% cut off"));

    place
        .ok("report many --need 'p>=0.5'")
        .says(&["going by p with 10% cut off"]);
    place.ok("report many -o html").says(&["10% cut off"]);
    place.ok("diff few many").says(&["10% cut off"]);
}

#[test]
fn a_runs_replies_can_be_scored_under_an_edited_pack() {
    let place = with_pack(3);
    let before = place.rows("run p -m tiny.gguf --max-tokens 3 --out run");
    for case in ["c000", "c001"] {
        place.write(
            &format!("p/checks/{case}.toml"),
            "[[check]]\nkind = 'regex'\npattern = '.'\n",
        );
    }

    place.write("p/cases/c001.md", "another question");

    let ran = place.ok("score run -o jsonl").says(&[
        "the run's own copy of p",
        "has changed since the run",
        "dyno score ",
    ]);
    assert_eq!(
        column(&ran.rows(), "outcome"),
        json!(["fail", "fail", "fail"])
    );

    let rows = place
        .ok("score p run --out again -o jsonl")
        .says(&["the prompt has changed in 1 case"])
        .rows();
    assert_eq!(
        [column(&rows, "case"), column(&rows, "outcome")],
        [json!(["c000", "c002"]), json!(["pass", "fail"])]
    );
    assert_eq!(
        (&rows[0]["reply"], &rows[0]["model"]),
        (&before[0]["reply"], &json!("tiny.gguf"))
    );
    assert_eq!(
        (place.rows("resume again").len(), place.rows("report run")),
        (2, before)
    );

    place
        .dyno("report again --min-pass 0.1")
        .exits(1)
        .says(&["no reply to 1 case"]);
}
