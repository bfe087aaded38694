//! Programs that would crash, hang or exhaust a careless interpreter, and large ones that must fit.

use std::thread;

use super::{gives, refuses, run, run_within};

/// Repeated doubling: tiny on the heap, and endless if written out.
const SHARED: &str = "(defn grow [] (reduce (fn [v _] [v v]) 1 (range 33)))";

#[test]
fn runaway_programs_meet_a_limit_on_a_small_stack() {
    let programs = [
        "(defn f [] (inc (f))) (f)",
        "(defn f [x] (sort-by (fn [_] (update-in {} [:a] (fn [_] (replace \"a\" #\"a\" f)))) [1])) (f 1)",
        "(defn f [{:keys [a] :or {a (for [x [1]] (f {}))}}] a) (f {})",
        "(prewalk vector 1)",
        "(tree-seq some? vector 1)",
        "(reduce (fn [v _] [v]) 1 (range 100000))",
        "(reduce (fn [f _] (fn [] f)) 1 (range 100000))",
        "(reduce comp inc (map (constantly inc) (range 100000)))",
        "(reduce (fn [s _] (str s s)) \"ab\" (range 99))",
        "(reduce (fn [v _] (concat v v)) [1] (range 99))",
        "(reduce (fn [n _] (* n n)) 3 (range 99))",
        "(assoc-in {} (range 100000) 1)",
        "(range ##Inf)",
        "(range 1e17 1e18 0.5)",
        "(combinations (range 60) 30)",
        "(partition 9000 1 (range 20000))",
        "(format \"%999999999d\" 1)",
        "(re-matches #\"(a*)*b\" \"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\")",
        "(re-pattern \"((a{999}){999}){999}\")",
        "(let [s (join (range 9000))] (replace s \"\" s))",
        "(map (fn [_] (map (fn [_] (println (range 500))) (range 900))) (range 900))",
        "(loop [] (recur))",
        "(for [x (range 1001)] x)",
    ]
    .map(String::from);

    let shared = [
        "(str (grow))",
        "(= (grow) (grow))",
        "#{(grow)}",
        "(flatten (grow))",
        "(sort [(grow) (grow)])",
    ];

    let generated = [
        "[".repeat(60_000),
        format!("(-> 1 {})", "inc ".repeat(9_000)),
        "9".repeat(20_000),
    ];
    let all: Vec<_> = programs
        .into_iter()
        .chain(shared.map(|end| format!("{SHARED} {end}")))
        .chain(generated)
        .collect();

    let check = move || {
        for program in all {
            assert_eq!(
                run_within(2_000_000, &program).map_err(|error| error.class),
                Err("limit"),
                "{program}"
            );
        }
    };

    thread::Builder::new()
        .stack_size(2 << 20)
        .spawn(check)
        .unwrap()
        .join()
        .unwrap();
}

#[test]
fn a_value_too_large_to_print_can_still_be_previewed() {
    assert!(
        run(&format!("{SHARED} (def v (grow)) (println v) v"))
            .unwrap()
            .starts_with("[[[[")
    );
}

#[test]
fn the_heap_limit_counts_what_is_held_and_not_what_was_let_go() {
    gives("(sum (map (fn [_] (count (range 100000))) (range 20))) => 2000000");
    refuses("(count (map (fn [_] (range 100000)) (range 20))) => limit: memory");
}

#[test]
fn a_loop_may_repeat_a_thousand_times() {
    gives("(loop [n 0] (if (< n 1000) (recur (inc n)) n)) => 1000");
    refuses("(loop [n 0] (if (< n 1001) (recur (inc n)) n)) => limit: reduce");
}

#[test]
fn a_nested_loop_join_of_1000_by_800_rows_fits_three_times_over() {
    let join = "(let [left (map (fn [n] {\"id\" n}) (range 1000))
                      right (map (fn [n] {\"left_id\" (mod n 200)}) (range 800))]
                  (count (for [a left b right :when (= (:id a) (:left-id b))] [a b])))";
    assert_eq!(
        run_within(crate::lisp::limits::STEPS / 3, join).unwrap(),
        "800"
    );
}

#[test]
fn thousands_of_rows_can_be_reduced_into_a_map_or_vector() {
    gives(
        "[(count (reduce #(assoc %1 %2 1) {} (range 3000))) (count (reduce conj [] (range 3000)))] => [3000 3000]",
    );
}
