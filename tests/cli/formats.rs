//! Files that a release saved open whole in every later one. Never change these fixtures.

use serde_json::{Value, json};

use crate::support::server::{Server, chat_reply};
use crate::support::{Place, Ran, column};

#[test]
fn a_run_folder_and_a_pack_of_format_1_give_the_rows_that_they_gave_then() {
    let place = Place::new();
    Ran::of(place.shell(&format!(
        "cp -R '{}/tests/fixtures/format-1/.' .",
        env!("CARGO_MANIFEST_DIR")
    )))
    .exits(0);
    place.ok("pack check pack").says(&["2 cases, 0 problems"]);

    let mut then: Vec<Value> = place
        .read("rows.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();

    for (command, scorer_version) in [("report run", 1), ("score run", 2)] {
        let now = place.rows(command);
        for row in then.iter_mut().filter(|row| row["job"] == "case") {
            row["scorer_version"] = scorer_version.into();

            // The later scorers read numbers in words too.
            if let Some(reason) = row["reason"].as_str().filter(|_| scorer_version > 1) {
                row["reason"] = reason.replace(" in digits", "").into();
            }
        }

        assert_eq!((now.len(), then.len()), (6, 6));
        for (now, then) in now.iter().zip(&then) {
            then.as_object()
                .unwrap()
                .iter()
                .for_each(|(field, value)| assert_eq!(&now[field], value, "{field}"));
        }
    }

    place.ok("report run -o html");
}

/// Copies the stopped runs, and makes them look as if they had begun here, beside this server.
fn with_stopped_runs(server: &Server) -> Place {
    let place = Place::new();
    Ran::of(place.shell(&format!(
        "cp -R '{}/tests/fixtures/format-1-stopped/.' .",
        env!("CARGO_MANIFEST_DIR")
    )))
    .exits(0);

    let doctor = place.rows("doctor").remove(0);
    for run in ["speed", "needle", "cases"] {
        let path = format!("{run}/manifest.json");
        let text = place
            .read(&path)
            .replace("/tmp/stopped/", &place.path("").display().to_string());
        let mut manifest: Value =
            serde_json::from_str(&text.replace("http://127.0.0.1:8077", &server.url)).unwrap();
        manifest["machine"]["cpu"] = doctor["machine"]["cpu"].clone();
        manifest["build"] = doctor["build"].clone();
        place.write(&path, manifest.to_string());
    }

    place
}

#[test]
fn a_stopped_run_of_format_1_resumes_with_the_same_ids_and_every_row_once() {
    let server = Server::start(|_, _| chat_reply("yes", 1));
    let place = with_stopped_runs(&server);
    for run in ["speed", "needle", "cases"] {
        let whole: Value = place.read(&format!("{run}.ids")).lines().collect();
        let done = place.rows(&format!("report {run}")).len();
        assert!(0 < done && done < whole.as_array().unwrap().len(), "{run}");

        assert_eq!(
            column(&place.rows(&format!("resume {run}")), "id"),
            whole,
            "{run}"
        );
        let entries = ["speed", "needle", "reply"].map(|kind| place.journal(run, kind).len());
        assert_eq!(
            entries.iter().sum::<usize>(),
            whole.as_array().unwrap().len(),
            "{run}"
        );
    }

    // They keep the defaults that they began with, also where the model thinks.
    let limits = |row: &Value| {
        json!([
            row["sampling"]["temperature"],
            row["sampling"]["max_tokens"]
        ])
    };
    let rows = place.rows("report cases");
    assert!(
        rows.iter()
            .filter(|row| row["case"] == "plain")
            .all(|row| limits(row) == json!([0.0, 512]))
    );
    assert!(
        server
            .requests()
            .iter()
            .all(|request| request.body["temperature"].is_number())
    );
    assert_eq!(
        place.rows("report needle").last().unwrap()["sampling"]["temperature"],
        0.0
    );

    // The pack that the run began from is in Windows-1252.
    place.ok("show cases plain").says(&["café"]);
}
