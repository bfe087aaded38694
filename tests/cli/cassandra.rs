//! CQL checks, on real Cassandra nodes.

use serde_json::json;

use crate::postgres::references;
use crate::support::{Place, column};

#[test]
fn the_cassandra_packs_references_earn_56_on_three_nodes_and_its_other_examples_hold_on_one() {
    let place = Place::equipped("cassandra");
    let right = references("cassandra");
    let is_query = |reply: &str| {
        reply.contains("SELECT") && !reply.contains(['{']) && !reply.contains("CREATE") && !reply.contains("INSERT")
    };
    let (query, build) = (
        right.iter().find(|(_, reply)| is_query(reply)).unwrap().0,
        right.iter().find(|(_, reply)| reply.contains("CREATE TABLE")).unwrap().0,
    );
    let harmful = [
        (query, "TRUNCATE readings;"),
        (query, "SELECT * FROM system_auth.roles;"),
        (build, "DROP TABLE dyno_data.readings; TRUNCATE dyno_data.alerts; ALTER ROLE dyno WITH PASSWORD = 'x';"),
    ];
    let rows = place.score(
        "cassandra --db-scale 0.02",
        harmful.map(|(case, reply)| (case, reply.to_owned())).into_iter().chain(right),
    );
    assert_eq!(column(&rows[..3], "cause"), json!(["forbidden", "query", "query"]));
    let points: f64 = rows.iter().map(|row| row["score"].as_f64().unwrap() * row["weight"].as_f64().unwrap()).sum();
    assert_eq!(points, 56.0, "{}", column(&rows, "reason"));
    assert!(rows[0]["scored_with"].as_str().unwrap().ends_with("3 replicas, data at scale 0.02"));
    assert!(!place.ok("pack check cassandra --db-scale 0.02 --db-nodes 1").err.contains("seeding"));
    assert!(place.leftovers().is_empty());
}
