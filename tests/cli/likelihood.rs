//! `dyno run --likelihood`.

use serde_json::json;

use crate::support::logits::Oracle;
use crate::support::{Place, column, tiny};

const PREAMBLE: &str =
    "These questions are about the weather, and each of them has exactly one right answer. ";
const OPTIONS: [&str; 3] = ["rain", "a long dry spell", "snow"];
const CHECK: &str =
    "[[check]]\nkind = 'choice'\nvalue = 'B'\noptions = ['rain', 'a long dry spell', 'snow']";

fn question(number: usize) -> String {
    format!("{PREAMBLE}What came in week {number}?")
}

/// Its model has no chat template.
fn with_base_model(kind: &str) -> Place {
    let place = Place::new();
    place.write(
        "base.gguf",
        tiny::model(kind, 0)
            .without("tokenizer.chat_template")
            .bytes(),
    );
    let prompts = (0..4).map(|number| {
        format!(
            "{}\nA. rain\nB. a long dry spell\nC. snow",
            question(number)
        )
    });
    place.pack("quiz", "", prompts, CHECK);
    place
}

#[test]
fn each_option_has_the_log_probability_of_a_separate_reading_on_every_kind_of_cache() {
    for kind in tiny::KINDS {
        let place = with_base_model(kind);
        let rows = place.rows("run quiz -m base.gguf --likelihood=continuations");
        let mut oracle = Oracle::of(&place, "base.gguf");

        for (number, row) in rows.iter().enumerate().step_by(3) {
            let stem = format!("{}\nAnswer:", question(number));
            let expected = OPTIONS.map(|text| {
                oracle.log_probability_of(format!("{stem} {text}").as_bytes(), stem.len())
            });
            for (option, expected) in expected.iter().enumerate() {
                let found = row["option_logprobs"][option].as_f64().unwrap();
                assert!(
                    (found - expected).abs() < 0.1,
                    "{kind}: {found} is not {expected}"
                );
            }

            let normalized = |&option: &usize| expected[option] / OPTIONS[option].len() as f64;
            let best = (0..3)
                .max_by(|a, b| normalized(a).total_cmp(&normalized(b)))
                .unwrap();
            assert_eq!(row["reply"], ["A", "B", "C"][best], "{kind}");
            assert_eq!(row["score"], f64::from(best == 1));
        }
    }
}

#[test]
fn a_question_is_evaluated_once_for_all_its_options() {
    let place = with_base_model("dense");
    let forecast = place
        .rows("run quiz -m base.gguf --likelihood=continuations --dry-run")
        .remove(0);

    // The questions differ from their number on. An option's last token is predicted, and not evaluated.
    let shared = question(0).len() - "0?".len();
    let own = "0?\nAnswer:".len() + OPTIONS.concat().len();
    assert_eq!(forecast["prompt_tokens"], shared + 4 * own);
}

#[test]
fn it_is_an_axis_beside_generation_and_letters_go_through_the_template() {
    let place = with_base_model("dense");
    let command = "run quiz -m tiny.gguf --max-tokens 3 --case c000 --likelihood=off,on,raw-letters,continuations";
    place
        .ok(&format!("{command} --out run"))
        .says(&["likelihood of letters", "not normalized"]);

    let rows = place.rows("report run");
    assert_eq!(
        column(&rows, "likelihood"),
        json!([null, "letters", "raw-letters", "continuations"])
    );
    assert_ne!(rows[1]["option_logprobs"], rows[2]["option_logprobs"]);
    assert_eq!(place.rows("resume run"), rows);
    assert_eq!(
        column(&place.rows("score quiz run"), "score"),
        column(&rows, "score")
    );

    let raw = place
        .rows("run quiz -m base.gguf --case c000 --likelihood")
        .remove(0);
    assert_eq!(raw["reply"], rows[2]["reply"]);
    place
        .ok("show run c000")
        .says(&["Log-probability of each option", "a long dry spell"]);
}

#[test]
fn what_cannot_be_scored_by_likelihood_is_refused() {
    let place = with_base_model("dense");
    place.pack(
        "bare",
        "",
        ["A. x\nB. y"],
        "[[check]]\nkind = 'choice'\nvalue = 'A'",
    );

    place.refuses(
        "run starter -m tiny.gguf --likelihood",
        &["needs a `choice` check"],
    );
    place.refuses(
        "run bare -m tiny.gguf --likelihood=continuations",
        &["checks/c000.toml", "add `options`"],
    );
    place.refuses(
        "run quiz -m 'http://127.0.0.1:9/v1#m' --likelihood",
        &["--likelihood needs a GGUF"],
    );

    let rows = place.rows("run quiz -m base.gguf --likelihood -c 64");
    assert!(rows.iter().all(|row| row["outcome"] == "too_long"));
}
