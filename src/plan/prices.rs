//! Reads a price table.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::input::{self, Table};
use crate::record::{Prices, TokenPrices};

fn amount(price: f64) -> Result<f64> {
    ensure!(price >= 0.0, "a price cannot be negative");
    Ok(price)
}

pub fn load(path: &Path) -> Result<Prices> {
    let mut table = Table::parse(
        &input::read_text(path, input::FILE_LIMIT)?,
        &path.display().to_string(),
    )?;
    let version = table.take_text("version")?;

    let mut prices = Prices {
        version: table.required("version", version)?,
        currency: table.need("currency")?,
        per_hour: None,
        models: Default::default(),
    };

    if let Some(mut machine) = table.table("machine")? {
        let rent = machine.take_with("per_hour", amount)?;
        let power = match machine.take_with("per_kwh", amount)? {
            Some(per_kwh) => Some(per_kwh * machine.need_with("watts", amount)? / 1000.0),
            None => None,
        };
        machine.finish()?;
        ensure!(
            rent.or(power).is_some(),
            machine.error("[machine] needs `per_hour`, or `per_kwh` and `watts`")
        );
        prices.per_hour = Some(rent.unwrap_or(0.0) + power.unwrap_or(0.0));
    }

    for (name, mut model) in table.named_tables("models")? {
        let input = model.need_with("input", amount)?;
        let cached_input = model.take_with("cached_input", amount)?.unwrap_or(input);
        prices.models.insert(
            name,
            TokenPrices {
                input,
                cached_input,
                output: model.need_with("output", amount)?,
            },
        );

        model.finish()?;
    }

    table.finish()?;
    Ok(prices)
}
