//! Brings a pack up to date with its table, and keeps what the user has edited.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::draft::{CaseDraft, Draft, TABLES};
use super::ledger::{LEDGER, Ledger, fingerprint};
use crate::pack::files::write;
use crate::pack::{Files, Pack};

/// By the cases' ids.
#[derive(Default)]
pub struct Changes {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    /// Both the user and the table changed these cases or settings, and the user's stand.
    pub kept: Vec<String>,
    /// The table no longer has them. They stay in the pack.
    pub gone: Vec<String>,
}

/// For each row, the case that it is already. A row with no id is known by its prompt, or else by its neighbours.
fn known_ids(draft: &Draft, pack: &Pack, ledger: &Ledger) -> Vec<Option<String>> {
    let mut by_prompt: HashMap<&str, VecDeque<usize>> = HashMap::new();
    for (index, prompt) in ledger.prompts.values().enumerate() {
        by_prompt.entry(prompt).or_default().push_back(index);
    }

    let without_id = draft.cases.iter().map(|case| match case.source_id {
        Some(_) => None,
        None => by_prompt
            .get_mut(fingerprint(&case.prompt).as_str())?
            .pop_front(),
    });
    let mut places = Vec::from_iter(without_id);

    let mut is_matched: HashSet<usize> = places.iter().flatten().copied().collect();
    let mut next = Some(0);
    for (case, place) in draft.cases.iter().zip(&mut places) {
        if place.is_none() && case.source_id.is_none() {
            *place = next.filter(|&next| next < ledger.prompts.len() && is_matched.insert(next));
        }
        next = place.map(|place| place + 1);
    }

    let by_name = pack.cases_by_name();
    let id = |(case, place): (&CaseDraft, Option<usize>)| match &case.source_id {
        Some(name) => {
            let safe = crate::pack::new::safe_name(name);
            let without_spelling = by_name
                .get(safe.as_str())
                .filter(|own| own.source_id.is_none() && ledger.files.is_empty());
            by_name
                .get(name.as_str())
                .or(without_spelling)
                .map(|own| own.id.to_string())
        }
        None => ledger.prompts.get_index(place?).map(|(id, _)| id.clone()),
    };
    draft.cases.iter().zip(places).map(id).collect()
}

/// `pack.toml` with the `new` text for a key in place of the `old`. None if the user has written another.
fn with_part(settings: &str, key: &str, old: &str, new: &str, has_key: bool) -> Option<String> {
    if old.is_empty() && TABLES.contains(&key) {
        Some(format!("{settings}\n{new}"))
    } else if old.is_empty() && !has_key {
        Some(format!("{new}{settings}"))
    } else if !old.is_empty() && settings.contains(old) {
        Some(settings.replacen(old, new, 1))
    } else {
        settings.contains(new).then(|| settings.to_owned())
    }
}

enum Outcome {
    Unchanged,
    Written,
    Clash,
}

struct Merge<'a> {
    files: &'a Files,
    ledger: Ledger,
    writes: BTreeMap<String, String>,
}

