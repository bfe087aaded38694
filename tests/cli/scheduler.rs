//! Sharing work must never change what a model is given.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Place, WANTS_YES, column, sum, tiny};

/// They fork at several depths, far beyond the sliding window, and some differ only early on.
fn prompts() -> Vec<String> {
    let filler = |seed: usize, length: usize| {
        (0..length)
            .map(|at| char::from(b'a' + ((at * at + seed * at) % 23) as u8))
            .collect::<String>()
    };

    let branch = |code: u32, tail: usize| {
        format!(
            "{} {code} {} {}",
            filler(1, 700),
            filler(2, 150),
            filler(tail, 40 + 90 * tail)
        )
    };

    [4817, 9052]
        .into_iter()
        .flat_map(|code| (0..4).map(move |tail| branch(code, tail)))
        .collect()
}

#[test]
fn forks_give_the_replies_of_a_fresh_context_on_every_kind_of_cache() {
    let place = Place::new();
    place.pack("p", "[decoding]\nmax_tokens = 12\n", prompts(), WANTS_YES);
    for kind in tiny::KINDS {
        place.write("m.gguf", tiny::model(kind, 0).bytes());
        // With a float cache, batch shapes move logits far less than the gaps between them.
        let replies = |flags: &str| {
            column(
                &place.rows(&format!(
                    "run p -m m.gguf -t 1 -fa off -ctk f32 -ctv f32 -ub 128 {flags}"
                )),
                "reply",
            )
        };

        let fresh = replies("--parallel 1 --no-reuse");
        assert!(
            fresh
                .as_array()
                .unwrap()
                .iter()
                .collect::<HashSet<_>>()
                .len()
                >= 4,
            "{kind} ignores its prompt: {fresh}"
        );

        for flags in [
            "",
            "--parallel 1",
            "--parallel 3 -b 100",
            "--cache-layout separate",
        ] {
            assert_eq!(replies(flags), fresh, "{kind} {flags}");
        }
    }
}

#[test]
fn exact_gives_the_reference_modes_replies_for_less_work() {
    let place = Place::new();
    place.pack(
        "p",
        "[decoding]\nmax_tokens = 40\ntemperature = 0.9\ntrials = 2\n",
        prompts(),
        WANTS_YES,
    );

    for kind in tiny::KINDS {
        place.write("m.gguf", tiny::model(kind, 0).bytes());
        let [reference, exact] = ["--parallel 1 --no-reuse", "--exact"]
            .map(|flags| place.rows(&format!("run p -m m.gguf -t 1 {flags}")));
        assert_eq!(
            column(&exact, "reply"),
            column(&reference, "reply"),
            "{kind}"
        );
        assert!(sum(&exact, "evaluated_tokens") * 3 < sum(&reference, "evaluated_tokens"));
    }
}

#[test]
fn each_prefix_is_evaluated_once_and_charged_to_the_first_row_that_needs_it() {
    let place = Place::new();
    place.write("bare.jinja", "{{ messages[0].content }}");
    place.pack(
        "p",
        "[decoding]\nmax_tokens = 5\ntrials = 2\n",
        ["preamble zz", "preamble a", "preamble"],
        WANTS_YES,
    );

    let rows = place.rows("run p -m tiny.gguf --template bare.jinja");
    assert_eq!(
        column(&rows, "prompt_tokens"),
        json!([11, 11, 10, 10, 8, 8])
    );
    assert_eq!(
        column(&rows, "evaluated_tokens"),
        json!([11 + 4, 4, 1 + 4, 4, 4, 4])
    );
    assert!(
        rows.iter()
            .all(|row| row["latency_ms"].is_number() && row["streams"].as_u64() > Some(1))
    );
}

