//! `dyno kld`.

use serde_json::{Value, json};

use crate::support::logits::Oracle;
use crate::support::{Place, WANTS_YES, column, tiny};

const TEXT: &str = "The river rose in the night, and by morning the lower road was gone. \
    Nobody in the village could remember water so high, or so quiet. They carried the school's books upstairs.";

/// `tiny.gguf` is the base, and `near.gguf` and `far.gguf` are damaged copies of it.
fn with_models(kind: &str) -> Place {
    let place = Place::new();
    let base = tiny::model(kind, 0);
    place.write("tiny.gguf", base.bytes());
    place.write("near.gguf", base.clone().damaged(0.02).bytes());
    place.write("far.gguf", base.damaged(0.1).bytes());
    place.write("text.txt", TEXT);

    let prompts = (0..8).map(|number| format!("{TEXT} Question {number}?"));
    place.pack("work", "[decoding]\nmax_tokens = 40", prompts, WANTS_YES);
    place
}

fn number(row: &Value, field: &str) -> f64 {
    row[field]
        .as_f64()
        .unwrap_or_else(|| panic!("no {field} in {row}"))
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64) {
    assert!(
        (found / expected - 1.0).abs() <= share,
        "{found} is not {expected}"
    );
}

#[test]
fn on_text_the_figures_are_those_of_the_whole_predictions_on_every_kind_of_cache() {
    for kind in tiny::KINDS {
        let place = with_models(kind);
        let row = place
            .rows("kld --base tiny.gguf -m far.gguf --text text.txt --chunk 80")
            .remove(0);

        let mut base = Oracle::of(&place, "tiny.gguf");
        let mut far = Oracle::of(&place, "far.gguf");
        let mut divergence = 0.0;
        let mut surprise = 0.0;
        for chunk in TEXT.as_bytes().chunks_exact(80) {
            for at in 41..80 {
                let q = far.log_probabilities(&chunk[..at]);
                let pairs = base.log_probabilities(&chunk[..at]).into_iter().zip(&q);
                divergence += pairs.map(|(p, q)| p.exp() * (p - q)).sum::<f64>();
                surprise -= q[chunk[at] as usize];
            }
        }

        assert_eq!(row["tokens"], 78, "{kind}");
        assert_near(number(&row, "kld"), divergence / 78.0, 0.02);
        assert_near(number(&row, "ppl"), (surprise / 78.0).exp(), 0.01);

        let alone = place
            .rows("kld -m far.gguf --text text.txt --chunk 80")
            .remove(0);
        assert_eq!(alone["kld"], Value::Null);
        assert_near(number(&alone, "ppl"), number(&row, "ppl"), 1e-6);
    }
}

#[test]
fn shared_prefixes_and_short_batches_give_the_figures_of_separate_readings_on_every_kind_of_cache()
{
    for kind in tiny::KINDS {
        let place = with_models(kind);
        let shared = place.rows("kld --base tiny.gguf -m far.gguf -m tiny.gguf work --out first");
        assert_eq!(column(&shared, "tokens"), json!([320, 320]), "{kind}");
        assert!(
            number(&shared[1], "kld") < 1e-9 && shared[1]["same_top"] == 1.0,
            "{kind}"
        );

        // The reference is the first run's, so only the reading differs. The label makes it another candidate.
        for flags in [
            "--no-reuse --parallel 1",
            "-ub 16 --parallel 3 --cache-layout separate",
        ] {
            let rows = place.rows(&format!("kld --from first -m ./far.gguf {flags}"));
            assert_eq!(rows[0]["reused"], false);
            assert_near(number(&rows[0], "kld"), number(&shared[0], "kld"), 0.02);
        }
    }
}

