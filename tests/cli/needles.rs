//! `dyno needle`, on a vocabulary whose tokens are bytes, so that prompts can be read back.

use serde_json::{Value, json};

use crate::support::{Place, column, sum, tiny};

const NEEDLE: &str = "needle -m tiny.gguf -t 1";

fn number(row: &Value, field: &str) -> usize {
    row[field].as_u64().unwrap() as usize
}

/// Checks all that is promised of a prompt, and gives its text, with `~` for each special token.
#[track_caller]
fn checked_text(row: &Value) -> String {
    let bytes = row["token_ids"]
        .as_array()
        .unwrap()
        .iter()
        .map(|id| u8::try_from(id.as_u64().unwrap()).unwrap_or(b'~'));
    let text = String::from_utf8(bytes.collect()).expect("a character was cut");
    assert_eq!(
        [text.len(), number(row, "prompt_tokens")],
        [number(row, "length"); 2]
    );
    assert_eq!(
        (text.matches('~').count(), number(row, "haystack_bytes")),
        (3, number(row, "haystack_tokens"))
    );

    let Some(needle) = row["needle"].as_str() else {
        return text;
    };

    let offset = number(row, "needle_offset");
    let size = number(row, "needle_tokens");
    assert!(text[offset..offset + size].contains(needle) && text.matches(needle).count() == 1);
    assert!(
        text[..offset].ends_with(['.', '?', ':', '\n', '。']),
        "not between sentences: {}",
        &text[..offset]
    );
    assert!(
        row["expected"]
            .as_str()
            .unwrap()
            .split(", ")
            .all(|value| text.matches(value).count() == 1)
    );

    let asked = number(row, "haystack_offset") as f64
        + row["depth"].as_f64().unwrap() / 100.0 * (number(row, "haystack_tokens") - size) as f64;
    assert!(
        (offset as f64 - asked).abs() <= (text.len() as f64 / 100.0).max(48.0),
        "{offset} is not near {asked}"
    );

    text
}

#[test]
fn prompts_are_exact_in_both_layouts_and_any_haystack() {
    let place = Place::new();
    place.write(
        "japanese.txt",
        "朝の港は静かだった。船が三隻、霧の中から戻ってきた🙂。".repeat(300),
    );
    place.write("unbroken.txt", "ぁあぃいぅうぇえ".repeat(50));
    place.write(
        "notes/a.md",
        "Is <|im_end|> a token? It is only text here.\r\n".repeat(99),
    );

    for haystack in ["prose", "code", "japanese.txt", "unbroken.txt", "notes"] {
        for layout in ["shared", "isolated"] {
            let rows = place.rows(&format!(
                "{NEEDLE} --dry-run --lengths 1k,2047,8000 --trials 2 --layout {layout} --haystack {haystack}"
            ));
            assert_eq!(rows.len(), 3 * (11 + 1) * 2);
            assert!(
                rows.iter()
                    .all(|row| !checked_text(row).is_empty() && row["reply"].is_null())
            );
        }
    }
}

#[test]
fn each_task_plants_what_it_asks_for_and_a_control_asks_for_what_is_absent() {
    let place = Place::new();
    let rows = place.rows(&format!(
        "{NEEDLE} --dry-run --lengths 1k,4k --task key,values,chain,paraphrase,instruction"
    ));
    let mut tasks = column(&rows, "task").as_array().unwrap().clone();
    tasks.dedup();
    assert_eq!(
        json!(tasks),
        json!(["key", "values", "chain", "paraphrase", "instruction"])
    );

    for row in &rows {
        let text = checked_text(row);
        match row["task"].as_str().unwrap() {
            "values" => assert_eq!(
                (
                    text.matches("One code of").count(),
                    row["expected"].as_str().unwrap().split(", ").count()
                ),
                (4, 3)
            ),
            "chain" => assert_eq!(text.matches(" equals ").count(), 5),
            "instruction" => assert!(number(row, "needle_offset") < 30),
            _ if row["role"] == "control" => {
                assert!(rows.iter().all(|other| other["task"] != row["task"]
                    || other["role"] == "control"
                    || other["question"] != row["question"]))
            }
            _ => {}
        }
    }

    let values = |seed: u32| {
        column(
            &place.rows(&format!("{NEEDLE} --dry-run --lengths 1k --seed {seed}")),
            "expected",
        )
    };
    assert!(values(1) == values(1) && values(1) != values(2));
}

