//! Real prompts, and speculative decoding on every kind of cache.

use serde_json::{Value, json};

use crate::support::{Place, WANTS_YES, column, sum, tiny};

const PROMPTS: [&str; 3] = [
    "One?",
    "abcabcabc abcabcabc abcabcabc",
    "Three, at some more length?",
];

/// `near.gguf` often agrees with `model.gguf`, and not always.
fn with_draft(kind: &str) -> Place {
    let place = Place::new();
    place.write("model.gguf", tiny::model(kind, 0).bytes());
    place.write("near.gguf", tiny::model(kind, 0).damaged(0.05).bytes());
    place.pack("p", "[decoding]\nmax_tokens = 90", PROMPTS, WANTS_YES);
    place
}

fn replies(place: &Place, flags: &str) -> Vec<Value> {
    place.rows(&format!(
        "run p -m model.gguf -t 1 -fa off -ctk f32 -ctv f32 --ignore-eos {flags}"
    ))
}

#[test]
fn a_draft_that_is_often_wrong_changes_no_reply_on_any_kind_of_cache() {
    for kind in tiny::KINDS {
        let place = with_draft(kind);
        for sampling in ["--temp 0", "--temp 0.7"] {
            let plain = replies(&place, sampling);
            for drafting in ["", "--spec-draft-n-max 7 --parallel 2"] {
                let drafted = replies(&place, &format!("{sampling} -md near.gguf {drafting}"));
                assert_eq!(
                    column(&drafted, "reply"),
                    column(&plain, "reply"),
                    "{kind} {sampling} {drafting}"
                );

                let accepted = sum(&drafted, "accepted_tokens");
                assert!(
                    0 < accepted && accepted < sum(&drafted, "draft_tokens"),
                    "{kind}: {accepted}"
                );
            }
        }
    }
}

#[test]
fn a_models_own_head_drafts_and_one_that_has_none_is_refused() {
    let place = with_draft("mtp");
    let drafted = replies(&place, "--spec-type draft-mtp");
    assert_eq!(
        column(&drafted, "reply"),
        column(&replies(&place, ""), "reply")
    );
    assert!(sum(&drafted, "draft_tokens") > 200);

    place.refuses(
        "run p -m tiny.gguf --spec-type draft-mtp",
        &["no MTP head", "-md"],
    );
}

#[test]
fn a_head_in_a_file_of_its_own_is_found_beside_the_model() {
    let place = with_draft("mtp");
    place.write(
        "model.gguf",
        tiny::model("mtp", 0).without_tensors("blk.3.").bytes(),
    );
    place.refuses(
        "run p -m model.gguf --spec-type draft-mtp",
        &["no MTP head"],
    );

    place.write("mtp-model.gguf", tiny::model("mtp", 0).bytes());
    let drafted = replies(&place, "--spec-type draft-mtp");
    assert_eq!(
        column(&drafted, "reply"),
        column(&replies(&place, ""), "reply")
    );
    assert!(sum(&drafted, "draft_tokens") > 200);
}

#[test]
fn each_ngram_method_changes_no_reply_where_the_cache_cannot_be_rewound() {
    let place = with_draft("hybrid");
    let plain = replies(&place, "--max-tokens 300");
    for method in ["simple", "map-k", "map-k4v", "mod", "cache"] {
        let drafted = replies(
            &place,
            &format!("--max-tokens 300 --spec-type ngram-{method} --spec-draft-n-max 6"),
        );
        assert_eq!(
            column(&drafted, "reply"),
            column(&plain, "reply"),
            "{method}"
        );
    }
}

#[test]
fn a_draft_with_another_vocabulary_is_refused_before_any_weights_load() {
    let place = with_draft("dense");
    place.write(
        "other.gguf",
        tiny::model("dense", 0).with_swapped_tokens().bytes(),
    );
    place.refuses(
        "speed -m model.gguf -md other.gguf --out run",
        &["other.gguf has another vocabulary"],
    );
    assert!(!place.path("run").exists());
}

