//! A pack as an import means it, and the files that say so.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::pack::new::safe_name;
use crate::pack::{EarlierTurn, Example, Split};
use crate::record::JsonObject;
use crate::text::join;

pub const SCHEMA: &str = "schema.json";
/// The keys of `pack.toml` that hold tables, and so stand at its end.
pub const TABLES: [&str; 2] = ["check", "example"];

/// A file that a case's first check names under `key`.
pub struct Attachment {
    pub key: &'static str,
    pub folder: &'static str,
    pub python: String,
}

#[derive(Default)]
pub struct CaseDraft {
    /// `file:line` of its row.
    pub place: String,
    /// As the table spells it.
    pub source_id: Option<String>,
    pub system: Option<String>,
    pub turns: Vec<EarlierTurn>,
    pub prompt: String,
    pub tier: Option<String>,
    pub split: Option<Split>,
    pub weight: Option<f64>,
    pub tools: Option<Value>,
    pub reference: Option<String>,
    /// A right reply with its working, for where the case serves as an example.
    pub worked: Option<String>,
    pub checks: Vec<Value>,
    pub attachments: Vec<Attachment>,
}

#[derive(Default)]
pub struct Draft {
    pub cases: Vec<CaseDraft>,
    pub examples: Vec<Example>,
    pub description: Option<String>,
    /// The text of `PACK.md`, where a recipe gives it.
    pub about: Option<String>,
    /// The lines of `[decoding]`.
    pub decoding: String,
    pub skipped_rows: usize,
    pub system: Option<String>,
    /// It follows every prompt.
    pub instruction: Option<String>,
    pub labels: Vec<String>,
    pub shared_checks: Vec<Value>,
    pub schema: Option<Value>,
    /// When a reply passes, in words that follow "A reply passes if".
    pub meaning: String,
}

/// JSON's strings are TOML's too, and stay on one line, where no `+++` can end the front matter.
fn on_one_line(value: impl Into<Value>) -> String {
    value.into().to_string().replace('\u{7f}', "\\u007f")
}

fn tools_file(id: &str) -> String {
    format!("tools/{id}.json")
}

impl CaseDraft {
    /// All of the text that its model is sent, but for the pack's own.
    pub fn sent(&self) -> String {
        let turns = self.turns.iter().map(|turn| &turn.content);
        join(self.system.iter().chain(turns).chain([&self.prompt]), "\n")
    }

    fn front_matter(&self, id: &str) -> String {
        let turns = self.turns.iter().map(|turn| {
            format!(
                "  {{ role = \"{}\", content = {} }},\n",
                turn.role,
                on_one_line(turn.content.as_str())
            )
        });
        let turns = (!self.turns.is_empty()).then(|| format!("[\n{}]", String::from_iter(turns)));

        let keys = [
            (
                "source_id",
                self.source_id
                    .as_deref()
                    .filter(|own| *own != id)
                    .map(on_one_line),
            ),
            ("system", self.system.as_deref().map(on_one_line)),
            ("turns", turns),
            (
                "tools",
                self.tools.as_ref().map(|_| on_one_line(tools_file(id))),
            ),
            ("tier", self.tier.as_deref().map(on_one_line)),
            (
                "split",
                self.split.map(|split| on_one_line(split.to_string())),
            ),
            ("weight", self.weight.map(on_one_line)),
        ];
        keys.into_iter()
            .filter_map(|(key, value)| Some(format!("{key} = {}\n", value?)))
            .collect()
    }

    /// By their paths in the pack.
    pub fn files(&self, id: &str) -> Result<BTreeMap<String, String>> {
        let mut files = BTreeMap::new();
        files.insert(
            format!("cases/{id}.md"),
            format!("+++\n{}+++\n{}\n", self.front_matter(id), self.prompt),
        );

        files.extend(
            self.tools
                .iter()
                .map(|tools| (tools_file(id), format!("{tools:#}\n"))),
        );

        let mut checks = self.checks.clone();
        for Attachment {
            key,
            folder,
            python,
        } in &self.attachments
        {
            let path = format!("{folder}/{id}.py");
            checks[0][key] = path.as_str().into();
            files.insert(path, python.clone());
        }

        let mut keys = JsonObject::new();
        keys.extend(
            self.reference
                .as_deref()
                .map(|text| ("reference".to_owned(), text.into())),
        );
        keys.extend((!checks.is_empty()).then(|| ("check".to_owned(), checks.into())));
        if !keys.is_empty() {
            files.insert(format!("checks/{id}.toml"), toml::to_string(&keys)?);
        }
        Ok(files)
    }
}

