//! Reports over several runs, in each format.

use serde_json::json;

use crate::support::server::{Server, chat_reply};
use crate::support::{Place, WANTS_YES, column};

/// Two packs that count towards Combined, and an endpoint whose models answer five times with their own names.
fn place() -> (Place, impl Fn(&str) -> String) {
    let place = Place::new();
    place.pack("p", "combined = true", ["a", "b"], WANTS_YES);
    place.pack(
        "q",
        "combined = true",
        ["+++\nweight = 3\n+++\nc"],
        WANTS_YES,
    );

    let server = Server::start(|request, earlier| {
        chat_reply(
            if earlier < 5 {
                request.body["model"].as_str().unwrap()
            } else {
                "no"
            },
            1,
        )
    });

    (place, move |name: &str| {
        format!("-m {}/v1#{name}", server.url)
    })
}

fn cells(report: &str, model: &str) -> Vec<String> {
    let line = report
        .lines()
        .find(|line| line.starts_with(&format!("| {model}")))
        .unwrap();
    line.trim_matches('|')
        .split('|')
        .skip(1)
        .map(|cell| cell.trim().to_owned())
        .collect()
}

#[test]
fn the_newest_comparable_result_counts_and_a_missing_pack_is_a_gap() {
    let (place, model) = place();
    place.ok(&format!("run p q {} --out 1", model("yes")));
    place.ok(&format!("run p {} --out 2", model("no")));

    let report = place.ok("report 2 1").out;
    assert!(
        report.starts_with("**yes (endpoint) scores highest on p: 100% (34–100).**"),
        "{report}"
    );
    assert_eq!(
        cells(&report, "yes"),
        ["100% (34–100)", "100% (21–100)", "5/5"]
    );
    assert_eq!(cells(&report, "no"), ["0% (0–66)", "", ""]);

    place.ok(&format!("run p {} --temp 1 --out warm", model("yes")));
    let report = place.ok("report warm 1").out;
    assert_eq!(
        [
            &cells(&report, "yes (endpoint)  ")[0],
            &cells(&report, "yes (endpoint) (temperature 1.0)")[0]
        ],
        ["100% (34–100)", "0% (0–66)"]
    );
    assert!(
        report.contains("\ndyno run ./p -m 'http://HOST/v1#yes' --temperature=1.0\n"),
        "{report}"
    );

    place.ok(&format!("run p {} --out 3", model("yes")));
    place.ok(&format!(
        "run p {} {} --case c000 --out 4",
        model("yes"),
        model("third")
    ));

    let report = place
        .ok("report 4 3 2 1")
        .says(&["third (endpoint) on p is not comparable: it has another choice of cases"])
        .out;
    assert_eq!(cells(&report, "yes"), ["0% (0–66)", "100% (21–100)", "3/5"]);
    assert!(!report.contains("127.0.0.1"), "{report}");

    place.ok("report 4").says(&["p (1 of 2 cases)"]);
    place.refuses("report 1 --out 2", &["holds a run"]);
}

#[test]
fn two_entries_for_one_file_or_one_name_for_two_endpoints_are_never_one_row() {
    let (place, model) = place();
    place.write(
        "models.toml",
        "[models.cool]\nsource = 'tiny.gguf'\n[models.warm]\nsource = 'tiny.gguf'\nsampling = { temperature = 1.0 }\n",
    );
    place.ok("run p -m cool -m warm --max-tokens 1 --out both");
    place.ok("run p -m cool --max-tokens 1 -c 4 --out cramped");

    let report = place.ok("report both cramped").out;
    let names = report
        .lines()
        .skip_while(|line| !line.starts_with("| ---"))
        .skip(1)
        .take_while(|line| line.starts_with('|'))
        .map(|line| line.split('|').nth(1).unwrap().trim());
    assert_eq!(
        names.collect::<Vec<_>>(),
        [
            "cool (max_tokens 1)",
            "cool (max_tokens 1, ctx_size 4)",
            "warm (max_tokens 1)"
        ]
    );

    for (index, name) in [(1, "yes"), (2, "no")] {
        place.write(
            "models.toml",
            format!("[models.hosted]\nsource = '{}'\n", &model(name)[3..]),
        );
        place.ok(&format!("run p -m hosted --out {name}"));
        place.ok(&format!(
            "run p -m hosted --shard {index}/2 --out shards/{index}"
        ));
    }

    let report = place
        .ok("report yes no")
        .says(&["hosted: an endpoint's model yes."])
        .out;
    assert_eq!(
        [
            &cells(&report, "hosted  ")[0],
            &cells(&report, "hosted no")[0]
        ],
        ["100% (34–100)", "0% (0–66)"]
    );

    place.refuses("merge shards", &["differ in their endpoints' models"]);
}

