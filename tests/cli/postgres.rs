//! SQL checks, on a real PostgreSQL.

use serde_json::json;

use crate::support::{Place, Ran, column, wait_until};

const SCHEMA: &str = "CREATE TABLE t (name text, score int);\nALTER TABLE t OWNER TO someone;\nCOPY t FROM stdin;\na\t9\nb\t7\nc\t7\n\\.\n";

/// A pack with a case for each check.
fn place_with(checks: &[&str]) -> Place {
    let place = Place::equipped("postgres");
    place.write("p/schema.sql", SCHEMA);
    place.pack(
        "p",
        "[database]\nengine = 'postgres'\nsetup = ['schema.sql']",
        checks.iter().map(|_| "?"),
        "",
    );

    for (number, check) in checks.iter().enumerate() {
        let kind = if check.contains("kind") {
            ""
        } else {
            "kind = 'sql_rows'"
        };
        place.write(
            &format!("p/checks/c{number:03}.toml"),
            format!("[[check]]\n{kind}\n{check}"),
        );
    }

    place
}

/// Each case's id and reference, from a built-in pack's own files.
pub fn references(pack: &str) -> Vec<(&'static str, String)> {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("packs")
        .join(pack)
        .join("checks");

    let read = |path: std::path::PathBuf| {
        let checks: toml::Table = std::fs::read_to_string(&path).unwrap().parse().unwrap();
        (
            &*path
                .file_stem()
                .unwrap()
                .to_str()
                .unwrap()
                .to_owned()
                .leak(),
            checks["reference"].as_str().unwrap().to_owned(),
        )
    };

    folder
        .read_dir()
        .unwrap()
        .map(|entry| read(entry.unwrap().path()))
        .collect()
}

#[test]
fn the_postgres_packs_references_earn_57_and_its_other_examples_hold() {
    let place = Place::equipped("postgres");
    place.replies(references("postgres"));
    place
        .ok("score postgres replies.jsonl --db-scale 0.02")
        .says(&["32/32", "57/57", "data at scale 0.02", "tier 4"]);
    assert!(
        !place
            .ok("pack check postgres --db-scale 0.02")
            .err
            .contains("seeding")
    );
}

#[test]
fn results_compare_by_meaning() {
    let place = place_with(&[
        "query = 'VALUES (5), (8), (8)'",
        "query = \"VALUES ('x', 1), ('y', 2)\"\nordered = true",
        "query = 'SELECT NULL'",
        "query = 'VALUES (10.0::float8), (5.0)'\ntolerance = 1e-6",
        "query = 'SELECT 9007199254740992'\ntolerance = 1e-6",
        "query = \"SELECT E'a\\\\tb\\\\n', '{\\\"a\\\": 1, \\\"b\\\": 2}'::jsonb\"",
    ]);

    let replies = [
        ("c000", "VALUES (8), (5), (8)", "pass"),
        ("c000", "VALUES (5), (8)", "fail"),
        ("c000", "VALUES (5), (5), (8)", "fail"),
        (
            "c001",
            "SELECT a AS one, b AS two FROM (VALUES ('x', 1), ('y', 2.0)) v (a, b)",
            "pass",
        ),
        ("c001", "VALUES ('x', 2), ('y', 1)", "fail"),
        ("c001", "VALUES ('y', 2), ('x', 1)", "fail"),
        ("c002", "SELECT max(score) FROM t WHERE false", "pass"),
        ("c002", "SELECT 0", "fail"),
        ("c002", "SELECT ''", "fail"),
        ("c002", "SELECT '\\N'", "fail"),
        ("c003", "VALUES (5.0), (9.9999999)", "pass"),
        ("c003", "VALUES (5.0), (9.999)", "fail"),
        ("c004", "SELECT 9007199254740993", "fail"),
        (
            "c005",
            "SELECT 'a' || chr(9) || 'b' || chr(10), json_build_object('b', 2, 'a', 1)",
            "pass",
        ),
    ];

    let rows = place.score("p", replies.map(|(case, reply, _)| (case, reply)));
    assert_eq!(
        column(&rows, "outcome"),
        json!(replies.map(|(.., outcome)| outcome)),
        "{}",
        column(&rows, "reason")
    );
}

