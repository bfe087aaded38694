//! Seeded random programs: none panics, each runs the same way twice, and what is printed reads back.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use super::{run, run_within, world};
use crate::lisp::{
    Agent, Task, builtins,
    collections::Map,
    compile::FORMS,
    is_incomplete,
    print::{Style, print},
    reader::{Form, read},
    regex::Regex,
    value::Value,
};

const STEPS: u64 = 20_000;

const ATOMS: &str = r#"nil true 0 1 -1 2 3 2.5 -0.0 1e308 ##NaN ##-Inf 9223372036854775807 -9223372036854775808
    99999999999999999999 "" "a" "é,b" "%s%5.2f" "2024-02-29" "(a)|$1" :a :id :desc #"(a)?" [] [1,2,3] [[:a,1]] {}
    {:a,1} #{1} x inc + > vector identity data/pets *1 tool/search tool/fetch"#;

const PATTERN_PARTS: &str = r"a b é . * + ? | ( ( ) ) (?= (?<! [ ] ^ $ \1 \b {2} -";

fn config(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        ..Config::default()
    }
}

fn word(words: &'static str) -> impl Strategy<Value = String> {
    select(words.split_whitespace().collect::<Vec<_>>()).prop_map(String::from)
}

fn program() -> impl Strategy<Value = String> {
    let heads: Vec<_> = builtins::names()
        .chain(FORMS.iter().map(|(name, _)| *name))
        .collect();
    let binders = [
        "let",
        "loop",
        "for",
        "doseq",
        "when-let",
        "if-some",
        "when-first",
    ];

    let patterns = ["x", "[x & y]", "{:keys [x] :or {x 1}}"];
    let form = word(ATOMS).prop_recursive(4, 24, 3, move |inner| {
        prop_oneof![
            8 => (select(heads.clone()), vec(inner.clone(), 1..4))
                .prop_map(|(f, all)| format!("({f} {})", all.join(" "))),
            1 => vec(inner.clone(), 0..3).prop_map(|all| format!("[{}]", all.join(" "))),
            1 => inner.clone().prop_map(|body| format!("(fn [x & y] {body})")),
            2 => (select(binders.to_vec()), select(patterns.to_vec()), inner.clone(), inner)
                .prop_map(|(binder, pattern, value, body)| format!("({binder} [{pattern} {value}] {body})")),
        ]
    });

    form.prop_map(|form| format!("(def x [3 1]) {form}"))
}

fn text() -> impl Strategy<Value = String> {
    let marks = select("()[]{}#\"\\%&:;'_ \n,.-1eaxé`".chars().collect::<Vec<_>>());
    vec(prop_oneof![9 => marks, 1 => any::<char>()], 0..24).prop_map(String::from_iter)
}

fn data() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Nil),
        any::<bool>().prop_map(Value::Bool),
        any::<i128>().prop_map(|n| num_bigint::BigInt::from(n >> (n & 127)).into()),
        any::<u64>().prop_map(|bits| Value::Float(f64::from_bits(bits))),
        text().prop_map(|text| text.as_str().into()),
        select(vec!["a", "b-c", "d?"]).prop_map(Value::keyword),
    ];

    scalar.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from_iter),
            vec((inner.clone(), inner.clone()), 0..4)
                .prop_map(|entries| Map::from_iter(entries).into()),
            vec(inner, 0..4).prop_map(|all| all
                .into_iter()
                .map(|key| (key, Value::Nil))
                .collect::<Map>()
                .into_set()),
        ]
    })
}

impl std::fmt::Debug for Value {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&print(self, Style::Readable, usize::MAX).unwrap())
    }
}

fn literal(form: &Form) -> Value {
    match form {
        Form::Literal(value) => value.clone(),
        Form::Vector(forms) => forms.iter().map(literal).collect(),
        Form::Map(forms) => forms
            .as_chunks()
            .0
            .iter()
            .map(|[k, v]| (literal(k), literal(v)))
            .collect::<Map>()
            .into(),
        Form::Set(forms) => forms
            .iter()
            .map(|form| (literal(form), Value::Nil))
            .collect::<Map>()
            .into_set(),
        Form::Symbol(_) | Form::List(_) => panic!("data printed as code"),
    }
}

proptest! {
    #![proptest_config(config(2_000))]

    #[test]
    fn any_text_is_a_safe_program_and_a_safe_reply(text in text()) {
        prop_assert_eq!(run_within(STEPS, &text), run_within(STEPS, &text));
        prop_assert!(!is_incomplete(&text) || run(&text).is_err());
        let task = Task { expected: 1.into(), ordered: true, turns: 2, plan: Vec::new() };
        Agent::new(world(), task).turn(&text);
    }

    #[test]
    fn a_well_formed_program_runs_the_same_way_twice(program in program()) {
        prop_assert_eq!(run_within(STEPS, &program), run_within(STEPS, &program));
    }

    #[test]
    fn printed_data_reads_back_as_itself(value in data()) {
        let forms = read(&format!("{value:?}")).unwrap();
        prop_assert_eq!(forms.iter().map(literal).collect::<Vec<_>>(), [value]);
    }

    #[test]
    fn any_pattern_is_refused_or_searches_safely(parts in vec(word(PATTERN_PARTS), 0..9)) {
        let source = parts.concat();
        if Regex::new(&source).is_ok() {
            let program = format!("[(re-seq #\"{source}\" \"aébab\") (split \"aéb\" #\"{source}\")]");
            prop_assert!(run(&program).is_ok());
        }
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn every_built_in_takes_any_arguments_safely(arguments in vec(word(ATOMS), 0..5)) {
        for name in builtins::names() {
            let _ = run_within(STEPS, &format!("(def x [3 1]) ({name} {})", arguments.join(" ")));
        }
    }
}