#[test]
fn named_replies_join_and_a_later_smaller_version_of_a_pack_counts() {
    let (place, _) = place();
    place.score("p --name mine --out 1", [("c000", "yes"), ("c001", "yes")]);
    place.score("q --name mine --out 2", [("c000", "yes")]);
    assert_eq!(cells(&place.ok("report 1 2").out, "mine")[2], "5/5");

    place.score("p --name mine --out part", [("c000", "yes")]);
    place
        .ok("report part --need 'p>=1'")
        .says(&[":** mine, going by p (1 of 2 cases)."]);
    for file in ["p/cases/c001.md", "p/checks/c001.toml"] {
        std::fs::remove_file(place.path(file)).unwrap();
    }

    place.score("p --name mine --out 3", [("c000", "no")]);
    assert_eq!(
        cells(&place.ok("report 1 2 3").out, "mine"),
        ["0% (0–79)", "100% (21–100)", "3/4"]
    );
}

#[test]
fn junit_is_not_green_for_an_unfinished_run() {
    let (place, _) = place();
    place.score("p --out run", [("c000", "yes")]);
    let journal = place.read("run/journal.jsonl");
    place.write(
        "run/journal.jsonl",
        &journal[..=journal.trim_end().rfind('\n').unwrap()],
    );

    place.ok("report run -o junit").says(&[
        r#"tests="2" failures="0" errors="1""#,
        "the run is unfinished",
    ]);
}

#[test]
fn llama_bench_files_that_differ_in_a_setting_a_build_or_a_cpu_are_no_repeats() {
    let place = Place::new();
    let first = json!({"model_filename": "m.gguf", "n_threads": 8, "n_gpu_layers": 20, "n_prompt": 0, "n_gen": 128, "avg_ts": 11.0, "backends": "CUDA", "gpu_info": "Card, 10.0.0.7:50052", "cpu_info": "Chip", "build_number": 1, "test_time": "2025-01-01 10:00"});
    place.write("first.jsonl", first.to_string());
    for (field, value) in [
        ("tensor_buft_overrides", "exps=CPU"),
        ("build_number", "2"),
        ("cpu_info", "Other"),
    ] {
        let mut second = first.clone();
        second[field] = json!(value);
        second["avg_ts"] = json!(22.0);
        second["test_time"] = json!("2026-01-01T00:00:00Z");
        place.write("second.jsonl", second.to_string());
        let report = place
            .ok("report second.jsonl first.jsonl --need 'tg<20'")
            .says(&[value])
            .out;
        assert!(!report.contains("10.0.0.7"), "{report}");
    }

    assert!(!place.ok("report first.jsonl -o sql").out.contains("'0x0'"));

    place.write("log.jsonl", format!("loading the model\n{first}\n"));
    assert_eq!(
        place.rows("report log.jsonl"),
        place.rows("report first.jsonl")
    );
    place.write(
        "dated.jsonl",
        first.to_string().replace("2025-01-01 10:00", "01/02/2025"),
    );
    place.refuses("report dated.jsonl", &["`test_time` is `01/02/2025`"]);
}

#[test]
fn need_names_the_models_that_qualify() {
    let (place, model) = place();
    place.ok(&format!(
        "run p {} {} --out packs",
        model("yes"),
        model("no")
    ));
    place.ok("speed -m tiny.gguf -p 8 -n 4 -r 1 --out speed");
    place
        .ok("report packs speed --need 'p>=90%,combined>1'")
        .says(&["**Meeting p>=90%, combined>1:** yes (endpoint)."]);
    place
        .ok("report packs speed --need 'tg>=0.01,size<1GiB'")
        .says(&[":** tiny.gguf, going by tg4."]);
    place
        .dyno("report packs speed --need 'tg>=0.01,p>=0'")
        .exits(1)
        .says(&["No model meets"]);
    place.refuses(
        "report packs --need 'contxt>=32'",
        &["did you mean `context`"],
    );
    place.refuses("report packs --need 'tg=20'", &["write it like tg>=20"]);
}

