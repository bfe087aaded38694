//! Broken models, crashes, signals and full disks.

use std::collections::HashSet;
use std::process::{Child, Command};

use serde_json::json;

use crate::support::{Place, Ran, WANTS_YES, column, tiny, wait_until};

const QUICK: &str = "-p 8 -n 0 -r 1 -t 1";
const LONG_RUN: &str = "run p -m tiny.gguf -t 1 --parallel 1 --no-reuse --max-tokens 200 -o jsonl";

/// llama.cpp asserts on this while it loads.
fn aborting() -> Vec<u8> {
    tiny::model("dense", 0)
        .number("llama.expert_used_count", 3)
        .bytes()
}

#[test]
fn a_file_that_is_no_usable_model_gets_one_line_with_cause_and_remedy() {
    let place = Place::new();
    let whole = tiny::model("dense", 0);
    let mut zeroed = whole.bytes();
    let half = zeroed.len() / 2;
    zeroed[half..].fill(0);

    for (bytes, parts) in [
        (Vec::new(), ["is empty", "download"]),
        (b"<html>".to_vec(), ["not a GGUF", "download"]),
        (whole.bytes()[..300].to_vec(), ["truncated", "download"]),
        (whole.bytes()[..half].to_vec(), ["truncated", "download"]),
        (zeroed, ["zeros", "download"]),
        (
            whole.clone().text("general.architecture", "bert").bytes(),
            ["encoder", "use a chat"],
        ),
        (
            whole.clone().text("general.architecture", "llama9").bytes(),
            ["llama.cpp is 0.", "docs/building.md"],
        ),
        (
            whole.vocabulary_only().bytes(),
            ["no weights", "dyno prompt"],
        ),
        (aborting(), ["crashed", "GGML_ASSERT"]),
    ] {
        place.write("bad.gguf", bytes);
        place.refuses(&format!("speed -m bad.gguf {QUICK}"), &parts);
    }

    place.refuses(
        "run starter -m tiny.gguf -c 1000000000",
        &["memory", "lower -c"],
    );
}

#[test]
fn the_models_around_a_broken_one_finish() {
    let place = Place::new();
    place.write("other.gguf", tiny::model("dense", 1).bytes());
    for bytes in [b"GGUF".to_vec(), aborting()] {
        place.write("bad.gguf", bytes);
        let rows = place
            .dyno(&format!(
                "speed -m tiny.gguf -m bad.gguf -m other.gguf {QUICK} -o jsonl"
            ))
            .exits(3)
            .rows();
        assert_eq!(column(&rows, "outcome"), json!(["done", "error", "done"]));
        assert!(rows[1]["avg_ts"].is_null() && rows[1]["reason"].is_string());
    }
}

#[test]
fn resume_runs_a_model_that_has_been_mended() {
    let place = Place::new();
    place.write("bad.gguf", "");
    place
        .dyno(&format!("speed -m tiny.gguf,bad.gguf {QUICK} --out run"))
        .exits(3);
    place.write("bad.gguf", tiny::model("dense", 1).bytes());
    assert_eq!(
        column(&place.rows("resume run"), "outcome"),
        json!(["done", "done"])
    );
}

fn with_long_pack() -> Place {
    let place = Place::new();
    place.pack(
        "p",
        "",
        (0..40).map(|number| format!("case {number}")),
        WANTS_YES,
    );

    place
}