#[test]
fn check_flags_a_gold_query_that_is_empty_tied_or_broken() {
    let place = place_with(&[
        "query = 'SELECT name FROM t ORDER BY score DESC LIMIT 2'",
        "query = 'SELECT name FROM (SELECT name, row_number() OVER (ORDER BY score DESC) n FROM t) r WHERE n < 3'",
        "query = 'SELECT name FROM t WHERE score > 9'",
        "query = 'SELECT nothing FROM t'",
        "query = 'SELECT name FROM t ORDER BY score DESC, name LIMIT 2;'",
    ]);

    let ran = place.dyno("pack check p").exits(1).says(&[
        "c000.toml: the check's query has ties",
        "c001.toml: the check's query has ties",
        "c002.toml: the check's query gives no rows",
        "c003.toml: the check's own query failed",
    ]);
    assert!(!ran.out.contains("c004.toml: the check's"));

    place.replies([("c003", "SELECT 1")]);
    assert_eq!(
        place.dyno("score p replies.jsonl -o jsonl").exits(3).rows()[0]["outcome"],
        "error"
    );
}

#[test]
fn no_statement_harms_the_next_case_or_the_machine() {
    let build = "kind = 'sql_behaviour'\ntimeout = 3\n[[check.test]]\nname = 'it is there'\nrun = 'SELECT count(*) FROM made'\nrows = [[0]]";
    let place = place_with(&[
        "query = 'SELECT count(*) FROM t'\ntimeout = 2",
        build,
        "query = 'SELECT count(*) FROM t'",
    ]);
    let touch = format!(
        "COPY (SELECT 1) TO PROGRAM 'touch {}'",
        place.path("tmp/touched").display()
    );
    let endless =
        "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) FROM r";

    let replies = [
        ("c000", "COMMIT; DELETE FROM t;".to_owned(), "forbidden"),
        ("c000", "DROP TABLE t;".to_owned(), "forbidden"),
        ("c000", touch.clone(), "forbidden"),
        ("c000", "WITH gone AS (DELETE FROM t RETURNING 1) SELECT count(*) FROM gone".to_owned(), "query"),
        ("c000", "SELECT set_config('transaction_read_only', 'off', false)".to_owned(), "query"),
        ("c000", "SELECT pg_read_file('postmaster.pid')".to_owned(), "query"),
        ("c000", "SELECT pg_terminate_backend(pg_backend_pid())".to_owned(), "query"),
        ("c000", format!("SET statement_timeout = 0; {endless}"), "timeout"),
        ("c002", "SELECT generate_series(1, 1e12)".to_owned(), "too_large"),
        ("c002", "SELECT repeat('x', 30000000) FROM generate_series(1, 1000)".to_owned(), "too_large"),
        ("c001", format!("DO $$ BEGIN EXECUTE $x${touch}$x$; END $$;"), "query"),
        ("c001", "DROP DATABASE dyno_data; ALTER SYSTEM SET work_mem = '64kB';".to_owned(), "query"),
        ("c001", "DO $$ BEGIN LOOP BEGIN PERFORM pg_sleep(9); EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP; END $$;".to_owned(), "timeout"),
        ("c001", "CREATE TABLE made (); COMMIT; ALTER ROLE CURRENT_USER SET search_path = nowhere;".to_owned(), ""),
        ("c001", "CREATE TABLE other ();".to_owned(), "query"),
        ("c002", "SELECT 3".to_owned(), ""),
        ("c002", "I do not know.".to_owned(), "extraction"),
    ];

    let rows = place.score(
        "p --out run",
        replies.iter().map(|(case, reply, _)| (*case, reply)),
    );
    let causes: Vec<&str> = rows
        .iter()
        .map(|row| row["cause"].as_str().unwrap_or_default())
        .collect();

    assert_eq!(
        causes,
        replies.map(|(.., cause)| cause),
        "{}",
        column(&rows, "reason")
    );
    assert!(place.leftovers().is_empty());

    place.ok("report run").says(&["1 not extracted"]);
}

#[test]
fn no_server_survives_a_kill_and_a_broken_setup_stops_the_run_at_its_line() {
    let place = place_with(&["query = 'SELECT 1'\ntimeout = 600"]);
    place.replies([("c000", "SELECT pg_sleep(600)")]);
    let mut dyno = place.shell("dyno score p replies.jsonl --out run");
    wait_until("the query runs", || {
        !place.journal("run", "reply").is_empty()
    });
    assert!(place.leftovers().len() > 3);

    dyno.kill().unwrap();
    dyno.wait().unwrap();
    wait_until("all is gone", || place.leftovers().is_empty());
    place.write("p/schema.sql", "CREATE TABLE t ();\n\nCREATE TABEL u ();");
    place.refuses("run p -m tiny.gguf", &["schema.sql:3", "TABEL"]);
}

