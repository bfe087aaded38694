//! A recipe's `[case]` table: from the values of a row to a case.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use super::formula::{Formula, Scope};
use crate::check::answer::option::{index_of, letter};
use crate::digest;
use crate::input::Table;
use crate::input::grid::Cell;
use crate::pack::import::chat;
use crate::pack::import::draft::CaseDraft;
use crate::pack::{Speaker, tools};
use crate::record::JsonObject;
use crate::text::{join, plain};

const KEYS: [&str; 16] = [
    "id",
    "tier",
    "split",
    "skip",
    "system",
    "messages",
    "prompt",
    "tools",
    "options",
    "right",
    "shuffle",
    "stem",
    "reference",
    "worked",
    "check",
    "program",
];

#[derive(Clone, Default)]
pub struct CaseRecipe {
    formulas: HashMap<&'static str, Formula>,
}

/// TOML has no null. A field that is null says nothing, and what still holds one is kept as JSON text.
fn fit_for_toml(mut value: Value) -> Value {
    fn drop_null_fields(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(drop_null_fields);
            }
            Value::Array(items) => items.iter_mut().for_each(drop_null_fields),
            _ => {}
        }
    }

    drop_null_fields(&mut value);
    match toml::Value::try_from(&value) {
        Ok(_) => value,
        Err(_) => value.to_string().into(),
    }
}

impl CaseRecipe {
    pub fn read(mut table: Table) -> Result<CaseRecipe> {
        let mut formulas = HashMap::new();
        for key in KEYS {
            formulas.extend(Formula::take(&mut table, key)?.map(|formula| (key, formula)));
        }
        table.finish()?;
        Ok(CaseRecipe { formulas })
    }

    /// These formulas, with those of `common` where they are silent.
    pub fn over(self, common: &CaseRecipe) -> CaseRecipe {
        let mut formulas = common.formulas.clone();
        formulas.extend(self.formulas);
        CaseRecipe { formulas }
    }

    fn has(&self, key: &str) -> bool {
        self.formulas.contains_key(key)
    }

    pub fn is_program(&self) -> bool {
        self.has("program")
    }

    pub fn uses(&self, column: &str) -> bool {
        let mut formulas = self.formulas.values();
        formulas.any(|formula| formula.variables.contains(column))
    }

