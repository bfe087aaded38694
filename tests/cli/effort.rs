//! Thinking budgets and effort words, on the embedded engine.

use serde_json::{Value, json};

use crate::support::{Place, WANTS_YES, column, sum, tiny};

fn with_pack() -> Place {
    let place = Place::new();
    place.pack(
        "p",
        "[decoding]\nmax_tokens = 10\ntemperature = 0.8\n",
        ["first", "second"],
        WANTS_YES,
    );

    place
}

#[test]
fn a_budget_closes_the_thinking_and_leaves_room_for_the_answer() {
    let rows =
        with_pack().rows("run p -m tiny.gguf --case c000 --effort off,8,full --max-thinking 50");
    let lengths = |field: &str| {
        rows.iter()
            .map(|row| row[field].as_str().map(str::len))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [
            column(&rows, "thinking_tokens"),
            column(&rows, "budget_hit"),
            column(&rows, "output_tokens")
        ],
        [
            json!([0, 8, 50]),
            json!([false, true, false]),
            json!([10, 18, 50])
        ]
    );
    assert!(
        lengths("thinking")[0].is_none()
            && lengths("reply")[1] > Some(8)
            && lengths("reply")[2] == Some(0)
    );
    assert!(
        rows[2]["reason"]
            .as_str()
            .unwrap()
            .starts_with("cut off while thinking")
    );
    assert_eq!(rows[1]["axes"], json!({"effort": "8"}));
}

#[test]
fn a_ladder_costs_one_trace_and_gives_what_each_budget_gives_alone() {
    let place = with_pack();
    for kind in tiny::KINDS {
        place.write("m.gguf", tiny::model(kind, 0).bytes());
        let run = |levels: &str, flags: &str| {
            place.rows(&format!("run p -m m.gguf -t 1 --effort {levels} {flags}"))
        };
        let alone: Vec<Value> = ["16", "17", "200"]
            .iter()
            .flat_map(|level| run(level, "--parallel 1 --no-reuse"))
            .collect();
        let ladder = run("16,17,200", "--exact");

        for field in ["thinking", "reply", "prompt_tokens", "output_tokens"] {
            assert_eq!(
                column(&ladder, field),
                column(&alone, field),
                "{kind} {field}"
            );
        }

        let rows = run("16,17,200", "--case c000");
        let ideal =
            rows[0]["prompt_tokens"].as_u64().unwrap() + 200 + sum(&rows, "forced_tokens") + 3 * 10;
        assert!(
            sum(&rows, "evaluated_tokens").abs_diff(ideal) <= 3,
            "{kind}"
        );
    }
}

#[test]
fn levels_that_make_no_difference_run_once_and_give_no_finding() {
    let place = with_pack();
    let ran = place
        .ok("run p -m tiny.gguf --effort low,medium,high --max-thinking 4 --out run")
        .says(&["low = medium = high", "ran once"]);
    assert!(!ran.out.contains("paying") && place.journal("run", "reply").len() == 2);

    place.write("plain.jinja", "{{ messages[0].content }}");
    assert_eq!(
        column(
            &place.rows("run p -m tiny.gguf --template plain.jinja --effort off,128,full"),
            "same_as"
        ),
        json!([["128", "full"], ["128", "full"]])
    );
}

#[test]
fn a_level_that_the_template_rejects_is_reported_before_anything_runs() {
    let place = with_pack();
    place.write("t.jinja", "{% if reasoning_effort == 'high' %}{{ raise_exception('not so high') }}{% endif %}{{ reasoning_effort }}{{ messages[0].content }}");
    let ran = place
        .dyno("run p -m tiny.gguf --template t.jinja --effort low,high -o jsonl")
        .exits(3);
    assert!(
        ran.err
            .split("p, 2 cases")
            .next()
            .unwrap()
            .contains("effort `high` is unsupported")
            && ran.err.contains("not so high"),
        "{}",
        ran.err
    );
    assert_eq!(
        column(&ran.rows(), "outcome"),
        json!(["fail", "fail", "error"])
    );

    place.refuses(
        "run p -m tiny.gguf --effort hihg",
        &["did you mean `high`?"],
    );
}

#[test]
fn models_toml_maps_words_to_budgets_and_variables() {
    let place = with_pack();
    place.write("models.toml", "[models.m]\nsource = 'tiny.gguf'\neffort = { low = 3, high = { budget = 9 }, none = { enable_thinking = false } }\n");
    assert_eq!(
        column(
            &place.rows("run p -m m --case c000 --effort none,low,high"),
            "thinking_tokens"
        ),
        json!([0, 3, 9])
    );
}

#[test]
fn off_closes_a_block_that_the_template_always_opens() {
    let place = Place::new();
    for (template, expected) in [
        ("A<think>", "A<think>\n</think>\n\n"),
        (
            "{# <|channel|> #}A",
            "A<|channel|>analysis<|message|><|end|><|start|>assistant<|channel|>final<|message|>",
        ),
        ("{# </think> #}A", "A"),
    ] {
        place.write("t.jinja", template);
        assert_eq!(
            place
                .ok("prompt -m tiny.gguf --template t.jinja --effort off")
                .out,
            expected
        );
    }
}

#[test]
fn a_grammar_binds_the_answer_alone_and_is_an_axis() {
    let place = Place::new();
    place.pack(
        "p",
        "[decoding]\ntemperature = 1.0\ntop_k = 1\nmax_tokens = 20\n",
        ["a"],
        "[[check]]\nkind = 'json'\nschema = { const = 'zebra-91' }\n",
    );

    let rows = place.rows("run p -m tiny.gguf --constrain=off,on --effort off,6");
    assert_eq!(
        [column(&rows, "outcome"), column(&rows, "thinking_tokens")],
        [json!(["fail", "fail", "pass", "pass"]), json!([0, 6, 0, 6])]
    );
    assert_eq!(
        (rows[3]["reply"].as_str().unwrap().trim(), &rows[3]["axes"]),
        ("\"zebra-91\"", &json!({"effort": "6", "constrain": true}))
    );

    place
        .ok("run --constrain p -m tiny.gguf")
        .says(&["constrained"]);
}
