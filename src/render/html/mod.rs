//! A report as one HTML page that needs nothing else.

mod replies;

use std::io::Write;

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

use super::markup::escape;
use super::svg;
use crate::jobs::Item;
use crate::page::{Block, Page};
use replies::Replies;

#[derive(Serialize)]
struct Part<'a> {
    block: &'a Block,
    /// A chart's drawing.
    svg: Option<String>,
    is_in_contents: bool,
}

#[derive(Serialize)]
struct Document<'a> {
    parts: Vec<Part<'a>>,
    style: &'static str,
    script: &'static str,
    /// JSON for the script.
    replies: String,
}

/// With several runs, the contents list the runs and not each of their parts.
fn parts(page: &Page) -> Vec<Part<'_>> {
    let mut is_inside_a_run = false;
    let part = |block| {
        let heading_level = if let &Block::Heading { level, .. } = block {
            Some(level)
        } else {
            None
        };
        is_inside_a_run |= heading_level == Some(1);

        Part {
            block,
            svg: if let Block::Chart(chart) = block {
                Some(svg::draw(chart))
            } else {
                None
            },
            is_in_contents: heading_level.is_some_and(|level| level == 1 || !is_inside_a_run),
        }
    };

    page.blocks().iter().map(part).collect()
}

/// Whatever a template prints is escaped, unless it is marked `safe`.
fn environment() -> Result<Environment<'static>> {
    let mut environment = Environment::new();
    environment.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()?,
    );
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_formatter(|out, _, value| {
        let text = value.to_string();
        Ok(out.write_str(&if value.is_safe() { text } else { escape(&text) })?)
    });

    environment.add_template("page.html", include_str!("page.html"))?;
    environment.add_template("blocks.html", include_str!("blocks.html"))?;
    Ok(environment)
}

pub fn write<'a>(
    page: &Page,
    items: impl Iterator<Item = Box<dyn Item + 'a>>,
    out: &mut dyn Write,
) -> Result<()> {
    let document = Document {
        parts: parts(page),
        style: include_str!("style.css"),
        script: include_str!("script.js"),
        // With every `<` escaped, no text can end the script element.
        replies: serde_json::to_string(&Replies::of(items))?.replace('<', "\\u003c"),
    };

    let text = environment()?
        .get_template("page.html")?
        .render(Serde(&document))?;
    Ok(writeln!(out, "{text}")?)
}
