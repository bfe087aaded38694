//! Each pack's reference material, where the plan asks for it.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::options::PackOptions;
use super::results::FORMAT;
use super::selection::Selection;
use crate::dialogue::library::Library;
use crate::folder::Setup;
use crate::pack::Pack;
use crate::record::Help;

#[derive(Default)]
pub struct References {
    /// By the pack's name.
    pub libraries: HashMap<String, Arc<Library>>,
    /// Of the documentation that `--reference-dir` names.
    pub own_hash: Option<String>,
}

fn has_reference(pack: &Pack) -> bool {
    pack.reference
        .iter()
        .any(|(_, text)| !text.trim().is_empty())
}

pub fn load(setup: &Setup) -> Result<References> {
    let folder = setup.plan.options::<PackOptions>(&FORMAT).reference_dir;
    if Selection::of(setup).helps == [Help::None] {
        ensure!(
            folder.is_none(),
            "--reference-dir does nothing alone; add --reference tools, forced or prepend"
        );
        return Ok(References::default());
    }

    let named = folder
        .map(|folder| Library::of_folder(&folder.0))
        .transpose()?
        .map(Arc::new);
    let mut libraries = HashMap::new();

    let packs = setup.packs_of(&FORMAT);
    for &pack in &packs {
        let library = if has_reference(pack) {
            Some(Arc::new(Library::new(&pack.reference)))
        } else {
            named.clone()
        };
        libraries.extend(library.map(|library| (pack.name.clone(), library)));
    }

    ensure!(
        !libraries.is_empty(),
        "--reference: no pack has a reference/ folder with text in it; \
         name a folder of documentation with --reference-dir"
    );
    ensure!(
        named.is_none() || !packs.into_iter().all(has_reference),
        "--reference-dir is for packs with no reference/ folder, and each of these has one"
    );

    Ok(References {
        libraries,
        own_hash: named.map(|library| library.hash.clone()),
    })
}
