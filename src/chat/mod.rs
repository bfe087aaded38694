//! Renders a model's Jinja chat template as Hugging Face transformers does.

mod guard;
mod marks;
mod python_json;
pub mod thinking;

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind};
use regex::Regex;
use serde_json::{Value, json};

use crate::record::JsonObject;
pub use guard::Guard;

/// A key that marks a message as dyno's own writing, whose control tokens are meant.
pub const VERBATIM: &str = "dyno_verbatim";

/// The `generation` tag only marks assistant text; its body renders in a scope of its own.
static GENERATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})").expect("a valid pattern")
});

/// A loop over a plain variable. minijinja takes `none` for an empty list, where Jinja raises an error.
static LOOP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\{%[-+]?\s*for\s[\w\s,]+?\sin\s+[\w.]+)(\s*[-+]?%\})").expect("a valid pattern")
});

pub struct Template {
    environment: Environment<'static>,
    /// Names the template in errors.
    owner: String,
    pub source: String,
}

pub fn message(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

impl Template {
    pub fn new(source: String, owner: &str, date: &str) -> Result<Template> {
        let now = date.parse::<jiff::civil::Date>()?.at(0, 0, 0, 0);
        let invalid = |message: String| Error::new(ErrorKind::InvalidOperation, message);
        let mut environment = Environment::new();
        environment.set_syntax(
            SyntaxConfig::builder()
                .trim_blocks(true)
                .lstrip_blocks(true)
                .build()?,
        );

        environment.set_fuel(Some(50_000_000));
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", python_json::tojson);
        environment.add_test("iterable", |value: &minijinja::Value| {
            !value.is_none() && value.try_iter().is_ok()
        });

        environment.add_filter("not_none", move |value: minijinja::Value| {
            if value.is_none() {
                Err(invalid("it loops over None".to_owned()))
            } else {
                Ok(value)
            }
        });

        environment.add_function("raise_exception", move |message: String| {
            Err::<String, _>(invalid(message))
        });
        environment.add_function("strftime_now", move |format: String| {
            jiff::fmt::strtime::format(&format, now).map_err(|error| invalid(error.to_string()))
        });

        let adapted = LOOP
            .replace_all(
                &GENERATION.replace_all(&source, "${1}with${2}"),
                "${1}|not_none${2}",
            )
            .into_owned();
        let added = environment.add_template_owned("chat", adapted);
        let template = Template {
            environment,
            owner: owner.to_owned(),
            source,
        };
        added.map_err(|error| template.failure("is broken", &error))?;
        Ok(template)
    }

    fn failure(&self, how: &str, error: &Error) -> anyhow::Error {
        let line = error
            .line()
            .map(|line| format!(" at its line {line}"))
            .unwrap_or_default();
        let detail = error
            .detail()
            .map_or_else(|| error.kind().to_string(), str::to_owned);

        anyhow!(
            "the chat template of {} {how}{line}: {detail}; give another with --template FILE",
            self.owner
        )
    }

    /// `vars` may replace any of the variables that transformers passes.
    pub fn render(&self, messages: &[Value], vars: &JsonObject) -> Result<String> {
        let mut context = json!({"messages": messages, "add_generation_prompt": true, "tools": null, "documents": null});
        for (name, value) in vars {
            context[name] = value.clone();
        }

        let rendered = self
            .environment
            .get_template("chat")
            .and_then(|template| template.render(Serde(&context)));
        rendered.map_err(|error| self.failure("refuses this prompt", &error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str) -> Result<String> {
        Template::new(source.into(), "m", crate::options::PINNED_DATE)?
            .render(&[], &JsonObject::new())
    }

    #[test]
    fn the_dialect_is_that_of_transformers() {
        for (source, expected) in [
            (
                r#"{{ {"k":"<é>"}|tojson(ensure_ascii=false) }}"#,
                r#"{"k": "<é>"}"#,
            ),
            (
                r#"{{ {"b":"é😀","a":[1.0]}|tojson(ensure_ascii=true, sort_keys=true, separators=(",",":")) }}"#,
                r#"{"a":[1.0],"b":"\u00e9\ud83d\ude00"}"#,
            ),
            (
                r#"{{ {"a":[1],"b":[]}|tojson(indent=2) }}"#,
                "{\n  \"a\": [\n    1\n  ],\n  \"b\": []\n}",
            ),
            (r#"{{ "abc"[::-1] }}"#, "cba"),
            ("{% generation %}x{% endgeneration %}", "x"),
            (
                "{{ true }} {{ none }} {{ tools is iterable }}{% for x in missing %}{% endfor %}",
                "True None False",
            ),
            ("  {% if true %}\na{% endif %}\n", "a"),
            ("{{ strftime_now('%d %B %Y') }}", "01 January 2026"),
        ] {
            assert_eq!(render(source).unwrap(), expected, "{source}");
        }
    }

    #[test]
    fn a_template_that_would_run_for_ever_or_loops_over_none_is_an_error() {
        assert!(render("{%- for tool in tools -%}{% endfor %}").is_err());
        assert!(
            render(
                "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
            )
            .is_err()
        );
    }
}