fn words_of(program: &str, arguments: &[&str]) -> Vec<String> {
    String::from_utf8(
        Command::new(program)
            .args(arguments)
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap()
    .split_whitespace()
    .map(str::to_owned)
    .collect()
}

/// A run that has some replies, and its worker's process id.
fn under_way(place: &Place, out: &str) -> (Child, String) {
    let child = place.shell(&format!("dyno {LONG_RUN} --out {out}"));
    wait_until("three replies are in", || {
        place.journal(out, "reply").len() >= 3
    });
    let worker = words_of("pgrep", &["-P", &child.id().to_string()]).remove(0);
    (child, worker)
}

fn signal(process: impl ToString, number: i32) {
    let process = process.to_string().parse().unwrap();

    // SAFETY: the process is one that this test started.
    let status = unsafe { libc::kill(process, number) };
    assert_eq!(status, 0);
}

/// Resumes, and sees that each item was answered once, as in a run that nothing disturbed.
fn finishes_like(place: &Place, out: &str, undisturbed: &Ran) {
    let rows = place.rows(&format!("resume {out}"));
    assert_eq!(
        [
            column(&rows, "id"),
            column(&rows, "reply"),
            column(&rows, "outcome")
        ],
        ["id", "reply", "outcome"].map(|field| column(&undisturbed.rows(), field))
    );

    let replies = place.journal(out, "reply");
    assert_eq!(
        (
            replies.len(),
            replies
                .iter()
                .map(|entry| &entry["id"])
                .collect::<HashSet<_>>()
                .len()
        ),
        (40, 40)
    );
}

#[test]
fn after_any_signal_no_worker_is_left_and_resume_does_each_item_once() {
    let place = with_long_pack();
    let undisturbed = place.ok(LONG_RUN);
    for (number, status) in [
        (libc::SIGINT, Some(130)),
        (libc::SIGTERM, Some(143)),
        (libc::SIGKILL, None),
    ] {
        let out = format!("run{number}");
        let (child, worker) = under_way(&place, &out);
        signal(child.id(), number);
        assert_eq!(Ran::of(child).status, status);
        wait_until("the worker is gone", || {
            words_of("ps", &["-o", "stat=", "-p", &worker])
                .iter()
                .all(|state| state.starts_with('Z'))
        });
        assert!(place.journal(&out, "reply").len() < 40);
        place.ok(&format!("report {out}")).says(&["unfinished"]);
        finishes_like(&place, &out, &undisturbed);
    }
}

#[test]
fn a_torn_last_line_and_a_full_disk_lose_nothing() {
    let place = with_long_pack();
    let undisturbed = place.ok(&format!("{LONG_RUN} --out torn"));
    let journal = place.read("torn/journal.jsonl");
    place.write("torn/journal.jsonl", &journal[..journal.len() / 2]);
    finishes_like(&place, "torn", &undisturbed);

    Ran::of(place.shell(&format!("ulimit -f 16; dyno {LONG_RUN} --out full")))
        .exits(3)
        .says(&["cannot write", "dyno resume full"]);
    finishes_like(&place, "full", &undisturbed);
}

#[test]
fn what_was_in_flight_when_the_worker_died_runs_again() {
    let place = with_long_pack();
    let (child, worker) = under_way(&place, "run");
    signal(worker, libc::SIGKILL);
    assert_eq!(
        column(&Ran::of(child).exits(0).rows(), "reply"),
        column(&place.ok(LONG_RUN).rows(), "reply")
    );
}

#[test]
fn two_processes_never_write_one_folder() {
    let place = with_long_pack();
    let (child, _) = under_way(&place, "run");
    signal(child.id(), libc::SIGSTOP);
    place.refuses("resume run", &["in use"]);
    place.refuses(&format!("{LONG_RUN} --out run"), &["in use"]);
    signal(child.id(), libc::SIGCONT);
    Ran::of(child).exits(0);
    place.refuses(&format!("{LONG_RUN} --out run"), &["dyno resume run"]);
}

#[test]
fn resume_names_the_weights_or_the_check_that_changed() {
    let place = Place::new();
    place.pack("p", "", ["a"], WANTS_YES);
    place.ok("run p -m tiny.gguf --max-tokens 2 --out run");
    place.write("p/checks/c000.toml", WANTS_YES.replace("yes", "yet"));
    place.refuses("resume run", &["pack p has changed", "checks/c000.toml"]);
    place.write("p/checks/c000.toml", WANTS_YES);
    place.write("tiny.gguf", tiny::model("dense", 1).bytes());
    place.refuses("resume run", &["weights of tiny.gguf have changed"]);
}

#[test]
fn prompts_around_the_batch_size_finish_and_impossible_sizes_are_ordinary_errors() {
    let place = Place::new();
    place.write("bare.jinja", "{{ messages[0].content }}");
    place.pack(
        "p",
        "[decoding]\nmax_tokens = 2\n",
        [63, 64, 65, 129].map(|length| "x".repeat(length)),
        WANTS_YES,
    );

    let run = "run p -m tiny.gguf --template bare.jinja --no-reuse";
    assert_eq!(
        column(&place.rows(&format!("{run} -b 64")), "prompt_tokens"),
        json!([63, 64, 65, 129])
    );
    assert_eq!(
        column(&place.rows(&format!("{run} -b 1")), "output_tokens"),
        json!([2, 2, 2, 2])
    );

    let rows = place.rows(&format!("{run} -c 65"));
    assert_eq!(
        [column(&rows, "finish"), column(&rows, "outcome")],
        [
            json!(["length", "context", null, null]),
            json!(["fail", "fail", "too_long", "too_long"])
        ]
    );
    assert_eq!(
        column(&place.rows(&format!("{run} -c 1")), "score"),
        json!([0.0, 0.0, 0.0, 0.0])
    );

    place.refuses(&format!("{run} -b 0"), &["--batch-size"]);
    place.write("bare.jinja", "{{ '' }}");
    place.refuses(run, &["no tokens"]);
}