#[test]
fn the_built_in_prompts_are_timed_by_kind_of_work() {
    let place = Place::new();
    let rows = place.rows("speed -m tiny.gguf --prompts -n 12 --out run");
    assert_eq!(
        column(&rows, "kind"),
        json!(["all", "code", "editing", "json", "prose", "reasoning"])
    );
    assert_eq!(
        column(&rows, "output_tokens"),
        json!([120, 24, 24, 24, 24, 24])
    );

    let figure = |field: &str| rows[0][field].as_f64().unwrap();
    assert!(0.0 < figure("ttft_ms") && figure("ttft_ms") <= figure("ttft_p95_ms"));
    assert!(
        figure("ttft_ms") < 1000.0 * figure("answer_s") && figure("p95_ts") <= figure("median_ts")
    );

    place
        .ok("report run")
        .says(&["Speed on real prompts", "10 of 10 cut off"]);
    assert_eq!(place.rows("resume run"), rows);
    place.ok("diff run run").says(&["real prompts"]);
}

#[test]
fn drafting_is_set_against_none_on_the_same_prompts() {
    let place = with_draft("dense");
    let command = "speed -m model.gguf --prompts p -fa off -ctk f32 -ctv f32 -md near.gguf --spec-draft-n-max 2,4";
    let rows = place.rows(&format!("{command} --out run"));

    assert_eq!(
        column(&rows, "spec_type"),
        json!(["none", "draft-simple", "draft-simple"])
    );
    assert_eq!(column(&rows, "spec_draft_n_max"), json!([null, 2, 4]));
    assert_eq!(column(&rows, "changed_replies"), json!([null, 0, 0]));

    let figure = |field: &str| rows[1][field].as_f64().unwrap();
    assert!(
        figure("speedup_low") <= figure("speedup") && figure("speedup") <= figure("speedup_high")
    );
    assert!(
        figure("extra_bytes") > 500_000.0
            && figure("draft_tokens") < rows[2]["draft_tokens"].as_f64().unwrap()
    );

    place
        .ok("report run")
        .says(&["times as fast as with no drafts", "greedy replies changed"]);
    place
        .ok(&format!("{command} --dry-run"))
        .says(&["real prompts"]);
}

#[test]
fn tune_tries_each_method_and_then_the_lengths_of_the_best() {
    let place = with_draft("mtp");
    let rows = place.rows("speed -m model.gguf --prompts p -n 8 --tune --out run");

    let methods = Vec::from_iter(rows.iter().filter_map(|row| row["spec_type"].as_str()));
    assert_eq!(
        methods[..4],
        ["none", "draft-mtp", "ngram-simple", "ngram-mod"]
    );
    assert!(
        rows[4..]
            .iter()
            .filter(|row| row["spec_draft_n_max"].is_number())
            .count()
            >= 3
    );
    place.ok("report run").says(&["spec_type = "]);
}

#[test]
fn the_command_of_a_choice_drafts_as_the_winner_did() {
    let place = with_draft("dense");
    place.write("models.toml", "[models.paired]\nsource = 'model.gguf'\nengine = { model_draft = 'near.gguf', spec_draft_n_max = 5 }");

    let ran = place.ok("choose p -m paired --max-tokens 4 -p 8 -n 4 -r 1");
    ran.says(&["draft-simple -md /", "/near.gguf --spec-draft-n-max 5"]);
}

#[test]
fn a_token_reads_the_active_experts_and_the_cache_at_its_depth() {
    let place = Place::new();
    place.write("moe.gguf", tiny::model("moe", 0).bytes());
    let rows = place.rows("speed -m moe.gguf -p 8 -n 2 -d 0,1000 -r 1");

    // Four layers of attention, a router, two of four experts and two norms; then the last norm and the output.
    let weights = 4 * (4 * (4 * 64 * 64 + 64 * 4 + 2 * 3 * 64 * 64 + 2 * 64) + 64 + 64 * 262);
    let cell = 4 * 2 * 64 * 2;
    assert_eq!(
        column(&rows, "bytes_per_token"),
        json!([null, weights + cell, null, weights + 1001 * cell])
    );

    let figure = |field: &str| rows[1][field].as_f64().unwrap();
    assert!(
        (figure("bandwidth_gbs") * 1e9 / figure("avg_ts") / figure("bytes_per_token") - 1.0).abs()
            < 1e-6
    );
}

#[test]
fn a_bundle_has_the_draft_that_its_plan_names() {
    let place = with_draft("dense");
    place.write(
        "plan.toml",
        "models = ['model.gguf']\n[run]\npacks = ['p']\nmodel_draft = 'near.gguf'",
    );
    place.ok("bundle plan.toml --out bundle");
    std::fs::remove_file(place.path("near.gguf")).unwrap();

    let rows = crate::support::Ran::of(place.shell("bundle/run -o jsonl"))
        .exits(0)
        .rows();
    assert!(sum(&rows, "draft_tokens") > 0);
}
