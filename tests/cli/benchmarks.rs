//! Benchmarks in their published layouts. The questions here are made up.

use std::collections::HashSet;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::server::{Server, chat_reply, response};
use crate::support::{Place, column};

fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

fn sums(numbers: std::ops::Range<u32>) -> String {
    lines(numbers.map(|n| {
        let answer = format!(
            "It is {n}+1,000=<<{n}+1000={0}>>{0}.\n#### 1,{n:03}",
            n + 1000
        );
        json!({"question": format!("What is {n} plus a thousand?"), "answer": answer})
    }))
}

fn subjects(each: usize, set: &str) -> String {
    let question = |subject: &str, n: usize| json!({"question": format!("{set} {subject} {n}?"), "subject": subject, "choices": ["w", "x", "y", "z"], "answer": n % 4});
    let art = (0..3 * each).map(|n| question("art", n));
    lines(art.chain((0..each).map(|n| question("law", n))))
}

fn messages(place: &Place, pack: &str, case: &str) -> Vec<Value> {
    let shown = place.rows(&format!("prompt --pack {pack} --case {case}"));
    shown[0]["messages"].as_array().unwrap().clone()
}

#[test]
fn each_published_layout_is_recognized_credited_frozen_and_scored() {
    let arc_choices = json!([{"text": "ice", "label": "1"}, {"text": "steam", "label": "2"}]);
    let layouts = [
        (
            "GSM8K",
            "test.jsonl",
            sums(7..8),
            "case-001",
            "So 1007 in all.",
            "1000",
        ),
        (
            "MATH-500",
            "test.jsonl",
            lines([
                json!({"problem": "Halve 1.", "solution": "s", "answer": "\\frac{1}{2}", "subject": "Algebra", "level": 1, "unique_id": "test/algebra/1.json"}),
            ]),
            "test/algebra/1.json",
            "\\boxed{0.5}",
            "\\boxed{2}",
        ),
        (
            "AIME",
            "data.jsonl",
            lines([
                json!({"ID": "2024-I-1", "Problem": "Find n.", "Solution": "s", "Answer": "073"}),
            ]),
            "2024-I-1",
            "\\boxed{73}",
            "\\boxed{37}",
        ),
        (
            "MMLU",
            "test.jsonl",
            subjects(1, "test"),
            "case-002",
            "Answer: B",
            "Answer: A",
        ),
        (
            "MMLU",
            "anatomy_test.csv",
            "Which bone?,ulna,femur,rib,skull,B\nWhich joint?,hip,knee,toe,jaw,D\n".into(),
            "case-001",
            "B",
            "D",
        ),
        (
            "MMLU-Pro",
            "test.jsonl",
            lines([
                json!({"question_id": 70, "question": "Which?", "options": ["p", "q", "r", "N/A"], "answer": "C", "answer_index": 2, "cot_content": "", "category": "law", "src": "x"}),
            ]),
            "70",
            "The answer is (C).",
            "The answer is (A).",
        ),
        (
            "ARC",
            "test.jsonl",
            lines([
                json!({"id": "M_1", "question": "Which is hot?", "choices": {"text": ["ice", "steam"], "label": ["1", "2"]}, "answerKey": "2"}),
            ]),
            "M_1",
            "B",
            "A",
        ),
        (
            "ARC",
            "test.jsonl",
            lines([
                json!({"id": "M_1", "question": {"stem": "Which is cold?", "choices": arc_choices}, "answerKey": "1"}),
            ]),
            "M_1",
            "A",
            "B",
        ),
        (
            "HellaSwag",
            "val.jsonl",
            lines([
                json!({"ind": 4, "activity_label": "Baking", "ctx_a": "[header] Bake [title] Heat it.", "ctx_b": "then", "ctx": "", "endings": ["[step] sing.", "wait."], "split": "val", "split_type": "indomain", "label": 1}),
            ]),
            "case-001",
            "B",
            "A",
        ),
        (
            "IFEval",
            "input_data.jsonl",
            lines([
                json!({"key": 5, "prompt": "No commas.", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{"num_words": null}]}),
            ]),
            "5",
            "Fine then",
            "Fine, then",
        ),
    ];

    for (title, file, text, case, right, wrong) in layouts {
        let place = Place::new();
        place.write(file, text);
        place
            .ok(&format!("pack import {file} --out b"))
            .says(&[&format!("read as {title},")]);

        let rows = place.score(&format!("b --case {case}"), [(case, right), (case, wrong)]);
        assert_eq!(column(&rows, "outcome"), json!(["pass", "fail"]), "{title}");
        assert!(place.read("b/PACK.md").contains("## Source"));
        assert!(!place.read("b/pack.toml").contains("max_tokens"));
        place.ok("pack check b");

        place.write("b/PACK.md", "edited");
        place.refuses("pack check b", &["frozen"]);
    }
}

