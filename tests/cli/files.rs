//! The user's files are never lost or garbled.

use serde_json::json;

use crate::support::{Place, Ran, WANTS_YES};

#[test]
fn a_report_replaces_only_what_dyno_wrote() {
    let place = Place::new();
    let needles = "needle -m tiny.gguf --lengths 1k --depths 0 --no-confirm --max-tokens 1";
    place.ok(&format!("{needles} --out run"));

    for name in ["RESULTS.md", "needles-1.svg", "report.html"] {
        let folder = name.replace('.', "-");
        place.write(&format!("{folder}/{name}"), "mine");
        place.write(&format!("{folder}/journal.jsonl"), "");
        place.refuses(&format!("report run --out {folder}"), &[name]);
        place.refuses(&format!("{needles} --out {folder}"), &[name]);
        assert_eq!(place.read(&format!("{folder}/{name}")), "mine");
    }

    place.ok("report run --out site");
    place.ok("report run run --out site");
    place.write(
        "site/RESULTS.md",
        place.read("site/RESULTS.md") + "My notes.",
    );
    place.refuses("report run --out site", &["RESULTS.md", "would be lost"]);
}

#[test]
fn another_encoding_is_refused_unless_it_is_named() {
    let place = Place::new();
    let samples: [(&str, &[u8], &str); 4] = [
        ("windows-1251", b"\xe4\xe0", "да"),
        ("cp1250", b"\xf8e\xe8", "řeč"),
        ("mac-roman", b"caf\x8e", "café"),
        ("gbk", b"\xca\xc7", "是"),
    ];

    for (label, bytes, text) in samples {
        place.write("t.csv", [b"question,answer\n", bytes, b"?,a\n"].concat());
        place.refuses(
            "pack import t.csv --out refused",
            &["t.csv:2:", "--encoding"],
        );
        place.ok(&format!(
            "pack import t.csv --out {label} --encoding {label}"
        ));

        let case = std::fs::read_dir(place.path(label).join("cases"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        assert!(std::fs::read_to_string(case.path()).unwrap().contains(text));
    }

    place.pack("p", "", ["x"], WANTS_YES);
    place.write("p/cases/c000.md", b"one\ncaf\xe9");
    place.refuses("pack check p", &["c000.md:2:", "save the file as UTF-8"]);
}

#[test]
fn a_closed_pipe_is_no_error_in_any_format() {
    let place = Place::new();
    place.pack("p", "", ["x"], WANTS_YES);
    place.replies(vec![("c000", "no ".repeat(300)); 400]);
    place.ok("score p replies.jsonl --out run");

    for format in ["csv", "json", "jsonl", "html", "junit"] {
        let ran = Ran::of(place.shell(&format!(
            "{{ (dyno report run -o {format}); echo $? >&2; }} | head -c 1"
        )));
        assert_eq!(ran.err, "0\n", "{format}");
    }
}

#[test]
fn a_folder_with_one_model_names_it() {
    let place = Place::new();
    let model = std::fs::read(place.path("tiny.gguf")).unwrap();
    for name in ["m-Q4_0", "mtp-m-Q4_0", "mmproj-F16"] {
        place.write(&format!(".lmstudio/models/o/r/{name}.gguf"), &model);
    }

    let listed = place
        .rows("model list")
        .into_iter()
        .filter(|row| row["origin"] == "LM Studio");
    assert_eq!(
        listed.map(|row| row["name"].clone()).collect::<Vec<_>>(),
        [json!("m-Q4_0")]
    );

    place
        .ok("model pull .lmstudio/models/o/r")
        .says(&["/r/m-Q4_0.gguf"]);

    place.write(".lmstudio/models/o/r/m-Q8_0.gguf", &model);
    place.refuses(
        "model pull .lmstudio/models/o/r",
        &["several models", "m-q4_0, m-q8_0"],
    );
    place
        .ok("model pull .lmstudio/models/o/r:q8_0")
        .says(&["/r/m-Q8_0.gguf"]);
}
