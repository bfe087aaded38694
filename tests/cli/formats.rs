//! Files that a release saved open whole in every later one. Never change these fixtures.

use serde_json::Value;

use crate::support::{Place, Ran};

#[test]
fn a_run_folder_and_a_pack_of_format_1_give_the_rows_that_they_gave_then() {
    let place = Place::new();
    Ran::of(place.shell(&format!("cp -R '{}/tests/fixtures/format-1/.' .", env!("CARGO_MANIFEST_DIR")))).exits(0);
    place.ok("pack check pack").says(&["2 cases, 0 problems"]);
    let then: Vec<Value> = place.read("rows.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for command in ["report run", "score run"] {
        let now = place.rows(command);
        assert_eq!((now.len(), then.len()), (6, 6));
        for (now, then) in now.iter().zip(&then) {
            then.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&now[field], value, "{field}"));
        }
    }
    place.ok("report run -o html");
}