#[test]
fn text_from_a_model_stays_text_in_html_and_junit() {
    let (place, _) = place();
    let hostile = "</script><img src=x onerror=alert(1)> ]]> \u{1b}[2J \u{0} \"{{script}}\"";
    place.score("p --out run", [("c000", hostile), ("c001", "yes")]);

    let page = place.ok("report run -o html").out;
    assert!(
        !page.contains("<img")
            && page.matches("</script>").count() == 2
            && page.contains("default-src 'none'")
    );

    let data = page
        .split_once("id=\"reply-data\">")
        .unwrap()
        .1
        .split_once("</script>")
        .unwrap()
        .0;
    assert!(
        serde_json::from_str::<serde_json::Value>(data).unwrap()["texts"]
            .as_array()
            .unwrap()
            .contains(&json!(hostile))
    );

    let xml = place
        .ok("report run -o junit")
        .says(&[r#"tests="2" failures="1" errors="0""#, "&lt;/script&gt;"])
        .out;
    assert!(!xml.contains(['\u{1b}', '\0']) && !xml.contains("]]>"));

    place.ok("report run --out site");
    assert_eq!(place.read("site/report.html"), page);
}

#[test]
fn llama_benchs_results_old_and_new_join_the_tables() {
    let place = Place::new();
    place.write(
        "old.csv",
        "build_commit,build_number,cuda,metal,cpu_info,gpu_info,model_filename,model_size,n_threads,n_gpu_layers,n_prompt,n_gen,test_time,avg_ts,stddev_ts\n\
         \"abc\",\"1500\",\"1\",\"0\",\"Chip\",\"Card A\",\"/home/someone/m.gguf\",\"4000000000\",\"8\",\"99\",\"0\",\"128\",\"2023-11-01T10:00:00Z\",\"81.25\",\"0.5\"\n",
    );

    let new = |depth: u32, rate: f64| json!({"avg_ts": rate, "stddev_ts": 1.0, "n_gen": 128, "n_prompt": 0, "n_depth": depth, "n_threads": 8, "n_gpu_layers": 99, "model_filename": "C:\\m.gguf", "model_size": 4_000_000_000u64, "backends": "Vulkan", "gpu_info": "Card B", "build_number": 7000, "flash_attn": false, "test_time": "2026-01-01T10:00:00Z", "samples_ns": [1, 2], "later_field": {}});
    place.write(
        "new.json",
        json!([new(0, 120.0), new(4096, 90.0)]).to_string(),
    );
    place.write(
        "new.jsonl",
        format!("{}\n{}\n", new(0, 120.0), new(4096, 90.0)),
    );
    place.ok("speed -m tiny.gguf -p 0 -n 4 -r 1 --out own");

    let report = place
        .ok("report old.csv new.json own")
        .says(&[
            "CUDA: Card A",
            "Vulkan: Card B",
            "81.25 ± 0.50",
            "tg128 @ d4096",
            "tiny.gguf",
            "Not like for like",
        ])
        .out;

    assert!(!report.contains("someone"));

    place
        .ok("report old.csv new.json --need 'tg>=100'")
        .says(&[":** m.gguf (llama-bench) llama.cpp=b7000."]);

    let at = |path: &str, year: u32, rate: f64| json!({"model_filename": path, "n_threads": 8, "n_gpu_layers": 0, "n_prompt": 0, "n_gen": 128, "avg_ts": rate, "test_time": format!("{year}-01-01T00:00:00Z")});
    place.write(
        "twins.json",
        json!([
            at("a/m.gguf", 2026, 50.0),
            at("a/m.gguf", 2025, 99.0),
            at("b/m.gguf", 2025, 3.0)
        ])
        .to_string(),
    );

    assert!(
        !place
            .ok("report twins.json")
            .says(&["50.0", "3.0"])
            .out
            .contains("99.0")
    );

    let rows = place.rows("report new.jsonl");
    assert_eq!(
        (column(&rows, "avg_ts"), column(&rows, "load_ms")),
        (json!([120.0, 90.0]), json!([null, null]))
    );

    place.write("other.csv", "a,b\n1,2\n");
    place.refuses(
        "report other.csv",
        &["neither a run folder nor llama-bench's"],
    );
}

#[test]
fn completions_man_pages_and_the_example_plans_work() {
    let place = Place::new();
    for shell in ["bash", "zsh", "fish"] {
        place
            .ok(&format!("completions {shell}"))
            .says(&["sweep", "db-scale"]);
    }

    place.ok("completions --man man");
    assert!(
        place.read("man/dyno.1").contains("sweep")
            && place.read("man/dyno-run.1").contains("effort")
    );

    let plans = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("plans")
        .read_dir()
        .unwrap();

    let checked = plans.map(|plan| {
        place.ok(&format!(
            "sweep {} -m tiny.gguf --dry-run --lengths 1k -o csv",
            with_needles(&place, &plan.unwrap().path())
        ))
    });
    assert_eq!(checked.count(), 4);
}

/// A copy of a plan that has a needle job, so that one command line suits them all.
fn with_needles(place: &Place, plan: &std::path::Path) -> &'static str {
    let text = std::fs::read_to_string(plan)
        .unwrap()
        .replace("smollm2-360m:f16", "tiny.gguf");
    place.write(
        "plan.toml",
        if text.contains("[needle]") {
            text
        } else {
            text + "\n[needle]\n"
        },
    );

    "plan.toml"
}
