//! How each language's tests are started.
//!
//! A harness reads a token, the tests to leave out and the tests' text from standard input, so that none of
//! them is on disk beside the model's code. It reports in lines of token, kind, name and detail.

use std::sync::LazyLock;

use regex::Regex;

use crate::check::Fault;
use crate::pack::code::{Code, Language};
use crate::record::Cause;
use crate::sandbox::toolchain::{COMPILE_SECONDS, Toolchain};
use crate::sandbox::{Ran, SCRATCH, Step};
use crate::text::{excerpt, join};

pub fn steps(
    toolchain: &Toolchain,
    code: &Code,
    solution: &str,
    tests: &str,
    token: &str,
    done: &[String],
) -> Vec<Step> {
    let (file, arguments): (_, &[&str]) = match code.language {
        // -I would also ignore the pinned hash seed.
        Language::Python => (
            "solution.py",
            &["-s", "-B", "-c", include_str!("harness/python.py")],
        ),
        Language::Bash => ("solution.sh", &["-c", include_str!("harness/bash.sh")]),
        Language::Ruby => (
            "solution.rb",
            &["-E", "UTF-8", "-e", include_str!("harness/ruby.rb")],
        ),
        Language::Elixir => ("solution.ex", &["-e", include_str!("harness/elixir.exs")]),
        Language::Go => return go(toolchain, code, solution, tests, token, done),
    };

    vec![Step {
        input: format!("{token}\n{}\n{tests}\n", done.join("\t")),
        files: vec![(file.to_owned(), solution.to_owned())],
        ..toolchain.step(arguments, code.seconds)
    }]
}

fn in_package(code: &str, package: &str) -> String {
    static CLAUSE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^package +\w+").expect("a valid pattern"));
    match CLAUSE.is_match(code) {
        true => CLAUSE
            .replace(code, format!("package {package}"))
            .into_owned(),
        false => format!("package {package}; {code}"),
    }
}

/// Only the compiler may write to the cache, and its sources are gone before the model's code runs.
fn go(
    toolchain: &Toolchain,
    code: &Code,
    solution: &str,
    tests: &str,
    token: &str,
    done: &[String],
) -> Vec<Step> {
    let outside = tests
        .lines()
        .any(|line| line.starts_with("package ") && line.trim_end().ends_with("_test"));
    let package = if outside { "solution_test" } else { "solution" };
    let left = Language::Go
        .declared(tests)
        .into_iter()
        .filter(|name| !done.contains(name));

    let harness = include_str!("harness/go.txt")
        .replace("PACKAGE", package)
        .replace("TOKEN", token)
        .replace(
            "TESTS",
            &join(
                left.map(|name| format!("{{Name: \"{name}\", F: {name}}}")),
                ", ",
            ),
        );

    let language = toolchain
        .version
        .trim_start_matches("Go ")
        .split('.')
        .take(2)
        .collect::<Vec<_>>()
        .join(".");

    let files = [
        ("go.mod", format!("module solution\n\ngo {language}\n")),
        ("solution.go", in_package(solution, "solution")),
        ("solution_test.go", in_package(tests, package)),
        ("dyno_test.go", harness),
    ];

    let compile = Step {
        files: files
            .into_iter()
            .map(|(name, text)| (name.to_owned(), text))
            .collect(),
        writable: toolchain.cache.iter().cloned().collect(),
        ..toolchain.step(
            &["test", "-c", "-vet=off", "-ldflags=-s -w", "-o", "tests"],
            COMPILE_SECONDS,
        )
    };

    let command = vec![
        format!("{SCRATCH}/tests"),
        "-test.run=^TestDyno$".to_owned(),
    ];
    let environment = vec![("GOMAXPROCS".to_owned(), "2".to_owned())];

    vec![
        compile,
        Step {
            command,
            environment,
            seconds: code.seconds,
            ..Step::default()
        },
    ]
}

/// Why a compiler that runs as a step of its own stopped.
pub fn compile_fault(ran: &Ran) -> Fault {
    let blamed = ran
        .output
        .lines()
        .filter(|line| line.contains(".go:") || line.contains("import cycle"));
    let said = excerpt(&join(blamed.take(3), "; "), 400);

    match ran.limit {
        Some(limit) => Fault::new(
            Cause::Compile,
            format!("compiling reached {}", limit.explain(COMPILE_SECONDS)),
        ),
        None if said.is_empty() => {
            anyhow::anyhow!("the compiler failed: {}", excerpt(&ran.output, 300)).into()
        }
        None => Fault::new(Cause::Compile, format!("the code does not compile: {said}")),
    }
}
