//! `--from`.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::server::{Server, response};
use crate::support::{Place, WANTS_YES, column, tiny};

fn reused(rows: &[Value]) -> usize {
    rows.iter().filter(|row| row["reused"] == true).count()
}

#[test]
fn only_the_new_work_is_done_and_the_old_is_scored_by_todays_checks() {
    let place = Place::new();
    place.write("other.gguf", tiny::model("dense", 1).bytes());
    place.write("renamed.gguf", tiny::model("dense", 0).bytes());
    place.pack("p", "", ["One?", "Two?"], WANTS_YES);
    let flags = "--max-tokens 3 --ignore-eos";
    let first = place.rows(&format!("run p -m tiny.gguf {flags}"));
    let old = std::fs::read_dir(place.path("runs"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let journal = std::fs::read(old.join("journal.jsonl")).unwrap();

    let hinted = place.ok(&format!("run p -m tiny.gguf {flags} --out again -o jsonl"));
    assert_eq!(reused(&hinted.says(&["--from runs/"]).rows()), 0);

    place.pack(
        "p",
        "",
        ["One?", "Another?", "Three?"],
        "[[check]]\nkind = 'length'\nunit = 'lines'\nmax = 99\n",
    );
    let run = format!("run p -m renamed.gguf -m other.gguf {flags} --from last");
    assert_eq!(
        column(&place.rows(&format!("{run} --dry-run")), "items"),
        json!([2, 3])
    );

    let rows = place.rows(&run);
    assert_eq!(
        column(&rows, "reused"),
        json!([true, false, false, false, false, false])
    );
    assert_eq!(rows[0]["reply"], first[0]["reply"]);
    assert_eq!(
        (&first[0]["outcome"], &rows[0]["outcome"]),
        (&json!("fail"), &json!("pass"))
    );
    assert_eq!(std::fs::read(old.join("journal.jsonl")).unwrap(), journal);
}

#[test]
fn whatever_can_change_a_reply_stops_its_reuse_and_nothing_else_does() {
    let place = Place::new();
    place.pack("p", "", ["One?"], WANTS_YES);
    place.write("t.jinja", "{{ messages[0].content }}");
    let run = "run p -m tiny.gguf --max-tokens 2";
    place.ok(&format!("{run} --out old"));

    for (flags, count) in [
        ("-t 1", 1),
        ("--trials 2", 1),
        ("-ctk f16,q8_0", 1),
        ("-ctk q8_0", 0),
        ("--temp 0.7", 0),
        ("--seed 5", 0),
        ("--max-tokens 3", 0),
        ("--effort off", 0),
        ("--template t.jinja", 0),
        ("--var a=1", 0),
        ("-c 512", 0),
    ] {
        assert_eq!(
            reused(&place.rows(&format!("{run} {flags} --from old"))),
            count,
            "{flags}"
        );
    }
}

#[test]
fn a_sweep_takes_over_needles_and_undisturbed_speeds() {
    let place = Place::new();
    place.write(
        "sweep.toml",
        "models = ['tiny.gguf']\n[speed]\nn_prompt = 8\nn_gen = 2\nrepetitions = 2\n\
         [needle]\nlengths = [512]\ndepths = [0, 100]\nno_confirm = true\n",
    );
    let old = place.rows("sweep --out old");
    let new = place.rows("sweep --from old");

    for (old, new) in old.iter().zip(&new) {
        assert_eq!(new["reused"], old["contended"] != true, "{new}");
    }
    assert_eq!(column(&new, "reply"), column(&old, "reply"));
    assert_eq!(reused(&place.rows("needle -m tiny.gguf --lengths 512 --depths 0,100 --no-confirm --haystack code --from old")), 0);
}

#[test]
fn an_endpoints_replies_are_reused_only_while_the_same_model_is_served() {
    static IS_SWAPPED: AtomicBool = AtomicBool::new(false);
    let server = Server::start(|_, _| {
        let model = if IS_SWAPPED.load(Ordering::Relaxed) {
            "second"
        } else {
            "first"
        };
        let choice = json!({"message": {"content": "yes"}, "finish_reason": "stop"});
        response(
            200,
            "",
            json!({"model": model, "choices": [choice]}).to_string(),
        )
    });
    let place = Place::new();
    place.pack("p", "", ["One?", "Two?"], WANTS_YES);
    place.ok(&format!("run p -m {}/v1#m --out old", server.url));

    assert_eq!(reused(&place.rows("run p --from old")), 2);
    IS_SWAPPED.store(true, Ordering::Relaxed);
    assert_eq!(reused(&place.rows("run p --from old")), 0);
}