#[test]
fn the_report_ranks_the_candidates_and_need_names_the_smallest_within_the_bar() {
    let place = with_models("dense");
    let command = "kld --base tiny.gguf -m far.gguf -m near.gguf work --out run";
    place.ok(command).says(&[
        "**near.gguf is closest to the base**",
        "the base's replies to 8 prompts",
        "clearly further",
        "KLD by position",
        "moved most",
    ]);

    let rows = place.rows("report run");
    let [far, near] = [&rows[0], &rows[1]].map(|row| number(row, "kld"));
    let figures = ["kld_median", "kld_p99", "kld_p999"].map(|field| number(&rows[0], field));
    assert!(
        figures.is_sorted()
            && number(&rows[0], "kld_low") < far
            && far < number(&rows[0], "kld_high")
    );
    assert!(number(&rows[0], "noise_floor") < near && 5.0 * near < far);

    let bar = format!("kld<={:.6}", 2.0 * near);
    place
        .ok(&format!("report run --need '{bar}'"))
        .says(&[&format!("The smallest that meets {bar} is near.gguf.")]);
    place
        .dyno("kld --from run -m far.gguf --need 'kld<=0.0000001'")
        .exits(1)
        .says(&["No model meets"]);

    let files = std::fs::read_dir(place.path("run/kld")).unwrap();
    let bytes: u64 = files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    assert!((1..1024).contains(&(bytes / 320)), "{bytes}");
}

#[test]
fn from_adds_a_candidate_without_the_bases_weights_and_leaves_the_first_run_as_it_was() {
    let place = with_models("dense");
    let both = place.rows("kld --base tiny.gguf -m near.gguf -m far.gguf work");
    place.ok("kld --base tiny.gguf -m near.gguf work --out first");
    let journal = place.read("first/journal.jsonl");

    for name in ["tiny.gguf", "near.gguf"] {
        std::fs::remove_file(place.path(name)).unwrap();
    }
    for rest in ["", "--base tiny.gguf work"] {
        let rows = place.rows(&format!("kld --from first -m far.gguf {rest}"));
        assert_eq!(column(&rows, "model"), json!(["far.gguf", "near.gguf"]));
        assert_eq!(column(&rows, "reused"), json!([false, true]));
        assert_eq!(
            column(&rows, "kld"),
            json!([both[1]["kld"], both[0]["kld"]])
        );
    }
    assert_eq!(place.read("first/journal.jsonl"), journal);

    place.refuses(
        "kld --from first -m far.gguf --max-tokens 5",
        &["was not made with --max-tokens 5"],
    );
    place.refuses(
        "kld --from first --base far.gguf",
        &["whose weights are not those of far.gguf"],
    );
    place.refuses("kld --from first", &["name a candidate"]);
}

#[test]
fn a_cache_type_is_a_candidate_of_its_own_and_never_the_bases() {
    let place = with_models("dense");
    let rows = place.rows("kld --base tiny.gguf -ctk f16,q4_0 work --out first");
    assert!(number(&rows[0], "kld") < 1e-9 && number(&rows[1], "kld") > 1e-3);

    // With one value it is no axis, and must still not be taken for the earlier candidate.
    place.ok("kld --base tiny.gguf work --out plain");
    let later = place.rows("kld --from plain -m tiny.gguf -ctk q4_0");
    assert_eq!(later[0]["settings"], json!({"cache_type_k": "q4_0"}));
    assert_eq!(later[0]["kld"], rows[1]["kld"]);
}

