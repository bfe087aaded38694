//! PTC-Lisp, and cases that take several turns.

use serde_json::json;

use crate::support::server::{Server, chat_reply};
use crate::support::{Place, Ran, column};

fn fenced(program: &str) -> String {
    format!("```clojure\n{program}\n```")
}

/// A user's pack, whose answer is 7.
fn place_with(turns: u32) -> Place {
    let place = Place::new();
    place.write("p/rows.json", r#"[{"unit_count": 3}, {"unit_count": 4}]"#);
    place.write(
        "p/docs.json",
        r#"[{"id": "D1", "title": "Units", "content": "Add them."}]"#,
    );

    let settings = "[lisp]\ndata = { rows = 'rows.json' }\ndocuments = 'docs.json'";
    place.pack(
        "p",
        settings,
        ["{{data}}\nHow many units? Give {{returns}}."],
        &format!("[[check]]\nkind = 'lisp'\nequals = 7\nturns = {turns}"),
    );

    place
}

const RIGHT: &str = "(return (sum-by :unit-count data/rows))";

#[test]
fn the_reference_transcripts_earn_30_of_30_and_a_constant_earns_nothing() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("packs/ptc-lisp/checks");
    let read = |path: std::path::PathBuf| {
        let checks: toml::Table = std::fs::read_to_string(&path).unwrap().parse().unwrap();
        (
            &*path
                .file_stem()
                .unwrap()
                .to_str()
                .unwrap()
                .to_owned()
                .leak(),
            json!(checks["reference"]),
        )
    };

    let place = Place::new();
    let references = folder
        .read_dir()
        .unwrap()
        .map(|entry| read(entry.unwrap().path()))
        .collect::<Vec<_>>();
    place.replies(references.clone());
    place
        .ok("score ptc-lisp replies.jsonl")
        .says(&["30/30", "first attempt", "tier 5"]);
    place.replies(
        references
            .iter()
            .map(|(case, _)| (*case, fenced("(return 42)"))),
    );
    place.ok("score ptc-lisp replies.jsonl").says(&[" 0/30"]);
}

#[test]
fn each_way_to_succeed_and_to_fail_is_told_apart() {
    let look = "(println (tool/search {:query \"units\"}))";
    let transcripts: [&[&str]; 8] = [
        &[RIGHT],
        &["(def n (sum-by :unit_count data/rows))", look, "(return n)"],
        &["(map #(map #(+ % 1) %) [[1]])", "(+ 1 nil)", RIGHT],
        &[look, "(return 8)"],
        &["(+ 1 nil)", "(.toFixed 1.5)", "(+ 1 nil)"],
        &[look, look, look, RIGHT],
        &["(fail \"no data\")"],
        &["(return \"7\")", RIGHT],
    ];

    let place = place_with(3);
    let replies = || {
        transcripts.map(|turns| {
            (
                "c000",
                turns.iter().map(|turn| fenced(turn)).collect::<Vec<_>>(),
            )
        })
    };

    let rows = place.score("p --out run", replies());
    let courses = [
        "first_attempt",
        "explored",
        "recovered",
        "wrong_answer",
        "never_mended",
        "out_of_turns",
        "gave_up",
        "recovered",
    ];

    assert_eq!(column(&rows, "course"), json!(courses));
    assert_eq!(
        column(&rows, "cause"),
        json!([
            null,
            null,
            null,
            "wrong",
            "code_error",
            "turns",
            "gave_up",
            null
        ])
    );
    assert_eq!(column(&rows, "tool_calls"), json!([0, 1, 0, 1, 0, 3, 0, 0]));

    place.ok("report run").says(&[
        "nil arithmetic 3, nested fn 1",
        "unsupported interop 1",
        "c000 4/8",
        "2.25",
    ]);
    assert_eq!(
        place.score("p --max-turns 4", replies())[5]["course"],
        "explored"
    );
}

