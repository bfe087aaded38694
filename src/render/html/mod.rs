//! A report as one HTML page that needs nothing else.

mod replies;

use std::collections::HashMap;

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

use super::markup::escape;
use super::svg;
use crate::page::{Block, Chapter, Chart, Fold, Outline, Page};
use crate::summary::Input;
use replies::Replies;

/// They share one scope, and the last starts the others.
const SCRIPTS: [&str; 5] = [
    include_str!("address.js"),
    include_str!("export.js"),
    include_str!("tables.js"),
    include_str!("cases.js"),
    include_str!("start.js"),
];

#[derive(Serialize)]
struct Drawing {
    wide: String,
    /// None where it would be the same.
    narrow: Option<String>,
    /// Its figures as JSON, for copying.
    data: String,
}

#[derive(Serialize)]
struct Part<'a> {
    block: &'a Block,
    /// Of a heading, a table or a chart.
    id: Option<String>,
    drawing: Option<Drawing>,
}

#[derive(Serialize)]
struct FoldView<'a> {
    id: String,
    title: &'a str,
    findings: Vec<String>,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
struct ChapterView<'a> {
    id: String,
    name: &'a str,
    question: &'a str,
    lead: Vec<Part<'a>>,
    folds: Vec<FoldView<'a>>,
}

#[derive(Serialize)]
struct Document<'a> {
    title: &'a str,
    opening: Vec<Part<'a>>,
    chapters: Vec<ChapterView<'a>>,
    appendix: ChapterView<'a>,
    style: &'static str,
    script: String,
    /// JSON for the script; None if there are none.
    replies: Option<String>,
}

fn drawing(chart: &Chart) -> Drawing {
    let wide = svg::draw(chart, svg::WIDE);
    Drawing {
        narrow: Some(svg::draw(chart, svg::NARROW)).filter(|narrow| *narrow != wide),
        wide,
        data: serde_json::json!(chart.data()).to_string(),
    }
}

/// Gives out the ids of links. They come from titles, so that more runs in a report leave old links whole.
#[derive(Default)]
struct Anchors(HashMap<String, usize>);

impl Anchors {
    fn id(&mut self, title: &str) -> String {
        let title = title.to_lowercase();
        let words = title
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty());
        let id = crate::text::join(words, "-");

        let uses = self.0.entry(id.clone()).or_default();
        *uses += 1;
        if *uses == 1 {
            id
        } else {
            format!("{id}.{uses}")
        }
    }

    /// A table is named after the heading above it, or else after `title`.
    fn parts<'a>(&mut self, page: &'a Page, mut title: &'a str) -> Vec<Part<'a>> {
        let mut parts = Vec::new();
        for block in page.blocks() {
            let mut part = Part {
                block,
                id: None,
                drawing: None,
            };
            match block {
                Block::Heading { text, .. } => {
                    title = text;
                    part.id = Some(self.id(text));
                }
                Block::Table(_) => part.id = Some(self.id(&format!("{title} table"))),
                Block::Chart(chart) => {
                    part.id = Some(self.id(&format!("{} chart", chart.title)));
                    part.drawing = Some(drawing(chart));
                }
                _ => {}
            }
            parts.push(part);
        }
        parts
    }

    fn fold<'a>(&mut self, Fold { title, page }: &'a Fold) -> FoldView<'a> {
        FoldView {
            id: self.id(&format!("{title} details")),
            title,
            findings: page.findings().take(3).collect(),
            parts: self.parts(page, title),
        }
    }

    fn chapter<'a>(&mut self, chapter: &'a Chapter) -> ChapterView<'a> {
        ChapterView {
            id: self.id(chapter.name),
            name: chapter.name,
            question: chapter.question,
            lead: self.parts(&chapter.lead, chapter.name),
            folds: chapter.folds.iter().map(|fold| self.fold(fold)).collect(),
        }
    }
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

pub fn text(outline: &Outline, inputs: &[Input]) -> Result<String> {
    let replies = Replies::of(inputs);
    // With every `<` escaped, no text can end the script element.
    let as_json = || serde_json::to_string(&replies).map(|json| json.replace('<', "\\u003c"));

    let mut anchors = Anchors::default();
    let document = Document {
        title: &outline.title,
        opening: anchors.parts(&outline.opening, "finding"),
        chapters: outline
            .chapters
            .iter()
            .map(|own| anchors.chapter(own))
            .collect(),
        appendix: anchors.chapter(&outline.appendix),
        style: include_str!("style.css"),
        script: SCRIPTS.join("\n"),
        replies: (!replies.is_empty()).then(as_json).transpose()?,
    };

    Ok(environment()?
        .get_template("page.html")?
        .render(Serde(&document))?
        + "\n")
}
