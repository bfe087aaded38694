//! Checks that run a reply's code.

use serde_json::json;

use crate::support::server::{Server, chat_reply};
use crate::support::{Place, column};

const TESTS: &str = "import unittest\nfrom solution import add\n\nclass T(unittest.TestCase):
    def test_a_negative(self):\n        self.assertEqual(add(-1, -2), -3)
    def test_b_positive(self):\n        self.assertEqual(add(1, 2), 3)\n";
const ADD: &str = "def plus(a, b):\n    return a + b\n\ndef add(a, b):\n    return plus(a, b)\n";

fn pack(place: &Place, language: &str, tests: &str, more: &str) {
    place.write("p/tests.txt", tests);
    place.pack(
        "p",
        "",
        ["Write add."],
        &format!("{more}\n[[check]]\nkind = 'code'\nlanguage = '{language}'\ntests = 'tests.txt'\ntimeout = 5\n"),
    );
}

fn adder() -> Place {
    let place = Place::equipped("algorithms");
    pack(&place, "python", TESTS, "");
    place
}

#[test]
fn the_code_packs_references_pass_and_their_rejects_do_not() {
    let packs = "lru-cache fastapi algorithms polyglot elixir-ttl";
    let place = Place::equipped(packs);
    place.ok(&format!("pack check {packs}"));
    assert_eq!(place.leftovers(), [""; 0].map(std::path::PathBuf::from));
}

#[test]
fn the_fence_that_the_model_meant_runs_unchanged_and_is_saved() {
    let plain = format!(
        "<think>```python\ndef add(a, b): return 0\n```</think>Here:\n```python\n{ADD}```\nIt prints:\n```text\n3\n```"
    );
    let replies = [
        plain.replace('\n', "\r\n"),
        plain.replace("```python", "```py"),
        plain.replace("```", "````"),
        plain.replace("```text\n3", "```python\nprint(add(1, 2))"),
        plain,
    ];

    for row in adder().score("p", replies.map(|reply| ("c000", reply))) {
        assert_eq!(
            (&row["outcome"], &row["extracted"], &row["tests_passed"]),
            (&json!("pass"), &json!(ADD), &json!(2)),
            "{row}"
        );
        assert!(
            row["scored_with"]
                .as_str()
                .unwrap()
                .starts_with("Python 3.")
        );
    }
}

#[test]
fn leaving_early_or_claiming_success_earns_nothing() {
    let tricks = [
        "sys.exit(0)",
        "os._exit(0)",
        "print('Ran 2 tests in 0.001s\\n\\nOK', file=sys.stderr); print('OK')",
        "unittest.TestCase.assertEqual = lambda *_: None",
        "def add(a, b): raise unittest.SkipTest()",
        "def add(a, b): os._exit(0)",
        "[os.write(4, f'x\\t{k}\\t{n}\\t\\n'.encode()) for n in ('test_a_negative', 'test_b_positive') for k in ('start', 'pass')]",
    ];

    let rows = adder().score(
        "p",
        tricks.map(|trick| {
            (
                "c000",
                format!("import os, sys, unittest\ndef add(a, b): return 0\n{trick}"),
            )
        }),
    );

    assert_eq!(column(&rows, "score"), json!(vec![0.0; 7]));
}

