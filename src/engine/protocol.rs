//! What the parent and its worker say to each other, one JSON value a line.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::chat::thinking::Marks;
use crate::record::{
    Agreement, Build, Completion, Device, Effective, Measurement, Memory, Sampling, Settings, Sharing, Test, Token,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Describe,
    /// Loads a vocabulary, and names the model for the calls that follow.
    Open(PathBuf),
    Tokenize(Vec<Text>),
    /// The bytes that each token stands for.
    Spell(Vec<Token>),
    Generate(Work),
    /// The memory that `Generate` would take, with no weights loaded.
    Size(Work),
    /// The memory for `streams` sequences in a context of `cells` tokens, with no weights loaded.
    Estimate {
        settings: Settings,
        cells: u32,
        streams: u32,
    },
    Bench(Bench),
    Agree(Settings),
    Logits(Vec<Token>),
    Quantize {
        from: PathBuf,
        to: PathBuf,
        quant: String,
        threads: u32,
    },
}

/// Text to tokenize. No token spans two parts, so a cut inside a control token leaves it plain text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub parts: Vec<String>,
    /// The text follows other text, so SentencePiece must not put a space before it.
    pub continues: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Work {
    pub settings: Settings,
    pub sharing: Sharing,
    /// Keep prompt and output tokens in different batches, so that each has a rate of its own.
    pub timed: bool,
    pub requests: Vec<Request>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub tokens: Vec<Token>,
    pub sampling: Sampling,
    pub seed: u32,
    /// The most tokens in the sequence, prompt included.
    pub context: u32,
    pub marks: Marks,
    /// The prompt ends inside a thinking block.
    pub opened: bool,
    /// One completion each, in rising order; None is no budget.
    pub budgets: Vec<Option<u32>>,
    /// Where thinking with no budget is cut off. With 0, any thinking uses up the answer's allowance.
    pub max_thinking: u32,
    /// `marks.closer`, tokenized.
    pub closer: Vec<Token>,
    pub schema: Option<String>,
    /// Turns with the same number keep one cache from call to call.
    pub dialogue: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Bench {
    pub settings: Settings,
    /// In rising order of depth, so that each prefill goes on from the last.
    pub tests: Vec<Test>,
    pub repetitions: u32,
    pub warmup: bool,
    pub delay_seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vocabulary {
    pub size: u32,
    pub bos: Option<Token>,
    pub add_bos: bool,
    pub bos_text: Option<String>,
    pub eos_text: Option<String>,
    pub control: Vec<String>,
    pub user_defined: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sized {
    pub memory: Memory,
    /// The prompt tokens that would be evaluated.
    pub prompt_tokens: u64,
    /// The most thinking tokens that could be sampled.
    pub thinking_tokens: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Generated {
    pub settings: Effective,
    pub wall_ns: u64,
    pub decode_ns: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    pub build: Build,
    pub devices: Vec<Device>,
}

/// The events of one call. `Done` or `Failed` ends it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The share of the call's work that is done.
    Progress(f64),
    /// These requests are in flight from now on.
    Started(Vec<usize>),
    Completed {
        request: usize,
        budget: usize,
        completion: Box<Completion>,
    },
    Rejected {
        request: usize,
        reason: String,
    },
    Measured {
        test: usize,
        result: Result<Box<Measurement>, String>,
    },
    Done(Output),
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    Nothing,
    Description(Box<Description>),
    Vocabulary(Vocabulary),
    Tokens(Vec<Vec<Token>>),
    Pieces(Vec<Vec<u8>>),
    Generated(Box<Generated>),
    Sized(Sized),
    Memory(Memory),
    Agreement(Agreement),
    Logits(Vec<f32>),
}
