//! The conditions of `--need`, such as `tg>=20`.

use anyhow::{Context, Result, ensure};

use crate::text::{pattern, suggestion};

const FIGURES: [&str; 6] = ["pp", "tg", "context", "size", "memory", "combined"];

#[derive(Clone)]
pub enum Figure {
    Prompt,
    Generation,
    Context,
    Size,
    Memory,
    Combined,
    Pack(String),
}

#[derive(Clone)]
pub struct Need {
    pub text: String,
    pub figure: Figure,
    sign: String,
    bar: f64,
}

impl Need {
    pub fn parse(text: &str) -> Result<Need> {
        let found = pattern!(r"\A\s*([^<>=]+?)\s*(>=|<=|>|<)\s*([0-9]*\.?[0-9]+)\s*([A-Za-z%]*)\s*\z").captures(text);
        let found = found
            .with_context(|| format!("`{text}` is no condition; write it like tg>=20, in quotes for the shell"))?;
        let figure = match found[1].to_lowercase().as_str() {
            "pp" => Figure::Prompt,
            "tg" => Figure::Generation,
            "context" => Figure::Context,
            "size" => Figure::Size,
            "memory" => Figure::Memory,
            "combined" => Figure::Combined,
            _ => Figure::Pack(found[1].to_owned()),
        };
        let factor = match (&figure, found[4].to_lowercase().as_str()) {
            (Figure::Size | Figure::Memory, "m" | "mb" | "mib") => f64::from(1 << 20),
            (Figure::Size | Figure::Memory, "g" | "gb" | "gib") => f64::from(1 << 30),
            (Figure::Size | Figure::Memory, _) => anyhow::bail!("give `{text}` a unit, as in size<=8GiB"),
            (Figure::Context, "k") => 1024.0,
            (Figure::Pack(_), "%") => 0.01,
            (_, "") => 1.0,
            (Figure::Pack(name), _) => {
                anyhow::bail!("`{name}` is no figure with a unit; {}", suggestion(name, FIGURES))
            }
            (_, unit) => anyhow::bail!("`{text}` cannot take the unit {unit}; leave it out"),
        };
        Ok(Need {
            text: text.trim().to_owned(),
            figure,
            sign: found[2].to_owned(),
            bar: found[3].parse::<f64>()? * factor,
        })
    }

    /// Refuses a name that is neither a figure nor one of these packs.
    pub fn check<'a>(&self, packs: impl Iterator<Item = &'a str>) -> Result<()> {
        let (Figure::Pack(name), packs) = (&self.figure, packs.collect::<Vec<_>>()) else { return Ok(()) };
        ensure!(
            packs.contains(&name.as_str()),
            "--need: these runs have no `{name}`; {}",
            suggestion(name, FIGURES.into_iter().chain(packs))
        );
        ensure!(
            self.bar <= 1.0,
            "--need: a pack's score is a share; write `{}` like {name}>=0.9 or {name}>=90%",
            self.text
        );
        Ok(())
    }

    pub fn is_met_by(&self, value: f64) -> bool {
        match (value - self.bar).abs() < 1e-9 {
            true => self.sign.ends_with('='),
            false => (value > self.bar) == self.sign.starts_with('>'),
        }
    }
}
