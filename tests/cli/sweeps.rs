//! Plans, and what a run leaves behind.

use serde_json::{Value, json};

use crate::support::{Place, WANTS_YES, column};

const PLAN: &str = "models = ['../tiny.gguf']\nthreads = 1\n[speed]\nn_prompt = 8\nn-gen = [2]\nrepetitions = 2\n\
    [needle]\nlengths = ['1k']\ndepths = [50]\nno_confirm = true\n[run]\npacks = ['./p']\nmax_tokens = 4\n";

#[test]
fn a_plan_runs_each_job_and_its_folder_can_be_moved_and_reported() {
    let place = Place::new();
    place.write("plans/sweep.toml", PLAN);
    place.pack("plans/p", "", ["a", "b"], WANTS_YES);
    place.write("plans/p/pack.toml", "format = 1\nname = 'p'\n");

    let ran = place.ok("sweep plans/sweep.toml --out run -o jsonl");
    let rows = ran.rows();
    assert_eq!(
        column(&rows, "job"),
        json!(["speed", "speed", "needle", "case", "case"])
    );
    assert!(rows.iter().all(|row| row["id"].is_string()
        && row["axes"].is_object()
        && row["model"] == "../tiny.gguf"));
    assert_eq!(ran.err.lines().last(), Some("Results: run"));

    let results = place.read("run/RESULTS.md");
    assert!(
        ["## Speed", "## Needles", "## Pack: p", "(needles-1.svg)"]
            .iter()
            .all(|part| results.contains(part)),
        "{results}"
    );
    assert!(!results.contains(place.path("").to_str().unwrap()));

    std::fs::rename(place.path("run"), place.path("moved")).unwrap();
    std::fs::remove_dir_all(place.path("plans")).unwrap();
    assert_eq!(place.rows("report moved"), rows);
    assert_eq!(place.rows("resume moved"), rows);
    assert_eq!(
        serde_json::from_str::<Value>(&place.ok("report moved -o json").out).unwrap(),
        json!(rows)
    );
}

#[test]
fn a_flag_overrides_the_plan_the_plan_the_pack_and_the_pack_models_toml() {
    let place = Place::new();
    place.write(
        "models.toml",
        "[models.m]\nsource = 'tiny.gguf'\nsampling = { max_tokens = 2, top_k = 2, top_p = 0.2, min_p = 0.2 }\n",
    );

    place.pack(
        "p",
        "[decoding]\nmax_tokens = 3\ntop_k = 3\ntop_p = 0.3\n",
        ["a"],
        WANTS_YES,
    );

    place.write(
        "sweep.toml",
        "models = ['m']\n[run]\npacks = ['p']\nmax_tokens = 4\ntop_k = 4\n",
    );

    let sampling = &place.rows("sweep --max-tokens 5")[0]["sampling"];
    assert_eq!(
        json!([
            sampling["max_tokens"],
            sampling["top_k"],
            sampling["top_p"],
            sampling["min_p"]
        ]),
        json!([5, 4, 0.3, 0.2])
    );
}

#[test]
fn a_mistake_in_a_plan_is_named_with_its_line_before_any_model_is_looked_for() {
    let place = Place::new();
    for (plan, parts) in [
        (
            "[speed]\n\nn_dept = [0]\n",
            ["sweep.toml:3:", "did you mean `n_depth`?"],
        ),
        (
            "[needle]\nlengths = ['1q']\n",
            ["sweep.toml:2:", "`1q` is not a whole number"],
        ),
        ("[sped]\n", ["sweep.toml:1:", "`speed`"]),
        ("models = [“a”]\n", ["sweep.toml:1:", "straight quotes"]),
        ("[run]\n", ["sweep.toml:1:", "`packs` is missing"]),
    ] {
        place.write("sweep.toml", plan);
        place.refuses("sweep -m absent.gguf", &parts);
    }

    assert!(!place.path("runs").exists());
}

#[test]
fn a_dry_run_gives_the_work_and_memory_of_each_job_and_writes_nothing() {
    let place = Place::new();
    place.ok("sweep -m tiny.gguf --dry-run").says(&[
        "pp512",
        "key, isolated",
        "starter",
        "MiB of",
        "| yes",
    ]);

    // 4 layers of 64 values in K and in V, at 2 bytes each.
    let rows = place.rows("speed -m tiny.gguf -p 1024 -n 0 -c 0,1000000000 --dry-run");
    assert_eq!(
        (rows[0]["cache_bytes"].as_u64(), column(&rows, "fits")),
        (Some(1024 * 4 * 64 * 2 * 2), json!([true, false]))
    );
    assert!(!place.path("runs").exists());
}

#[test]
fn doctor_lists_devices_features_and_what_is_missing() {
    Place::new().ok("doctor").says(&[
        "| CPU",
        "CPU features",
        "GiB",
        "dyno model pull smollm2-135m",
    ]);
}
