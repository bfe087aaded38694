//! Shards, merging, job scripts and bundles.

use serde_json::Value;

use crate::support::{Place, Ran, WANTS_YES};

const PLAN: &str = "models = ['tiny.gguf', 'other.gguf']\nparallel = 1\nno_reuse = true\nmax_tokens = 4\n[needle]\nlengths = [1024]\ndepths = [50]\nno_confirm = true\n[run]\npacks = ['p']\ntrials = 2\ntemperature = 0.8\n";

fn place() -> Place {
    let place = Place::new();
    place.write(
        "other.gguf",
        crate::support::tiny::model("dense", 1).bytes(),
    );

    place.pack(
        "p",
        "",
        (0..7).map(|case| format!("Question {case}")),
        WANTS_YES,
    );

    place.write("plan.toml", PLAN);
    place
}

fn timeless(mut rows: Vec<Value>) -> Vec<Value> {
    rows.iter_mut()
        .for_each(|row| row["latency_ms"] = Value::Null);
    rows
}

#[test]
fn merged_shards_equal_the_whole_run_in_reference_mode() {
    let place = place();
    let whole = timeless(place.rows("sweep plan.toml"));
    let shards: Vec<_> = (1..=5)
        .map(|index| {
            place.rows(&format!(
                "sweep plan.toml --shard {index}/5 --out all/{index}"
            ))
        })
        .collect();

    assert_eq!(shards.iter().map(Vec::len).sum::<usize>(), whole.len());
    assert!(
        shards
            .iter()
            .filter(|rows| rows.iter().any(|row| row["model"] != rows[0]["model"]))
            .count()
            <= 1
    );
    assert_eq!(timeless(place.rows("merge all --out merged")), whole);
    assert_eq!(timeless(place.rows("resume merged")), whole);

    place.ok("report all/2").says(&["This run is shard 2/5"]);
}

#[test]
fn merge_names_what_is_missing_repeated_or_mismatched() {
    let place = place();
    let shard = |index: u32, out: &str, flags: &str| {
        place.ok(&format!(
            "run p -m tiny.gguf --max-tokens 1 --shard {index}/4 --out {out} {flags}"
        ))
    };
    shard(1, "a", "");
    shard(3, "c", "");
    shard(2, "seeded", "--seed 5");
    place.refuses("merge a c", &["missing: shards 2/4, 4/4"]);
    place.refuses("merge a a", &["both shard 1/4"]);
    place.refuses("merge a seeded", &["differ in their plan"]);
    std::fs::copy(place.path("other.gguf"), place.path("tiny.gguf")).unwrap();
    shard(2, "b", "");
    place.refuses("merge a b", &["the weights of tiny.gguf"]);
    place.refuses("run p --shard 0/4", &["I from 1 to N"]);

    assert!(!place.path("runs").exists());
}

#[test]
fn the_job_scripts_run_their_shard_resume_it_and_merge() {
    let place = place();
    place.ok("submit slurm plan.toml --dry-run --out \"it's here\"");
    let script = |line: &str| {
        Ran::of(place.shell(&format!(
            "cd / && {line} sh \"$HOME/it's here/{}.sh\"",
            if line.is_empty() { "merge" } else { "task" }
        )))
    };

    script("SLURM_ARRAY_TASK_ID=1").exits(0);
    script("").exits(2).says(&["missing: shard 2/2"]);
    script("SLURM_ARRAY_TASK_ID=2").exits(0);
    script("SLURM_ARRAY_TASK_ID=2").exits(0);
    script("").exits(0).says(&["tiny.gguf", "other.gguf"]);
    assert_eq!(place.journal("it's here/shard-2", "resumed").len(), 1);
}

#[test]
fn a_task_asks_for_its_cores_and_memory_unless_the_user_does() {
    let place = place();
    let asked = |out: &str, plan: &str, options: &str| {
        place.write("sized.toml", format!("models = ['tiny.gguf']\n{plan}"));
        place.ok(&format!(
            "submit slurm sized.toml --dry-run --out {out} -- {options}"
        ));

        let script = place.read(&format!("{out}/task.sh"));
        let value = |flag: &str| {
            script.lines().find_map(|line| {
                line.strip_prefix(flag)?
                    .trim_end_matches('M')
                    .parse::<u64>()
                    .ok()
            })
        };

        (value("#SBATCH --cpus-per-task="), value("#SBATCH --mem="))
    };

    let (cores, small) = asked(
        "a",
        "threads = [3, 6]\n[speed]\nn_gpu_layers = 99",
        "--gpus=1",
    );
    let (_, large) = asked("b", "[speed]\nctx_size = '2048k'\nubatch_size = 1", "");
    assert_eq!(cores, Some(6));

    // Two million cells of a kibibyte each.
    assert!(
        (1024..1400).contains(&small.unwrap()) && large.unwrap() > small.unwrap() + 2000,
        "{small:?} {large:?}"
    );

    assert!(matches!(asked("c", "[speed]", "-c 4"), (None, Some(_))));
    assert!(matches!(
        asked("d", "[speed]", "--mem-per-cpu=2G"),
        (Some(_), None)
    ));
}

#[test]
fn a_bundle_runs_from_any_path_and_names_a_damaged_file() {
    let place = place();
    let elsewhere = Place::new();
    place.write(
        "hay.txt",
        "The tide came in. The boats lay still. ".repeat(200),
    );
    place.write(
        "models.toml",
        "[models.mine]\nsource = 'tiny.gguf'\nsampling = { top_k = 7 }\neffort = { brief = 16 }\n",
    );
    place.write(
        "plan.toml",
        PLAN.replace("'other.gguf'", "'mine'")
            .replace("[needle]", "[needle]\nhaystack = 'hay.txt'"),
    );

    let replies = |rows: Vec<Value>| {
        rows.iter()
            .map(|row| (row["reply"].clone(), row["sampling"].clone()))
            .collect::<Vec<_>>()
    };
    let expected = replies(place.rows("sweep plan.toml"));
    place.ok("bundle plan.toml --out b");
    std::fs::rename(place.path("b"), elsewhere.path("a b")).unwrap();
    drop(place);

    assert_eq!(
        replies(
            Ran::of(elsewhere.shell("'a b/run' -o jsonl"))
                .exits(0)
                .rows()
        ),
        expected
    );

    elsewhere.write("a b/packs/p/cases/c003.md", "damaged");
    Ran::of(elsewhere.shell("'a b/run'"))
        .exits(2)
        .says(&["is damaged", "packs/p/cases/c003.md"]);
}
