//! Checks, through `dyno score`, and reading the verdicts with `dyno show`.

use serde_json::{Value, json};

use crate::support::{Place, WANTS_YES, column};

fn scored(place: &Place, checks: &str, replies: &[&str]) -> Vec<Value> {
    place.pack("p", "", ["the prompt"], checks);
    place.write(
        "r.jsonl",
        replies
            .iter()
            .map(|reply| format!("{}\n", json!({"case": "c000", "reply": reply})))
            .collect::<String>(),
    );

    place.rows("score p r.jsonl --out run")
}

#[test]
fn each_kind_passes_its_reply_and_fails_a_near_miss_and_the_empty_one() {
    for (check, good, bad) in [
        ("kind = 'exact'\nvalue = 'a\nb'".replace("'a\nb'", "\"a\\nb\""), " a\r\nb\n", "A\nb"),
        ("kind = 'contains'\nvalues = ['a', 'b']\nignore_case = true".into(), "B and A", "a"),
        ("kind = 'exact'\nvalue = 3.50".into(), "3.50", "3.5"),
        ("kind = 'forbids'\nvalues = ['sorry']".into(), "fine", "so sorry"),
        ("kind = 'regex'\npattern = '^[0-9]+$'".into(), "12\n", "12a"),
        ("kind = 'number'\nvalue = 3.14\ntolerance = 0.01".into(), "2 or rather 3.15.", "3.14, no: 3.16"),
        ("kind = 'length'\nunit = 'words'\nmax = 2".into(), "two words", "three whole words"),
        ("kind = 'length'\nunit = 'sentences'\nmin = 2".into(), "One. Two.", "Only Dr. One."),
        (
            "kind = 'keywords'\ngroups = [['lock', 'mutex'], ['wait*']]".into(),
            "Waiting on a lock",
            "It waits, not on a lock",
        ),
        ("kind = 'cron'\nvalue = '0 6 * * 1-5'\nline = 2".into(), "x\n\n0 6 * * mon-fri", "0 6 * * 1-5"),
        ("kind = 'sed'\ninput = 'a.b'\noutput = 'a-b'".into(), "sed 's/[.]/-/'", "s/./-/"),
        (
            "kind = 'json_fields'\nfield = [{ path = '/d', date = 2031-03-04 }]".into(),
            r#"{"d": "4 March 2031"}"#,
            r#"{"d": "2031-04-03"}"#,
        ),
        (
            "kind = 'json_fields'\nfield = [{ path = '/t', sum_of = '/i/*/p' }, { path = '/t', money = 0.3 }]".into(),
            r#"{"i": [{"p": 0.1}, {"p": "$0.20"}], "t": 0.30}"#,
            r#"{"i": [{"p": 0.1}], "t": 0.3}"#,
        ),
        ("kind = 'json_fields'\nfield = [{ path = '', set = ['a', 'b'] }]".into(), r#"["B", "a"]"#, r#"["a", "a"]"#),
    ] {
        let rows = scored(&Place::new(), &format!("[[check]]\n{check}\n"), &[good, bad, " "]);
        assert_eq!(column(&rows, "outcome"), json!(["pass", "fail", "fail"]), "{check}");
        assert!(rows[1]["reason"].is_string() && rows[2]["cause"] == "no_answer");
    }
}

#[test]
fn json_is_parsed_as_a_consumer_would() {
    let deep = "[".repeat(100_000);
    let replies = [
        " { \"n\" : 1.0 }\n",
        "```json\n{\"n\":1}\n```",
        "{\"n\":1} There!",
        "{\"n\":\"1\"}",
        "{\"n\":2,\"n\":1}",
        "{\"n\":NaN}",
        &deep,
    ];

    let check = "[[check]]\nkind = 'json'\nequals = { n = 1 }\n";
    assert_eq!(
        column(&scored(&Place::new(), check, &replies), "cause"),
        json!([null, "parse", "parse", "wrong", "parse", "parse", "parse"])
    );

    let lenient = scored(
        &Place::new(),
        &format!("{check}recover = true\n"),
        &replies[..3],
    );
    assert_eq!(
        [column(&lenient, "outcome"), column(&lenient, "recovered")],
        [json!(["pass", "pass", "fail"]), json!([false, true, false])]
    );
}

#[test]
fn there_are_three_grades_and_the_lowest_counts() {
    let checks = "[[check]]\nkind = 'json'\nequals = { n = 1 }\npartial = true\n[[check]]\nkind = 'forbids'\nvalues = ['9']\n";
    let rows = scored(
        &Place::new(),
        checks,
        &["{\"n\":1}", "{\"n\":2}", "{\"n\":9}", "n is 1"],
    );
    assert_eq!(
        [column(&rows, "score"), column(&rows, "outcome")],
        [
            json!([1.0, 0.5, 0.0, 0.0]),
            json!(["pass", "partial", "fail", "fail"])
        ]
    );
}

#[test]
fn unfinished_thinking_is_never_graded_as_the_answer() {
    let rows = scored(
        &Place::new(),
        "[[check]]\nkind = 'number'\nvalue = 42\n",
        &[
            "<think>perhaps 42, but",
            "perhaps 41</think>42",
            "<think>42</think>41",
        ],
    );

    assert_eq!(
        [column(&rows, "outcome"), column(&rows, "reply")],
        [json!(["fail", "pass", "fail"]), json!(["", "42", "41"])]
    );
    assert!(
        rows[0]["reason"]
            .as_str()
            .unwrap()
            .starts_with("cut off while thinking")
    );
}

#[test]
fn replies_that_were_cut_off_are_counted_beside_the_score() {
    let place = Place::new();
    place.pack("p", "", ["a"; 10], WANTS_YES);
    let line = |case: usize| json!({"case": format!("c{case:03}"), "reply": if case < 5 { "yes" } else { "ye" }, "finish": if case < 6 { "stop" } else { "length" }});
    place.write(
        "r.jsonl",
        (0..10)
            .map(|case| format!("{}\n", line(case)))
            .collect::<String>(),
    );

    place.ok("score p r.jsonl").says(&["5/10", "4 truncated"]);
}

#[test]
fn a_bad_line_of_replies_is_named() {
    let place = Place::new();
    place.pack("p", "", ["a"], WANTS_YES);
    for (line, part) in [
        (r#"{"case": "c00", "reply": "x"}"#, "did you mean `c000`?"),
        (r#"{"case": "c000"}"#, "`reply` is missing"),
        (r#"{"case": "c0"#, "not valid JSON"),
    ] {
        place.write(
            "r.jsonl",
            format!("{{\"case\": \"c000\", \"reply\": \"x\"}}\r\n\r\n{line}"),
        );
        place.refuses("score p r.jsonl", &["r.jsonl:3:", part]);
    }
}

#[test]
fn a_run_is_scored_again_without_its_model() {
    let place = Place::new();
    let rows = scored(&place, WANTS_YES, &["yes", "no"]);
    place.write(
        "run/journal.jsonl",
        place
            .read("run/journal.jsonl")
            .replace("\"score\":0.0", "\"score\":1.0"),
    );

    assert_eq!(place.rows("score run"), rows);
}

#[test]
fn show_gives_prompt_thinking_reply_extraction_and_reason_as_plain_text() {
    let place = Place::new();
    scored(
        &place,
        "[[check]]\nkind = 'number'\nvalue = 42\n",
        &["it is 42", "<think>hmm</think>=\u{1b}[2J ``` <b>41"],
    );

    let shown = place
        .ok("show run c000 --failed")
        .says(&[
            "the prompt",
            "hmm",
            "````\n=\\u{1b}[2J",
            "Extracted:",
            "expected 42, but the final number is 41",
        ])
        .out;

    assert!(!shown.contains("it is 42") && !shown.contains('\u{1b}'));
    assert_eq!(place.ok("show run --failed").out.lines().count(), 3);

    place.ok("report run -o csv").says(&[",'=\\u{1b}"]);
    place.refuses("show run c001", &["no case `c001`"]);
}
