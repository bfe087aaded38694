//! Making, checking, freezing and sharing packs.

use std::io::Read;

use serde_json::json;

use crate::support::server::{Server, chat_reply};
use crate::support::{Place, WANTS_YES, column};

#[test]
fn every_built_in_pack_is_frozen_sound_and_says_what_it_is() {
    let place = Place::new();
    // The packs that it leaves out are checked beside the tests of their toolchains and servers.
    assert_eq!(
        place
            .ok("pack check")
            .says(&[
                "left out, unless named: algorithms, cassandra, elixir-ttl, fastapi, lru-cache, polyglot, postgres\n"
            ])
            .err,
        ""
    );

    for pack in place.rows("pack list") {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("packs")
            .join(pack["name"].as_str().unwrap());
        let read = |path| std::fs::read_to_string(path).unwrap();
        assert!(read(folder.join("pack.lock")).contains(pack["hash"].as_str().unwrap()));

        let about = read(folder.join("PACK.md")).replace('\n', " ");
        assert!(
            about.contains("not comparable") && about.contains(&pack["cases"].to_string()),
            "{about}"
        );

        for file in folder.join("checks").read_dir().unwrap() {
            let checks: toml::Table = read(file.unwrap().path()).parse().unwrap();
            assert!(
                checks.contains_key("reference")
                    && checks["rejects"].as_array().unwrap().len() >= 2,
                "{checks}"
            );
        }
    }
}

#[test]
fn tooling_is_65_calls_and_reports_its_reliabilities() {
    let place = Place::new();
    let server = Server::start(|_, _| chat_reply("I would rather not.", 5));
    let ran = place.ok(&format!("run tooling -m {}/v1#m --out run", server.url));
    ran.says(&[
        "0/65",
        "overall reliability",
        "strict reliability",
        "tier 1 reliability",
        "0/20",
        "p50 latency",
    ]);

    let rows = place.rows("report run");
    assert_eq!(
        ["1", "2", "3", "4"].map(|tier| rows.iter().filter(|row| row["tier"] == tier).count()),
        [20, 15, 15, 15]
    );
    assert!(
        server
            .requests()
            .iter()
            .all(|request| request.body["temperature"] == 0.7)
    );
}

#[test]
fn a_new_pack_and_a_copied_one_work_at_once_and_overwrite_nothing() {
    let place = Place::new();
    place.ok("pack new mine");
    place.ok("pack new copy --from reasoning");
    place
        .ok("pack check mine copy")
        .says(&["mine 1: 2 cases, 0 problems", "copy 2: 30 cases"]);
    place.write("copy/PACK.md", "edited");
    place.ok("run mine copy -m tiny.gguf --max-tokens 1");
    place.refuses("pack new copy", &["already exists"]);
}

#[test]
fn check_fails_a_reference_that_fails_and_a_reject_that_passes() {
    let place = Place::new();
    place.pack(
        "p",
        "",
        ["a"],
        "reference = 'no'\nrejects = ['yes!']\n[[check]]\nkind = 'contains'\nvalues = ['yes']\n",
    );

    place.dyno("pack check p").exits(1).says(&[
        "p/checks/c000.toml: the reference does not earn",
        "the reject `yes!` earns full marks",
    ]);
    place.dyno("pack freeze p").exits(1);
    assert!(!place.path("p/pack.lock").exists());
}

#[test]
fn a_mistake_in_a_pack_is_named_with_its_file_and_line() {
    for (file, text, parts) in [
        (
            "checks/c000.toml",
            "\n[[chekc]]\nkind = 'exact'\n",
            ["p/checks/c000.toml:2:", "did you mean `check`?"],
        ),
        (
            "checks/c000.toml",
            "[[check]]\nkind = 'exact'\n\nvaule = 'x'\n",
            ["c000.toml:4:", "unknown key `vaule`; did you mean `value`?"],
        ),
        (
            "checks/c000.toml",
            "reference = 'x'\n",
            ["c000.toml:1:", "no check"],
        ),
        (
            "checks/c000.toml",
            "[[check]]\nkind = 'contains'\nvalues = []\n",
            ["c000.toml:3:", "at least one"],
        ),
        (
            "checks/c000.toml",
            "[[check]]\nkind = 'regex'\npattern = '('\n",
            ["c000.toml:3:", "unclosed"],
        ),
        (
            "checks/c000.toml",
            "[[check]]\nkind = 'json'\nschema = { '$ref' = 'other.json' }\n",
            ["c000.toml:3:", "JSON Schema"],
        ),
        (
            "checks/c000.toml",
            &format!("a = {}", "[".repeat(100_000)),
            ["c000.toml:1:", "recurs"],
        ),
        (
            "checks/orphan.toml",
            WANTS_YES,
            ["orphan.toml:1:", "no case"],
        ),
        ("cases/extra.md", "a", ["extra.md:1:", "no check"]),
        (
            "cases/more.md",
            "+++\n\nid = 'c000'\n+++\na",
            ["more.md:3:", "duplicate id `c000`"],
        ),
        (
            "cases/c000.md",
            "+++\nteir = 1\n+++\na",
            ["c000.md:2:", "did you mean `tier`?"],
        ),
        (
            "cases/c000.md",
            "+++\ntier = 1\na",
            ["c000.md:1:", "never ends"],
        ),
        (
            "cases/c000.md",
            &"a".repeat(17 << 20),
            ["c000.md", "limit of 16 MiB"],
        ),
        (
            "pack.toml",
            "format = 2\nname = 'p'\n",
            ["pack.toml:1:", "upgrade"],
        ),
    ] {
        let place = Place::new();
        place.pack("p", "", ["a"], WANTS_YES);
        place.write(&format!("p/{file}"), text);
        place.refuses("run p -m absent.gguf", &parts);
    }
}

