//! A pack: cases and their checks, as data.

mod case;
pub mod check;
pub mod code;
pub mod database;
mod decoding;
mod example;
pub mod export;
mod fairness;
mod files;
pub mod import;
mod lisp;
mod lock;
mod name;
pub mod new;
pub mod order;
pub mod rubric;
pub mod tools;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::input::Table;
use crate::record::PackRecord;
use crate::{chat, digest};
pub use case::{Case, EarlierTurn, Speaker, Split};
pub use decoding::DecodingOptions;
pub use example::Example;
pub use files::{Files, built_in_names};
pub use name::check_name;

pub struct Pack {
    pub name: String,
    pub version: String,
    pub description: String,
    /// Over every file that the pack reads, as text, so that line ends and encodings do not count.
    pub hash: String,
    pub frozen: bool,
    /// Its points count towards a combined total.
    pub combined: bool,
    /// Its report says how often a consumer's parser takes the reply.
    pub reliability: bool,
    pub decoding: DecodingOptions,
    pub tiers: BTreeMap<String, String>,
    pub variants: Vec<(String, Variant)>,
    pub cases: Vec<Case>,
    pub files: Files,
    pub needs: Vec<code::Need>,
    pub database: Option<database::Database>,
    pub world: Option<Arc<crate::lisp::World>>,
    /// Each file of `reference/`, with its text.
    pub reference: Vec<(String, String)>,
    /// Thinking may go on to the end of the context, unless the plan limits it.
    pub thinks_freely: bool,
    shared_sentences: OnceLock<HashSet<String>>,
    system: Option<String>,
    /// It follows every prompt.
    instruction: Option<String>,
    examples: Vec<Example>,
    /// For the cases that have none of their own.
    tools: Option<Arc<Value>>,
}

/// Another wording of the prompts.
#[derive(Default)]
pub struct Variant {
    system: Option<String>,
    prefix: Option<String>,
    suffix: Option<String>,
}

pub fn is_reference_page(path: &str) -> bool {
    [".md", ".markdown", ".txt", ".rst"]
        .iter()
        .any(|end| path.to_lowercase().ends_with(end))
}

impl Pack {
    /// A folder, relative to `base`, or else a built-in pack. An edited frozen pack is refused.
    pub fn open(name: &str, base: &Path) -> Result<Pack> {
        Pack::read(Files::find(name, base)?)?.checked_against_lock()
    }

    pub fn read(mut files: Files) -> Result<Pack> {
        let text = files.read("pack.toml")?;
        let mut table = Table::parse(&text, &files.show("pack.toml"))?;
        let format = table.take_format()?;
        table.required("format", format)?;

        let shared = check::Shared::read(&mut table, &text, &mut files)?;

        let mut pack = Pack {
            name: table.need_with("name", check_name)?,
            version: table
                .take_text("version")?
                .unwrap_or_else(|| "1".to_owned()),
            description: table.take("description")?.unwrap_or_default(),
            combined: table.take("combined")?.unwrap_or(false),
            reliability: table.take("reliability")?.unwrap_or(false),
            system: table.take("system")?,
            instruction: table.take("instruction")?,
            examples: table
                .tables("example")?
                .into_iter()
                .map(Example::read)
                .collect::<Result<_>>()?,
            tools: tools::take(&mut table, &mut files)?,
            decoding: DecodingOptions::take(&mut table)?.unwrap_or_default(),
            tiers: table.take("tiers")?.unwrap_or_default(),
            variants: Vec::new(),
            needs: table.take("needs")?.unwrap_or_default(),
            thinks_freely: table
                .take_with("max_thinking", |limit: Value| {
                    (limit == "context").then_some(()).context(
                        "a pack can only say \"context\"; give a number with --max-thinking",
                    )
                })?
                .is_some(),
            database: table
                .table("database")?
                .map(|table| database::Database::read(table, &mut files))
                .transpose()?,
            world: table
                .table("lisp")?
                .map(|table| lisp::read_world(table, &mut files))
                .transpose()?,
            reference: Vec::new(),
            shared_sentences: OnceLock::new(),
            hash: String::new(),
            frozen: false,
            cases: Vec::new(),
            files,
        };

        for (name, mut variant) in table.named_tables("variants")? {
            pack.variants.push((
                name,
                Variant {
                    system: variant.take("system")?,
                    prefix: variant.take("prefix")?,
                    suffix: variant.take("suffix")?,
                },
            ));
            variant.finish()?;
        }

        table.finish()?;
        if pack.files.has("PACK.md") {
            pack.files.read("PACK.md")?;
        }

        pack.read_cases(&shared)?;
        if pack.files.has_folder("reference") {
            for path in pack
                .files
                .list("reference")?
                .into_iter()
                .filter(|path| is_reference_page(path))
            {
                pack.reference.push((
                    path["reference/".len()..].to_owned(),
                    pack.files.read(&path)?,
                ));
            }
        }

        pack.hash = digest::sha256(
            pack.files
                .hashes()
                .map(|(path, hash)| format!("{hash}  {path}\n"))
                .collect::<String>(),
        );

        Ok(pack)
    }

