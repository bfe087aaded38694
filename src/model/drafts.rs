//! Finds a model's draft files, in its repository or its folder.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::source::file_names;
use super::{hub, hub_is_off, provide};
use crate::options::SpecType;
use crate::record::Source;
use crate::text::pattern;

fn bits(name: &str) -> i32 {
    let found = pattern!(r"(?i)[-._](?:i?q|b?f)(\d+)")
        .captures_iter(name)
        .last();
    found.and_then(|found| found[1].parse().ok()).unwrap_or(0)
}

fn words(name: &str) -> Vec<String> {
    name.to_lowercase()
        .split(['-', '.', '/'])
        .map(str::to_owned)
        .collect()
}

/// As in llama.cpp, it is the one whose quantization is nearest to the model's. A folder may hold several models, so
/// the draft's name must first be as like the model's as any.
fn nearest<'a>(paths: &'a [String], model: &str, sign: &str) -> Option<&'a String> {
    let own = words(model);
    let merit = |path: &&String| {
        let is_shared = |word: &String| own.contains(word) && !super::is_quantization(word);
        (
            words(path).into_iter().filter(is_shared).count(),
            -(bits(path) - bits(model)).abs(),
        )
    };

    let is_draft = |path: &&String| {
        path.ends_with(".gguf") && crate::privacy::without_folder(path).contains(sign)
    };
    paths.iter().filter(is_draft).max_by_key(merit)
}

/// `model` is the path of its weights on this machine. A draft on a hub is downloaded.
pub fn draft_beside(
    source: &Source,
    model: &Path,
    kind: SpecType,
    offline: bool,
) -> Result<Option<PathBuf>> {
    let Some(sign) = kind.sign() else {
        return Ok(None);
    };
    let name = model.file_name().unwrap_or_default().to_string_lossy();

    let Source::Hub { repo, revision, .. } = source else {
        let names = file_names(model.parent().unwrap_or(model));
        return Ok(nearest(&names, &name, sign).map(|found| model.with_file_name(found)));
    };

    let paths = hub::Hub::new(repo, revision)?.paths(hub_is_off(offline))?;
    let fetch = |found: &String| {
        let source = Source::Hub {
            repo: repo.clone(),
            revision: revision.clone(),
            quant: Some(found.clone()),
        };
        provide(&source, offline)
    };
    nearest(&paths, &name, sign).map(fetch).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_is_of_the_same_model_and_of_the_nearest_quantization() {
        let paths = [
            "mtp-other-Q4_0.gguf",
            "mtp-big-BF16.gguf",
            "mtp-big-Q5_0.gguf",
            "big-Q4_0.gguf",
        ]
        .map(str::to_owned);
        assert_eq!(
            nearest(&paths, "big-Q4_0.gguf", "mtp-").unwrap(),
            "mtp-big-Q5_0.gguf"
        );
        assert_eq!(nearest(&paths, "big-Q4_0.gguf", "eagle3-"), None);
    }
}