#[test]
fn a_pack_reads_nothing_outside_its_folder() {
    let place = Place::new();
    place.write("secret.txt", "secret");
    place.pack("p", "", ["a"], WANTS_YES);
    std::os::unix::fs::symlink("../secret.txt", place.path("p/link.txt")).unwrap();

    for path in [
        "../secret.txt",
        place.path("secret.txt").to_str().unwrap(),
        "link.txt",
    ] {
        place.write(
            "p/cases/c000.md",
            format!("+++\ninclude = ['{path}']\n+++\na"),
        );
        place.refuses("pack check p", &["c000.md:2:", "outside the pack"]);
    }
}

#[test]
fn an_edited_frozen_pack_needs_a_new_version_but_other_line_ends_do_not() {
    let place = Place::new();
    place.pack("p", "", ["café\n"], WANTS_YES);
    place.write("r.jsonl", r#"{"case": "c000", "reply": "yes"}"#);
    place.ok("pack freeze p");
    let first = place.rows("score p r.jsonl").remove(0);
    assert!(
        place
            .read("p/pack.lock")
            .contains(first["pack_hash"].as_str().unwrap())
            && first["scorer_version"] == 2
    );
    place.write("p/cases/c000.md", "\u{feff}café\r\n");
    assert_eq!(place.rows("score p r.jsonl")[0], first);

    place.write("p/cases/c000.md", "tea");
    for command in ["run p -m tiny.gguf", "score p r.jsonl", "pack freeze p"] {
        place.refuses(command, &["cases/c000.md changed", "new `version`"]);
    }
    place.write("p/pack.toml", "format = 1\nname = 'p'\nversion = 2\n");
    place.ok("pack freeze p");
    assert_eq!(place.rows("score p r.jsonl")[0]["pack_version"], "2");
}

#[test]
fn cases_have_systems_includes_variants_splits_and_their_own_decoding() {
    let place = Place::new();
    let prompts = [
        "+++\nsystem = 'own'\nsplit = 'test'\ninclude = ['s.txt']\ndecoding = { trials = 2, max_tokens = 7 }\nvariants = { terse = 'short' }\n+++\nSee {{s.txt}}.",
        "+++\nsplit = 'train'\n+++\n{{s.txt}}",
    ];

    place.pack(
        "p",
        "system = 'usual'\n[variants.plain]\n[variants.terse]\nsuffix = 'Be brief.'\n",
        prompts,
        WANTS_YES,
    );

    place.write("p/s.txt", "the schema\n");
    let server = Server::start(|request, _| {
        chat_reply(
            &format!(
                "{}|{}|{}",
                request.body["messages"][0]["content"],
                request.body["messages"][1]["content"],
                request.body["max_tokens"]
            )
            .replace('"', ""),
            1,
        )
    });

    let replies = |flags: &str| {
        column(
            &place.rows(&format!("run p -m {}/v1#m {flags}", server.url)),
            "reply",
        )
    };
    assert_eq!(
        replies(""),
        json!([
            "own|See the schema.|7",
            "own|See the schema.|7",
            "usual|{{s.txt}}|4096"
        ])
    );
    assert_eq!(
        replies("--variant terse --split test --trials 1"),
        json!([r"own|the schema\n\nshort\n\nBe brief.|7"])
    );
    assert_eq!(
        replies("--variant all --split train"),
        json!(["usual|{{s.txt}}|4096", r"usual|{{s.txt}}\n\nBe brief.|4096"])
    );

    place.refuses(
        "run p -m tiny.gguf --variant trese",
        &["did you mean `terse`?"],
    );
    place.refuses("run p -m tiny.gguf --case c00", &["no case `c00`"]);
}

#[test]
fn export_stops_on_private_text_and_can_redact_it() {
    let place = Place::new();
    place.pack(
        "p",
        "",
        ["Hello\nWrite to kim@example.org about /home/kim/notes"],
        WANTS_YES,
    );

    place.write("p/PACK.md", "About");
    place.write(
        "p/prices.toml",
        "version = 'secret-table'\ncurrency = 'EUR'\n[machine]\nper_hour = 1\n",
    );
    place
        .ok("run p -m tiny.gguf --max-tokens 1 --prices p/prices.toml")
        .says(&["secret-table"]);

    place.refuses(
        "pack export p",
        &[
            "cases/c000.md:2: e-mail address",
            "home path /home/kim",
            "--redact",
        ],
    );

    assert!(!place.path("p-1.tar.gz").exists());

    place.ok("pack export p --redact");
    let mut names = Vec::new();
    let mut text = String::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(
        std::fs::File::open(place.path("p-1.tar.gz")).unwrap(),
    ))
    .entries()
    .unwrap()
    {
        let mut entry = entry.unwrap();
        names.push(entry.path().unwrap().display().to_string());
        entry.read_to_string(&mut text).unwrap();
    }

    assert_eq!(
        names,
        [
            "p/PACK.md",
            "p/cases/c000.md",
            "p/checks/c000.toml",
            "p/pack.toml",
            "p/RESULTS.md"
        ]
    );
    assert!(
        text.contains("Write to [redacted] about [redacted]/notes")
            && !text.contains("kim")
            && !text.contains("secret-table"),
        "{text}"
    );
}
