//! Reference material in pages, searched by BM25.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::pack::is_reference_page;
use crate::record::Call;
use crate::text::{excerpt, join, plain};
use crate::{digest, input};

/// In bytes. Longer files are cut into pages, at headings where possible.
const PAGE: usize = 3000;
const RESULTS: usize = 5;
const PREPENDED: usize = 2;
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

struct Page {
    name: String,
    text: String,
    counts: HashMap<String, f64>,
    length: f64,
}

pub struct Library {
    pages: Vec<Page>,
    pub hash: String,
}

fn terms(text: &str) -> impl Iterator<Item = String> {
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase);

    words.map(|word| {
        if word.len() > 3 && !word.ends_with("ss") {
            word.trim_end_matches('s').to_owned()
        } else {
            word
        }
    })
}

fn paginate(mut text: &str) -> Vec<&str> {
    let mut pages = Vec::new();
    while text.len() > PAGE {
        let start = &text[..text.floor_char_boundary(PAGE)];
        let cut = ["\n#", "\n\n", "\n", " "]
            .iter()
            .find_map(|sign| start.rfind(sign).filter(|&at| at > PAGE / 3));
        let (page, rest) = text.split_at(cut.unwrap_or(start.len()));
        pages.push(page.trim());
        text = rest;
    }

    pages.extend(Some(text.trim()).filter(|rest| !rest.is_empty()));
    pages
}

impl Library {
    /// From each file's path and text.
    pub fn new(files: &[(String, impl AsRef<str>)]) -> Library {
        let mut pages = Vec::new();
        for (path, text) in files {
            let stem = path
                .rsplit_once('.')
                .map_or(path.as_str(), |(stem, _)| stem);
            for (index, text) in paginate(text.as_ref()).into_iter().enumerate() {
                let name = if index == 0 {
                    stem.to_owned()
                } else {
                    format!("{stem}#{}", index + 1)
                };

                let mut counts = HashMap::new();
                terms(&name)
                    .chain(terms(text))
                    .for_each(|term| *counts.entry(term).or_insert(0.0) += 1.0);

                pages.push(Page {
                    name,
                    text: text.to_owned(),
                    length: counts.values().sum(),
                    counts,
                });
            }
        }

        Library {
            hash: digest::id(
                &pages
                    .iter()
                    .map(|page| (&page.name, &page.text))
                    .collect::<Vec<_>>(),
            ),
            pages,
        }
    }

    pub fn of_folder(folder: &Path) -> Result<Library> {
        let read = |path: String| {
            Ok((
                path.clone(),
                input::read_text(&folder.join(path), input::FILE_LIMIT)?,
            ))
        };

        let files: Vec<_> = input::files_below(folder)?
            .into_iter()
            .filter(|path| is_reference_page(path))
            .map(read)
            .collect::<Result<_>>()?;
        let library = Library::new(&files);
        ensure!(
            !library.pages.is_empty(),
            "{} has no .md, .txt or .rst file; convert the documentation to text",
            folder.display()
        );
        Ok(library)
    }

    fn ranked(&self, query: &str) -> Vec<&Page> {
        let total = self.pages.len() as f64;
        let mean = self.pages.iter().map(|page| page.length).sum::<f64>() / total;
        let mut scored: Vec<(f64, &Page)> = self.pages.iter().map(|page| (0.0, page)).collect();
        for term in terms(query).collect::<BTreeSet<_>>() {
            let holders = self
                .pages
                .iter()
                .filter(|page| page.counts.contains_key(&term))
                .count() as f64;
            let rarity = (1.0 + (total - holders + 0.5) / (holders + 0.5)).ln();

            for (score, page) in &mut scored {
                let count = page.counts.get(&term).copied().unwrap_or(0.0);
                *score += rarity * count * (SATURATION + 1.0)
                    / (count
                        + SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * page.length / mean));
            }
        }

        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored
            .into_iter()
            .filter(|(score, _)| *score > 0.0)
            .map(|(_, page)| page)
            .collect()
    }

    /// The pages that best match a question, to go before it.
    pub fn best_pages(&self, question: &str) -> Option<String> {
        let pages = self
            .ranked(question)
            .into_iter()
            .take(PREPENDED)
            .map(|page| format!("<page name=\"{}\">\n{}\n</page>", page.name, page.text));
        Some(join(pages, "\n"))
            .filter(|pages| !pages.is_empty())
            .map(|pages| format!("These pages of the reference may help.\n{pages}"))
    }

    fn search(&self, query: &str) -> String {
        let wanted: BTreeSet<String> = terms(query).collect();
        let line = |page: &Page| {
            let best = page.text.split("\n\n").skip(1).max_by_key(|part| {
                terms(part)
                    .filter(|term| wanted.contains(term))
                    .collect::<BTreeSet<_>>()
                    .len()
            });

            let title = excerpt(
                page.text
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches('#'),
                80,
            );

            format!(
                "{}: {title}. {}",
                page.name,
                excerpt(best.unwrap_or_default(), 200)
            )
        };

        match self.ranked(query).as_slice() {
            [] => format!(
                "Nothing matches. Some pages: {}",
                join(self.pages.iter().take(20).map(|page| &page.name), ", ")
            ),
            found => join(found.iter().take(RESULTS).map(|page| line(page)), "\n"),
        }
    }

    fn argument(call: &Call) -> Option<String> {
        let key = match call.name.as_str() {
            "search" => "query",
            "read" => "page",
            _ => return None,
        };
        call.arguments.get(key).map(plain)
    }

    /// Whether it names one of the tools, with its argument.
    pub fn understands(call: &Call) -> bool {
        Library::argument(call).is_some()
    }

    pub fn answer(&self, call: &Call) -> String {
        match Library::argument(call) {
            None => "The tools are search, which takes `query`, and read, which takes `page`."
                .to_owned(),
            Some(query) if call.name == "search" => self.search(&query),
            Some(name) => {
                match self.pages.iter().find(|page| {
                    page.name
                        .eq_ignore_ascii_case(name.trim().trim_end_matches(".md"))
                }) {
                    Some(page) => page.text.clone(),
                    None => format!(
                        "No page has that name. A search for it gives:\n{}",
                        self.search(&name)
                    ),
                }
            }
        }
    }
}

/// The tools, as chat templates and endpoints take them.
pub fn tools() -> serde_json::Value {
    let tool = |name: &str, about: &str, argument: &str, meaning: &str| {
        let parameters = serde_json::json!({"type": "object", "properties": {argument: {"type": "string", "description": meaning}}, "required": [argument]});
        serde_json::json!({"type": "function", "function": {"name": name, "description": about, "parameters": parameters}})
    };

    serde_json::json!([
        tool(
            "search",
            "Finds pages of the reference.",
            "query",
            "A few words to look for"
        ),
        tool(
            "read",
            "Gives one page of the reference in full.",
            "page",
            "A page name from search"
        ),
    ])
}
