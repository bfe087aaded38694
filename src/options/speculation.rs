//! Speculative decoding, with llama-server's names.

use serde::{Deserialize, Serialize};

use super::Item;
use crate::words::words;

words!(SpecType {
    None = "none",
    Simple = "draft-simple",
    Mtp = "draft-mtp",
    Eagle3 = "draft-eagle3",
    DFlash = "draft-dflash",
    DSpark = "draft-dspark",
    NgramSimple = "ngram-simple",
    NgramMapK = "ngram-map-k",
    NgramMapK4v = "ngram-map-k4v",
    NgramMod = "ngram-mod",
    NgramCache = "ngram-cache",
});

impl Item for SpecType {}

impl SpecType {
    pub const WITH_WEIGHTS: [SpecType; 5] = [
        SpecType::Simple,
        SpecType::Mtp,
        SpecType::Eagle3,
        SpecType::DFlash,
        SpecType::DSpark,
    ];

    pub fn has_weights(self) -> bool {
        SpecType::WITH_WEIGHTS.contains(&self)
    }

    /// What marks a file in a repository as this kind of draft.
    pub fn sign(self) -> Option<&'static str> {
        match self {
            SpecType::Mtp => Some("mtp-"),
            SpecType::Eagle3 => Some("eagle3-"),
            SpecType::DFlash => Some("dflash-"),
            SpecType::DSpark => Some("dspark-"),
            _ => None,
        }
    }

    /// The kind of draft that a file's name suggests.
    pub fn of_file(name: &str) -> SpecType {
        let leaf = crate::privacy::without_folder(name);
        let mut kinds = SpecType::WITH_WEIGHTS.into_iter();
        kinds
            .find(|kind| kind.sign().is_some_and(|sign| leaf.contains(sign)))
            .unwrap_or(SpecType::Simple)
    }
}

/// Both are None where nothing is drafted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Speculation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec_type: Option<SpecType>,
    /// None leaves the length of a draft to llama.cpp.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec_draft_n_max: Option<u32>,
}

impl Speculation {
    pub fn new(kind: SpecType, length: Option<u32>) -> Speculation {
        match kind {
            SpecType::None => Speculation::default(),
            _ => Speculation {
                spec_type: Some(kind),
                spec_draft_n_max: length,
            },
        }
    }

    pub fn kind(self) -> SpecType {
        self.spec_type.unwrap_or(SpecType::None)
    }
}
