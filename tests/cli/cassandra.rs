//! CQL checks, on real Cassandra nodes.

use scylla::client::session_builder::SessionBuilder;
use serde_json::json;

use crate::postgres::references;
use crate::support::{Place, Ran, column, wait_until};

#[test]
fn the_cassandra_packs_references_earn_56_on_three_nodes_and_its_other_examples_hold_on_one() {
    let place = Place::equipped("cassandra");
    let right = references("cassandra");
    let is_query = |reply: &str| {
        reply.contains("SELECT")
            && !reply.contains(['{'])
            && !reply.contains("CREATE")
            && !reply.contains("INSERT")
    };
    let query = right
        .iter()
        .find(|(case, reply)| case.starts_with("query-") && is_query(reply))
        .unwrap()
        .0;
    let build = right
        .iter()
        .find(|(case, _)| case.starts_with("build-"))
        .unwrap()
        .0;

    let harmful = [
        (query, "TRUNCATE readings;"),
        (query, "SELECT * FROM system_auth.roles;"),
        (
            build,
            "DROP TABLE dyno_data.readings; TRUNCATE dyno_data.alerts; ALTER ROLE dyno WITH PASSWORD = 'x';",
        ),
    ];

    let rows = place.score(
        "cassandra --db-scale 0.02",
        harmful
            .map(|(case, reply)| (case, reply.to_owned()))
            .into_iter()
            .chain(right),
    );
    assert_eq!(
        column(&rows[..3], "cause"),
        json!(["forbidden", "query", "query"])
    );

    let points: f64 = rows
        .iter()
        .map(|row| row["score"].as_f64().unwrap() * row["weight"].as_f64().unwrap())
        .sum();
    assert_eq!(points, 56.0, "{}", column(&rows, "reason"));
    assert!(
        rows[0]["scored_with"]
            .as_str()
            .unwrap()
            .ends_with("3 replicas, data at scale 0.02")
    );
    assert!(
        !place
            .ok("pack check cassandra --db-scale 0.02 --db-nodes 1")
            .err
            .contains("seeding")
    );
    assert!(place.leftovers().is_empty());
}

/// A pack with a query and a build.
fn small_pack() -> Place {
    let place = Place::equipped("cassandra");
    place.write(
        "p/schema.cql",
        "CREATE TABLE t (k int PRIMARY KEY);\nINSERT INTO t (k) VALUES (7);",
    );

    let query = "[[check]]\nkind = 'cql_rows'\nquery = 'SELECT k FROM t'";
    place.pack(
        "p",
        "[database]\nengine = 'cassandra'\nsetup = ['schema.cql']",
        ["?", "?"],
        query,
    );

    let test =
        "[[check.test]]\nname = 'it is there'\nrun = 'SELECT count(*) FROM made'\nrows = [[0]]";
    place.write(
        "p/checks/c001.toml",
        format!("[[check]]\nkind = 'cql_behaviour'\n{test}"),
    );
    place
}

#[test]
fn a_scratch_cluster_is_left_as_it_was_found() {
    // The private node of a dyno that waits for a silent endpoint stands in for the user's cluster.
    let host = small_pack();
    let place = small_pack();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut dyno = host.shell(&format!(
        "dyno run p -m 'http://{}/v1#m' --db-nodes 1",
        silent.local_addr().unwrap()
    ));
    silent.set_nonblocking(true).unwrap();

    let mut request = None;
    wait_until("the node runs", || {
        request = silent.accept().ok();
        request.is_some()
    });

    let entries = |folder: std::path::PathBuf| {
        folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };

    let settings = entries(host.path("tmp"))
        .next()
        .unwrap()
        .join("node0/cassandra.yaml");
    let settings: serde_json::Value =
        serde_json::from_slice(&std::fs::read(settings).unwrap()).unwrap();
    let node = format!("127.0.0.1:{}", settings["native_transport_port"]);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();

    let (password, admin) =
        entries(format!("{}/home/databases", env!("CARGO_TARGET_TMPDIR")).into())
            .filter_map(|seeded| std::fs::read_to_string(seeded.join("password")).ok())
            .find_map(|password| {
                let builder = SessionBuilder::new()
                    .known_node(&node)
                    .user("dyno", &password);
                Some((password, runtime.block_on(builder.build()).ok()?))
            })
            .unwrap();

    let names = || {
        [
            "SELECT keyspace_name FROM system_schema.keyspaces",
            "SELECT role FROM system_auth.roles",
        ]
        .map(|query| {
            let rows = runtime
                .block_on(admin.query_unpaged(query, ()))
                .unwrap()
                .into_rows_result()
                .unwrap();
            rows.rows::<(String,)>()
                .unwrap()
                .map(|row| row.unwrap().0)
                .collect::<Vec<_>>()
        })
    };

    let before = names();
    let flag = format!("--database cassandra://dyno:{password}@{node}");
    let build = "CREATE TABLE made (k int PRIMARY KEY);";
    let replies = [
        ("c000", "SELECT k FROM t;"),
        ("c000", "SELECT k FROM dyno_data.t;"),
        ("c001", build),
    ];

    assert_eq!(
        column(
            &place.score(&format!("p {flag} --offline"), replies),
            "outcome"
        ),
        json!(["pass", "fail", "pass"])
    );
    assert_eq!(names(), before);

    let wrong = format!("score p replies.jsonl --database cassandra://dyno:wrong@{node}");
    place.refuses(
        &wrong,
        &[&format!(
            "cannot log in at {node}: Provided username dyno and/or password"
        )],
    );

    place.replies([("c001", build); 200]);
    let mut killed = place.shell(&format!("dyno score p replies.jsonl {flag}"));
    wait_until("a build has its keyspace", || {
        names()[0].len() == before[0].len() + 2
    });
    killed.kill().unwrap();

    // Its standard error stays open until the cluster is cleared.
    assert!(!Ran::of(killed).err.contains("warning"));
    assert_eq!(names(), before);

    dyno.kill().unwrap();
    dyno.wait().unwrap();
    wait_until("all is gone", || host.leftovers().is_empty());
}
