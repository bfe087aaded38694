//! The conditions of `--need`, such as `tg>=20`.

use anyhow::{Context, Result, ensure};

use crate::text::{pattern, suggestion};

const FIGURES: [&str; 7] = ["pp", "tg", "context", "size", "memory", "kld", "combined"];

#[derive(Clone, Debug, PartialEq)]
pub enum Figure {
    Prompt,
    Generation,
    Context,
    Size,
    Memory,
    Divergence,
    Combined,
    Pack(String),
}

impl Figure {
    pub fn has_depth(&self) -> bool {
        matches!(self, Figure::Prompt | Figure::Generation | Figure::Memory)
    }
}

fn parse_depth(text: &str) -> Result<u32> {
    let text = text.trim().to_lowercase();
    let (number, factor) = text
        .strip_suffix('k')
        .map_or((text.as_str(), 1), |number| (number, 1024));
    number
        .parse::<u32>()
        .ok()
        .and_then(|number| number.checked_mul(factor))
        .context("give the depth in tokens, as in tg@8k>=20")
}

#[derive(Clone, Debug)]
pub struct Need {
    pub text: String,
    pub figure: Figure,
    /// The depth that it names itself, as in `tg@8k`.
    own_depth: Option<u32>,
    /// The context that another condition asks for.
    beside_context: Option<u32>,
    sign: String,
    pub bar: f64,
}

impl Need {
    pub fn parse(text: &str) -> Result<Need> {
        let found =
            pattern!(r"\A\s*([^<>=]+?)\s*(>=|<=|>|<)\s*([0-9]*\.?[0-9]+)\s*([A-Za-z%]*)\s*\z")
                .captures(text);
        let found = found.with_context(|| {
            format!("`{text}` is no condition; write it like tg>=20, in quotes for the shell")
        })?;
        let (name, depth) = found[1]
            .split_once('@')
            .map_or((&found[1], None), |(name, depth)| {
                (name.trim(), Some(depth))
            });

        let figure = match name.to_lowercase().as_str() {
            "pp" => Figure::Prompt,
            "tg" => Figure::Generation,
            "context" => Figure::Context,
            "size" => Figure::Size,
            "memory" => Figure::Memory,
            "kld" => Figure::Divergence,
            "combined" => Figure::Combined,
            _ => Figure::Pack(name.to_owned()),
        };

        ensure!(
            depth.is_none() || figure.has_depth(),
            "only pp, tg and memory have a depth; leave it out of `{text}`"
        );

        let factor = match (&figure, found[4].to_lowercase().as_str()) {
            (Figure::Size | Figure::Memory, "m" | "mb" | "mib") => f64::from(1 << 20),
            (Figure::Size | Figure::Memory, "g" | "gb" | "gib") => f64::from(1 << 30),
            (Figure::Size | Figure::Memory, _) => {
                anyhow::bail!("give `{text}` a unit, as in size<=8GiB")
            }
            (Figure::Context, "k") => 1024.0,
            (Figure::Pack(_), "%") => 0.01,
            (_, "") => 1.0,
            (Figure::Pack(name), _) => {
                anyhow::bail!(
                    "`{name}` is no figure with a unit; {}",
                    suggestion(name, FIGURES)
                )
            }
            (_, unit) => anyhow::bail!("`{text}` cannot take the unit {unit}; leave it out"),
        };

        Ok(Need {
            text: text.trim().to_owned(),
            figure,
            own_depth: depth
                .map(parse_depth)
                .transpose()
                .with_context(|| format!("`{text}`"))?,
            beside_context: None,
            sign: found[2].to_owned(),
            bar: found[3].parse::<f64>()? * factor,
        })
    }

    pub fn is_floor(&self) -> bool {
        self.sign.starts_with('>')
    }

    /// The longest context that any of them asks for.
    pub fn context(needs: &[Need]) -> Option<u32> {
        let floors = needs
            .iter()
            .filter(|need| need.figure == Figure::Context && need.is_floor());
        floors
            .map(|need| need.bar.round() as u32)
            .max()
            .filter(|&tokens| tokens > 0)
    }

    /// Conditions hold together: whoever asks for a context wants the speed and the memory with that much in it.
    pub fn together(needs: &[Need]) -> Vec<Need> {
        let beside_context = Need::context(needs);

        needs
            .iter()
            .map(|need| Need {
                beside_context,
                ..need.clone()
            })
            .collect()
    }

    /// The depth that a condition on context gives it.
    pub fn implied_depth(&self) -> Option<u32> {
        self.beside_context
            .filter(|_| self.figure.has_depth() && self.own_depth.is_none())
    }

    /// The tokens that are in the cache when its figure is measured.
    pub fn depth(&self) -> u32 {
        self.own_depth.or(self.implied_depth()).unwrap_or(0)
    }

    pub fn figure_name(&self) -> String {
        let name = self
            .text
            .split(['@', '<', '>'])
            .next()
            .unwrap_or_default()
            .trim();

        if self.depth() > 0 {
            format!("{name}@{}", crate::text::tokens(self.depth()))
        } else {
            name.to_owned()
        }
    }

    /// Refuses a name that is neither a figure nor one of these packs.
    pub fn check<'a>(&self, packs: impl Iterator<Item = &'a str>) -> Result<()> {
        let Figure::Pack(name) = &self.figure else {
            return Ok(());
        };

        let packs: Vec<_> = packs.collect();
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
