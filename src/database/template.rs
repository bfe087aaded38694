//! Makes a pack's seed data from its templates, the same on every machine.

use anyhow::{Result, anyhow};
use minijinja::{Environment, UndefinedBehavior, context};

use super::statements::{Statement, split};
use crate::pack::database::{Database, Generated};

/// SplitMix64's finalizer.
fn draw(index: i64, salt: i64) -> u64 {
    let mut mixed = (index as u64).wrapping_add(
        (salt as u64)
            .wrapping_add(1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15),
    );
    mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    (mixed ^ (mixed >> 31)) >> 33
}

fn environment<'a>(scale: f64) -> Environment<'a> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(200_000_000));
    environment.add_global("scale", scale);
    environment.add_function("draw", draw);

    environment.add_function("day", |days: i64| {
        let date = jiff::Span::new()
            .try_days(days)
            .and_then(|span| jiff::civil::date(2025, 1, 1).checked_add(span));
        date.map(|date| date.to_string()).map_err(|error| {
            minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, error.to_string())
        })
    });

    environment
}

/// The statements of the setup files, each with its place.
pub fn setup(database: &Database, scale: f64) -> Result<Vec<(String, Statement)>> {
    let mut all = Vec::new();
    for (name, text) in &database.setup {
        let script = match name.ends_with(".j2") {
            true => environment(scale)
                .render_str(text, ())
                .map_err(|error| anyhow!("{name}: {error}"))?,
            false => text.replace("{{scale}}", &scale.to_string()),
        };

        all.extend(
            split(&script, database.engine)
                .into_iter()
                .map(|found| (format!("{name}:{}", found.line), found)),
        );
    }

    Ok(all)
}

impl Generated {
    pub fn scaled_count(&self, scale: f64) -> u64 {
        if self.fixed {
            self.count
        } else {
            (self.count as f64 * scale).round() as u64
        }
    }

    /// The JSON of each row.
    pub fn render(&self, scale: f64) -> Result<impl Iterator<Item = Result<String>>> {
        let mut environment = environment(scale);
        let count = self.scaled_count(scale);
        let fault = |error: minijinja::Error| anyhow!("{}: {error}", self.place);
        environment.add_template("row", &self.json).map_err(fault)?;

        Ok((0..count).map(move |i| {
            environment
                .get_template("row")
                .and_then(|row| row.render(context! { i, count }))
                .map_err(fault)
        }))
    }
}
