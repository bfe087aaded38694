//! What plans, journals and run folders hold of the kld job.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::options::KldOptions;
use crate::folder::{ModelCard, job_folder};
use crate::jobs::cases::CaseOptions;
use crate::options::SettingValues;
use crate::plan::{JobFormat, PackUse, reply_options};
use crate::record::{Head, JobName, PassageFigures, Placement, Results, Token, empty_ledger};
use crate::words::words;

pub static FORMAT: JobFormat = JobFormat {
    name: JobName::new("kld"),
    command: "kld",
    options: || reply_options().with::<KldOptions>().with::<CaseOptions>(),
    ledger: empty_ledger::<KldResults>,
    packs: PackUse::Optional,
    needs_weights: true,
    is_timed: false,
};

words!(SourceKind { Pack = "pack", BuiltIn = "built-in", Text = "text" });

/// Something that is read: the base's replies to some prompts, or a text at one length of chunk.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    pub kind: SourceKind,
    /// Its place in the plan.
    pub number: u32,
    /// Of the prompts or the text.
    pub hash: String,
    pub chunk: Option<u32>,
    /// Of a pack: all of them, of which a sample may have been taken.
    pub cases: Option<usize>,
    /// The options that shaped its passages.
    pub given: SettingValues,
}

impl Source {
    /// Whether one base would make the same passages of both.
    pub fn has_passages_of(&self, other: &Source) -> bool {
        self.hash == other.hash && self.chunk == other.chunk && self.given == other.given
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct VocabularyId {
    pub hash: String,
    pub size: u32,
}

/// One reply of the base, or one chunk of a text.
#[derive(Serialize, Deserialize)]
pub struct Passage {
    pub id: String,
    pub source: String,
    /// The hash of the vocabulary that its tokens are in.
    pub vocabulary: String,
    /// Its case's or its chunk's place in the source. The trials of a case have the same.
    pub number: u32,
    /// Its case, or the number of its chunk. The passages of one name are one cluster.
    pub name: String,
    pub tier: Option<String>,
    pub prompt: Vec<Token>,
    pub scored: Vec<Token>,
    /// How the base sampled it, in words.
    pub sampling: Option<String>,
}

impl Passage {
    /// The file with the base's predictions.
    pub fn reference(&self, run: &Path) -> PathBuf {
        // The id may come from a journal that someone else wrote.
        let name: String = self
            .id
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .collect();
        job_folder(run, &FORMAT).join(name + ".bin")
    }
}

/// No passage of this source is still to be made, in this vocabulary.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Gathered {
    pub source: String,
    pub vocabulary: String,
}

/// One model under one set of engine settings. Its id depends on all that its figures do.
#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    #[serde(flatten)]
    pub head: Head,
    /// Those that can change a prediction, where they are not the defaults.
    pub settings: SettingValues,
    pub vocabulary: String,
    /// Of one that an earlier run measured, and this one's plan does not name.
    pub earlier_card: Option<Arc<ModelCard>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reader {
    /// It wrote the passage's reference.
    Base,
    /// In another shape of batch, and over only the start of the passage.
    BaseAgain,
    Candidate(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    pub reader: Reader,
    pub passage: String,
    #[serde(flatten)]
    pub figures: PassageFigures,
}

/// Where and how fast a candidate read some of a source.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pace {
    pub candidate: String,
    pub source: String,
    pub placement: Placement,
    pub llama_cpp: String,
    /// Both are 0 if the time cannot stand beside this run's others.
    pub tokens: u64,
    pub decode_ns: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "entry")]
pub enum KldEntry {
    #[serde(rename = "kld_vocabulary")]
    BaseVocabulary(VocabularyId),
    #[serde(rename = "kld_source")]
    Source(Source),
    #[serde(rename = "kld_passage")]
    Passage(Arc<Passage>),
    #[serde(rename = "kld_gathered")]
    Gathered(Gathered),
    #[serde(rename = "kld_candidate")]
    Candidate(Candidate),
    #[serde(rename = "kld_reading")]
    Reading(Reading),
    #[serde(rename = "kld_pace")]
    Pace(Pace),
    /// All that `--from` had to give is here.
    #[serde(rename = "kld_taken_over")]
    TakenOver,
}