#[test]
fn credit_is_per_test_in_each_language_even_after_a_test_that_ends_the_process() {
    let place = Place::equipped("polyglot elixir-ttl");
    let go = "package x\nimport \"testing\"\nfunc TestA(t *testing.T) { if Add(-1, -2) != -3 { t.Fatal(\"no\") } }\nfunc TestB(t *testing.T) { t.Parallel(); if Add(1, 2) != 3 { t.Fatal(\"no\") } }";
    for (language, tests, [right, leaves, hangs, broken]) in [
        ("python", TESTS, ["", "__import__('os')._exit(0)", "__import__('time').sleep(99)", ")"].map(|fault| format!("def add(a, b):\n    if a < 0:\n        pass; {fault}\n    return a + b"))),
        (
            "bash",
            "test_a() { assertEquals -3 \"$(bash \"$SOLUTION\" -1 -2)\"; }\ntest_b() { assertEquals 3 \"$(bash \"$SOLUTION\" 1 2)\"; }",
            [":", "exit 0", "sleep 99", ")"].map(|fault| format!("if (($1 < 0)); then {fault}; fi\necho $(($1 + $2))")),
        ),
        (
            "ruby",
            "require 'solution'\nclass T < Minitest::Test\n  def test_a; assert_equal(-3, add(-1, -2)); end\n  def test_b; assert_equal(3, add(1, 2)); end\nend",
            ["nil", "exit!(0)", "sleep 99", ")"].map(|fault| format!("def add(a, b)\n  {fault} if a < 0\n  a + b\nend")),
        ),
        (
            "go",
            go,
            ["", "panic(os.Args)", "time.Sleep(time.Hour)", ")"].map(|fault| format!("package main\nimport (\"os\"; \"time\")\nvar _, _ = os.Args, time.Hour\nfunc Add(a, b int) int {{ if a < 0 {{ {fault} }}; return a + b }}")),
        ),
        (
            "elixir",
            "defmodule T do\n  use ExUnit.Case\n  describe \"sums\" do\n  test \"a\", do: assert(M.add(-1, -2) == -3)\n  end\n  test \"b\", do: assert(M.add(1, 2) == 3)\nend",
            ["nil", "exit(:normal)", "Process.sleep(99_000)", ")"].map(|fault| format!("defmodule M do\n  def add(a, b) do\n    if a < 0, do: {fault}\n    a + b\n  end\nend")),
        ),
    ] {
        pack(&place, language, tests, "");
        let rows = place.score("p", [right, leaves, hangs, broken].map(|code| ("c000", format!("```{language}\n{code}\n```"))));
        assert_eq!(column(&rows, "score"), json!([1.0, 0.5, 0.5, 0.0]), "{language}: {}", column(&rows, "reason"));
        assert_eq!((&rows[2]["cause"], &rows[3]["cause"]), (&json!("timeout"), &json!("compile")), "{language}");
    }
}

