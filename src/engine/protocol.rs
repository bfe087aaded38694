//! What the parent and its worker say to each other, one JSON value a line.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::options::{Sampling, Settings, Sharing};
use crate::record::{
    Agreement, Build, Completion, Device, Effective, JsonObject, Marks, Measurement, Memory,
    PassageFigures, Test, Token, Traffic,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Describe,
    /// Loads a vocabulary, and names the model for the calls that follow.
    Open(PathBuf),
    Tokenize(Vec<Text>),
    /// The same, with the spelling of a control token left as ordinary text.
    TokenizePlain(Vec<Text>),
    /// A hash that two models share if their tokens stand for the same texts.
    HashVocabulary,
    /// The bytes that each token stands for.
    Spell(Vec<Token>),
    /// Parses the text of a reply, which follows a prompt that leaves the thinking `opened` or not.
    ParseTurn {
        format: CallFormat,
        opened: bool,
        text: String,
    },
    /// Whether this model has a vocabulary with which it can draft.
    SuitsDraft(PathBuf),
    Generate(Work),
    /// The memory that `Generate` would take, with no weights loaded.
    Size(Work),
    /// The longest of these contexts, in rising order, that has room for a haystack and a question about it.
    LongestContext {
        settings: Settings,
        contexts: Vec<u32>,
    },
    Read(Reading),
    /// The memory that `Read` would take, with no weights loaded.
    SizeReading(Reading),
    Bench(Bench),
    /// The memory that a speed test would take, with no weights loaded.
    SizeTest {
        settings: Settings,
        test: Test,
    },
    /// Compares the logits on these tokens with the CPU's, with the weights placed as for this test.
    Agree {
        settings: Settings,
        test: Test,
        tokens: Vec<Token>,
    },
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
    /// Each reply is timed for itself, as its reader would: with its whole prompt, and nothing shared.
    #[serde(default)]
    pub has_stopwatch: bool,
    /// The weights that draft, unless the model does that itself.
    #[serde(default)]
    pub draft: Option<PathBuf>,
    pub requests: Vec<Request>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub tokens: Vec<Token>,
    pub sampling: Sampling,
    /// What replaces `sampling` once the reply has begun to think. Its limits are the same.
    pub if_thinking: Option<Sampling>,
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
    /// The completion is to have its tokens.
    pub keeps_tokens: bool,
    /// None unless the prompt offers tools.
    pub calls: Option<CallFormat>,
}

/// All that llama.cpp needs to derive how a model writes its calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallFormat {
    /// The source of a chat template.
    pub template: String,
    pub tools: serde_json::Value,
    pub variables: JsonObject,
    pub may_think: bool,
}

/// What llama.cpp's parser makes of a reply.
#[derive(Debug, Serialize, Deserialize)]
pub struct ParsedTurn {
    /// It knows a form of call for this template at all.
    pub can_call: bool,
    /// The text is not of the template's form.
    pub is_refused: bool,
    pub content: String,
    pub reasoning: Option<String>,
    pub calls: Vec<crate::record::Call>,
}

#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub settings: Settings,
    pub sharing: Sharing,
    /// The most scored tokens in a batch, where that is to be less than usual.
    pub most_rows: Option<u32>,
    pub passages: Vec<Passage>,
}

#[derive(Serialize, Deserialize)]
pub struct Passage {
    pub prompt: Vec<Token>,
    /// The tokens after the prompt, whose predictions are scored.
    pub scored: Vec<Token>,
    pub reference: Reference,
}

/// A file with a sketch of the base's prediction of each scored token.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    None,
    Write(PathBuf),
    Compare(PathBuf),
}

#[derive(Serialize, Deserialize)]
pub struct Bench {
    pub settings: Settings,
    /// In rising order of depth, so that each prefill goes on from the last.
    pub tests: Vec<Test>,
    pub repetitions: u32,
    /// The most times that a contended or noisy test is made.
    pub attempts: u32,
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
pub struct WorkSize {
    /// As the work starts.
    pub memory: Memory,
    /// What the cache may grow to.
    pub most_cache_bytes: u64,
    pub streams: u32,
    /// Where the weights would go, if they had to be fitted.
    pub whereabouts: Option<String>,
    /// The prompt tokens that would be evaluated.
    pub prompt_tokens: u64,
    /// The most thinking tokens that could be sampled.
    pub thinking_tokens: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LongestContext {
    /// How many of the contexts have room.
    pub count: usize,
    /// The bytes that the next one would take.
    pub next_needs: Option<u64>,
}

/// The work of one context.
#[derive(Debug, Serialize, Deserialize)]
pub struct Generated {
    pub settings: Effective,
    pub wall_ns: u64,
    pub decode_ns: u64,
    pub traffic: Traffic,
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
    Read {
        passage: usize,
        figures: Box<PassageFigures>,
    },
    Measured {
        test: usize,
        result: Result<Box<Measurement>, String>,
    },
    Generated(Box<Generated>),
    /// Something that a reader of the results must know.
    Note(String),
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
    Hash(String),
    Suits(bool),
    Turn(Box<ParsedTurn>),
    /// The tokens that were evaluated.
    Evaluated(u64),
    WorkSize(Box<WorkSize>),
    LongestContext(LongestContext),
    Memory(Box<Memory>),
    Agreement(Agreement),
    Logits(Vec<f32>),
}
