//! Tests of the language and the dialogue, through programs.

mod dialogue;
mod language;
mod limits;
mod properties;

use std::sync::Arc;

use serde_json::json;

use super::{
    World,
    error::Error,
    interpreter::{End, Interpreter},
    machine::Turns,
    print::preview,
};

fn world() -> Arc<World> {
    let pets = json!([
        {"id": 1, "pet_name": "Ada", "kind": "cat", "kilos": 4.5, "born": "2021-03-09"},
        {"id": 2, "pet_name": "Bo", "kind": "dog", "kilos": 20, "born": "2019-11-30"},
        {"id": 3, "pet_name": "Cy", "kind": "cat", "kilos": null, "born": "2023-01-15"},
    ]);
    let documents = vec![
        json!({"id": "A", "title": "Feeding Cats", "topics": ["food"], "content": "Twice a day."}),
        json!({"id": "B", "title": "Feeding Dogs", "topics": ["food"], "content": "Once a day."}),
        json!({"id": 7, "title": "Walks", "body": "Dogs need two."}),
    ];
    Arc::new(World::new(vec![("pets".into(), pets)], documents).unwrap())
}

fn run_within(steps: u64, program: &str) -> Result<String, Error> {
    let mut interpreter = Interpreter::new(world());
    interpreter.steps = steps;
    match interpreter.run(program, Turns::default()).end {
        End::Value(value) | End::Returned(value) | End::Failed(value) => {
            Ok(preview(&value, 100_000))
        }
        End::Error(error) | End::Overfull(error) => Err(error),
    }
}

fn run(program: &str) -> Result<String, Error> {
    run_within(super::limits::STEPS, program)
}

/// Each line is `program => printed value`.
#[track_caller]
fn gives(table: &str) {
    for line in table.lines().filter(|line| !line.trim().is_empty()) {
        let (program, value) = line.rsplit_once(" => ").unwrap();
        assert_eq!(run(program).as_deref(), Ok(value), "{program}");
    }
}

/// Each line is `program => class: part of the message`.
#[track_caller]
fn refuses(table: &str) {
    for line in table.lines().filter(|line| !line.trim().is_empty()) {
        let (program, (class, part)) = line
            .rsplit_once(" => ")
            .map(|(a, b)| (a, b.split_once(": ").unwrap()))
            .unwrap();
        let error = run(program).expect_err(program);
        assert!(
            error.class == class && error.message.contains(part),
            "{program}: {error:?}"
        );
    }
}
