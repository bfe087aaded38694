//! Names that stand for several quantizations of one model: `NAME:q8_0,q4_0` and `NAME:all`.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::choice::Ggufs;
use super::source::{file_names, local_path};
use super::{Registry, hub, hub_is_off};
use crate::record::Source;
use crate::text::pattern;

/// What `all` means where dyno makes the quantizations itself.
const USUAL_LADDER: [&str; 5] = ["q8_0", "q6_k", "q5_k_m", "q4_k_m", "q3_k_m"];

pub fn is_quantization(word: &str) -> bool {
    pattern!(r"(?i)\A(ud-)?([it]?q\d|b?f(16|32)|(mx|nv)fp4)\w*\z").is_match(word)
}

/// The shortest end of a model's name that picks it.
fn tag(ggufs: &Ggufs, name: &str) -> String {
    let leaf = name.rsplit('/').next().unwrap_or(name);
    let ends = leaf
        .rmatch_indices(['-', '.'])
        .map(|(at, _)| &leaf[at + 1..]);
    let picks_it = |end: &&str| {
        ggufs
            .named(end)
            .is_ok_and(|found| found.as_deref() == Some(name))
    };

    ends.into_iter().find(picks_it).unwrap_or(leaf).to_owned()
}

fn among(paths: &[String]) -> Vec<String> {
    let ggufs = Ggufs::among(&Vec::from_iter(paths.iter().map(String::as_str)));
    if ggufs.models.is_empty() {
        return USUAL_LADDER.map(str::to_owned).to_vec();
    }
    ggufs.models.iter().map(|name| tag(&ggufs, name)).collect()
}

fn all_of(registry: &Registry, name: &str, base: &Path, offline: bool) -> Result<Vec<String>> {
    let folder = local_path(name, base);
    if folder.is_dir() && !registry.entries.contains_key(name) {
        return Ok(among(&file_names(&folder)));
    }

    match registry.resolve(name, base)?.source {
        Source::Hub { repo, revision, .. } => Ok(among(
            &hub::Hub::new(&repo, &revision)?.paths(hub_is_off(offline))?,
        )),
        Source::Safetensors { .. } => Ok(among(&[])),
        _ => bail!(
            "only a repository or a model's folder has a choice of quantization; leave `all` out"
        ),
    }
}

/// The labels that one stands for, which is usually just itself.
pub fn each_quantization(
    registry: &Registry,
    label: &str,
    base: &Path,
    offline: bool,
) -> Result<Vec<String>> {
    let is_endpoint = label.contains("://") && label.contains('#');
    let is_own_name = registry.entries.contains_key(label) || local_path(label, base).exists();

    let (name, tags) = match label
        .rsplit_once(':')
        .filter(|_| !is_endpoint && !is_own_name)
    {
        Some((name, "all")) => {
            let all = all_of(registry, name, base, offline);
            (name, all.with_context(|| label.to_owned())?)
        }
        Some((name, list)) if list.contains(',') => (
            name,
            list.split(',').map(|tag| tag.trim().to_owned()).collect(),
        ),
        _ => return Ok(vec![label.to_owned()]),
    };
    Ok(tags.iter().map(|tag| format!("{name}:{tag}")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_gives_each_model_of_a_repository_a_tag_that_picks_it() {
        let paths = [
            "m-Q8_0.gguf",
            "m-Q4_K_M.gguf",
            "m-UD-Q4_K_M.gguf",
            "mmproj-F16.gguf",
            "BF16/m-BF16-00001-of-00002.gguf",
            "BF16/m-BF16-00002-of-00002.gguf",
        ];
        assert_eq!(
            among(&paths.map(str::to_owned)),
            ["bf16", "q4_k_m", "q8_0", "ud-q4_k_m"]
        );
    }
}
