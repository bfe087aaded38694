//! The agent loop: extraction, feedback and verdicts.

use serde_json::{Value as Json, json};

use super::world;
use crate::lisp::agent::Turn;
use crate::lisp::{Agent, Next, Task, World};

fn task(expected: Json, turns: u32) -> Task {
    Task {
        expected,
        ordered: true,
        turns,
        plan: Vec::new(),
    }
}

fn once(expected: Json, reply: &str) -> Turn {
    Agent::new(world(), task(expected, 1)).turn(reply)
}

fn feedback(turn: Turn) -> String {
    let Next::Feedback(text) = turn.next else {
        panic!("{turn:?}")
    };
    text
}

#[test]
fn a_world_can_be_shared_and_an_agent_sent() {
    fn both<T: Send + Sync>() {}
    both::<World>();
    both::<Agent>();
}

#[test]
fn the_program_is_found_in_each_wrapping_and_kept_alone() {
    for reply in [
        "Like so:\r\n```Clojure\r\n(inc 1)\r\n```\r\n```\n(output)\n```",
        "```text\nnotes\n```\n```scheme\n(inc 1)\n```",
        "see <lisp>(inc 1)</lisp>",
        "\u{feff} (inc\u{200b} 1)",
    ] {
        let turn = once(json!(2), reply);
        assert_eq!(
            (turn.next, turn.kept.as_str()),
            (Next::Right, "```clojure\n(inc 1)\n```"),
            "{reply}"
        );
    }

    assert_eq!(
        once(json!("a"), "(str \u{201c}a\u{201d})").next,
        Next::Right
    );
}

#[test]
fn no_block_an_open_block_or_two_blocks_cost_the_turn() {
    for (reply, class) in [
        ("It is 2.", "no_program"),
        ("```clojure\n(inc 1)", "no_program"),
        ("```clojure\n2\n```\n```lisp\n2\n```", "several_programs"),
    ] {
        let turn = once(json!(2), reply);
        assert_eq!(
            (turn.error.unwrap().class, turn.next, turn.kept.as_str()),
            (class, Next::OutOfTurns, reply)
        );
    }
}

#[test]
fn answers_compare_as_values_to_two_decimals() {
    let passes = |expected, program| once(expected, &format!("(do {program})")).next == Next::Right;
    assert!(
        passes(json!(3.33), "(/ 10 3)")
            && passes(json!(10.0 / 3.0), "3.33")
            && passes(json!(5), "5.0")
    );
    assert!(passes(json!(0.13), "0.125") && passes(json!(0.12), "0.125"));
    assert!(passes(
        json!({"top_kind": "cat", "7": [true]}),
        "{:top-kind :cat 7 [true]}"
    ));
    assert!(
        !passes(json!(3.33), "3.34") && !passes(json!(3.33), "3.3") && !passes(json!(5), "\"5\"")
    );
    assert!(!passes(json!(9007199254740993u64), "9007199254740992") && !passes(json!(null), "nil"));
    assert!(!passes(json!([1, 2]), "[2 1]") && !passes(json!({"a": 1}), "{:a 1 :b 2}"));
    assert_eq!(
        once(json!(3), "(inc 1)").next,
        Next::Wrong("got 2, expected 3".into())
    );
}

#[test]
fn unordered_lists_are_multisets() {
    let next = |reply| {
        Agent::new(
            world(),
            Task {
                ordered: false,
                ..task(json!([1, 2, 2]), 1)
            },
        )
        .turn(reply)
        .next
    };

    assert_eq!(next("(vector 2 1 2)"), Next::Right);
    assert!(matches!(next("(vector 1 1 2)"), Next::Wrong(_)));
}