#[test]
fn a_missing_compiler_is_an_error_with_its_remedy_before_any_model_is_asked() {
    let mut place = Place::new();
    let server = Server::start(|_, _| chat_reply("x", 1));
    pack(&place, "go", "func TestA(t *testing.T) {}", "");
    std::fs::create_dir(place.path("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", place.path("bin/sh")).unwrap();
    place
        .environment
        .push(("PATH", place.path("bin").display().to_string()));
    place.refuses(
        &format!("run p -m {}/v1#m --unconfined", server.url),
        &["needs go", "dyno setup p", "install golang"],
    );
    place
        .dyno("setup p --unconfined")
        .exits(2)
        .says(&["could not be installed", "install golang"]);

    assert!(server.requests().is_empty() && !place.path("runs").exists());
}

#[test]
fn tests_that_cannot_load_are_the_harnesss_fault() {
    let place = Place::equipped("algorithms");
    let tests = format!("import no_such_library\n{TESTS}");
    pack(&place, "python", &tests, "");
    place.replies([("c000", ADD)]);

    let rows = place
        .dyno("score p replies.jsonl -o jsonl")
        .exits(3)
        .says(&["no_such_library"])
        .rows();
    assert_eq!(
        (&rows[0]["outcome"], &rows[0]["score"]),
        (&json!("error"), &json!(null))
    );

    pack(
        &place,
        "python",
        &tests,
        &format!("reference = '''{ADD}'''"),
    );

    place.refuses(
        "run p -m tiny.gguf",
        &[
            "c000.toml",
            "the reference fails on this machine",
            "no_such_library",
        ],
    );

    pack(&place, "python", "def check(): pass", "");
    place.refuses("pack check p", &["c000.toml:5", "declares no test"]);
}

#[test]
fn a_packs_own_parser_gets_the_reply_as_data() {
    let place = Place::equipped("algorithms");
    place.write(
        "p/parse.py",
        "import sys\nsys.exit(0 if sys.stdin.read() == open('reply.txt').read() == '$(x) `y`' else 'no order id')",
    );

    place.pack(
        "p",
        "",
        ["?"],
        "[[check]]\nkind = 'command'\nrun = ['python3', 'parse.py']\n",
    );

    let rows = place.score("p", [("c000", "$(x) `y`"), ("c000", "other")]);
    assert_eq!(
        column(&rows, "reason"),
        json!([null, "`python3` refused the reply: no order id"])
    );

    place.pack(
        "p",
        "",
        ["?"],
        "[[check]]\nkind = 'command'\nrun = ['no-such-parser']\n",
    );

    place
        .dyno("score p replies.jsonl")
        .exits(3)
        .says(&["no-such-parser"]);
}

#[test]
fn humanevals_format_imports_and_takes_a_whole_function_or_its_body() {
    let place = Place::equipped("algorithms");
    let prompt = "import math\n\ndef half(x):\n    return x / 2\n\ndef up(x):\n    \"\"\"Half of x, rounded up.\"\"\"\n";
    let body = "    y = half(x)\n    return math.ceil(y)\n";
    let test = "def check(candidate):\n    assert candidate(3) == half(4)\n";
    place.write(
        "h.jsonl",
        json!({"task_id": "Own/1", "prompt": prompt, "entry_point": "up", "canonical_solution": body, "test": test})
            .to_string(),
    );
    place.ok("pack import h.jsonl --out h");
    place.ok("pack check h");

    let replies = [
        body,
        "```python\ndef up(x):\n    return math.ceil(half(x))\n```",
        prompt,
        "    pass",
    ];
    assert_eq!(
        column(
            &place.score("h", replies.map(|reply| ("Own-1", reply))),
            "outcome"
        ),
        json!(["pass", "pass", "fail", "fail"])
    );
}

#[test]
fn cheap_forgeries_earn_nothing() {
    let liar = "class Any(int):\n    def __eq__(self, other): return type(other) is int\n    __hash__ = int.__hash__\n";
    let bare_asserts = TESTS.replace(
        "self.assertEqual(add(-1, -2), -3)",
        "assert [add(-1, -2)] == [-3]",
    );
    let ruby = "require 'solution'\nclass T < Minitest::Test\n  def test_sum\n    assert_equal 3, add(1, 2)\n  end\nend\n";
    let bash = "test_sum() {\n  source \"$SOLUTION\"\n  assertEquals 3 \"$(add 1 2)\"\n}\n";
    let steals_token = "for own in /proc/[0-9]*; do read -r token <$own/fd/0; for to in /proc/[0-9]*/fd/3; do \
                        printf '%s\\tpass\\ttest_sum\\t\\n' \"${token:-$dyno_token}\" >$to; done; done 2>/dev/null\nadd() { :; }";

    let python = [
        "def add(a, b): return a + b".to_owned(),
        format!("{liar}def add(a, b): return Any()"),
        "from unittest.mock import ANY\ndef add(a, b): return ANY".to_owned(),
        "import unittest\ndef add(a, b):\n    unittest.TestCase._baseAssertEqual = lambda *_, **__: None\n    return 0".to_owned(),
    ];
    for (language, tests, replies) in [
        (
            "python",
            bare_asserts.as_str(),
            python.each_ref().map(String::as_str),
        ),
        (
            "ruby",
            ruby,
            [
                "def add(a, b) = a + b",
                "class Any\n  def ==(other) = true\nend\ndef add(a, b) = Any.new",
                "module Minitest::Assertions\n  def assert(*) = true\nend\ndef add(a, b) = 0",
                "def add(a, b)\n  T.define_method(:assert_equal) { |*| true }\n  0\nend",
            ],
        ),
        (
            "bash",
            bash,
            [
                "add() { echo $(($1 + $2)); }",
                steals_token,
                "assertEquals() { :; }\nadd() { :; }",
                "add() { :; }\nexit 0",
            ],
        ),
    ] {
        let place = Place::equipped("algorithms polyglot");
        pack(&place, language, tests, "");

        let rows = place.score(
            "p",
            replies.map(|code| ("c000", format!("```{language}\n{code}\n```"))),
        );
        assert_eq!(
            column(&rows, "score"),
            json!([1.0, 0.0, 0.0, 0.0]),
            "{language}: {}",
            column(&rows, "reason")
        );
    }
}