    /// What it would need to make a whole case.
    pub fn lack(&self) -> Option<&'static str> {
        if self.is_program() {
            None
        } else if !self.has("prompt") && !self.has("messages") {
            Some("its cases have no prompt; add `prompt` under [case]")
        } else if self.has("options") != self.has("right") {
            Some("`options` and `right` go together under [case]; add the other")
        } else if !self.has("options") && !self.has("check") {
            Some(
                "its cases have no check; add [[case.check]], or `options` and `right` under [case]",
            )
        } else {
            None
        }
    }

    fn value(&self, key: &str, scope: &Scope) -> Result<Option<Value>> {
        let formula = self.formulas.get(key);
        formula.map(|own| own.value(scope)).transpose()
    }

    fn text(&self, key: &str, scope: &Scope) -> Result<Option<String>> {
        self.formulas
            .get(key)
            .map_or(Ok(None), |own| own.text(scope))
    }

    fn holds(&self, key: &str, scope: &Scope) -> Result<bool> {
        self.formulas
            .get(key)
            .map_or(Ok(false), |own| own.holds(scope))
    }

    fn add_messages(&self, scope: &Scope, case: &mut CaseDraft) -> Result<()> {
        let Some(messages) = self.value("messages", scope)? else {
            return Ok(());
        };

        let mut chat = chat::read(&Cell::of_text(&plain(&messages)))?;
        case.prompt = chat.take_last(Speaker::User).unwrap_or_default();
        case.system = chat.system.or(case.system.take());
        case.turns = chat.turns;
        Ok(())
    }

    /// The options in the order in which they are offered, and the place of the right one.
    fn options(&self, scope: &Scope, prompt: &str) -> Result<Option<(Vec<String>, usize)>> {
        let Some(listed) = self.value("options", scope)? else {
            return Ok(None);
        };
        let listed = listed.as_array().context("`options` must give a list")?;
        let texts = Vec::from_iter(listed.iter().map(|text| plain(text).trim().to_owned()));
        ensure!(
            (2..=26).contains(&texts.len()) && texts.iter().all(|text| !text.is_empty()),
            "a question needs from 2 to 26 options, none of them empty; mend the row, or delete it"
        );

        let named = self.text("right", scope)?.unwrap_or_default();
        let right = named.parse().ok().or_else(|| index_of(&named));
        let right = right
            .filter(|&right| right < texts.len())
            .with_context(|| {
                format!("the answer `{named}` is not an option's letter, or its number from 0")
            })?;

        let mut order = Vec::from_iter(0..texts.len());
        if self.holds("shuffle", scope)? {
            order.shuffle(&mut digest::rng(&("options", prompt)));
        }
        let offered = order.iter().map(|&index| texts[index].clone()).collect();
        Ok(order
            .iter()
            .position(|&index| index == right)
            .map(|right| (offered, right)))
    }

    fn add_options(&self, scope: &Scope, stem: Option<String>, case: &mut CaseDraft) -> Result<()> {
        let Some((texts, right)) = self.options(scope, &case.prompt)? else {
            return Ok(());
        };

        let lines = texts.iter().enumerate();
        let lines = lines.map(|(index, text)| format!("{}. {text}", letter(index)));
        case.prompt = format!("{}\n\n{}", case.prompt, join(lines, "\n"));
        case.reference = Some(format!("Answer: {}", letter(right)));

        let check =
            json!({"kind": "choice", "value": letter(right), "options": texts, "stem": stem});
        case.checks.push(fit_for_toml(check));
        Ok(())
    }

    fn add_checks(&self, scope: &Scope, case: &mut CaseDraft) -> Result<()> {
        let checks = match self.value("check", scope)? {
            Some(Value::Array(checks)) => checks,
            one => Vec::from_iter(one),
        };

        for check in checks {
            let keys = check.as_object().context("each check must be a table")?;
            let keys = keys.iter().filter(|(_, value)| !value.is_null());
            let keys = keys.map(|(key, value)| (key.clone(), fit_for_toml(value.clone())));
            case.checks.push(keys.collect());
        }
        Ok(())
    }

    /// None for a row that it skips. The formulas after `stem` can name its value.
    pub fn draft(&self, mut values: JsonObject) -> Result<Option<CaseDraft>> {
        let mut scope = Scope::of(&values);
        if self.holds("skip", &scope)? {
            return Ok(None);
        }

        let stem = self.text("stem", &scope)?;
        if let Some(stem) = &stem {
            values.insert("stem".to_owned(), stem.as_str().into());
            scope = Scope::of(&values);
        }

        let split = self.text("split", &scope)?;
        let tools = self.value("tools", &scope)?;
        let mut case = CaseDraft {
            source_id: self.text("id", &scope)?,
            tier: self.text("tier", &scope)?,
            split: split.map(|split| split.parse()).transpose()?,
            system: self.text("system", &scope)?,
            prompt: self.text("prompt", &scope)?.unwrap_or_default(),
            tools: tools.as_ref().map(tools::normalized).transpose()?,
            reference: self.text("reference", &scope)?,
            worked: self.text("worked", &scope)?,
            ..CaseDraft::default()
        };

        self.add_messages(&scope, &mut case)?;
        ensure!(
            self.is_program() || !case.prompt.trim().is_empty(),
            "its prompt is empty; mend the row, or delete it"
        );
        self.add_options(&scope, stem, &mut case)?;
        self.add_checks(&scope, &mut case)?;
        Ok(Some(case))
    }
}
