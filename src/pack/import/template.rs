//! `--prompt`: a Jinja template over a table's columns.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::Value;

use crate::input::grid::{Grid, Origin, Row, column_key};
use crate::record::JsonObject;
use crate::text::{pattern, suggestion};

const NAME: &str = "--prompt";
/// Holds every column by its header, for names that Jinja cannot spell.
const WHOLE_ROW: &str = "row";

pub struct Template {
    environment: Environment<'static>,
    source: String,
    variables: BTreeSet<String>,
}

fn column_called(variable: &str, header: &[String]) -> Option<usize> {
    header
        .iter()
        .position(|name| column_key(name) == column_key(variable))
}

impl Template {
    pub fn new(source: &str) -> Result<Template> {
        // A shell leaves `\n` as it is. LaTeX has commands that start with it.
        let source = pattern!(r"\\n(abla|eq|e\b|ot\b|otin|u\b|ewline)?").replace_all(
            source,
            |found: &regex::Captures| {
                if found.get(1).is_some() {
                    found[0].to_owned()
                } else {
                    "\n".to_owned()
                }
            },
        );

        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(1_000_000));
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment
            .add_template_owned(NAME, source.to_string())
            .map_err(|error| anyhow!("{NAME} is not a valid Jinja template: {error}"))?;

        let mut variables =
            BTreeSet::from_iter(environment.get_template(NAME)?.undeclared_variables(false));
        variables.retain(|name| !["range", "dict", "namespace", "loop"].contains(&name.as_str()));

        Ok(Template {
            environment,
            source: source.into_owned(),
            variables,
        })
    }

    pub fn columns_among(&self, header: &[String]) -> Vec<usize> {
        let by_name = self
            .variables
            .iter()
            .filter_map(|variable| column_called(variable, header));
        let through_row = (0..header.len()).filter(|&column| {
            let name = &header[column];
            let spellings = [
                format!("\"{name}\""),
                format!("'{name}'"),
                format!("{WHOLE_ROW}.{name}"),
            ];
            self.variables.contains(WHOLE_ROW)
                && spellings.iter().any(|own| self.source.contains(own))
        });

        BTreeSet::from_iter(by_name.chain(through_row))
            .into_iter()
            .collect()
    }

    /// The columns that it uses. It must use some, and no others.
    pub fn columns_of(&self, grid: &Grid) -> Result<Vec<usize>> {
        let is_unknown =
            |name: &&String| *name != WHOLE_ROW && column_called(name, &grid.header).is_none();
        let keys = Vec::from_iter((0..grid.header.len()).map(|column| grid.key(column)));
        if let Some(name) = self.variables.iter().find(is_unknown) {
            let remedy = suggestion(name, keys.iter().map(String::as_str));
            bail!("{NAME}: {} has no column `{name}`; {remedy}", grid.name);
        }

        let columns = self.columns_among(&grid.header);
        ensure!(
            !columns.is_empty(),
            "{NAME} uses no column, so every case would be the same; write one as {{{{ {} }}}}",
            keys[0]
        );
        Ok(columns)
    }

    pub fn render(&self, grid: &Grid, row: &Row) -> Result<String> {
        let value = |column: usize| {
            let cell = row.cell(column);
            let structure = (cell.origin == Origin::Structure)
                .then(|| cell.structure())
                .flatten();
            structure.unwrap_or_else(|| row.text(column).into())
        };
        let whole_row = || {
            Value::from_iter(
                grid.header
                    .iter()
                    .enumerate()
                    .map(|(column, name)| (name, value(column))),
            )
        };

        let context = self.variables.iter().map(|name| {
            let own = column_called(name, &grid.header).map_or_else(whole_row, value);
            (name.clone(), own)
        });
        let rendered = self
            .environment
            .get_template(NAME)?
            .render(Serde(&JsonObject::from_iter(context)));
        rendered.map_err(|error| anyhow!("{}: {NAME} fails on this row: {error}", row.place))
    }
}
