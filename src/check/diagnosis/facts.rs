//! What a diagnosis must state in a form that can be checked, and what it must never say.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::check::answer::numeral;
use crate::check::answer::typography::{plain_marks, plain_text};
use crate::check::keys::{matches, pattern};
use crate::check::{Fault, Judged, quoted, require};
use crate::input::Table;
use crate::record::Cause;
use crate::text::plain;

pub struct Fact {
    name: String,
    field: String,
    pattern: Option<String>,
    min: Option<f64>,
    max: Option<f64>,
    /// It serves where the reply lacks the field.
    in_prose: Option<String>,
}

/// At any depth, whatever its case.
fn field_of(value: &Value, name: &str) -> Option<String> {
    match value {
        Value::Object(fields) => {
            let own = fields
                .iter()
                .find(|(key, own)| key.eq_ignore_ascii_case(name) && !own.is_null());
            own.map(|(_, own)| plain(own))
                .or_else(|| fields.values().find_map(|inner| field_of(inner, name)))
        }
        Value::Array(items) => items.iter().find_map(|inner| field_of(inner, name)),
        _ => None,
    }
}

impl Fact {
    pub fn read(mut table: Table) -> Result<Fact> {
        let field: String = table.need("field")?;
        let fact = Fact {
            name: table.take("name")?.unwrap_or_else(|| field.clone()),
            field,
            pattern: table.take_with("pattern", pattern)?,
            min: table.take("min")?,
            max: table.take("max")?,
            in_prose: table.take_with("in_prose", pattern)?,
        };

        table.finish()?;
        ensure!(
            fact.pattern.is_some() || fact.min.or(fact.max).is_some(),
            table.error("a fact needs a `pattern`, a `min` or a `max`")
        );
        Ok(fact)
    }

    /// As in `**Pid:** 7`, or in JSON that does not parse.
    fn on_labelled_line(&self, reply: &str) -> Option<String> {
        let mut lines = reply.lines().rev().filter_map(|line| line.split_once(':'));
        let (_, text) = lines.find(|(label, _)| {
            label
                .trim_matches([' ', '*', '-', '"', '`', '\t'])
                .eq_ignore_ascii_case(&self.field)
        })?;
        Some(text.trim_matches([' ', '*', '"', '`', ',']).to_owned())
    }

    fn fits(&self, text: &str) -> bool {
        let number = numeral::all_in(&plain_text(text))
            .first()
            .map(|own| own.value.real());
        let is_within = |bound: Option<f64>, holds: fn(&f64, &f64) -> bool| {
            bound.is_none_or(|bound| number.is_some_and(|number| holds(&number, &bound)))
        };

        self.pattern
            .as_ref()
            .is_none_or(|pattern| matches(pattern, text))
            && is_within(self.min, f64::ge)
            && is_within(self.max, f64::le)
    }

    /// `values` is the reply's JSON, and `prose` the text of its prose fields.
    pub fn judge(&self, reply: &str, values: &[Value], prose: &str) -> Judged {
        let Fact { name, field, .. } = self;
        let in_json = values.iter().rev().find_map(|value| field_of(value, field));
        let given = in_json.or_else(|| self.on_labelled_line(reply));

        match given
            .map(|text| plain_marks(text.trim()))
            .filter(|text| !text.is_empty())
        {
            Some(text) => require(self.fits(&text), || {
                Fault::wrong(format!(
                    "`{field}` is {}, which is wrong for: {name}",
                    quoted(&text)
                ))
            }),
            None => require(
                self.in_prose
                    .as_ref()
                    .is_some_and(|pattern| matches(pattern, prose)),
                || {
                    Fault::wrong(format!(
                        "the reply has no `{field}`, and does not state: {name}"
                    ))
                },
            ),
        }
    }
}

pub struct Never {
    name: String,
    pattern: String,
    /// None for all of the prose.
    pub field: Option<String>,
}

impl Never {
    pub fn read(mut table: Table) -> Result<Never> {
        let never = Never {
            name: table.need("name")?,
            pattern: table.need_with("pattern", pattern)?,
            field: table.take("field")?,
        };
        table.finish()?;
        Ok(never)
    }

    /// `prose` is None where its field is none of the prose fields.
    pub fn judge(&self, values: &[Value], prose: Option<&str>) -> Judged {
        let in_json = || {
            values
                .iter()
                .rev()
                .find_map(|value| field_of(value, self.field.as_ref()?))
        };
        let text = prose
            .map(str::to_owned)
            .or_else(in_json)
            .unwrap_or_default();

        require(!matches(&self.pattern, &plain_marks(&text)), || {
            Fault::new(Cause::Forbidden, format!("the reply has {}", self.name))
        })
    }
}