#[test]
fn a_dialogue_explores_recovers_and_returns() {
    let plan = vec!["Look".into(), "Answer".into()];
    let mut agent = Agent::new(
        world(),
        Task {
            plan,
            ..task(json!("Walks"), 4)
        },
    );
    let first = agent
        .turn("(def hits (:total (tool/search :query \"dogs\"))) (step-done 1 \"two hits\") hits");

    assert_eq!((first.tool_calls, &first.error), (1, &None));
    assert_eq!(
        feedback(first),
        "user=> 2\n;; hits = 2\n\n- [x] 1. Look: two hits\n- [ ] 2. Answer\n\n\
         Turn 2 of 4. Call (return answer) when you have it."
    );

    let second = agent.turn("(println \"before\") (step-done 2 \"no\") (inc nil)");
    assert_eq!(second.error.as_ref().unwrap().class, "nil_arithmetic");
    assert!(
        ["before\nError: inc", "- [ ] 2."].map(|part| feedback(second.clone()).contains(part))
            == [true; 2]
    );

    let third = agent.turn("(return hits)");
    assert_eq!(third.error.as_ref().unwrap().class, "return_type");
    assert!(feedback(third).contains("last turn"));
    assert_eq!(
        agent.turn("(return (:title (tool/fetch {:id 7})))").next,
        Next::Right
    );
}

#[test]
fn each_way_of_failing_has_its_own_end() {
    let next = |replies: &[&str]| {
        let mut agent = Agent::new(world(), task(json!(2), 2));
        replies
            .iter()
            .map(|reply| agent.turn(reply).next)
            .collect::<Vec<_>>()
            .pop()
            .unwrap()
    };

    assert_eq!(next(&["(inc 1)", "(inc 1)"]), Next::OutOfTurns);
    assert_eq!(
        next(&["(fail \"no data\")"]),
        Next::GaveUp("no data".into())
    );
    assert!(matches!(next(&["(return 3)"]), Next::Wrong(_)));
    assert!(matches!(
        next(&["(def big (range 200000))"]),
        Next::Aborted(_)
    ));
    assert!(matches!(
        next(&["(def a (range 100000)) (def b [a a a])"]),
        Next::Feedback(_)
    ));
}

#[test]
fn long_output_is_cut_and_says_so() {
    let text = feedback(Agent::new(world(), task(json!(1), 3)).turn("(println (range 999))"));
    assert!(text.len() < 700 && text.contains("was cut"));
}

#[test]
fn a_mistyped_record_is_told_field_by_field() {
    let text = feedback(
        Agent::new(world(), task(json!({"kind": "cat", "n": 2}), 3))
            .turn("(return {:kind 1 :m 2})"),
    );

    for part in [
        ":kind of the answer must be a string",
        "lacks :n",
        "must not have :m",
    ] {
        assert!(text.contains(part) && !text.contains("cat"), "{text}");
    }
}

#[test]
fn the_type_of_an_answer_hides_its_keys_its_length_and_whether_it_is_whole() {
    let returns = |expected| task(expected, 1).returns();
    assert_eq!([returns(json!(4)), returns(json!(4.5))], ["a number"; 2]);
    assert_eq!(
        [
            returns(json!({"cat": 2})),
            returns(json!({"cat": 2, "dog": null}))
        ],
        ["a map of numbers"; 2]
    );
    assert_eq!(
        returns(json!({"cat": {"a": 1, "b": "x"}, "dog": {"c": 1}})),
        "a map of maps"
    );
    assert_eq!(
        returns(json!({"top": "cat", "all": [{"kind": "cat", "n": 2}]})),
        "a map with exactly the keys :top (a string), :all (a vector of maps with exactly the keys :kind (a string), \
         :n (a number))"
    );
}

#[test]
fn the_inventory_shows_two_fields_and_the_schema_all() {
    assert!(world().inventory().starts_with(
        "data/pets: 3 items, [{:id 1 :pet_name \"Ada\" ...} {:id 2 :pet_name \"Bo\" ...} {:id 3 :pet_name \"Cy\" ...}]"
    ));
    assert_eq!(
        world().fields(),
        "data/pets: :id :pet_name :kind :kilos :born"
    );
    assert!(world().inventory().contains("tool/search") && World::default().inventory().is_empty());
}

#[test]
fn data_that_no_program_could_reach_is_refused() {
    let problem = |data, documents| World::new(data, documents).err().unwrap();
    assert!(problem(vec![("my rows".into(), json!([]))], vec![]).contains("data/my rows"));
    assert!(problem(vec![], vec![json!({"title": "x"})]).contains("document 1 needs an `id`"));
    assert!(
        problem(vec![], vec![json!({"id": 1}), json!({"id": "1"})]).contains("document 2 repeats")
    );
}
