//! Picks one model among the files of a repository or a folder, as llama.cpp does.

use anyhow::{Result, bail};

use super::gguf;

/// The quantizations that llama.cpp takes when none is named, in its order.
const USUAL_QUANTS: [&str; 2] = ["q4_k_m", "q8_0"];
/// What marks a file as a draft model. llama.cpp minds the case, so that `-MTP-` in a whole model's name is none.
const DRAFTS: [&str; 4] = ["mtp-", "eagle3-", "dflash-", "dspark-"];

pub fn is_model(path: &str) -> bool {
    let leaf = path.rsplit('/').next().unwrap_or(path);
    // With a quantization in its name, it is a model that was made with an importance matrix.
    let is_matrix =
        leaf.contains("imatrix") && !crate::text::pattern!(r"(?i)[-._]i?q\d").is_match(leaf);
    let is_companion = is_matrix
        || leaf.to_lowercase().contains("mmproj")
        || DRAFTS.iter().any(|sign| leaf.contains(sign));
    leaf.ends_with(".gguf") && !is_companion
}

/// The name that all the shards of a model have in common.
fn name_of(path: &str) -> String {
    gguf::shard_name(path)
        .map_or(path.trim_end_matches(".gguf"), |(stem, ..)| stem)
        .to_lowercase()
}

/// The words of a name, without its folder.
fn words(name: &str) -> Vec<&str> {
    name.rsplit('/')
        .next()
        .unwrap_or(name)
        .split(['-', '.'])
        .collect()
}

/// The GGUF files of a repository or a folder.
pub struct Ggufs<'a> {
    paths: Vec<&'a str>,
    /// The names of the models among them.
    pub models: Vec<String>,
}

impl<'a> Ggufs<'a> {
    pub fn among(paths: &[&'a str]) -> Ggufs<'a> {
        let paths: Vec<&str> = paths
            .iter()
            .copied()
            .filter(|path| path.ends_with(".gguf"))
            .collect();
        let mut models: Vec<String> = paths
            .iter()
            .filter(|path| is_model(path))
            .map(|path| name_of(path))
            .collect();
        models.sort();
        models.dedup();
        Ggufs { paths, models }
    }

    /// The files of the model with this name.
    pub fn files_of(&self, name: &str) -> Vec<&'a str> {
        self.paths
            .iter()
            .copied()
            .filter(|path| name_of(path) == name)
            .collect()
    }

    /// The model that a quantization or a file's name means. A companion is taken only by its whole name.
    pub fn named(&self, wanted: &str) -> Result<Option<String>> {
        let wanted = name_of(wanted);
        let is_whole = |name: &String| *name == wanted || name.rsplit('/').next() == Some(&wanted);
        let mut whole: Vec<String> = self
            .paths
            .iter()
            .map(|path| name_of(path))
            .filter(is_whole)
            .collect();

        whole.dedup();

        let with_tag = |is_end: &dyn Fn(&str) -> bool| {
            let has_tag = |name: &&String| {
                let is_start = |at: usize| at == 0 || name[..at].ends_with(['-', '.', '_', '/']);
                name.match_indices(&wanted)
                    .any(|(at, _)| is_start(at) && is_end(&name[at + wanted.len()..]))
            };
            self.models
                .iter()
                .filter(has_tag)
                .cloned()
                .collect::<Vec<_>>()
        };

        let by_closeness = [
            whole,
            with_tag(&str::is_empty),
            with_tag(&|rest| rest.starts_with(['-', '.'])),
        ];
        let Some(found) = by_closeness.into_iter().find(|found| !found.is_empty()) else {
            return Ok(None);
        };

        // Of `m-Q4_K_M` and `m-UD-Q4_K_M`, the tag means the one that adds nothing to it.
        let is_plainest = |name: &&String| {
            found
                .iter()
                .all(|other| words(name).iter().all(|word| words(other).contains(word)))
        };

        match found
            .iter()
            .filter(is_plainest)
            .min_by_key(|name| name.len())
        {
            Some(name) => Ok(Some(name.clone())),
            None => bail!(
                "several GGUFs match `{wanted}`; after a colon, give one of: {}",
                found.join(", ")
            ),
        }
    }

    /// The model of a repository, when no quantization is named.
    pub fn usual(&self) -> Result<Option<String>> {
        for quant in USUAL_QUANTS {
            if let Some(name) = self.named(quant)? {
                return Ok(Some(name));
            }
        }
        Ok(self.only())
    }

    pub fn only(&self) -> Option<String> {
        self.models
            .first()
            .filter(|_| self.models.len() == 1)
            .cloned()
    }

    pub fn no_match(&self, wanted: Option<&str>) -> anyhow::Error {
        let what = wanted.map_or("it has several models".to_owned(), |wanted| {
            format!("no GGUF matches `{wanted}`")
        });
        anyhow::anyhow!(
            "{what}; after a colon, give the end of one of: {}",
            self.models.join(", ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen<'a>(paths: &[&'a str], wanted: Option<&str>) -> Vec<&'a str> {
        let ggufs = Ggufs::among(paths);
        let name = wanted
            .map_or_else(|| ggufs.usual(), |wanted| ggufs.named(wanted))
            .unwrap();
        name.map(|name| ggufs.files_of(&name)).unwrap_or_default()
    }

    #[test]
    fn a_quantization_picks_its_own_shards_and_nothing_like_it() {
        let paths = [
            "m-BF16.gguf",
            "m-F16.gguf",
            "mmproj-F16.gguf",
            "m-UD-Q4_K_M.gguf",
            "Q4/m-Q4_K_M-00001-of-00002.gguf",
            "Q4/m-Q4_K_M-00002-of-00002.gguf",
        ];

        assert_eq!(chosen(&paths, Some("f16")), ["m-F16.gguf"]);
        assert_eq!(chosen(&paths, Some("ud-q4_k_m")), ["m-UD-Q4_K_M.gguf"]);
        assert_eq!(chosen(&paths, None), paths[4..]);
        assert!(chosen(&paths, Some("q4_k")).is_empty());
    }

    #[test]
    fn a_draft_is_never_taken_for_the_model() {
        let paths = [
            "eagle3-m-Q4_0.gguf",
            "m-MTP-Q5_0.gguf",
            "m-Q8_0.gguf",
            "mtp-m-Q8_0.gguf",
            "m-imatrix.gguf",
        ];

        for wanted in [None, Some("q8_0"), Some("m-q8_0"), Some("m-q8_0.gguf")] {
            assert_eq!(chosen(&paths, wanted), ["m-Q8_0.gguf"], "{wanted:?}");
        }

        assert!(chosen(&paths, Some("q4_0")).is_empty());
        assert_eq!(chosen(&paths, Some("q5_0")), ["m-MTP-Q5_0.gguf"]);
        assert_eq!(chosen(&paths, Some("mtp-m-q8_0")), ["mtp-m-Q8_0.gguf"]);
    }

    #[test]
    fn two_models_of_one_quantization_need_a_name() {
        assert!(
            Ggufs::among(&["m-7b-Q8_0.gguf", "m-70b-Q8_0.gguf"])
                .named("q8_0")
                .is_err()
        );
    }
}
