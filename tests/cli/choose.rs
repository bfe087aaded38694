//! `dyno choose`, and `--stop-early`.

use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::server::{Server, chat_reply, response};
use crate::support::{Place, WANTS_YES, tiny};

const PASSES_ALWAYS: &str = "[[check]]\nkind = 'length'\nunit = 'lines'\nmax = 99\n";
const QUICKLY: &str = "--max-tokens 1 --ignore-eos -p 8 -n 4 -r 1";

/// A model named `NAME-N` passes N cases in a hundred. One named `slow` takes its time, and `narrow` fails the tests.
fn graded_server() -> Server {
    Server::start(|request, _| {
        let model = request.body["model"].as_str().unwrap();
        let prompt = request.body["messages"][0]["content"].as_str().unwrap();
        let hardness: u32 = prompt.rsplit(' ').next().unwrap().parse().unwrap();
        let skill: u32 = model.rsplit('-').next().unwrap().parse().unwrap();

        if model.starts_with("slow") {
            std::thread::sleep(Duration::from_millis(60));
        }
        let is_lost = model.starts_with("narrow") && prompt.starts_with("Test");
        chat_reply(
            if hardness % 100 < skill && !is_lost {
                "yes"
            } else {
                "no"
            },
            1,
        )
    })
}

fn with_cases(cases: usize) -> Place {
    let place = Place::new();
    place.pack(
        "work",
        "",
        (0..cases).map(|number| format!("Case {number}")),
        WANTS_YES,
    );
    place
}

fn models(server: &Server, names: &str) -> String {
    let flags = names
        .split(' ')
        .map(|name| format!("-m {}/v1#{name} ", server.url));
    flags.collect()
}

#[track_caller]
fn choose(place: &Place, arguments: &str, status: i32) -> Value {
    serde_json::from_str(
        &place
            .dyno(&format!("choose {arguments} -o json"))
            .exits(status)
            .out,
    )
    .unwrap()
}

fn short(label: &Value) -> &str {
    label.as_str().unwrap().rsplit('#').next().unwrap()
}

fn reasons(decision: &Value) -> String {
    let dropped = decision["dropped"].as_array().unwrap().iter();
    dropped
        .map(|own| format!("{}: {}\n", short(&own["model"]), own["reason"]))
        .collect()
}

#[test]
fn a_clear_leader_is_found_early_and_every_score_says_that_it_was_stopped() {
    let server = graded_server();
    let place = with_cases(1000);
    let decision = choose(
        &place,
        &format!("work {} --out run", models(&server, "a-60 b-90 c-40")),
        0,
    );

    assert_eq!(
        (short(&decision["choice"]), &decision["settled"]),
        ("b-90", &json!(true))
    );
    assert_eq!(decision["ties"], json!([]));
    assert!(reasons(&decision).contains("behind"));
    assert_eq!(decision["replies_if_exhaustive"], 3000);
    assert_eq!(decision["replies"], server.requests().len());
    assert!(server.requests().len() < 400);

    assert!(
        place
            .rows("report run")
            .iter()
            .all(|row| row["stopped_early"] == true)
    );
    place
        .ok("report run")
        .says(&["**Use b-90 (endpoint).**", "stopped early"]);
    assert!(
        place
            .read("run/RESULTS.md")
            .starts_with("# Results\n\n**Use b-90 (endpoint).**")
    );

    let asked = server.requests().len();
    let again: Value = serde_json::from_str(&place.ok("resume run -o json").out).unwrap();
    assert_eq!((again, server.requests().len()), (decision, asked));
}

#[test]
fn a_tie_is_a_tie_and_when_nothing_qualifies_the_nearest_miss_is_named() {
    let server = graded_server();
    let place = with_cases(100);
    let run = format!("work {}", models(&server, "a-70 b-70 c-20"));

    let decision = choose(&place, &run, 0);
    assert_eq!(short(&decision["ties"][0]), "b-70");

    let decision = choose(&place, &format!("{run} --need 'work>=0.9'"), 1);
    assert_eq!(
        (&decision["choice"], short(&decision["nearest_miss"])),
        (&Value::Null, "a-70")
    );
    place.refuses(
        &format!("choose {run} --need 'wrok>=0.9'"),
        &["did you mean `work`"],
    );
}