#[test]
fn seeds_come_from_the_run_the_case_and_the_trial_and_not_from_position() {
    let place = Place::new();
    place.pack(
        "p",
        "[decoding]\nmax_tokens = 30\ntemperature = 1.0\ntrials = 3\n",
        ["same", "same"],
        WANTS_YES,
    );

    let run = |flags: &str| {
        place.rows(&format!(
            "run p -m tiny.gguf --parallel 1 --no-reuse {flags}"
        ))
    };
    let both = run("");
    assert!(["reply", "seed", "id"].iter().all(|field| {
        both.iter()
            .map(|row| &row[field])
            .collect::<HashSet<_>>()
            .len()
            == 6
    }));
    assert_eq!(
        column(&run("--case c001"), "reply"),
        column(&both[3..], "reply")
    );
    assert_ne!(column(&run("--seed 1"), "reply"), column(&both, "reply"));
}

/// Sends one worker a call for each turn, and gives the completions.
fn converse(place: &Place, mut turn: impl FnMut(&[Value]) -> Option<Value>) -> Vec<Value> {
    let mut worker = Command::new(env!("CARGO_BIN_EXE_dyno"))
        .arg("__worker")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = worker.stdin.take().unwrap();
    let mut events = BufReader::new(worker.stdout.take().unwrap()).lines();
    let mut completions = Vec::new();
    let mut call = Some(json!({"open": place.path("m.gguf")}));

    while let Some(sent) = call {
        writeln!(input, "{sent}").unwrap();
        for event in events
            .by_ref()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap())
            .take_while(|event| event.get("done").is_none())
        {
            assert!(event.get("failed").is_none(), "{event}");
            completions.extend(event.pointer("/completed/completion").cloned());
        }

        let settings = json!({"flash_attn": "off", "cache_type_k": "f32", "cache_type_v": "f32"});
        call = turn(&completions).map(
            |request| json!({"generate": {"settings": settings, "sharing": {}, "timed": false, "requests": [request]}}),
        );
    }

    drop(input);
    worker.wait().unwrap();
    completions
}

#[test]
fn a_dialogue_keeps_its_cache_between_turns_even_when_a_turn_is_rewritten() {
    let place = Place::new();
    for kind in tiny::KINDS {
        place.write("m.gguf", tiny::model(kind, 0).bytes());
        let [kept, fresh] = [json!(1), Value::Null].map(|dialogue| {
            converse(&place, |replies| {
                let text = match replies {
                    [] => "q".repeat(200),
                    [first] => format!("{}{} more", "q".repeat(200), first["reply"].as_str().unwrap()),
                    [_, _] => format!("{} other", "q".repeat(90)),
                    _ => return None,
                };
                Some(json!({"tokens": text.as_bytes(), "sampling": {"max_tokens": 10}, "context": 512, "budgets": [null], "dialogue": dialogue}))
            })
        });

        assert_eq!(column(&kept, "reply"), column(&fresh, "reply"), "{kind}");

        let rewritten = if ["dense", "moe"].contains(&kind) {
            6
        } else {
            96
        };

        assert_eq!(
            column(&kept, "evaluated_tokens"),
            json!([200 + 9, 1 + 5 + 9, rewritten + 9]),
            "{kind}"
        );
    }
}

#[test]
fn many_forks_of_a_wide_sliding_window_find_room() {
    let place = Place::new();
    place.write(
        "m.gguf",
        tiny::model("window", 0)
            .number("gemma3.attention.sliding_window", 512)
            .bytes(),
    );

    place.pack(
        "p",
        "[decoding]\nmax_tokens = 6\n",
        (0..20).map(|case| format!("{}{case}", prompts()[0])),
        WANTS_YES,
    );

    let replies = |flags: &str| {
        column(
            &place.rows(&format!(
                "run p -m m.gguf -t 1 -fa off -ctk f32 -ctv f32 {flags}"
            )),
            "reply",
        )
    };

    assert_eq!(replies(""), replies("--parallel 1 --no-reuse"));

    place.ok("speed -m m.gguf -p 0 -n 4 -d 1024 --parallel 8 -r 2");
}
