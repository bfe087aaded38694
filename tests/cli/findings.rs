//! What reports and `dyno diff` say about labels, fields and models.

use serde_json::json;

use crate::support::server::{Server, chat_reply};
use crate::support::{Place, column};

const QUEUES: [&str; 3] = ["billing", "shipping", "technical"];

/// The pack `p` of 30 tickets. Ticket n has the order 1000 + n, and the queues take turns.
fn tickets() -> Place {
    let place = Place::new();
    let rows = (0..30).map(|n| {
        format!(
            "t{n:02},Help,Order {} is wrong,{},{}\n",
            1000 + n,
            QUEUES[n % 3],
            1000 + n
        )
    });
    place.write(
        "t.csv",
        format!("id,subject,body,queue,order\n{}", String::from_iter(rows)),
    );
    place.ok("pack import t.csv --out p --expected-column queue,order");
    place
}

/// `lazy` always says billing, `good` is always right, and `fair` gets the queue of two tickets wrong.
fn models() -> Server {
    Server::start(|request, _| {
        let prompt = request.body["messages"][0]["content"].as_str().unwrap();
        let order: usize = prompt.split("Order ").nth(1).unwrap()[..4].parse().unwrap();
        let queue = match request.body["model"].as_str().unwrap() {
            "lazy" => QUEUES[0],
            "fair" if [1001, 1002].contains(&order) => QUEUES[0],
            _ => QUEUES[(order - 1000) % 3],
        };
        chat_reply(
            &format!(
                "```json\n{}\n```",
                json!({"queue": queue, "order": order.to_string()})
            ),
            9,
        )
    })
}

fn run(place: &Place, server: &Server, pack: &str, models: &[&str], out: &str) -> String {
    let flags = models
        .iter()
        .map(|model| format!(" -m {}#{model}", server.url));
    place
        .ok(&format!(
            "run {pack} --out {out}{}",
            String::from_iter(flags)
        ))
        .out
}

/// The fields of the first table row that starts so.
#[track_caller]
fn row<'a>(page: &'a str, start: &str) -> Vec<&'a str> {
    let line = page
        .lines()
        .find(|line| line.starts_with(&format!("| {start}")));
    line.expect(page)
        .trim_matches('|')
        .split('|')
        .map(str::trim)
        .collect()
}

#[test]
fn the_report_shows_the_field_that_a_model_gets_right_and_the_one_that_it_only_guesses() {
    let place = tickets();
    let server = models();
    let page = run(&place, &server, "p --constrain", &["lazy"], "a");

    assert_eq!(row(&page, "queue"), ["queue", "33% (19–51)"]);
    assert_eq!(row(&page, "order"), ["order", "100% (89–100)"]);
    assert_eq!(
        row(&page, "shipping"),
        ["shipping", "10", "0% (0–28)", "10", "0", "0"]
    );
    assert!(
        page.contains("does no better on queue than always answering \"billing\": 33% against 33%"),
        "{page}"
    );
    assert!(page.contains("It answered \"billing\" 30 times in 30."));

    let schema = server.requests()[0].body["response_format"].to_string();
    assert!(
        schema.contains(r#""enum":["billing","shipping","technical"]"#),
        "{schema}"
    );
    assert_eq!(
        place.rows("report a")[1]["fields"],
        json!({"/queue": false, "/order": true})
    );
}

#[test]
fn models_are_ranked_in_pairs_with_a_correction() {
    let page = run(&tickets(), &models(), "p", &["lazy", "fair", "good"], "a");

    for part in [
        "**good (endpoint) scores best**, with 100% of 30 cases.",
        "fair (endpoint) is not clearly worse; about 140 more cases",
        "Clearly worse: lazy (endpoint).",
        "corrected for 3 comparisons",
    ] {
        assert!(page.contains(part), "no `{part}` in {page}");
    }
    assert!(!page.contains("good (endpoint) does no better"));
}

#[test]
fn wrong_unreadable_and_cut_off_replies_are_counted_apart() {
    let place = Place::new();
    place.write(
        "t.csv",
        "id,text,label\na,One,spam\nb,Two,spam\nc,Three,spam\nd,Four,ham\n",
    );
    place.ok("pack import t.csv --out p");

    let replies = [
        ("a", "ham", "stop"),
        ("b", "Who knows?", "stop"),
        ("c", "Well, it", "length"),
        ("d", "Ham.", "stop"),
    ];
    let lines = replies.map(|(case, reply, finish)| {
        format!(
            "{}\n",
            json!({"case": case, "reply": reply, "finish": finish})
        )
    });
    place.write("r.jsonl", lines.concat());

    let page = place
        .ok("score p r.jsonl --out a")
        .says(&["1 wrong, 1 unreadable, 1 truncated"])
        .out;
    assert_eq!(
        row(&page, "spam"),
        ["spam", "3", "0% (0–56)", "1", "0", "1", "1"]
    );
    assert_eq!(
        column(&place.rows("report a"), "cause"),
        json!(["wrong", "no_answer", "truncated", null])
    );
}

#[test]
fn diff_compares_the_models_that_two_runs_share_or_those_that_are_named() {
    let place = tickets();
    let server = models();
    run(&place, &server, "p", &["lazy", "good"], "a");
    run(&place, &server, "p", &["good"], "b");
    run(&place, &server, "p", &["fair"], "c");

    let settings = |command: &str| {
        let rows = place.rows(command).into_iter();
        column(
            &Vec::from_iter(rows.filter(|row| row["kind"] == "setting")),
            "name",
        )
    };
    assert_eq!(settings("diff a b"), json!([]));
    assert_eq!(settings("diff b a"), json!([]));
    place.ok("diff a b").says(&[
        "Over 30 cases in common",
        "lazy (endpoint) is in the first run only",
    ]);
    place.ok("diff a c").says(&[
        "lazy (endpoint) → fair (endpoint)",
        "good (endpoint) → fair (endpoint)",
    ]);
    place
        .ok("diff a -m 'lazy (endpoint)' -m 'good (endpoint)'")
        .says(&["clearly better"]);
    place.refuses(
        "diff a b -m nobody",
        &["no model `nobody`", "lazy (endpoint)"],
    );
}

#[test]
fn diff_follows_cases_into_another_pack_and_shows_what_changed_as_text() {
    let place = Place::new();
    place.write(
        "old.csv",
        "question,answer\nOne?,1\nTwo?,2\nThree?,3\nFour?,4\n",
    );
    place.write(
        "new.csv",
        "question,answer\nTwo?,2\nThree?,3\nFour?,4\nFive?,5\nSix?,6\n",
    );
    place.ok("pack import old.csv --out old");
    place.ok("pack import new.csv --out new --system 'Use digits.'");

    place.replies([
        ("case-002", "2"),
        ("case-003", "It is 3."),
        ("case-004", "4"),
    ]);
    place.ok("score old replies.jsonl --out a");
    place.replies([
        ("case-001", "2"),
        ("case-002", "It is 8."),
        ("case-003", "4"),
    ]);
    place.ok("score new replies.jsonl --out b");

    place.ok("diff a b").says(&[
        "saved on old → new",
        "Over 3 cases in common",
        "were added: 2: case-004, case-005",
        "were removed: 1: case-001",
        "+ [system] Use digits.",
        "### case-002 got worse",
        "It is 3.\n```",
        "It is 8.\n```",
    ]);
}