impl Merge<'_> {
    fn current(&self, path: &str) -> Result<Option<String>> {
        self.files
            .has(path)
            .then(|| self.files.peek(path))
            .transpose()
    }

    /// Files that belong together change together, or not at all.
    fn take(&mut self, new: BTreeMap<String, String>) -> Result<Outcome> {
        let mut to_write = Vec::new();
        let mut missing = Vec::new();
        for (path, text) in &new {
            let base = self.ledger.files.get(path);
            let wanted = fingerprint(text);
            if base == Some(&wanted) {
                missing.extend((!self.files.has(path)).then_some(path));
                continue;
            }

            match self.current(path)?.map(|own| fingerprint(&own)) {
                Some(current) if current == wanted => {}
                Some(current) if Some(&current) != base => return Ok(Outcome::Clash),
                _ => to_write.push(path),
            }
        }

        self.ledger.files.extend(
            new.iter()
                .map(|(path, text)| (path.clone(), fingerprint(text))),
        );
        if to_write.is_empty() {
            return Ok(Outcome::Unchanged);
        }
        self.writes.extend(
            to_write
                .into_iter()
                .chain(missing)
                .map(|path| (path.clone(), new[path].clone())),
        );
        Ok(Outcome::Written)
    }

    /// Replaces each part of `pack.toml` that still stands as it was written. Gives the keys of the others.
    fn take_settings(&mut self, draft: &Draft) -> Result<Vec<String>> {
        let before = self.files.peek("pack.toml")?;
        let keys: toml::Table = before.parse()?;

        let mut text = before.clone();
        let mut clashes = Vec::new();
        for (key, new) in draft.settings()? {
            // A pack with no record of its import keeps its prompts as they are.
            let usual = if TABLES.contains(&key.as_str()) {
                ""
            } else {
                new.as_str()
            };
            let old = self.ledger.settings.get(&key).map_or(usual, String::as_str);

            if old != new {
                let Some(merged) = with_part(&text, &key, old, &new, keys.contains_key(&key))
                else {
                    clashes.push(format!("`{key}` in pack.toml"));
                    continue;
                };
                text = merged;
            }
            self.ledger.settings.insert(key, new);
        }

        self.writes
            .extend((text != before).then(|| ("pack.toml".to_owned(), text)));
        Ok(clashes)
    }

    /// Writes all of it, or nothing if the pack would then not load.
    fn apply(&self, folder: &Path) -> Result<Pack> {
        let earlier = self
            .writes
            .keys()
            .map(|path| Ok((path, self.current(path)?)));
        let earlier = earlier.collect::<Result<Vec<_>>>()?;

        let written = self
            .writes
            .iter()
            .try_for_each(|(path, text)| write(folder, path, text));
        let pack = written.and_then(|()| Pack::read(Files::in_folder(folder)?));
        if pack.is_ok() {
            write(folder, LEDGER, &self.ledger.text()?)?;
            return pack;
        }

        for (path, text) in earlier {
            match text {
                Some(text) => write(folder, path, &text)?,
                None => drop(std::fs::remove_file(folder.join(path))),
            }
        }
        pack.context("the pack is left as it was, since the update would break it")
    }
}

/// The pack as it now is, the id of each row, and what happened.
pub fn update(
    folder: &Path,
    draft: &Draft,
    mut ledger: Ledger,
) -> Result<(Pack, Vec<String>, Changes)> {
    let pack = Pack::open(&folder.to_string_lossy(), Path::new(""))?;
    if ledger.files.is_empty() {
        let prompts = pack
            .cases
            .iter()
            .map(|case| (case.id.to_string(), fingerprint(case.question(None))));
        ledger.prompts = prompts.collect();
    }

    let present: HashSet<&str> = pack.cases.iter().map(|case| &*case.id).collect();
    let ids = draft.ids(
        known_ids(draft, &pack, &ledger),
        &Vec::from_iter(present.iter().copied()),
    );
    let in_table: HashSet<&String> = ids.iter().collect();

    let mut changes = Changes::default();
    let is_gone = |id: &&String| !in_table.contains(id) && present.contains(id.as_str());
    changes.gone = ledger.prompts.keys().filter(is_gone).cloned().collect();

    let mut prompts = std::mem::take(&mut ledger.prompts);
    prompts.retain(|id, _| !in_table.contains(id));
    let own_prompts = ids
        .iter()
        .zip(&draft.cases)
        .map(|(id, case)| (id.clone(), fingerprint(&case.prompt)));
    ledger.prompts = own_prompts.chain(prompts).collect();

    let mut merge = Merge {
        files: &pack.files,
        ledger,
        writes: BTreeMap::new(),
    };
    for (case, id) in draft.cases.iter().zip(&ids) {
        match merge.take(case.files(id)?)? {
            Outcome::Unchanged => {}
            Outcome::Written if present.contains(id.as_str()) => changes.changed.push(id.clone()),
            Outcome::Written => changes.added.push(id.clone()),
            Outcome::Clash => changes.kept.push(id.clone()),
        }
    }

    changes.kept.extend(merge.take_settings(draft)?);
    for (path, text) in draft.common_files(&pack.name, pack.cases.len() + changes.added.len()) {
        let outcome = merge.take(BTreeMap::from([(path.clone(), text)]))?;
        changes
            .kept
            .extend((matches!(outcome, Outcome::Clash) && path != "PACK.md").then_some(path));
    }

    ensure!(
        !pack.frozen || merge.writes.is_empty(),
        "{} is frozen at version {}; set a new `version` in its pack.toml, and then update it",
        pack.name,
        pack.version
    );
    Ok((merge.apply(folder)?, ids, changes))
}
