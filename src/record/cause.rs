//! How a result came out, and why it did not pass.

use crate::words::words;

words!(Outcome {
    Pass = "pass",
    Partial = "partial",
    Fail = "fail",
    TooLong = "too_long",
    /// A fault of the harness, never of the model.
    Error = "error",
    /// A reply that has no verdict yet.
    Pending = "pending",
    /// There is nothing to score.
    Done = "done",
});

impl Outcome {
    pub fn of_score(score: f64) -> Outcome {
        match score {
            1.0.. => Outcome::Pass,
            ..=0.0 => Outcome::Fail,
            _ => Outcome::Partial,
        }
    }
}

words!(Cause {
    // These are not the model's doing.
    Error = "error",
    ContentFilter = "content_filter",
    Pending = "pending",

    // A limit came before the answer.
    TooLong = "too_long",
    Truncated = "truncated",
    Loop = "loop",
    Unfinished = "unfinished",
    Turns = "turns",

    // The answer could not be taken out of the reply.
    NoAnswer = "no_answer",
    /// No code, query or JSON was found.
    Extraction = "extraction",
    /// No parser would take it.
    Parse = "parse",
    Format = "format",
    Schema = "schema",

    // The answer is not the right one.
    Wrong = "wrong",
    Forbidden = "forbidden",
    Length = "length",
    Hedged = "hedged",
    GaveUp = "gave_up",
    NoLookUp = "no_look_up",
    Rubric = "rubric",
    Fatal = "fatal",

    // Its tool calls are not the right ones.
    NoCall = "no_call",
    MalformedCall = "malformed_call",
    WrongTool = "wrong_tool",
    /// The right tools, too often or too seldom.
    CallCount = "call_count",
    WrongArguments = "wrong_arguments",

    // Its code or its query failed.
    Compile = "compile",
    Crash = "crash",
    CodeError = "code_error",
    Query = "query",
    Slow = "slow",
    Timeout = "timeout",
    Memory = "memory",
    Processes = "processes",
    Disk = "disk",
    Output = "output",
    TooLarge = "too_large",

    // A needle was not found cleanly.
    Bleed = "bleed",
    Incomplete = "incomplete",
    Miss = "miss",
    Decoy = "decoy",
    Hallucination = "hallucination",
    Ambiguous = "ambiguous",
});

impl Cause {
    /// Whether the answer could not be taken out of the reply.
    pub fn is_broken_format(self) -> bool {
        matches!(
            self,
            Cause::NoAnswer | Cause::Extraction | Cause::Parse | Cause::Format | Cause::Schema
        )
    }

    /// Whether the reply has no one answer to compare.
    pub fn is_unreadable(self) -> bool {
        self.is_broken_format() || self == Cause::Hedged
    }

    pub const OF_CALLS: [Cause; 5] = [
        Cause::NoCall,
        Cause::MalformedCall,
        Cause::WrongTool,
        Cause::CallCount,
        Cause::WrongArguments,
    ];

    /// Whether a limit came before the answer.
    pub fn is_cut_off(self) -> bool {
        matches!(self, Cause::TooLong | Cause::Truncated | Cause::Loop)
    }
}