#[derive(Default)]
pub struct KldResults {
    pub base_vocabulary: Option<VocabularyId>,
    /// By name.
    pub sources: HashMap<String, Source>,
    /// By id.
    pub passages: HashMap<String, Arc<Passage>>,
    pub gathered: HashSet<Gathered>,
    /// By id.
    pub candidates: HashMap<String, Candidate>,
    /// Each reader's, by the passage's id.
    pub readings: HashMap<Reader, HashMap<String, PassageFigures>>,
    pub paces: Vec<Pace>,
    pub has_taken_over: bool,
}

impl KldResults {
    pub fn sources_in_order(&self) -> Vec<&Source> {
        let mut sources = Vec::from_iter(self.sources.values());
        sources.sort_by_key(|source| source.number);
        sources
    }

    /// In the source's order.
    pub fn passages_of(&self, source: &str, vocabulary: &str) -> Vec<&Arc<Passage>> {
        let all = self.passages.values();
        let mut own =
            Vec::from_iter(all.filter(|own| own.source == source && own.vocabulary == vocabulary));
        own.sort_by_key(|own| (own.number, &own.id));
        own
    }

    pub fn reading(&self, reader: &Reader, passage: &Passage) -> Option<&PassageFigures> {
        self.readings.get(reader)?.get(&passage.id)
    }

    /// The highest of its means on the sources. None until it has read them all.
    pub fn mean_divergence(&self, subject: crate::record::PlanPosition) -> Option<f64> {
        let candidate = self
            .candidates
            .values()
            .find(|own| own.head.order.subject == subject)?;
        let reader = Reader::Candidate(candidate.head.id.clone());

        let mean = |source: &String| {
            let mut all = Vec::new();
            for passage in self.passages_of(source, &candidate.vocabulary) {
                all.extend(
                    self.reading(&reader, passage)?
                        .divergences
                        .iter()
                        .copied()
                        .map(f64::from),
                );
            }
            crate::stats::mean(&all)
        };
        self.sources
            .keys()
            .map(mean)
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .reduce(f64::max)
    }

    pub fn is_gathered(&self, source: &str, vocabulary: &str) -> bool {
        self.gathered.contains(&Gathered {
            source: source.to_owned(),
            vocabulary: vocabulary.to_owned(),
        })
    }
}

impl Results for KldResults {
    type Entry = KldEntry;
    const TAGS: &[&str] = &[
        "kld_vocabulary",
        "kld_source",
        "kld_passage",
        "kld_gathered",
        "kld_candidate",
        "kld_reading",
        "kld_pace",
        "kld_taken_over",
    ];

    fn apply(&mut self, entry: KldEntry) {
        match entry {
            KldEntry::BaseVocabulary(vocabulary) => self.base_vocabulary = Some(vocabulary),
            KldEntry::Source(source) => {
                self.sources.insert(source.name.clone(), source);
            }
            KldEntry::Passage(passage) => {
                self.passages.insert(passage.id.clone(), passage);
            }
            KldEntry::Gathered(gathered) => {
                self.gathered.insert(gathered);
            }
            KldEntry::Candidate(candidate) => {
                self.candidates.insert(candidate.head.id.clone(), candidate);
            }
            KldEntry::Reading(reading) => {
                let own = self.readings.entry(reading.reader).or_default();
                own.insert(reading.passage, reading.figures);
            }
            KldEntry::Pace(pace) => self.paces.push(pace),
            KldEntry::TakenOver => self.has_taken_over = true,
        }
    }

    /// An error leaves no entry of this job's, so there is nothing to forget.
    fn forget_errors(&mut self) {}

    fn into_entries(self) -> impl Iterator<Item = KldEntry> {
        let readings = self.readings.into_iter().flat_map(|(reader, all)| {
            all.into_iter().map(move |(passage, figures)| Reading {
                reader: reader.clone(),
                passage,
                figures,
            })
        });

        (self
            .base_vocabulary
            .map(KldEntry::BaseVocabulary)
            .into_iter())
        .chain(self.sources.into_values().map(KldEntry::Source))
        .chain(self.passages.into_values().map(KldEntry::Passage))
        .chain(self.gathered.into_iter().map(KldEntry::Gathered))
        .chain(self.candidates.into_values().map(KldEntry::Candidate))
        .chain(readings.map(KldEntry::Reading))
        .chain(self.paces.into_iter().map(KldEntry::Pace))
        .chain(self.has_taken_over.then_some(KldEntry::TakenOver))
    }
}
