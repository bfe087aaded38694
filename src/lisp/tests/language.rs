//! What programs compute, and what their errors say.

use super::{gives, refuses, world};
use crate::lisp::{Repl, builtins, compile::FORMS, is_incomplete};

#[test]
fn the_language_has_46_forms_and_243_built_ins() {
    let forms_as_functions = 10;
    assert_eq!(FORMS.len() + forms_as_functions, 46);
    assert_eq!(
        builtins::names()
            .filter(|name| *name != "budget/remaining")
            .count()
            - forms_as_functions,
        243
    );
}

#[test]
fn the_reader_takes_every_literal() {
    gives(
        r###"
        [1, -2.5 1e3 +7] ; a remark => [1 -2.5 1000.0 7]
        [##Inf ##-Inf \space \( "a\qb\n"] => [##Inf ##-Inf " " "(" "a\\qb\n"]
        [#_ #_ 1 2 3 #_(nonsense)] => [3]
        [#"\d\"" #'x #{:a} ()] => [#"\d\"" #'x #{:a} []]
        (#(vector %2 % %&) 1 2 3) => [2 1 [3]]
        "###,
    );
}

#[test]
fn arithmetic_is_exact_on_integers_and_division_is_a_float() {
    gives(
        "
        [(/ 6 3) (/ 4) (/ -1 0) (= 2 2.0) (= ##NaN ##NaN)] => [2.0 0.25 ##-Inf true false]
        (* 4294967296 4294967296) => 18446744073709551616
        (- (inc 9223372036854775807) 1) => 9223372036854775807
        [(abs -9223372036854775808) (quot -9223372036854775808 -1)] => [9223372036854775808 9223372036854775808]
        [(mod -7 2) (rem -7 2) (mod 7.5 -2) (round -2.5) (Math/floor -0.5)] => [1 -1 -0.5 -3 -1]
        [(= 9007199254740993 9007199254740992.0) (count (set [1 1.0]))] => [false 1]
        ",
    );
}

#[test]
fn a_key_is_found_in_any_spelling_and_the_exact_one_first() {
    gives(
        r#"
        (map :pet-name data/pets) => ["Ada" "Bo" "Cy"]
        [(:a {"a" 1 :a 2}) (get {:a_b 1} "a-b") (:a_b {:a-b 1})] => [2 1 nil]
        (update {"n" 1} :n inc) => {"n" 2}
        [(dissoc {"a" 1 "b" 2} :a) (select-keys {"a_b" 1} [:a-b :c])] => [{"b" 2} {:a-b 1}]
        (let [{:keys [pet-name age] :or {age 9} :as pet} (first data/pets)] [pet-name age (:id pet)]) => ["Ada" 9 1]
        data/absent => nil
        "#,
    );
}

#[test]
fn where_treats_keywords_as_strings_and_nil_as_unordered() {
    gives(
        r#"
        (pluck :id (filter (where :kind = :cat) data/pets)) => [1 3]
        (pluck :id (filter (where :kilos > 1) data/pets)) => [1 2]
        (pluck :id (filter (any-of (where :kind in #{:dog}) (where :pet_name includes "y")) data/pets)) => [2 3]
        (pluck :id (filter (all-of (where :kilos) (where :born >= "2020")) data/pets)) => [1]
        "#,
    );
}

#[test]
fn it_departs_from_clojure_where_the_specification_does() {
    gives(
        r#"
        (sort ["s" [1] {:a 1} :z nil 3]) => [3 nil :z {:a 1} [1] "s"]
        [(find even? [1 4 6]) (contains? [5 6] 0) (nth [1] 5) (case 3 1 :a) (or unbound 4)] => [4 false nil nil 4]
        [(sort-by first :desc [[1 :a] [2 :b] [1 :c]]) (sort #(- %2 %1) [1 3 2])] => [[[2 :b] [1 :a] [1 :c]] [3 2 1]]
        [(sum-by :kilos data/pets) (avg-by :kilos data/pets) (:id (max-by :kilos data/pets))] => [24.5 12.25 2]
        (def count (count [1 2])) (when-first [x [count]] (inc x)) => 3
        (def n 1) (pmap (fn [x] (def n x)) [5]) n => 1
        [(task "a" 1) (task "a" 2) (do (task-reset "a") (task "a" 3))] => [1 1 3]
        (do (map #(return %) [8 9]) 1) => 8
        "#,
    );
}

#[test]
fn closures_keep_the_values_of_their_own_iteration() {
    gives(
        "
        (map #(%) (for [x [1 2] :let [y (* 10 x)]] (fn [] (+ x y)))) => [11 22]
        (loop [n 2 fs []] (if (zero? n) (map #(%) fs) (recur (dec n) (conj fs (fn [] n))))) => [2 1]
        ((fn f [n] (if (< n 2) 1 (* n ((fn [] (f (dec n))))))) 5) => 120
        (defn a [n] (if (zero? n) :done (b n))) (defn b [n] (a (dec n))) (a 900) => :done
        (cond->> 5 true (if-let [y nil] y)) => 5
        (loop [[x & more] [1 2 3] total 0] (if more (recur more (+ total x)) total)) => 3
        ",
    );
}

#[test]
fn strings_count_graphemes_and_format_as_java_does() {
    gives(
        "
        [(count \"e\u{301}x\") (subs \"e\u{301}xy\" 1 9) (index-of \"e\u{301}x\" \"x\")] => [2 \"xy\" 1]",
    );

    gives(
        r#"
        (format "%.2f|%5d|%-3s|%03d|%,d|%.1e|%%" 2.675 42 :a -7 1234567 1500) => "2.68|   42|:a |-07|1,234,567|1.5e+03|%"
        (defn- twice [x] (* 2 x)) (doall (map twice [1 (long 2.9)])) => [2 4]
        (letfn [(f [x] (g x)) (g [x] (if (== x 0.0) :end (g (dec x))))] (f 2)) => :end
        [(str/blank? " ") (blank? nil) (blank? "a") (count (hash-set 1 1)) (prn 1)] => [true true false 1 nil]
        [(str 1 nil :a [nil "b"]) (str/join "-" [1 2]) (split "a.b" ".")] => ["1:a[nil \"b\"]" "1-2" ["a" "b"]]
        [(parse-long "1_0") (parse-double "inf") (last-index-of "abab" "ab" 1)] => [nil nil 0]
        [(java.util.Date.) (System/currentTimeMillis)] => ["2026-01-01T00:00:00Z" 1767225600000]
        (.getTime (java.time.LocalDate/parse "1970-01-02")) => 86400000
        "#,
    );
}

#[test]
fn patterns_match_as_in_java() {
    gives(
        r#"
        [(re-find #"(a)|(b)" "b") (re-matches #"a|ab" "ab") (re-find #"<.+?>" "<a><b>")] => [["b" nil "b"] "ab" "<a>"]
        [(re-seq #"(?<=\$)\d+(?!\d|%)" "$5 6 $70% $81") (re-seq #"x*" "éx")] => [["5" "81"] ["" "x" ""]]
        [(re-find #"(?i)\bCAT\b" "cats Cat") (re-find #"(\w)\1" "abccd")] => ["Cat" ["cc" "c"]]
        [(re-matches #"[^a-c-]{2,3}" "xyz") (re-matches #"(?:a*)*b" "aab") (re-find #"(?m)^b$" "a\nb")] => ["xyz" "aab" "b"]
        [(replace "3-4" #"(\d)-(\d)" "$2-$1") (replace "ab" #"." upcase) (split "a, b,," #",\s*")] => ["4-3" "AB" ["a" "b"]]
        "#,
    );
}

#[test]
fn an_error_says_what_to_write_instead() {
    refuses(
        r#"
        (list 1 2) => unsupported: [1 2 3]
        (repeat 3 0) => unsupported: (range n)
        (let [n (atom 0)] n) => unsupported: reduce
        (try 1 (catch Exception e 2)) => unsupported: no exceptions
        (map inc '(1 2)) => unsupported: no quote
        (require '[clojure.string :as str]) => unsupported: leave it out
        (defn f ([x] 1) ([x y] 2)) => unsupported: one parameter vector
        (map #(map #(inc %) %) []) => nested_fn: (fn [x]
        (Integer/parseInt "1") => unsupported_interop: parse-long
        (.frob "a") => unsupported_interop: .startsWith
        (fitler odd? []) => unknown_name: `filter`
        (let [total 1] totl) => unknown_name: `total`
        (count pets) => unknown_name: `data/pets`
        (tool/find {}) => unknown_tool: tool/search
        (+ 1 (:weight (first data/pets))) => nil_arithmetic: field's name
        (< 1 2 3) => arity: (and
        (take [1 2] 1) => type: (take n coll)
        (first {:a 1}) => type: (vec coll)
        ([1 2] 0) => not_callable: nth
        (where :kind "cat") => bad_form: (where :field = value)
        (if-let [[a] [1]] a) => bad_form: plain name
        (loop [n 1] (inc (recur n))) => bad_form: last thing
        (quot 1 0) => arithmetic: zero
        (count [1 2) => parse: needs its `]`
        1/2 => parse: (/ 1 2)
        (re-find #"(" "a") => regex: close each
        (tool/search "cats") => tool: named arguments
        "#,
    );
}

#[test]
fn search_needs_every_word_and_gives_pages() {
    gives(
        r#"
        (pluck :id (:results (tool/search {:query "FEED twice"}))) => ["A"]
        (dissoc (tool/search :query "dogs" :limit 1) :results) => {"cursor" "1", "has_more" true, "total" 2}
        (tool/search {:query "dogs" :cursor "1"}) => {"results" [{"id" 7, "title" "Walks"}], "cursor" nil, "has_more" false, "total" 2}
        [(:content (tool/fetch {:id "B"})) (:title (tool/fetch {:id "7"})) (tool/fetch {:id "Z"})] => ["Once a day." "Walks" nil]
        "#,
    );
}

#[test]
fn definitions_last_unless_their_program_fails() {
    let mut repl = Repl::new(world());
    assert_eq!(repl.eval("(def a 1)").1.unwrap(), "#'a");
    assert!(repl.eval("(def a 2) (def b 3) (inc nil)").1.is_err());
    assert_eq!(
        repl.eval("(defonce a 5) [a (or b :none)]").1.unwrap(),
        "[1 :none]"
    );
    assert_eq!(
        repl.eval("(println \"x\" [\"y\"]) [*1 *2]"),
        (vec!["x [\"y\"]".into()], Ok("[[1 :none] #'a]".into()))
    );
    assert!(repl.eval("(range 5000)").1.is_ok());
    assert_eq!(repl.eval("(< (count (pr-str *1)) 1030)").1.unwrap(), "true");
}

#[test]
fn an_unknown_name_stops_a_program_before_it_prints() {
    let (printed, result) = Repl::new(world()).eval("(println 1) (if false (nonesuch))");
    assert!(printed.is_empty() && result.is_err());
}

#[test]
fn only_an_open_bracket_or_string_is_incomplete() {
    assert!(["(a [b", "\"a", "(a ; )"].into_iter().all(is_incomplete));
    assert!(
        !["", "(a)", "(a]", "a)", "\\("]
            .into_iter()
            .any(is_incomplete)
    );
}