#[test]
fn an_endpoint_is_given_feedback_and_the_transcript_is_shown_and_scored_again() {
    let server = Server::start(|request, _| {
        let turn = request.body["messages"].as_array().unwrap().len() / 2;
        chat_reply(
            &fenced(["(println (count data/rows))", "(+ 1 nil)", RIGHT][turn]),
            10,
        )
    });
    let place = place_with(5);
    let rows = place.rows(&format!(
        "run p -m {}/v1#m --trials 2 --out run",
        server.url
    ));

    for row in &rows {
        assert_eq!(
            [
                &row["course"],
                &row["turns"],
                &row["prompt_tokens"],
                &row["output_tokens"]
            ],
            [&json!("recovered"), &json!(3), &json!(300), &json!(30)]
        );
    }

    let last = server.requests().pop().unwrap().body["messages"].clone();
    assert!(
        last[0]["content"].as_str().unwrap().contains("data/rows")
            && !last[0]["content"].as_str().unwrap().contains("{{")
    );
    assert!(
        last[2]["content"].as_str().unwrap().contains('2')
            && last[4]["content"].as_str().unwrap().contains("nil")
    );

    place
        .ok("show run c000")
        .says(&["Turn 1, reply", "(+ 1 nil)", "Turn 2, feedback", RIGHT]);
    assert_eq!(
        (
            place.rows("score run"),
            place.rows("resume run"),
            server.requests().len()
        ),
        (rows.clone(), rows, 6)
    );
}

#[test]
fn local_dialogues_keep_their_caches_and_end_where_the_context_does() {
    let place = place_with(3);
    let run = |flags: &str| {
        place.rows(&format!(
            "run p -m tiny.gguf --trials 3 --max-tokens 6 --ignore-eos {flags}"
        ))
    };
    let kept = run("-c 4096");
    let fresh = run("-c 4096 --no-reuse");

    assert_eq!(column(&kept, "turns"), json!([3, 3, 3]));

    for (kept, fresh) in kept.iter().zip(&fresh) {
        assert!(
            kept["evaluated_tokens"].as_u64().unwrap() * 3
                < fresh["evaluated_tokens"].as_u64().unwrap() * 2,
            "{kept}\n{fresh}"
        );
    }

    let first = place_with(1).rows("run p -m tiny.gguf --max-tokens 1")[0]["prompt_tokens"]
        .as_u64()
        .unwrap();
    let cramped = &run(&format!("-c {}", first + 20))[0];
    assert_eq!(
        [&cramped["finish"], &cramped["cause"], &cramped["turns"]],
        [&json!("context"), &json!("truncated"), &json!(1)]
    );
}

#[test]
fn the_repl_keeps_definitions_survives_errors_and_loads_a_packs_data() {
    let place = Place::new();
    assert_eq!(place.ok("lisp --eval '(map inc [1 2])'").out, "[2 3]\n");
    assert_eq!(
        place
            .ok("lisp --pack ptc-lisp --eval '(count data/orders)'")
            .out,
        "1000\n"
    );

    place.refuses(
        "lisp --eval '(loop [] (recur))'",
        &["may repeat 1000 times"],
    );
    place.write("typed", "(def a\n  2)\n(oops)\n(* a 21)\n");
    assert!(
        Ran::of(place.shell("dyno lisp < typed"))
            .exits(0)
            .says(&["oops"])
            .out
            .ends_with("\n42\n")
    );
}

#[test]
fn saved_turns_are_shown_with_the_feedback_that_they_would_have_had() {
    let place = place_with(3);
    place.replies([("c000", [fenced("(println (* 6 111))"), fenced(RIGHT)])]);
    place.ok("score p replies.jsonl --out run");
    place.ok("show run c000").says(&["Turn 1, feedback", "666"]);
}

#[test]
fn a_cases_messages_are_shown_with_no_model() {
    place_with(1)
        .ok("prompt --pack p --case c000 --offline")
        .says(&["[user]", "How many units?"]);
}
