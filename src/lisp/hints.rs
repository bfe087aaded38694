//! What to write in place of a name that the language lacks.

use super::{builtins, compile::FORMS, error::Error, print::cut};

/// Clojure's names, separated by spaces, with the advice for them.
const MISSING: &[(&str, &str)] = &[
    (
        "list list* array-list quote",
        "write a vector: [1 2 3] or (vector 1 2 3)",
    ),
    ("repeat repeatedly", "write (map (fn [_] x) (range n))"),
    (
        "iterate cycle lazy-seq lazy-cat while",
        "nothing is lazy or endless; use range, reduce or (loop [...] (recur ...))",
    ),
    ("dotimes", "write (doseq [i (range n)] ...)"),
    ("run!", "write (doseq [x coll] ...)"),
    (
        "atom swap! reset! deref ref agent volatile! vswap! set! transient persistent! conj! assoc!",
        "values never change; carry the state through reduce or loop, or keep it with def",
    ),
    (
        "try catch finally throw ex-info assert",
        "there are no exceptions; test with if, and give up with (fail \"why\")",
    ),
    (
        "defmacro eval read-string macroexpand",
        "there are no macros and no eval; write a function with defn",
    ),
    (
        "ns require use import in-ns",
        "there are no namespaces; leave it out, as every function is already there",
    ),
    ("slurp spit read-line", "there is no I/O; read data/NAME"),
    ("printf pprint clojure.pprint/pprint", "use println"),
    (
        "defun define",
        "write (defn name [x] body), or (def name value)",
    ),
    ("lambda", "write (fn [x] body)"),
    (
        "declare",
        "leave it out; a function may call one that is defined later",
    ),
    (
        "transduce sequence eduction",
        "there are no transducers; chain the steps with ->>",
    ),
    (
        "reduced reductions",
        "use (loop [...] (recur ...)), which can stop early and keep each step",
    ),
    (
        "sorted-map sorted-set sorted-map-by",
        "use a map or set, and sort or sort-by when you read it",
    ),
    ("array-map", "write {:a 1}"),
    (
        "rand rand-int rand-nth shuffle",
        "there is no randomness; choose with first or nth",
    ),
    ("bigint", "use int"),
    ("bigdec num", "use double"),
    ("!=", "use not="),
    ("length size len", "use count"),
    ("mean average", "use (avg numbers) or (avg-by :key rows)"),
    ("count-by", "write (frequencies (map :key rows))"),
    ("count-if", "write (count (filter predicate coll))"),
    ("take-nth", "write (map first (partition-all n coll))"),
    (
        "subset? superset?",
        "write (every? #(contains? larger %) smaller)",
    ),
    ("substring", "write (subs s start end)"),
    (
        "capitalize",
        "write (str (upper-case (subs s 0 1)) (subs s 1))",
    ),
    ("triml trimr", "use trim"),
];

const INTEROP: &[(&str, &str)] = &[
    (
        "Integer/parseInt Long/parseLong Integer/valueOf Long/valueOf Integer. Long.",
        "use parse-long",
    ),
    (
        "Double/parseDouble Float/parseFloat Double/valueOf Double.",
        "use parse-double",
    ),
    (
        "Integer/MAX_VALUE Long/MAX_VALUE Double/MAX_VALUE",
        "use ##Inf",
    ),
    ("Integer/MIN_VALUE Long/MIN_VALUE", "use ##-Inf"),
    (".substring .charAt", "write (subs s start end)"),
    (".length .size", "use count"),
    (".toString String/valueOf", "use str"),
    (".equals", "use ="),
    (".split", "write (split s \",\")"),
    (".trim", "use trim"),
    (".replace .replaceAll", "write (replace s old new)"),
    (".get", "use get"),
    (".isEmpty", "use empty?"),
    ("String/format", "use format"),
    (
        ".getMonth .getMonthValue .getYear .getDayOfMonth .format",
        "dates are YYYY-MM-DD strings: (subs date 0 7) is the month, and < compares them",
    ),
];

fn advice(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table
        .iter()
        .find(|(names, _)| names.split(' ').any(|listed| listed == name))
        .map(|(_, advice)| *advice)
}

fn is_interop(name: &str) -> bool {
    let class = name.starts_with(char::is_uppercase) && name.contains('/');
    class
        || name.starts_with('.')
        || name.ends_with('.')
        || name.starts_with("java.")
        || name == "new"
}

fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let close = known.filter(|other| {
        name.len() <= 64 && other.len().abs_diff(name.len()) < 3 && !other.starts_with(' ')
    });
    let (distance, other) = close
        .map(|other| (strsim::osa_distance(name, other), other))
        .min()?;
    (distance <= (name.len() / 3).min(3)).then_some(other)
}

/// `bare` is the name without a namespace that the language knows.
pub fn unknown<'a>(name: &str, bare: &str, locals: impl Iterator<Item = &'a str>) -> Error {
    let shown = cut(name, 64);
    if let Some(advice) = advice(MISSING, bare) {
        return Error::new(
            "unsupported",
            format!("`{shown}` is not in PTC-Lisp: {advice}"),
        );
    }

    if is_interop(name) {
        let all = || {
            format!(
                "use plain functions; the only interop is {}",
                builtins::interop_names().join(" ")
            )
        };
        let advice = advice(INTEROP, name).map_or_else(all, String::from);

        return Error::new(
            "unsupported_interop",
            format!("`{shown}` is Java interop that PTC-Lisp lacks: {advice}"),
        );
    }

    let advice = match nearest(name, locals) {
        _ if name.starts_with('%') => {
            "; % has a meaning only inside #(...), and the remainder is (mod a b)".into()
        }
        Some(local) => format!("; did you mean `{local}`?"),
        None => String::new(),
    };

    Error::new("unknown_name", format!("unknown name `{shown}`{advice}"))
}

/// Completes an error that has no advice yet, from the names that are known outside any function.
pub fn with_suggestion<'a>(
    error: &Error,
    name: &str,
    defined: impl Iterator<Item = &'a str>,
) -> Error {
    if error.class != "unknown_name" || !error.message.ends_with('`') {
        return error.clone();
    }

    let mut known: Vec<&str> = builtins::names()
        .chain(FORMS.iter().map(|(form, _)| *form))
        .collect();
    known.extend(defined);

    let bare = name.rsplit('/').next().unwrap_or(name);
    let qualified = known
        .iter()
        .copied()
        .find(|other| other.split_once('/').is_some_and(|(_, end)| end == bare));

    let advice = match qualified.or_else(|| nearest(bare, known.iter().copied())) {
        Some(other) => format!("did you mean `{other}`?"),
        None => {
            "define it with def or let, or write a :keyword for a field and a \"string\" for text"
                .into()
        }
    };

    Error::new(error.class, format!("{}; {advice}", error.message))
}
