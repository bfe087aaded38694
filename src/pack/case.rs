//! One case: its prompt, its front matter and its checks.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::check::{Checks, Shared};
use super::{DecodingOptions, Files, check_name, tools};
use crate::input::Table;
use crate::text::suggestion;
use crate::words::words;

words!(Split { Train = "train", Test = "test" });

words!(Speaker { User = "user", Assistant = "assistant" });

/// A message that was sent before the case's prompt.
#[derive(Clone, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EarlierTurn {
    pub role: Speaker,
    pub content: String,
}

pub struct Case {
    pub id: Arc<str>,
    /// The id as the table that it came from spells it.
    pub source_id: Option<String>,
    pub system: Option<String>,
    pub turns: Vec<EarlierTurn>,
    /// Its own, or else its pack's.
    pub tools: Option<Arc<Value>>,
    pub tier: Option<String>,
    pub split: Option<Split>,
    pub weight: f64,
    pub decoding: Option<Box<DecodingOptions>>,
    pub checks: Checks,
    text: Box<str>,
    /// The case's own wording for a variant.
    wordings: Vec<(String, String)>,
    /// Each included file's marker and text.
    includes: Vec<(String, Arc<str>)>,
}

/// The front matter, the line on which it starts, and the prompt.
fn sections<'a>(text: &'a str, name: &str) -> Result<(&'a str, usize, &'a str)> {
    let is_fence = |line: &str| line.trim() == "+++";
    let start = text.trim_start();
    let Some((_, rest)) = start.split_once('\n').filter(|(first, _)| is_fence(first)) else {
        return Ok(("", 1, text));
    };

    let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
    let length: usize = rest
        .split_inclusive('\n')
        .take_while(|line| !is_fence(line))
        .map(str::len)
        .sum();
    ensure!(
        length < rest.len(),
        "{name}:{}: this front matter never ends; close it with a +++ line",
        line - 1
    );

    Ok((
        &rest[..length],
        line,
        rest[length..]
            .split_once('\n')
            .map_or("", |(_, prompt)| prompt),
    ))
}

type Claim<'a> = &'a mut dyn FnMut(&Files, &str, String) -> Result<()>;

impl Case {
    /// `claim` is given the id and its place, and refuses one that is taken.
    pub(super) fn read(
        files: &mut Files,
        path: &str,
        variants: &[&str],
        shared: &Shared,
        claim: Claim,
    ) -> Result<Case> {
        let text = files.read(path)?;
        let name = files.show(path);
        let (front, line, prompt) = sections(&text, &name)?;
        let mut table = Table::parse_from_line(front, &name, line)?;
        let place = table.place("id");
        let stem = path.rsplit('/').next().unwrap_or(path);

        let id = check_name(
            table
                .take_text("id")?
                .unwrap_or_else(|| stem[..stem.len() - ".md".len()].to_owned()),
        )
        .context(place.clone())?;

        claim(files, &id, place)?;

        let include = |paths: Vec<String>| {
            paths
                .into_iter()
                .map(|path| Ok((format!("{{{{{path}}}}}"), files.read_shared(&path)?)))
                .collect()
        };
        let includes = table.take_with("include", include)?.unwrap_or_default();

        let known = |wordings: std::collections::BTreeMap<String, String>| match wordings
            .keys()
            .find(|name| !variants.contains(&name.as_str()))
        {
            Some(name) => Err(anyhow!(
                "pack.toml has no [variants.{name}]; {}",
                suggestion(name, variants.iter().copied())
            )),
            None => Ok(wordings.into_iter().collect()),
        };

        let wordings = table.take_with("variants", known)?.unwrap_or_default();
        let weight = table.take_with("weight", |weight: f64| {
            (weight > 0.0 && weight <= 1e6)
                .then_some(weight)
                .context("use a number above 0")
        })?;
        let source_id = table.take_text("source_id")?;
        let turns = table.take("turns")?.unwrap_or_default();
        let tools = tools::take(&mut table, files)?;
        let system = table.take("system")?;
        let tier = table.take_text("tier")?;
        let split = table.take("split")?;
        let system = table
            .take_with("system_file", |path: String| {
                Ok(files.read_shared(&path)?.to_string())
            })?
            .or(system);
        let decoding = DecodingOptions::take(&mut table)?.map(Box::new);
        table.finish()?;

        let prompt = prompt.trim_start_matches('\n').trim_end();
        ensure!(
            !prompt.is_empty(),
            "{name}:{line}: the prompt is empty; write it below the front matter"
        );

        let checks = format!("checks/{id}.toml");
        ensure!(
            files.has(&checks) || !shared.is_empty(),
            "{name}:1: the case `{id}` has no check; add {}",
            files.show(&checks)
        );
        let checks = Checks::read(files, &checks, shared)?;

        Ok(Case {
            id: id.into(),
            source_id,
            system,
            turns,
            tools,
            tier,
            split,
            weight: weight.unwrap_or(1.0),
            decoding,
            checks,
            text: prompt.into(),
            wordings,
            includes,
        })
    }

    /// No model could call a tool that it is not offered.
    pub(super) fn insist_on_its_tools(&self) -> Result<()> {
        let Some(expected) = self
            .checks
            .of_reply()
            .find_map(|check| check.expected_tools())
        else {
            return Ok(());
        };
        let offered = self.tools.as_ref().context(
            "its `calls` check needs tools; add `tools` to the front matter, or to pack.toml",
        )?;

        for name in expected {
            ensure!(
                tools::names(offered).any(|own| own == name),
                "its check expects a call of `{name}`, which is not among its tools; {}",
                suggestion(name, tools::names(offered))
            );
        }
        Ok(())
    }

    /// Its id, and that id as its table spells it.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&*self.id].into_iter().chain(self.source_id.as_deref())
    }

    /// The case's own words, without what it includes.
    pub fn question(&self, variant: Option<&str>) -> &str {
        let own = self
            .wordings
            .iter()
            .find(|(name, _)| Some(name.as_str()) == variant);
        own.map_or(&*self.text, |(_, text)| text.trim())
    }

    /// An included file replaces its marker, or else goes first, where cases can share its evaluation.
    pub fn prompt(&self, variant: Option<&str>) -> String {
        let mut rest = self.question(variant);
        let mut prompt: String = self
            .includes
            .iter()
            .filter(|(marker, _)| !rest.contains(marker))
            .map(|(_, text)| format!("{text}\n\n"))
            .collect();

        while let Some((at, marker, text)) = self
            .includes
            .iter()
            .filter_map(|(marker, text)| Some((rest.find(marker)?, marker, text)))
            .min()
        {
            prompt.extend([&rest[..at], text]);
            rest = &rest[at + marker.len()..];
        }

        prompt + rest
    }
}