#[test]
fn another_vocabulary_and_a_damaged_reference_are_refused_by_name() {
    let place = with_models("dense");
    place.write(
        "other.gguf",
        tiny::model("dense", 0).with_swapped_tokens().bytes(),
    );
    place.refuses(
        "kld --base tiny.gguf -m other.gguf work --out refused",
        &["other.gguf has another vocabulary than the base tiny.gguf"],
    );
    assert!(place.journal("refused", "kld_passage").is_empty());
    place.refuses("kld -m tiny.gguf work", &["--base"]);
    place.refuses(
        "kld -m tiny.gguf --text text.txt",
        &["the text has only", "--chunk"],
    );

    place.ok("kld --base tiny.gguf -m near.gguf work --out first");
    let file = std::fs::read_dir(place.path("first/kld"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    std::fs::write(file.path(), [0; 5000]).unwrap();
    place
        .dyno("kld --from first -m far.gguf")
        .exits(3)
        .says(&["is missing or damaged"]);
}

#[test]
fn a_stopped_run_and_merged_shards_give_the_figures_of_one_whole_run() {
    let place = with_models("dense");
    let command = "kld --base tiny.gguf -m far.gguf work --exact";
    let whole = place.rows(&format!("{command} --out whole"));

    let journal = place.read("whole/journal.jsonl");
    let lines = Vec::from_iter(journal.split_inclusive('\n'));
    for kept in [5, 16, lines.len() - 7] {
        place.write("whole/journal.jsonl", lines[..kept].concat());
        assert!(
            place
                .rows("report whole")
                .iter()
                .all(|row| row["outcome"] == "pending")
        );

        let resumed = place.rows("resume whole");
        assert_eq!(place.journal("whole", "kld_passage").len(), 8);
        assert_eq!(resumed[0]["id"], whole[0]["id"]);
        assert_near(number(&resumed[0], "kld"), number(&whole[0], "kld"), 0.02);
    }

    for shard in 1..=3 {
        place.ok(&format!("{command} --shard {shard}/3 --out shards/{shard}"));
    }
    let merged = place.rows("merge shards --out merged");
    assert_eq!(
        [&merged[0]["outcome"], &merged[0]["tokens"]],
        [&json!("done"), &json!(320)]
    );
    assert_near(number(&merged[0], "kld"), number(&whole[0], "kld"), 0.02);
    assert_eq!(
        place.rows("kld --from merged -m near.gguf")[0]["tokens"],
        320
    );
}

#[test]
fn in_a_plan_it_has_packs_of_its_own_and_diff_finds_a_regression() {
    let place = with_models("dense");
    place.pack("other", "[decoding]\nmax_tokens = 2", ["Hello"], WANTS_YES);
    place.write(
        "plan.toml",
        "[run]\npacks = ['other', 'work']\n[kld]\nbase = 'tiny.gguf'\npacks = ['work']",
    );

    place
        .ok("sweep plan.toml -m tiny.gguf -m near.gguf --out before")
        .says(&["flipped cases", "0 lost, 0 gained"]);
    let rows = place.rows("report before");
    let of_kld = Vec::from_iter(rows.into_iter().filter(|row| row["job"] == "kld"));
    assert_eq!(column(&of_kld, "pack"), json!(["work", "work"]));
    place.ok("report before").says(&[
        "KLD is the mean divergence from tiny.gguf",
        "dyno kld ./work",
    ]);
    place
        .ok("sweep plan.toml -m near.gguf --dry-run")
        .says(&["the reference for work", "reading work"]);

    place.ok("kld --from before -m far.gguf --out after");
    place
        .dyno("diff before after -m near.gguf -m far.gguf --fail-on-regression")
        .exits(1)
        .says(&["worse"]);
    place
        .ok("diff before before --fail-on-regression")
        .says(&["no clear difference"]);
}

#[test]
fn with_no_pack_the_base_answers_the_built_in_prompts_and_its_thinking_is_read_too() {
    let place = with_models("dense");
    let command = "kld --base tiny.gguf -m near.gguf --limit 5";
    let plain = place.rows(command).remove(0);
    assert_eq!(plain["tokens"], 500);
    assert_eq!(plain["kld_by_tier"].as_object().unwrap().len(), 5);

    let thinking = place
        .rows(&format!("{command} --var enable_thinking=true"))
        .remove(0);
    assert!(number(&thinking, "tokens") >= 1500.0, "{thinking}");
}

#[test]
fn one_name_can_stand_for_several_quantizations() {
    let place = with_models("dense");
    for (from, to) in [
        ("near.gguf", "m/m-Q8_0.gguf"),
        ("far.gguf", "m/m-Q4_0.gguf"),
    ] {
        place.write(to, std::fs::read(place.path(from)).unwrap());
    }

    for name in ["m:all", "m:q4_0,q8_0"] {
        let rows = place.rows(&format!("kld --base tiny.gguf -m {name} work --limit 2"));
        assert_eq!(column(&rows, "model"), json!(["m:q4_0", "m:q8_0"]));
    }
}

#[test]
fn figures_on_other_replies_are_neither_set_side_by_side_nor_compared() {
    let place = with_models("dense");
    place.ok("kld --base tiny.gguf -m near.gguf work --max-tokens 5 --out short");
    place.ok("kld --base tiny.gguf -m near.gguf -m far.gguf work --out usual");
    place.ok("kld --base tiny.gguf -m far.gguf work --max-tokens 7 --out other");

    place.dyno("report short other --need 'kld<=0.1'").exits(1);
    place.ok("report short usual --need 'kld<=0.1'");
    place
        .ok("diff short usual")
        .says(&["not comparable: other prompts, replies or text"]);
}