impl Draft {
    /// Whether `holds` for all that the model is sent, in each of the first cases.
    pub fn prompts_all(&self, holds: impl Fn(&str) -> bool) -> bool {
        let system = self.system.as_deref().unwrap_or_default();
        self.cases
            .iter()
            .take(50)
            .all(|case| holds(&format!("{system}\n{}", case.sent())))
    }

    /// The kinds of check that it uses, the commonest first.
    pub fn kinds(&self) -> Vec<String> {
        let own = self.cases.iter().flat_map(|case| &case.checks);
        let mut counts: IndexMap<&str, usize> = IndexMap::new();
        for kind in own
            .chain(&self.shared_checks)
            .filter_map(|check| check["kind"].as_str())
        {
            *counts.entry(kind).or_default() += 1;
        }

        counts.sort_by(|_, a, _, b| b.cmp(a));
        counts.into_keys().map(str::to_owned).collect()
    }

    /// What the import puts into `pack.toml`, by key. Each is empty where there is nothing to say.
    pub fn settings(&self) -> Result<IndexMap<String, String>> {
        let if_any = |items: Value| Some(items).filter(|items| *items != json!([]));
        let values = [
            ("description", self.description.as_deref().map(Value::from)),
            ("system", self.system.as_deref().map(Value::from)),
            ("instruction", self.instruction.as_deref().map(Value::from)),
            ("labels", if_any(json!(self.labels))),
            ("check", if_any(json!(self.shared_checks))),
            ("example", if_any(json!(self.examples))),
        ];

        let written = values.into_iter().map(|(key, value)| {
            let text = value
                .map(|value| toml::to_string(&json!({ key: value })))
                .transpose()?;
            Ok((key.to_owned(), text.unwrap_or_default()))
        });
        written.collect()
    }

    /// The files that belong to no one case, but for `pack.toml`.
    pub fn common_files(&self, name: &str, cases: usize) -> BTreeMap<String, String> {
        let usual = || crate::pack::new::about(name, cases, &self.meaning);
        let about = self.about.clone().unwrap_or_else(usual);
        let schema = self
            .schema
            .as_ref()
            .map(|schema| (SCHEMA.to_owned(), format!("{schema:#}\n")));
        [("PACK.md".to_owned(), about)]
            .into_iter()
            .chain(schema)
            .collect()
    }

    /// Ids that differ only in case would be one file on some systems.
    pub fn refuse_repeated_ids(&self) -> Result<()> {
        let mut places = HashMap::new();
        for case in &self.cases {
            if let Some(id) = &case.source_id
                && let Some(first) = places.insert(id.to_lowercase(), &case.place)
            {
                bail!(
                    "{}: duplicate id `{id}`, which {first} has too; give each row its own",
                    case.place
                );
            }
        }
        Ok(())
    }

    /// A name for each case that has none in `known`. `taken` holds the names of a pack's other cases.
    pub fn ids(&self, mut known: Vec<Option<String>>, taken: &[&str]) -> Vec<String> {
        let named = known.iter().flatten().map(String::as_str);
        let mut taken: HashSet<String> = named
            .chain(taken.iter().copied())
            .map(str::to_lowercase)
            .collect();

        // An id that is safe as it stands goes to its own row, before another can be made into it.
        for (case, id) in self
            .cases
            .iter()
            .zip(&mut known)
            .filter(|(_, id)| id.is_none())
        {
            let own = case
                .source_id
                .as_ref()
                .filter(|own| safe_name(own) == **own);
            *id = own.filter(|own| taken.insert(own.to_lowercase())).cloned();
        }

        let width = self.cases.len().to_string().len().max(3);
        let mut last_numbers: HashMap<String, usize> = HashMap::new();
        let mut made_up = |case: &CaseDraft| {
            let stem = case.source_id.as_deref().map(safe_name).unwrap_or_default();
            let number = last_numbers.entry(stem.clone()).or_default();
            loop {
                *number += 1;
                let id = match (stem.as_str(), *number) {
                    ("", number) => format!("case-{number:0width$}"),
                    (stem, 1) => stem.to_owned(),
                    (stem, number) => format!("{stem}-{number}"),
                };
                if taken.insert(id.to_lowercase()) {
                    return id;
                }
            }
        };

        let cases = self.cases.iter().zip(known);
        cases
            .map(|(case, id)| id.unwrap_or_else(|| made_up(case)))
            .collect()
    }
}