#[test]
fn speed_takes_the_fastest_that_meets_the_bar_or_else_is_within_the_margin() {
    let server = graded_server();
    let place = with_cases(200);
    let run = format!(
        "work {} --prefer speed",
        models(&server, "slow-95 quick-75")
    );
    let choice =
        |more: &str| short(&choose(&place, &format!("{run} {more}"), 0)["choice"]).to_owned();

    assert_eq!(choice("--need 'work>=0.6'"), "quick-75");
    assert_eq!(choice("--need 'work>=0.85'"), "slow-95");
    assert_eq!(choice(""), "slow-95");
    assert_eq!(choice("--margin 0.3"), "quick-75");
}

#[test]
fn a_winner_that_fails_the_test_split_gives_way_to_the_next() {
    let server = graded_server();
    let place = Place::new();
    let prompts = (0..120).map(|number| match number < 100 {
        true => format!("Case {number}"),
        false => format!("+++\nsplit = 'test'\n+++\nTest {number}"),
    });
    place.pack("work", "", prompts, WANTS_YES);

    let run = format!(
        "work {} --need 'work>=0.7'",
        models(&server, "narrow-100 a-80 b-10")
    );
    let decision = choose(&place, &run, 0);
    assert_eq!(short(&decision["choice"]), "a-80");
    assert!(reasons(&decision).contains("narrow-100: \"it scores 0% on the test split"));

    let requests = server.requests();
    let tested = requests
        .iter()
        .filter(|request| request.body["messages"].to_string().contains("Test"));
    assert_eq!(tested.count(), 40);
}

#[test]
fn a_spent_budget_gives_the_best_so_far_and_a_resumed_run_goes_on() {
    let server = graded_server();
    let place = with_cases(100);
    let run = format!(
        "work {} --budget 0.1s --out run",
        models(&server, "slow-70 slower-70")
    );

    let first = choose(&place, &run, 0);
    assert_eq!(
        (&first["settled"], &first["replies"]),
        (&json!(false), &json!(64))
    );
    assert!(first["choice"].is_string());
    place.ok("report run").says(&["unsettled"]);

    place.ok("resume run");
    assert!(server.requests().len() > 64);
}

#[test]
fn min_pass_stops_early_on_request_with_the_same_verdicts() {
    let server = graded_server();
    let place = with_cases(1000);
    let run = |name: &str| {
        format!(
            "run work {} --min-pass 0.7 --stop-early",
            models(&server, name)
        )
    };

    place.ok(&run("a-95")).says(&["stopped early"]);
    place.dyno(&run("b-40")).exits(1);
    assert!(server.requests().len() < 200);
    place.refuses("run work -m tiny.gguf --stop-early", &["--min-pass"]);
}

#[test]
fn tied_quantizations_go_by_divergence_and_the_command_has_what_was_measured() {
    let place = Place::new();
    let base = tiny::model("dense", 0);
    // A note makes each file's size its own, as a quantization's is.
    place.write("far.gguf", base.clone().damaged(0.2).bytes());
    place.write(
        "near.gguf",
        base.clone()
            .damaged(0.02)
            .text("note", &"x".repeat(64))
            .bytes(),
    );
    place.write("tiny.gguf", base.text("note", &"x".repeat(16_000)).bytes());
    place.pack("work", "", ["One?", "Two?"], PASSES_ALWAYS);

    let run = format!(
        "work -m far.gguf -m near.gguf --base tiny.gguf -ctk q8_0 --temp 0.5 --effort 8 {QUICKLY}"
    );
    let decision = choose(&place, &format!("{run} --llama-swap --out run"), 0);
    assert_eq!(
        (&decision["choice"], &decision["ties"]),
        (&json!("near.gguf"), &json!(["far.gguf"]))
    );

    let command = decision["command"].as_str().unwrap();
    for part in [
        "/near.gguf -c 4096",
        "-ctk q8_0",
        "--temp 0.5",
        "--reasoning-budget 8",
        "-ngl 0",
    ] {
        assert!(command.contains(part), "{command}");
    }
    assert!(
        decision["llama_swap"]
            .as_str()
            .unwrap()
            .ends_with("--port ${PORT}")
    );
    assert!(
        place
            .read("run/RESULTS.md")
            .contains("llama-server -m near.gguf")
    );

    let decision = choose(
        &place,
        &format!("work -m far.gguf -m tiny.gguf {QUICKLY}"),
        0,
    );
    assert_eq!(decision["choice"], "tiny.gguf");
    let decision = choose(
        &place,
        &format!("work -m tiny.gguf -m far.gguf --prefer size {QUICKLY}"),
        0,
    );
    assert_eq!(decision["choice"], "far.gguf");
}

