//! Intervals, findings, gates and `dyno diff`.

use serde_json::json;

use crate::support::server::{Server, chat_reply};
use crate::support::{Place, WANTS_YES};

/// Scores `trials` replies to each of 20 cases, right where `passes` says so.
fn scored(
    place: &Place,
    out: &str,
    trials: usize,
    passes: impl Fn(usize, usize) -> bool,
) -> String {
    place.pack("p", "", ["a"; 20], WANTS_YES);
    let line = |index: usize| {
        format!(
            "{}\n",
            json!({"case": format!("c{:03}", index / trials), "reply": if passes(index / trials, index % trials) { "yes" } else { "no" }})
        )
    };

    place.write("r.jsonl", (0..20 * trials).map(line).collect::<String>());
    place.ok(&format!("score p r.jsonl --out {out}")).out
}

#[test]
fn five_trials_of_twenty_cases_are_still_twenty_cases() {
    let place = Place::new();
    assert!([1, 5].iter().all(|trials| {
        scored(&place, &format!("run{trials}"), *trials, |_, _| true).contains("100% (84–100)")
    }));

    let out = scored(&place, "mixed", 5, |case, trial| {
        case < 5 || (case < 15 && trial == 0)
    });
    let cells: Vec<&str> = out
        .lines()
        .find(|line| line.starts_with("| saved"))
        .unwrap()
        .split('|')
        .map(str::trim)
        .collect();

    assert_eq!(
        cells[2..7],
        [
            "35% (18–57)",
            "35/100",
            "35/100",
            "75% (53–89)",
            "25% (11–47)"
        ]
    );
}

#[test]
fn diff_lists_the_flips_and_fails_only_on_more_than_noise() {
    let place = Place::new();
    scored(&place, "a", 1, |case, _| case < 10);
    scored(&place, "b", 1, |case, _| (1..13).contains(&case));
    scored(&place, "c", 1, |case, _| case < 2);
    place.ok("diff a b --fail-on-regression").says(&[
        "no clear difference (p = 0.625)",
        "better: 3: c010, c011, c012",
        "worse: 1: c000",
    ]);
    place.ok("diff a c");
    place
        .dyno("diff a c --fail-on-regression")
        .exits(1)
        .says(&["clearly worse (p = 0.008)"]);
    place.ok("diff c a --fail-on-regression");
    place.write("one.jsonl", r#"{"case": "c000", "reply": "yes"}"#);
    place.ok("score p one.jsonl --out one");
    place
        .dyno("diff a one --fail-on-regression")
        .exits(1)
        .says(&["19 cases is in the first run only"]);
    place.ok("score a --min-pass 0.5");

    place
        .dyno("score p r.jsonl --min-pass 0.5")
        .exits(1)
        .says(&["below --min-pass"]);
}

#[test]
fn diff_covers_speed_and_needles_and_names_each_setting_that_differs() {
    let place = Place::new();
    place.write(
        "other.gguf",
        crate::support::tiny::model("dense", 1).bytes(),
    );

    let sweep = "sweep -p 8 -n 0 -r 2 --lengths 512 --depths 50 --max-tokens 2";
    place.ok(&format!("{sweep} -m tiny.gguf --out a"));
    place.ok(&format!("{sweep} -m other.gguf -ub 64 --out b"));
    place.ok("diff a b").says(&[
        "tiny.gguf → other.gguf pp8",
        "effective length",
        "tokens a call",
        "weights_hash",
        "ubatch_size",
    ]);

    place.ok("diff a a --fail-on-regression").says(&["None."]);
}

#[test]
fn the_matrix_says_where_effort_stops_paying_and_names_the_cheapest_cell() {
    // Each model and level passes the cases below some number, and spends some tokens.
    let server = Server::start(|request, _| {
        let level = request.body["level"].as_u64().unwrap() as usize;
        let (passes, tokens) = if request.body["model"] == "weak" {
            ([20, 50, 90], [10, 100, 900])
        } else {
            ([40, 90, 90], [10, 200, 2000])
        };

        let case: usize = request.body["messages"][0]["content"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        chat_reply(
            if case < passes[level] { "yes" } else { "no" },
            tokens[level],
        )
    });

    let place = Place::new();
    place.pack(
        "p",
        "",
        (0..100).map(|case| {
            format!(
                "+++\nsplit = '{}'\n+++\n{case}",
                if case % 5 == 0 { "test" } else { "train" }
            )
        }),
        WANTS_YES,
    );

    let entry = |name: &str| {
        format!(
            "[models.{name}]\nsource = '{}/v1#{name}'\neffort = {{ low.level = 0, medium.level = 1, high.level = 2 }}\n",
            server.url
        )
    };

    place.write("models.toml", entry("weak") + &entry("strong"));
    place.ok("run p -m weak -m strong --effort high,low,medium --pass-bar 0.85 --out run");
    let results = place.read("run/RESULTS.md");
    for part in [
        "\nEffort stopped paying after medium on strong.\n",
        "Quality still rises at the top level, high, on weak.",
        "clears 85% on the train split is strong (effort medium): 90% (81–95) at 300 tokens a call. The test split confirms it",
        "against tokens: weak (effort medium); strong (effort low); strong (effort medium).",
        "(cost-1.svg)",
    ] {
        assert!(results.contains(part), "no `{part}` in {results}");
    }

    place
        .ok("report run --margin 0.01")
        .says(&["Best estimate, unconfirmed: effort stops paying after medium on strong"]);
}