#[test]
fn a_scratch_server_is_left_as_it_was_found() {
    // Another dyno's private cluster stands in for the user's server.
    let build = "kind = 'sql_behaviour'\ntimeout = 600\n[[check.test]]\nname = 'waits'\nrun = 'SELECT pg_sleep(600)'\nrows = [['']]";
    let host = place_with(&["query = 'SELECT 1'\ntimeout = 600"]);
    let place = place_with(&["query = 'SELECT count(*) FROM t'", build]);
    host.replies([("c000", "SELECT pg_sleep(600)")]);

    let mut dyno = host.shell("dyno score p replies.jsonl --out run");
    wait_until("the server runs", || {
        !host.journal("run", "reply").is_empty()
    });

    let socket = host
        .path("tmp")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();

    let address = format!(
        "postgres://postgres:s3cret@{}",
        socket.display().to_string().replace('/', "%2F")
    );
    let mut admin = postgres::Client::connect(&address, postgres::NoTls).unwrap();

    let mut names = || {
        admin
            .query_one(
                "SELECT array(SELECT datname::text FROM pg_database UNION SELECT rolname FROM pg_roles ORDER BY 1)",
                &[],
            )
            .unwrap()
            .get::<_, Vec<String>>(0)
    };

    let before = names();
    assert_eq!(
        place.score(
            &format!("p --database {address} --out run --offline"),
            [("c000", "SELECT 3")]
        )[0]["outcome"],
        "pass"
    );
    assert_eq!(names(), before);
    assert!(
        !["plan.toml", "manifest.json", "journal.jsonl"]
            .map(|file| place.read(&format!("run/{file}")))
            .concat()
            .contains("s3cret")
    );

    place.replies([("c001", "CREATE TABLE made ();")]);
    let mut killed = place.shell(&format!("dyno score p replies.jsonl --database {address}"));
    wait_until("a build is being tested", || {
        names().iter().any(|name| name.ends_with("_test"))
    });
    killed.kill().unwrap();

    // Its standard error stays open until the server is cleared.
    assert!(!Ran::of(killed).err.contains("warning"));
    assert_eq!(names(), before);

    dyno.kill().unwrap();
    dyno.wait().unwrap();
    wait_until("all is gone", || host.leftovers().is_empty());
    place.refuses(
        &format!("score p replies.jsonl --database {address}"),
        &["is not ready"],
    );
}

#[test]
fn a_diagnosis_is_recovered_from_prose_and_a_list_of_guesses_fails() {
    let place = Place::new();
    let check = "[[check]]\nkind = 'diagnosis'\nfields = { cause = [['stale']], fix = [['analyze']] }\nrivals = [['bloat'], ['lock*'], ['spill']]";
    place.pack("p", "", ["?"], check);

    let rows = place.score(
        "p",
        [
            r#"I think: {"root_cause": "Stale statistics, not bloat or locks", "fix": ["Run ANALYZE"]} Good luck."#,
            "**Cause:** stale statistics\n\n**Fix:** ANALYZE t",
            r#"{"cause": "stale statistics, bloat, or a lock", "fix": "ANALYZE"}"#,
            r#"{"cause": "not stale statistics", "fix": "ANALYZE"}"#,
            "Stale statistics; analyze.",
        ]
        .map(|reply| ("c000", reply)),
    );

    assert_eq!(
        column(&rows, "cause"),
        json!([null, null, "hedged", "wrong", "extraction"])
    );
}

#[test]
fn check_flags_a_bug_that_the_data_cannot_show() {
    let place = place_with(&[
        "query = 'SELECT name FROM t WHERE score > 8'",
        "query = 'SELECT name FROM t WHERE score > 7'",
        "query = 'SELECT name FROM t ORDER BY name'\nordered = true",
        "query = 'SELECT name FROM t ORDER BY name'\nordered = true\nallow_mutants = ['order-1']",
    ]);

    let ran = place.dyno("pack check p").exits(1).says(&[
        "c000.toml: a mutant of the query survives, with `>=` for `>`",
        "c002.toml: a mutant of the query survives, with `ORDER BY name` dropped",
        "2 problems",
    ]);
    assert!(!ran.out.contains("c001") && !ran.out.contains("c003"));
}

#[test]
fn a_partial_index_is_judged_by_the_catalogue() {
    let index = "CREATE INDEX ON orders (status, ordered_at, id)";
    Place::equipped("postgres").judges(
        "postgres --db-scale 0.02",
        "tune-pending-queue",
        &[&format!("{index} WHERE status = 'pending';")],
        &[
            &format!("{index} /* WHERE */;"),
            &format!("{index} WHERE id > 0;"),
        ],
    );
}