#[test]
fn a_table_of_ones_own_is_not_taken_for_a_benchmark() {
    let place = Place::new();
    place.write("claimed.csv", "id,problem,answer\n1,Add 2 and 2,4\n");
    place.write("sums.jsonl", sums(0..2));

    place.ok("pack import claimed.csv --out a");
    place.ok("pack import sums.jsonl --out b --recipe none");
    place.ok("pack import sums.jsonl --out c --prompt 'Q: {{ question }}'");
    for pack in ["a", "b", "c"] {
        assert!(!place.path(pack).join("pack.lock").exists(), "{pack}");
    }

    place.refuses(
        "pack import claimed.csv --out d --recipe gsm9k",
        &["did you mean `gsm8k`"],
    );
    place.refuses(
        "pack import claimed.csv --out d --recipe gpqa",
        &["no column `question`"],
    );
    place
        .ok("pack list")
        .says(&["hellaswag", "hf:datasets/openai/gsm8k/"]);
}

#[test]
fn options_that_are_published_with_the_right_one_first_are_shuffled_alike_each_time() {
    let place = Place::new();
    let header = "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3,Record ID\n";
    let rows = (0..40).map(|n| format!("Why {n}?,right,no,never,hardly,r{n}\n"));
    place.write("gpqa.csv", header.to_owned() + &String::from_iter(rows));
    place.ok("pack import gpqa.csv --out a");
    place.ok("pack import gpqa.csv --out b");

    let mut letters = HashSet::new();
    for n in 0..40 {
        let prompt = place.read(&format!("a/cases/r{n}.md"));
        let line = prompt
            .lines()
            .find(|line| line.ends_with(". right"))
            .unwrap();
        let value = format!("value = \"{}\"", &line[..1]);
        assert!(place.read(&format!("a/checks/r{n}.toml")).contains(&value));
        assert_eq!(prompt, place.read(&format!("b/cases/r{n}.md")));
        letters.insert(value);
    }
    assert_eq!(letters.len(), 4);
}

#[test]
fn a_users_recipe_works_and_its_mistakes_are_placed() {
    let place = Place::new();
    let recipe = "title = 'Capitals'\n[[layout]]\ncolumns = ['Land', 'City']\n[case]\nprompt = 'Capital of {{ land }}?'\n\
                  [[case.check]]\nkind = 'label'\nvalue = '{{ city }}'\n";
    place.write("t.csv", "Land,City\nPeru,Lima\n");
    place.write("r.toml", recipe);
    place
        .ok("pack import t.csv --recipe r.toml --out p")
        .says(&["Capital of Peru?"]);
    assert_eq!(
        place.score("p", [("case-001", "Lima")])[0]["outcome"],
        "pass"
    );

    let import = "pack import t.csv --recipe r.toml --out q";
    place.write("r.toml", recipe.replace("prompt", "promt"));
    place.refuses(import, &["r.toml:5", "did you mean `prompt`"]);
    place.write("r.toml", recipe.replace("{{ city }}", "{{ town }}"));
    place.refuses(import, &["t.csv:2", "`town` has no value", "r.toml:"]);
}

