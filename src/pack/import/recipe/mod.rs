//! A recipe: how the published file of a benchmark becomes a pack.

mod case;
mod formula;
mod layout;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::draft::Draft;
use crate::input::grid::Grid;
use crate::input::{self, Table};
use crate::record::JsonObject;
use crate::text::{count, suggestion};
use case::CaseRecipe;
pub use layout::Layout;

/// As `--recipe`, it makes an import treat the file as any other table.
pub const NONE: &str = "none";

const BUILT_IN: [(&str, &str); 12] = [
    ("gsm8k", include_str!("built_in/gsm8k.toml")),
    ("math-500", include_str!("built_in/math-500.toml")),
    ("aime", include_str!("built_in/aime.toml")),
    ("mmlu", include_str!("built_in/mmlu.toml")),
    ("mmlu-pro", include_str!("built_in/mmlu-pro.toml")),
    ("gpqa", include_str!("built_in/gpqa.toml")),
    ("arc", include_str!("built_in/arc.toml")),
    ("hellaswag", include_str!("built_in/hellaswag.toml")),
    ("ifeval", include_str!("built_in/ifeval.toml")),
    ("humaneval", include_str!("built_in/humaneval.toml")),
    ("mbpp", include_str!("built_in/mbpp.toml")),
    ("bfcl", include_str!("built_in/bfcl.toml")),
];

pub struct Recipe {
    /// As `--recipe` names it.
    pub name: String,
    pub title: String,
    pub about: String,
    /// Where to get the file.
    pub data: Option<String>,
    credit: Option<String>,
    /// What the published set holds, in words.
    size: Option<String>,
    passes: String,
    /// How it differs from the method behind published figures.
    method: Option<String>,
    system: Option<String>,
    instruction: Option<String>,
    decoding: JsonObject,
    layouts: Vec<Layout>,
}

impl Recipe {
    fn parse(name: &str, text: &str) -> Result<Recipe> {
        let mut table = Table::parse(text, name)?;
        table.take_format()?;

        let common = table.table("case")?.map(CaseRecipe::read).transpose()?;
        let common = common.unwrap_or_default();
        let layouts = table.tables("layout")?.into_iter();

        let recipe = Recipe {
            name: name.to_owned(),
            layouts: layouts
                .map(|layout| Layout::read(layout, &common))
                .collect::<Result<_>>()?,
            title: table.need("title")?,
            about: table.take("about")?.unwrap_or_default(),
            data: table.take("data")?,
            credit: table.take("credit")?,
            size: table.take_text("size")?,
            passes: table
                .take("passes")?
                .unwrap_or_else(|| "the reply meets every check of its case".to_owned()),
            method: table.take("method")?,
            system: table.take("system")?,
            instruction: table.take("instruction")?,
            decoding: table.take("decoding")?.unwrap_or_default(),
        };
        table.finish()?;

        if recipe.layouts.is_empty() {
            return Err(table.error("it has no [[layout]]; add one, with the file's `columns`"));
        }
        Ok(recipe)
    }

    pub fn built_in() -> Result<Vec<Recipe>> {
        BUILT_IN
            .iter()
            .map(|(name, text)| Recipe::parse(name, text))
            .collect()
    }

    /// A built-in recipe, or else a file.
    pub fn open(name: &str) -> Result<Recipe> {
        let letters = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        let built_in = BUILT_IN
            .iter()
            .find(|(own, _)| letters(own) == letters(name));
        if let Some((name, text)) = built_in {
            return Recipe::parse(name, text);
        }

        ensure!(
            Path::new(name).exists() || name.contains(['/', '.']),
            "there is no recipe `{name}`; {}",
            suggestion(name, BUILT_IN.iter().map(|(name, _)| *name))
        );
        Recipe::parse(name, &input::read_text(Path::new(name), input::DATA_LIMIT)?)
    }

    pub fn layouts(&self) -> &[Layout] {
        &self.layouts
    }

    /// For a recipe that the user named: the layout that the file is sure to have, or else one that it has the columns of.
    pub fn layout_for(&self, grid: &Grid) -> Result<&Layout> {
        let mut usable = self.layouts.iter().filter(|own| own.lacks(grid).is_none());
        let recognized = usable.clone().find(|own| own.recognizes(grid));
        if let Some(layout) = recognized.or_else(|| usable.next_back()) {
            return Ok(layout);
        }

        let column = self.layouts[0].lacks(grid).unwrap_or_default();
        let keys = Vec::from_iter((0..grid.header.len()).map(|column| grid.key(column)));
        bail!(
            "{} has no column `{column}`, which the recipe {} needs; {}",
            grid.name,
            self.name,
            suggestion(column, keys.iter().map(String::as_str))
        )
    }

    /// The text of `PACK.md`.
    pub fn about_pack(&self, name: &str, cases: usize, shots: usize) -> String {
        let published = self
            .size
            .as_ref()
            .map(|size| format!(" The published set has {size}."));
        let examples = (shots > 0).then(|| format!(" Each follows {}.", count(shots, "example")));

        let mut text = format!(
            "# {name}\n\nPurpose: to set a model beside published figures for {}.\n\n\
             It has {}.{}{} A pass means that {}.\n\n\
             Forbidden: retries, and editing a reply before it is scored.\n",
            self.title,
            count(cases, "case"),
            examples.unwrap_or_default(),
            published.unwrap_or_default(),
            self.passes,
        );

        for (heading, body) in [("Source", &self.credit), ("Method", &self.method)] {
            text.extend(
                body.iter()
                    .map(|body| format!("\n## {heading}\n\n{body}\n")),
            );
        }
        text
    }

    pub fn draft(&self, layout: &Layout, grid: &Grid) -> Result<Draft> {
        let mut draft = Draft {
            description: Some(self.title.clone()),
            system: self.system.clone(),
            instruction: self.instruction.clone(),
            decoding: toml::to_string(&self.decoding).context("[decoding]")?,
            meaning: self.passes.clone(),
            ..Draft::default()
        };

        for row in &grid.rows {
            let case = layout.case(grid, row)?;
            draft.skipped_rows += usize::from(case.is_none());
            draft.cases.extend(case);
        }

        ensure!(!draft.cases.is_empty(), "{} has no row to use", grid.name);
        Ok(draft)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_recipe_credits_its_source_and_fixes_no_decoding() {
        for recipe in Recipe::built_in().unwrap() {
            assert!(
                recipe.credit.is_some() && recipe.method.is_some(),
                "{}",
                recipe.name
            );
            assert!(recipe.data.unwrap().starts_with("hf:datasets/"));
            assert!(recipe.decoding.is_empty());
        }
    }
}
