//! Rubrics, judges and people who grade.

use serde_json::json;

use crate::support::server::{Server, chat_reply};
use crate::support::{Place, Ran, column};

const JUDGED: &str = "[[check]]\nkind = 'judge'\nask = 'Is it kind?'\nthreshold = 4\n";
const RUBRIC: &str = "[[check]]\nkind = 'rubric'\nscore = 'overall'\nneedle_cap = true
[[check.criterion]]\nname = 'tone'\nask = 'Is it warm?'
[[check.criterion]]\nname = 'sense'\nask = 'Does it follow?'
[[check.criterion]]\nname = 'form'
[[check.criterion.check]]\nkind = 'forbids'\nvalues = ['BROKEN']\nname = 'it is whole'\nfatal = true\n";

fn marks(tone: u8, sense: u8) -> Vec<u8> {
    chat_reply(
        &json!({"tone": {"reason": "a", "score": tone}, "sense": {"reason": "b", "score": sense}})
            .to_string(),
        9,
    )
}

#[test]
fn a_verdict_that_cannot_be_read_is_an_error_and_code_decides_the_pass() {
    const VERDICTS: [&str; 5] = [
        "{}",
        r#"{"score":9}"#,
        "fine",
        r#"<think>{"score":1}</think>{"score":5}"#,
        r#"{"score":3,"pass":true}"#,
    ];

    let judge = Server::start(|request, earlier| {
        let seen = request.body["messages"].to_string();
        chat_reply(
            VERDICTS[(0..5)
                .find(|n| seen.contains(&format!("reply-{n}")) && earlier < 5)
                .unwrap_or(3)],
            9,
        )
    });

    let place = Place::new();
    place.pack("p", "", ["Be kind."], JUDGED);
    place.replies((0..5).map(|n| ("c000", format!("reply-{n}"))));
    place
        .dyno(&format!(
            "score p replies.jsonl --judge {}/v1#j --out run",
            judge.url
        ))
        .exits(3)
        .says(&["3 error", "1/2", "Graded by j."]);

    assert_eq!(
        column(&place.rows("report run"), "outcome"),
        json!(["error", "error", "error", "pass", "fail"])
    );

    let again = place.rows(&format!("score run --judge {}/v1#j", judge.url));
    assert_eq!(
        (column(&again, "outcome"), judge.requests().len()),
        (json!(["pass", "pass", "pass", "pass", "fail"]), 8)
    );
}

#[test]
fn criteria_wait_for_a_judge_who_sees_the_measurements_and_no_name() {
    let candidate = Server::start(|request, _| {
        chat_reply(
            if request.body["messages"][0]["content"] == "a" {
                "<think>private</think>Hello"
            } else {
                "BROKEN"
            },
            3,
        )
    });

    let place = Place::new();
    let judge = Server::start(|_, _| marks(5, 4));
    place.pack("p", "", ["a", "b"], RUBRIC);
    place
        .dyno(&format!(
            "run p -m {}/v1#secret-name --out run --min-pass 0",
            candidate.url
        ))
        .exits(1)
        .says(&["2 pending"]);

    std::fs::rename(place.path("run"), place.path("moved")).unwrap();
    std::fs::remove_dir_all(place.path("p")).unwrap();
    place
        .ok(&format!("score moved --judge {}/v1#j", judge.url))
        .says(&["provisional: no needle sweep"]);

    let rows = place.rows("score moved");
    assert_eq!(
        (column(&rows, "overall"), column(&rows, "cause")),
        (json!([5, 2]), json!([null, "fatal"]))
    );

    let seen = judge
        .requests()
        .iter()
        .map(|request| request.body.to_string())
        .collect::<String>();
    assert!(
        seen.contains("it is whole: yes")
            && seen.contains("it is whole: no")
            && seen.contains("json_schema")
    );
    assert!(!seen.contains("secret-name") && !seen.contains("private"));
}

#[test]
fn a_local_judge_answers_under_its_schema_and_judging_oneself_is_flagged() {
    let place = Place::new();
    place.pack("p", "", ["Be kind."], JUDGED);
    place.write("copy.gguf", std::fs::read(place.path("tiny.gguf")).unwrap());

    let ran = place
        .dyno(
            "run p -m tiny.gguf --judge copy.gguf --max-tokens 8 --ignore-eos --out run --offline",
        )
        .says(&["judges itself"]);
    let grading = &place.journal("run", "grading")[0];
    assert!(
        grading["grader"]
            .as_str()
            .unwrap()
            .starts_with("copy.gguf ("),
        "{ran:?}"
    );
    assert!(
        grading["marks"].to_string().contains("score")
            || grading["marks"]["Err"]
                .as_str()
                .unwrap()
                .contains("cut off, in `{"),
        "{grading}"
    );

    place.refuses(
        "run p -m tiny.gguf --judge nothing.gguf",
        &["--judge", "nothing.gguf"],
    );
}

