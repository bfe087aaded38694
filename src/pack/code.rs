//! Checks that run programs, as data: languages, what they need, and the tests that a file declares.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::Files;
use crate::input::Table;
use crate::words::words;

const USUAL_SECONDS: f64 = 30.0;

words!(Language { Python = "python", Bash = "bash", Ruby = "ruby", Go = "go", Elixir = "elixir" });
words!(
    /// A toolchain.
    Need { Python = "python", FastApi = "fastapi", Bash = "bash", Ruby = "ruby", Sinatra = "sinatra", Go = "go", Elixir = "elixir" }
);

pub struct Code {
    pub language: Language,
    pub tests: Tests,
    /// Code that the reply continues.
    pub prelude: Option<Arc<str>>,
    pub seconds: f64,
}

pub enum Tests {
    /// The code only has to load.
    None,
    Given(Arc<str>),
    /// The reply's own, at least this many.
    Own(usize),
}

impl Tests {
    pub fn text(&self) -> Option<&str> {
        if let Tests::Given(text) = self {
            Some(text)
        } else {
            None
        }
    }
}

/// A pack's own parser, which is given the reply.
pub struct Command {
    pub words: Vec<String>,
    pub files: Vec<(String, Arc<str>)>,
    pub seconds: f64,
}

impl Language {
    /// The toolchain for this language, with the libraries that the pack asks for.
    pub fn need(self, declared: &[Need]) -> Need {
        let richer = |rich, plain| {
            if declared.contains(&rich) {
                rich
            } else {
                plain
            }
        };

        match self {
            Language::Python => richer(Need::FastApi, Need::Python),
            Language::Bash => Need::Bash,
            Language::Ruby => richer(Need::Sinatra, Need::Ruby),
            Language::Go => Need::Go,
            Language::Elixir => Need::Elixir,
        }
    }

    /// The names of the tests that a file declares, read from its text and never from running it.
    pub fn declared(self, tests: &str) -> Vec<String> {
        static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
            [
                r"(?m)^[ \t]+(?:async +)?def +(test\w*) *\(\s*self\b",
                r"(?m)^(?:function +)?(test\w+) *(?:\(\)|\{)",
                r"(?m)^[ \t]*def +(test_\w+)",
                r"(?m)^func +(Test(?:[^a-z\W]\w*)?) *\(\w+ \*testing\.T\)",
                r#"(?m)^[ \t]*test[ (]+"((?:[^"\\]|\\.)*)""#,
            ]
            .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
        });

        static DOCSTRING: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?s)""".*?""""#).expect("a valid pattern"));
        let tests = if self == Language::Python {
            DOCSTRING.replace_all(tests, "")
        } else {
            tests.into()
        };

        let names = PATTERNS[self as usize]
            .captures_iter(&tests)
            .map(|found| found[1].replace("\\\"", "\""));
        names
            .map(|name| crate::text::join(name.split_whitespace(), " "))
            .collect()
    }

    fn example_test(self) -> &'static str {
        match self {
            Language::Python => "def test_sum(self), in a unittest.TestCase",
            Language::Bash => "test_sum() { ... }",
            Language::Ruby => "def test_sum, in a Minitest::Test",
            Language::Go => "func TestSum(t *testing.T)",
            Language::Elixir => "test \"sum\" do, in an ExUnit.Case",
        }
    }
}

pub(super) fn seconds(table: &mut Table) -> Result<f64> {
    let valid = |seconds: f64| {
        (seconds > 0.0 && seconds <= 3600.0)
            .then_some(seconds)
            .context("give seconds above 0, up to 3600")
    };
    Ok(table.take_with("timeout", valid)?.unwrap_or(USUAL_SECONDS))
}

impl Code {
    pub(super) fn read(kind: &str, table: &mut Table, files: &mut Files) -> Result<Code> {
        let language: Language = table.need_with("language", |name: String| {
            Ok(serde_json::from_value(name.to_lowercase().into())?)
        })?;
        let tests = match kind {
            "compiles" => Tests::None,
            "own_tests" => Tests::Own(
                table
                    .take::<std::num::NonZeroUsize>("min")?
                    .map_or(1, usize::from),
            ),
            _ => Tests::Given(table.need_with("tests", |path: String| {
                let tests = files.read_shared(&path)?;
                ensure!(
                    !language.declared(&tests).is_empty(),
                    "{} declares no test, so any reply would pass; write one as {}",
                    files.show(&path),
                    language.example_test()
                );
                Ok(tests)
            })?),
        };

        let prelude = table.take_with("prelude", |path: String| files.read_shared(&path))?;
        Ok(Code {
            language,
            tests,
            prelude,
            seconds: seconds(table)?,
        })
    }
}

impl Command {
    pub(super) fn read(table: &mut Table, files: &mut Files) -> Result<Command> {
        let words = table.need_with("run", |words: serde_json::Value| {
            let words = serde_json::from_value::<Vec<String>>(words)
                .ok()
                .filter(|words| !words.is_empty());
            let words = words.context(
                r#"give the program and its arguments as a list, as in ["python3", "parse.py"]"#,
            )?;

            let is_script = |word: &&String| {
                !word.contains(' ')
                    && !word.starts_with('/')
                    && [".py", ".rb", ".sh", ".exs", ".go"]
                        .iter()
                        .any(|end| word.ends_with(end))
            };

            words
                .iter()
                .filter(is_script)
                .try_for_each(|script| files.peek(script).map(drop))?;
            Ok(words)
        })?;

        let mut paths: Vec<String> = table.take("files")?.unwrap_or_default();
        let in_pack = |word: &&String| {
            word.len() < 200 && !word.starts_with('/') && word.contains('.') && files.has(word)
        };
        paths.extend(words.iter().filter(in_pack).cloned());

        let read = |path: String| {
            Ok((
                path.clone(),
                files.read(&path).context(table.place("files"))?.into(),
            ))
        };
        let files = paths.into_iter().map(read).collect::<Result<_>>()?;

        Ok(Command {
            words,
            files,
            seconds: seconds(table)?,
        })
    }

    /// The toolchain that its program belongs to, if dyno knows it.
    pub fn language(&self) -> Option<Language> {
        match self.words[0].as_str() {
            "python" | "python3" => Some(Language::Python),
            name => serde_json::from_value(name.into()).ok(),
        }
    }
}