    fn read_cases(&mut self, shared: &check::Shared) -> Result<()> {
        let prompts = self.files.list("cases")?;
        let checks = self.files.list("checks")?;
        let variants: Vec<&str> = self
            .variants
            .iter()
            .map(|(name, _)| name.as_str())
            .collect();

        // Ids that differ only in case would be one file on some systems.
        let mut seen: HashMap<String, &str> = HashMap::new();
        for path in prompts
            .iter()
            .filter(|path| path.to_lowercase().ends_with(".md"))
        {
            let mut case = Case::read(
                &mut self.files,
                path,
                &variants,
                shared,
                &mut |files, id, place| match seen.insert(id.to_lowercase(), path) {
                    Some(first) => bail!(
                        "{place}: duplicate id `{id}`, which {} has too; rename one",
                        files.show(first)
                    ),
                    None => Ok(()),
                },
            )?;

            let own = self.database.as_ref().map(|database| database.engine);
            if let Some(engine) = case
                .checks
                .all()
                .filter_map(|check| check.kind.engine())
                .find(|&engine| Some(engine) != own)
            {
                bail!(
                    "{}:1: this check needs a server; add [database] with engine = \"{engine}\" to pack.toml",
                    self.files.show(&format!("checks/{}.toml", case.id))
                );
            }

            case.tools = case.tools.or(self.tools.clone());
            case.insist_on_its_tools()
                .with_context(|| format!("{}:1", self.files.show(path)))?;
            self.cases.push(case);
        }

        if let Some(stray) = prompts
            .iter()
            .chain(&checks)
            .find(|path| !self.files.was_read(path))
        {
            bail!(
                "{}:1: no case uses this file; a case is cases/ID.md with checks/ID.toml",
                self.files.show(stray)
            );
        }

        ensure!(
            !self.cases.is_empty(),
            "{} holds no case; add cases/ID.md and checks/ID.toml",
            self.files.show("cases")
        );
        self.cases.shrink_to_fit();
        Ok(())
    }

    /// What sets a case apart: its own text, less the sentences that other cases have too.
    pub fn topic(&self, case: &Case, variant: Option<&str>) -> String {
        fn sentences(text: &str) -> impl Iterator<Item = &str> {
            text.split("\n\n")
                .flat_map(|part| part.split(". "))
                .map(str::trim)
        }

        let shared = self.shared_sentences.get_or_init(|| {
            let mut seen = HashSet::new();
            self.cases
                .iter()
                .flat_map(|case| sentences(case.question(None)))
                .filter(|own| !seen.insert(*own))
                .map(str::to_owned)
                .collect()
        });

        let own = crate::text::join(
            sentences(case.question(variant)).filter(|own| !shared.contains(*own)),
            "\n",
        );

        if own.is_empty() {
            case.question(variant).to_owned()
        } else {
            own
        }
    }

    pub fn variant_names(&self) -> impl Iterator<Item = &str> {
        self.variants.iter().map(|(name, _)| name.as_str())
    }

    /// The pack as the user named it.
    pub fn shown(&self) -> String {
        self.files.show("").trim_end_matches('/').to_owned()
    }

    pub fn record(&self) -> PackRecord {
        let origin = self.files.folder().map(PathBuf::from);
        PackRecord {
            name: self.name.clone(),
            version: self.version.clone(),
            hash: self.hash.clone(),
            frozen: self.frozen,
            origin,
        }
    }

    /// By its id, or as its table spelled that.
    pub fn case(&self, name: &str) -> Result<&Case> {
        let known = || crate::text::suggestion(name, self.cases.iter().map(|case| &*case.id));
        let by_id = self.cases.iter().find(|case| &*case.id == name);
        by_id
            .or_else(|| {
                self.cases
                    .iter()
                    .find(|case| case.source_id.as_deref() == Some(name))
            })
            .with_context(|| format!("the pack {} has no case `{name}`; {}", self.name, known()))
    }

    /// Every name that [`Pack::case`] knows.
    pub fn cases_by_name(&self) -> HashMap<&str, &Case> {
        let spelled = self
            .cases
            .iter()
            .filter_map(|case| Some((case.source_id.as_deref()?, case)));
        spelled
            .chain(self.cases.iter().map(|case| (&*case.id, case)))
            .collect()
    }

    pub fn examples_for(&self, case: &Case) -> impl Iterator<Item = &Example> {
        self.examples
            .iter()
            .filter(|own| own.tier.is_none() || own.tier == case.tier)
    }

    /// What the model is sent for a case.
    pub fn messages(&self, case: &Case, variant: Option<&str>) -> Vec<Value> {
        self.messages_with(case, variant, |example| &example.reply)
    }

    /// `reply_of` picks what stands for the model's turn in an example.
    pub fn messages_with(
        &self,
        case: &Case,
        variant: Option<&str>,
        reply_of: fn(&Example) -> &str,
    ) -> Vec<Value> {
        let wording = self
            .variants
            .iter()
            .find(|(name, _)| Some(name.as_str()) == variant)
            .map(|(_, wording)| wording);
        let part = |pick: fn(&Variant) -> &Option<String>| {
            wording.and_then(|wording| pick(wording).as_deref())
        };
        let worded = |prompt: &str| {
            let parts = [
                part(|v| &v.prefix),
                Some(prompt),
                self.instruction.as_deref(),
                part(|v| &v.suffix),
            ];
            crate::text::join(parts.into_iter().flatten(), "\n\n")
        };
        let examples = self.examples_for(case).flat_map(|own| {
            [
                chat::message("user", &worded(&own.prompt)),
                chat::message("assistant", reply_of(own)),
            ]
        });

        let system = part(|v| &v.system)
            .or(case.system.as_deref())
            .or(self.system.as_deref());

        let described = |text: &str| match (&self.world, case.checks.task()) {
            (None, None) => text.to_owned(),
            (world, task) => lisp::describe(text, &world.clone().unwrap_or_default(), task)
                .trim()
                .to_owned(),
        };
        let system = system.map(|text| chat::message("system", &described(text)));

        system
            .into_iter()
            .chain(examples)
            .chain(
                case.turns
                    .iter()
                    .map(|turn| chat::message(&turn.role.to_string(), &turn.content)),
            )
            .chain([chat::message(
                "user",
                &described(&worded(&case.prompt(variant))),
            )])
            .collect()
    }
}