#[test]
fn a_rate_or_a_context_that_is_missed_drops_a_candidate() {
    let place = Place::new();
    place.pack("work", "", ["One?"], PASSES_ALWAYS);
    let run = format!("work -m tiny.gguf {QUICKLY}");

    let decision = choose(&place, &format!("{run} --need 'tg>=100000000'"), 1);
    assert!(reasons(&decision).contains("tokens a second") && decision["replies"] == 0);

    let decision = choose(
        &place,
        "work -m tiny.gguf --max-tokens 1 --need 'context>=1k'",
        1,
    );
    assert!(reasons(&decision).contains("misses needles"), "{decision}");
}

#[test]
fn a_remote_model_that_cannot_fit_is_dropped_on_its_header_alone() {
    let mut file = tiny::model("dense", 0)
        .without("llama.context_length")
        .number("llama.context_length", 1 << 30)
        .bytes();
    file.resize(64 << 20, 1);
    let listing = json!([{"type": "file", "path": "m-Q4_0.gguf", "size": file.len(), "lfs": {"oid": format!("{:x}", Sha256::digest(&file))}}]);
    let hub = Server::start(move |request, _| match request.path.as_str() {
        "/api/models/o/r/tree/main?recursive=true" => response(200, "", listing.to_string()),
        "/o/r/resolve/main/m-Q4_0.gguf" => {
            let range = request.headers.split_once("range: bytes=0-").unwrap().1;
            let end: usize = range.lines().next().unwrap().parse().unwrap();
            assert!(end < 8 << 20);
            response(206, "", &file[..=end])
        }
        _ => response(404, "", "no"),
    });

    let mut place = with_cases(3);
    place.environment = vec![("HF_ENDPOINT", hub.url.clone())];
    place
        .ok("choose work -m hf:o/r:all -m tiny.gguf --dry-run")
        .says(&["It downloads 64.00 MiB", "at most 6 replies"]);

    let decision = choose(
        &place,
        "work -m hf:o/r:all -m tiny.gguf --need 'context>=900000k'",
        1,
    );
    let reasons = reasons(&decision);
    assert!(
        reasons.contains("hf:o/r:q4_0: \"it does not fit") && reasons.contains("its context is 8k"),
        "{reasons}"
    );
    assert!(!place.path(".cache").exists());
}

#[test]
fn stopping_early_leaves_a_plans_other_jobs_whole() {
    let place = Place::new();
    place.pack("work", "", ["One?"], PASSES_ALWAYS);
    place.write(
        "plan.toml",
        "[speed]\n[run]\npacks = ['work']\nmin_pass = 0.5\nstop_early = true",
    );

    let rows = place.rows(&format!("sweep plan.toml -m tiny.gguf {QUICKLY}"));
    assert_eq!(
        crate::support::column(&rows, "job"),
        json!(["speed", "speed", "case"])
    );
    place.refuses(
        "choose work -m tiny.gguf --min-pass 0.5",
        &["--need 'PACK>=0.85'"],
    );
}
