//! The sampling and the limits that apply when nobody sets them.

use serde_json::{Value, json};

use crate::support::{Place, WANTS_YES, column, tiny};

fn with_pack() -> Place {
    let place = Place::new();
    place.pack("p", "", ["first"], WANTS_YES);
    place
}

fn shaping(row: &Value) -> Value {
    ["temperature", "top_p", "top_k"]
        .into_iter()
        .map(|key| row["sampling"][key].clone())
        .collect()
}

#[test]
fn a_model_that_thinks_gets_its_makers_sampling_and_the_rest_stay_greedy() {
    let place = with_pack();
    let makers = tiny::model("dense", 0)
        .raw("general.sampling.temp", 6, &0.9f32.to_le_bytes())
        .raw("general.sampling.top_k", 5, &20i32.to_le_bytes());
    place.write("makers.gguf", makers.bytes());

    let rows =
        place.rows("run p -m tiny.gguf -m makers.gguf --effort off,8 --max-tokens 4 --out run");
    let used: Value = rows.iter().map(shaping).collect();
    assert_eq!(
        used,
        json!([
            [0.0, 0.95, 40],
            [0.6, 0.95, 40],
            [0.0, 0.95, 40],
            [0.9, 0.95, 20]
        ])
    );
    place.ok("report run").says(&[
        "makers.gguf, p: greedy.",
        "makers.gguf, p: temperature 0.9, top_k 20",
    ]);

    let asked = place.rows("run p -m makers.gguf --effort 8 --max-tokens 4 --temp 0.2");
    assert_eq!(shaping(&asked[0]), json!([0.2, 0.95, 20]));

    let needles = |effort: &str| {
        shaping(
            &place.rows(&format!(
                "needle -m makers.gguf --lengths 1k --depths 0 --no-confirm --effort {effort}"
            ))[0],
        )
    };
    assert_eq!(
        [needles("off"), needles("8")],
        [json!([0.0, 0.95, 40]), json!([0.9, 0.95, 20])]
    );
}

#[test]
fn only_the_packs_that_measure_sampling_set_it() {
    let place = Place::new();
    place.write(
        "models.toml",
        "[models.warm]\nsource = 'tiny.gguf'\nsampling = { temperature = 1.5 }\n",
    );
    place.write("t.csv", "question,answer\nq,a\n");
    place.ok("pack new fresh");
    place.ok("pack import t.csv --out imported");
    let rows = place.rows("run starter reasoning fresh imported -m warm --max-tokens 1");
    assert!(rows.iter().all(|row| row["sampling"]["temperature"] == 1.5));

    let packs = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/packs"))
        .unwrap()
        .flatten();
    let sets_it = |pack: &std::fs::DirEntry| {
        std::fs::read_to_string(pack.path().join("pack.toml"))
            .is_ok_and(|text| text.contains("temperature"))
    };
    let mut names: Vec<_> = packs.filter(sets_it).map(|pack| pack.file_name()).collect();
    names.sort();
    assert_eq!(names, ["story", "tooling"]);
}

#[test]
fn a_penalty_keeps_recent_tokens_from_coming_again() {
    let place = with_pack();
    let repeats = |flags: &str| {
        let rows = place.rows(&format!(
            "run p -m tiny.gguf --max-tokens 40 --ignore-eos {flags}"
        ));
        let reply = rows[0]["reply"].as_str().unwrap();
        reply.chars().count()
            - reply
                .chars()
                .collect::<std::collections::HashSet<_>>()
                .len()
    };

    assert!(
        repeats("--presence-penalty 10 --frequency-penalty 10 --repeat-penalty 10")
            < repeats("") / 2
    );
}

#[test]
fn a_reply_has_4096_tokens_unless_it_is_stuck_in_a_loop() {
    let place = with_pack();
    // A negative penalty makes the model repeat its last token.
    let stuck = "run p -m tiny.gguf --repeat-last-n 1 --frequency-penalty -10 --presence-penalty -10 --repeat-penalty 0.01";
    let rows = place.rows(&format!("{stuck} --out run"));
    assert_eq!(
        json!([
            rows[0]["cause"],
            rows[0]["finish"],
            rows[0]["sampling"]["max_tokens"]
        ]),
        json!(["loop", "loop", 4096])
    );
    assert!(rows[0]["output_tokens"].as_u64().unwrap() < 1000);

    place
        .ok("report run")
        .says(&["1 in a loop", "100% cut off"]);

    for flag in ["--ignore-eos", "--keep-loops"] {
        let rows = place.rows(&format!("{stuck} --max-tokens 1200 {flag}"));
        assert_eq!(
            [column(&rows, "finish"), column(&rows, "output_tokens")],
            [json!(["length"]), json!([1200])]
        );
    }
}

#[test]
fn a_budget_runs_in_a_context_that_is_smaller_than_the_default_limit() {
    let rows = with_pack().rows("run p -m tiny.gguf --effort 16 -c 700");
    assert_eq!(rows[0]["thinking_tokens"], 16);
}

#[test]
fn models_toml_can_name_the_marks_around_thinking() {
    let place = with_pack();
    place.write("t.jinja", "{{ messages[0].content }} ((");
    let entry = "source = 'tiny.gguf'\ntemplate = 't.jinja'\nthinking_marks = { open = '((', close = '))' }";
    place.write("models.toml", format!("[models.odd]\n{entry}\n"));
    let rows = place.rows("run p -m odd --effort 5 --max-tokens 3");
    assert_eq!(
        [
            column(&rows, "thinking_tokens"),
            column(&rows, "output_tokens")
        ],
        [json!([5]), json!([8])]
    );

    place.replies([("c000", "((no?)) yes")]);
    assert_eq!(
        place.rows("score p replies.jsonl --name odd")[0]["outcome"],
        "pass"
    );
}