#[test]
fn a_person_grades_blind_can_stop_and_go_on_and_is_compared_with_the_judge() {
    let place = Place::new();
    let judge = Server::start(|_, _| marks(5, 2));
    place.pack("p", "", ["a"], RUBRIC);
    place.replies([("c000", "One \u{1b}[2J"), ("c000", "Two")]);
    place.ok(&format!(
        "score p replies.jsonl --judge {}/v1#strict --out run",
        judge.url
    ));

    let grade = |typed: &str| {
        place.write("typed", typed);
        Ran::of(place.shell("dyno grade run --name tester < typed")).exits(0)
    };
    let first = grade("7\n5 warm\n3\n4\nq\n").says(&["`7` is no mark", "1 case graded, 1 left"]);
    assert!(
        !first.out.contains(['\u{1b}'])
            && !first
                .out
                .split("Agreement")
                .next()
                .unwrap()
                .contains("strict")
    );

    grade("5\n5\n").says(&[
        "Reply 1 of 1",
        "over 4 marks: 50% the same, 75% within one; the judge marks -1.00",
    ]);
    place.ok("report run").says(&["Graded by tester."]);

    let mut overalls: Vec<_> = place
        .rows("report run")
        .iter()
        .map(|row| row["overall"].as_u64().unwrap())
        .collect();
    overalls.sort_unstable();
    assert_eq!(overalls, [4, 5]);
}

#[test]
fn a_hallucination_in_a_sweep_of_the_same_weights_caps_the_overall_and_a_bleed_does_not() {
    let place = Place::new();
    let judge = Server::start(|_, _| marks(5, 5));
    place.pack("p", "", ["a"], RUBRIC);
    place.ok(&format!(
        "run p -m tiny.gguf --max-tokens 8 --ignore-eos --judge {}/v1#j --out run",
        judge.url
    ));
    place.ok("needle -m tiny.gguf --lengths 1k --depths 50 --layout isolated --no-confirm --max-tokens 4 --out sweep");

    let journal = place.read("sweep/journal.jsonl");
    let found = place.journal("sweep", "needle")[0]["retrieval"].to_string();
    for (verdict, capped) in [("hallucination", true), ("bleed", false)] {
        place.write(
            "sweep/journal.jsonl",
            journal.replace(
                &format!("\"retrieval\":{found}"),
                &format!("\"retrieval\":\"{verdict}\""),
            ),
        );

        let report = place.ok("report run sweep").out;
        assert_eq!(
            (
                report.contains("2 (a hallucination at 1k)"),
                report.contains("provisional")
            ),
            (capped, !capped),
            "{report}"
        );
    }

    // Only a sweep that could have confirmed a cliff clears a model.
    place.write(
        "sweep/plan.toml",
        place
            .read("sweep/plan.toml")
            .replace("no_confirm = true", "no_confirm = false"),
    );

    let report = place.ok("report run sweep").out;
    assert!(
        !report.contains("provisional") && !report.contains("hallucination"),
        "{report}"
    );
}

#[test]
fn a_marked_reply_that_was_cut_off_is_counted_as_such() {
    let place = Place::new();
    let judge = Server::start(|_, _| marks(3, 3));
    place.pack("p", "", ["a"], RUBRIC);
    place.write(
        "replies.jsonl",
        json!({"case": "c000", "reply": "Once upon", "finish": "length"}).to_string(),
    );

    place
        .ok(&format!("score p replies.jsonl --judge {}/v1#j", judge.url))
        .says(&["1 truncated, 1 partial"]);
}

#[test]
fn a_mark_below_4_stops_a_pass_that_the_rounded_mean_would_give() {
    let place = Place::new();
    let fourth =
        "[[check.criterion]]\nname = 'end'\n[[check.criterion.check]]\nkind = 'finished'\n";
    place.pack("p", "", ["a"], &format!("{RUBRIC}{fourth}"));

    for (sense, outcome) in [(4, "pass"), (3, "partial")] {
        let judge = Server::start(move |_, _| marks(5, sense));
        let rows = place.score(
            &format!("p --judge {}/v1#j", judge.url),
            [("c000", "Hello")],
        );
        assert_eq!(
            (&rows[0]["overall"], &rows[0]["outcome"]),
            (&json!(5), &json!(outcome))
        );
    }
}