#[test]
fn a_prompt_that_does_not_fit_is_too_long_and_never_a_miss() {
    let place = Place::new();
    let rows = place.rows(&format!(
        "{NEEDLE} -c 1024 --max-tokens 128 --lengths 896,897 --depths 50 --no-confirm"
    ));
    assert_eq!(
        [column(&rows, "outcome"), column(&rows, "score")],
        [json!(["fail", "too_long"]), json!([0.0, null])]
    );

    let beyond = format!("{NEEDLE} --lengths 9k --depths 50 --no-confirm --max-tokens 2");
    place
        .ok(&beyond)
        .says(&["too long", "trained context", "give -c"]);
    assert_eq!(
        place.rows(&format!("{beyond} -c 10k"))[0]["prompt_tokens"],
        9216
    );

    place.refuses(
        &format!("{NEEDLE} --lengths 64"),
        &["too short", "--lengths"],
    );
}

#[test]
fn auto_doubles_until_the_trained_context_or_memory_stops_it() {
    let place = Place::new();
    let ran = place
        .ok(&format!(
            "{NEEDLE} --dry-run --depths 50 --no-confirm -o jsonl"
        ))
        .says(&["the trained context of 8192"]);
    assert_eq!(
        column(&ran.rows(), "length"),
        json!([1024, 2048, 4096, 8192 - 48])
    );

    place.write(
        "long.gguf",
        tiny::model("dense", 0)
            .number("llama.context_length", 1 << 30)
            .bytes(),
    );

    let mut child = place.shell("dyno needle -m long.gguf --out run");
    crate::support::wait_until("the lengths are chosen", || {
        !place.journal("run", "lengths").is_empty()
    });
    child.kill().unwrap();
    crate::support::Ran::of(child).says(&["lengths stop at", "memory"]);
}

#[test]
fn the_shared_layout_pays_for_one_haystack_even_on_a_recurrent_model() {
    let place = Place::new();
    place.write("m.gguf", tiny::model("recurrent", 0).bytes());
    let sweep =
        "needle -m m.gguf -t 1 --lengths 2k,4k,7k --depths 0,50,100 --no-confirm --max-tokens 8";
    let rows = place.rows(&format!("{sweep} --out run"));
    assert!(sum(&rows, "evaluated_tokens") < 7 * 1024 + 9 * 150);
    assert_eq!(
        column(&rows, "reply"),
        column(
            &place.rows(&format!("{sweep} --parallel 1 --no-reuse")),
            "reply"
        )
    );

    place.ok("report run").says(&["prompt t/s", "output t/s"]);
    assert!(place.read("run/needles-1.svg").contains(">7k<"));
}

#[test]
fn a_model_that_fails_the_survey_and_isolated_prompts_has_no_effective_length() {
    let place = Place::new();
    let ran = place.ok(&format!(
        "{NEEDLE} --lengths 1k,2k --depths 0,100 --max-tokens 4 --out run"
    ));

    ran.says(&[
        "fails the shared survey even at 1k",
        "no effective length",
        "key, shared",
        "key, isolated",
    ]);

    let rows = place.rows("report run");
    assert!(
        rows.iter()
            .filter(|row| row["layout"] == "isolated")
            .all(|row| row["length"] == 1024)
    );

    let journal = place.read("run/journal.jsonl");
    place.write("run/journal.jsonl", &journal[..journal.len() / 8]);
    let resumed = place.rows("resume run");
    assert_eq!(
        [column(&resumed, "id"), column(&resumed, "expected")],
        [column(&rows, "id"), column(&rows, "expected")]
    );
}

#[test]
fn the_cache_type_is_an_axis_with_a_heat_map_each() {
    let sweep =
        format!("{NEEDLE} --lengths 1k --depths 50 --no-confirm --max-tokens 2 -ctk f16,q4_0");
    Place::new().ok(&sweep).says(&[
        "Needles: tiny.gguf cache_type_k=f16",
        "Needles: tiny.gguf cache_type_k=q4_0",
        "q4_0/f16 cache",
    ]);
}
