//! The files of a pack, built in or in a folder. Nothing outside the pack can be read through here.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

use crate::input;
use crate::text::suggestion;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/packs");

pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.dirs().filter_map(|pack| pack.path().to_str())
}

pub struct Files {
    /// The resolved folder; None for a built-in pack.
    root: Option<PathBuf>,
    /// The folder as the user wrote it, or the built-in name.
    shown: PathBuf,
    /// The hash of each file read so far.
    read: BTreeMap<Box<str>, [u8; 32]>,
    shared: HashMap<String, Arc<str>>,
}

fn embedded(folder: &Dir<'static>) -> Vec<&'static Path> {
    folder
        .files()
        .map(|file| file.path())
        .chain(folder.dirs().flat_map(embedded))
        .collect()
}

impl Files {
    pub fn find(name: &str, base: &Path) -> Result<Files> {
        let folder = base.join(name);
        if folder.join("pack.toml").exists() {
            Files::in_folder(&folder)
        } else if built_in_names().any(|known| known == name) {
            Ok(Files::built_in(name))
        } else if folder.is_dir() {
            bail!(
                "{} has no pack.toml; `dyno pack new` writes one",
                folder.display()
            )
        } else {
            bail!(
                "`{name}` is neither a folder nor a built-in pack; {}",
                suggestion(name, built_in_names())
            )
        }
    }

    pub fn built_in(name: &str) -> Files {
        Files {
            root: None,
            shown: name.into(),
            read: BTreeMap::new(),
            shared: HashMap::new(),
        }
    }

    pub fn in_folder(folder: &Path) -> Result<Files> {
        let root = folder
            .canonicalize()
            .with_context(|| format!("cannot open {}", folder.display()))?;
        Ok(Files {
            root: Some(root),
            shown: folder.to_owned(),
            read: BTreeMap::new(),
            shared: HashMap::new(),
        })
    }

    pub fn folder(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// A file's name in messages.
    pub fn show(&self, path: &str) -> String {
        self.shown.join(path).display().to_string()
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.as_ref().map_or_else(
            || BUILT_IN.contains(self.shown.join(path)),
            |root| root.join(path).symlink_metadata().is_ok(),
        )
    }

    pub fn has_folder(&self, path: &str) -> bool {
        self.root.as_ref().map_or_else(
            || BUILT_IN.get_dir(self.shown.join(path)).is_some(),
            |root| root.join(path).is_dir(),
        )
    }

    fn inside(&self, root: &Path, path: &str) -> Result<PathBuf> {
        let real = root
            .join(path)
            .canonicalize()
            .map_err(|error| anyhow::anyhow!("cannot read {}: {error}", self.show(path)))?;
        ensure!(
            real.starts_with(root),
            "{} leads outside the pack; copy the file into the pack",
            self.show(path)
        );
        Ok(real)
    }

    /// The files below one of the pack's folders.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut paths: Vec<String> = match &self.root {
            _ if !self.has(folder) => Vec::new(),
            Some(root) => input::files_below(&self.inside(root, folder)?)?
                .into_iter()
                .map(|path| format!("{folder}/{path}"))
                .collect(),
            None => {
                let all = BUILT_IN
                    .get_dir(self.shown.join(folder))
                    .map(embedded)
                    .unwrap_or_default();
                all.into_iter()
                    .filter_map(|path| {
                        Some(path.strip_prefix(&self.shown).ok()?.to_str()?.to_owned())
                    })
                    .collect()
            }
        };

        paths.sort();
        Ok(paths)
    }

    /// A file's text, without making it a part of the pack.
    pub fn peek(&self, path: &str) -> Result<String> {
        self.peek_up_to(path, input::FILE_LIMIT)
    }

    pub fn peek_up_to(&self, path: &str, limit: u64) -> Result<String> {
        let plain = Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(
            plain,
            "`{path}` leads outside the pack; copy the file in, and give its path from the pack's folder"
        );

        let Some(root) = &self.root else {
            let file = BUILT_IN
                .get_file(self.shown.join(path))
                .with_context(|| format!("{} is missing", self.show(path)))?;
            return input::decode(file.contents(), path);
        };

        let real = self.inside(root, path)?;
        ensure!(real.is_file(), "{} is not a plain file", self.show(path));
        input::decode(&input::read_bytes(&real, limit)?, &self.show(path))
    }

    pub fn read(&mut self, path: &str) -> Result<String> {
        let text = self.peek(path)?;
        self.read.insert(
            path.trim_start_matches("./").into(),
            Sha256::digest(&text).into(),
        );
        Ok(text)
    }

    /// For a file that many cases may name: it is read and held once.
    pub fn read_shared(&mut self, path: &str) -> Result<Arc<str>> {
        if !self.shared.contains_key(path) {
            let text = self.read(path)?;
            self.shared.insert(path.to_owned(), text.trim_end().into());
        }
        Ok(self.shared[path].clone())
    }

    pub fn was_read(&self, path: &str) -> bool {
        self.read.contains_key(path)
    }

    pub fn hashes(&self) -> impl Iterator<Item = (&str, String)> {
        self.read.iter().map(|(path, hash)| {
            (
                &**path,
                format!("{:x}", sha2::digest::Output::<Sha256>::from(*hash)),
            )
        })
    }

    /// The path and text of every file of the pack.
    pub fn texts(&self) -> impl Iterator<Item = Result<(&str, String)>> {
        self.read.keys().map(|path| Ok((&**path, self.peek(path)?)))
    }

    pub fn copy_to(&self, folder: &Path) -> Result<()> {
        self.texts()
            .try_for_each(|file| file.and_then(|(path, text)| write(folder, path, &text)))
    }
}

pub fn write(folder: &Path, path: &str, text: &str) -> Result<()> {
    let path = folder.join(path);
    let attempt = || std::fs::write(&path, text);
    attempt()
        .or_else(|_| {
            std::fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| attempt())
        })
        .with_context(|| format!("cannot write {}", path.display()))
}