#[test]
fn shots_come_from_the_cases_own_tier_and_are_never_cases() {
    let place = Place::new();
    place.write("test.jsonl", subjects(2, "test"));
    place.write("dev.jsonl", subjects(2, "dev"));
    place.ok("pack import test.jsonl --out p --shots 2 --shots-from dev.jsonl");

    let shown = messages(&place, "p", "case-008");
    let texts = Vec::from_iter(
        shown
            .iter()
            .map(|message| message["content"].as_str().unwrap()),
    );
    assert!(texts[0].starts_with("dev law 0?") && texts[4].starts_with("test law 1?"));
    assert_eq!([texts[1], texts[3]], ["Answer: A", "Answer: B"]);

    place.refuses(
        "pack import test.jsonl --out q --shots 2 --shots-from test.jsonl",
        &["0 questions that the pack does not ask"],
    );

    place.write("sums.jsonl", sums(0..9));
    place
        .ok("pack import sums.jsonl --out s --shots 5")
        .says(&["4 cases", "last 5 rows"]);
    assert_eq!(
        messages(&place, "s", "case-001")[1]["content"],
        "It is 4+1,000=1004.\nAnswer: 1,004"
    );

    let rows = place.rows("run s -m tiny.gguf -c 4096 --max-tokens 1");
    let evaluated = crate::support::sum(&rows, "evaluated_tokens");
    assert!(evaluated < 2 * rows[0]["prompt_tokens"].as_u64().unwrap());
}

#[test]
fn a_sample_has_each_tiers_share_and_a_larger_one_keeps_it() {
    let place = Place::new();
    place.write("test.jsonl", subjects(25, "test"));
    place.ok("pack import test.jsonl --out p");
    let server = Server::start(|_, _| chat_reply("A", 1));

    let sample = |limit: usize| {
        place.rows(&format!(
            "run p -m {}/v1#m --limit {limit} --out r{limit}",
            server.url
        ))
    };
    let small = sample(20);
    let large = sample(40);
    assert_eq!(small.iter().filter(|row| row["tier"] == "law").count(), 5);
    assert!(
        small
            .iter()
            .all(|row| large.iter().any(|own| own["case"] == row["case"]))
    );
    place.ok("report r20").says(&["sample"]);
}

#[test]
fn a_score_is_set_against_a_published_one_with_the_runs_own_evidence() {
    let place = Place::new();
    place.write("sums.jsonl", sums(0..30));
    place.ok("pack import sums.jsonl --out p");
    let server = Server::start(|_, _| {
        let choice = json!({"message": {"content": "Let me see"}, "finish_reason": "length"});
        response(200, "", json!({"choices": [choice]}).to_string())
    });

    let run = format!("run p -m {}/v1#m", server.url);
    let low = place.dyno(&format!("{run} --expect 0.8")).exits(1);
    low.says(&[
        "clearly below the expected 80%",
        "cut off before their answer",
    ]);
    place
        .ok(&format!("{run} --expect 0.05"))
        .says(&["consistent with"]);
}

#[test]
fn a_data_sets_file_is_downloaded_verified_and_then_found_offline() {
    let file = sums(0..3);
    let hash = format!("{:x}", Sha256::digest(&file));
    let entry = |path: &str| json!({"type": "file", "path": path, "size": file.len(), "lfs": {"oid": hash}});
    let listing = json!([entry("main/test.jsonl"), entry("main/bad.jsonl")]).to_string();
    let server = Server::start(move |request, _| match request.path.as_str() {
        "/api/datasets/o/r/revision/main" => {
            response(200, "", json!({"sha": "1".repeat(40)}).to_string())
        }
        "/api/datasets/o/r/tree/main?recursive=true" => response(200, "", &listing),
        "/datasets/o/r/resolve/main/main/test.jsonl" => response(200, "", &file),
        "/datasets/o/r/resolve/main/main/bad.jsonl" => {
            response(200, "", file.replace("plus", "less"))
        }
        _ => response(404, "", "no"),
    });
    let mut place = Place::new();
    place.environment = vec![("HF_ENDPOINT", server.url.clone())];

    let import = "pack import hf:datasets/o/r/main";
    place.refuses(&format!("{import}/bad.jsonl --out p"), &["checksum"]);
    place.refuses(
        &format!("{import}/tset.jsonl --out p"),
        &["did you mean `main/test.jsonl`"],
    );
    place
        .ok(&format!("{import}/test.jsonl --out p"))
        .says(&["3 cases", "GSM8K"]);

    let requests = server.requests().len();
    place.ok(&format!("{import}/test.jsonl --out q --offline"));
    assert_eq!(server.requests().len(), requests);
}
