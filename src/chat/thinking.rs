//! Tells a model's thinking from its answer.

use serde::{Deserialize, Serialize};

/// How a family of models marks its thinking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    pub open: String,
    pub close: String,
    /// Ends a header that `close` only begins.
    pub header_end: String,
    /// What the engine writes to end the thinking and start the answer.
    pub closer: String,
}

const HARMONY_TURN: &str = "<|end|><|start|>assistant";

/// Open, close, header end, closer; and the text by which a template shows that it uses them.
const FAMILIES: &[([&str; 4], &str)] = &[
    (
        [
            "<|channel|>analysis<|message|>",
            "<|channel|>final",
            "<|message|>",
            "<|end|><|start|>assistant<|channel|>final<|message|>",
        ],
        "<|channel|>",
    ),
    (["<|channel>thought", "<channel|>", "", "\n<channel|>"], "<channel|>"),
    (["<|START_THINKING|>", "<|END_THINKING|>", "", "<|END_THINKING|>"], "<|END_THINKING|>"),
    (["[THINK]", "[/THINK]", "", "[/THINK]"], "[THINK]"),
    (["<seed:think>", "</seed:think>", "", "</seed:think>"], "<seed:think>"),
    (["<mm:think>", "</mm:think>", "", "\n</mm:think>\n\n"], "<mm:think>"),
    (["<think>", "</think>", "", "\n</think>\n\n"], "think>"),
];

fn families() -> impl DoubleEndedIterator<Item = (Marks, &'static str)> {
    FAMILIES.iter().map(|(parts, sign)| {
        let [open, close, header_end, closer] = parts.map(str::to_owned);
        (Marks { open, close, header_end, closer }, *sign)
    })
}

impl Default for Marks {
    fn default() -> Self {
        families().next_back().expect("the table is not empty").0
    }
}

impl Marks {
    /// None for a template that shows no sign of thinking.
    pub fn of_template(source: &str) -> Option<Marks> {
        families().find(|(_, sign)| source.contains(sign)).map(|(marks, _)| marks)
    }

    pub fn is_opened_by(&self, prompt: &str) -> bool {
        prompt.trim_end().ends_with(&self.open)
    }

    pub fn is_closed_by(&self, prompt: &str) -> bool {
        prompt.trim_end().ends_with(&format!("{}{}", self.close, self.header_end))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// What has come so far could still become the opening mark.
    Undecided,
    Thinking,
    /// Between `close` and `header_end`.
    Header,
    Answer,
}

/// Sorts output into thinking and answer as it arrives. It works on bytes, since a token may end
/// inside a character.
#[derive(Clone)]
pub struct Reader {
    marks: Marks,
    pub phase: Phase,
    thinking: Option<Vec<u8>>,
    /// The text of the present phase.
    text: Vec<u8>,
}

/// The first place at or after `from` where `part` occurs.
pub fn find(text: &[u8], part: &str, from: usize) -> Option<usize> {
    (from..=text.len().checked_sub(part.len())?).find(|&at| text[at..].starts_with(part.as_bytes()))
}

impl Reader {
    pub fn new(marks: Marks, opened: bool) -> Reader {
        Reader {
            marks,
            phase: if opened { Phase::Thinking } else { Phase::Undecided },
            thinking: None,
            text: Vec::new(),
        }
    }

    /// Leaves the present phase after `length` bytes, and reads the rest in the next.
    fn enter(&mut self, phase: Phase, length: usize) {
        let rest = self.text.split_off(length);
        self.text.clear();
        self.phase = phase;
        self.push(&rest);
    }

    pub fn push(&mut self, piece: &[u8]) {
        let seen = self.text.len();
        // White space after the thinking belongs to the format, and must not set off a stop string.
        let opening = self.phase == Phase::Answer && seen == 0 && self.thinking.is_some();
        self.text.extend(if opening { piece.trim_ascii_start() } else { piece });
        let Marks { open, close, header_end, .. } = &self.marks;
        match self.phase {
            Phase::Undecided => {
                let start = self.text.trim_ascii_start();
                let blank = self.text.len() - start.len();
                if start.starts_with(open.as_bytes()) {
                    self.enter(Phase::Thinking, blank + open.len());
                } else if start.starts_with(close.as_bytes()) {
                    self.enter(Phase::Thinking, blank);
                } else if ![open, close].iter().any(|mark| mark.as_bytes().starts_with(start)) {
                    self.phase = Phase::Answer;
                }
            }
            Phase::Thinking => {
                if let Some(at) = find(&self.text, close, seen.saturating_sub(close.len())) {
                    self.thinking = Some(self.text[..at].to_vec());
                    self.enter(Phase::Header, at + close.len());
                }
            }
            Phase::Header => {
                if let Some(at) = find(&self.text, header_end, 0) {
                    self.enter(Phase::Answer, at + header_end.len());
                }
            }
            Phase::Answer => {}
        }
    }

    /// Ends the thinking where it stands.
    pub fn close(&mut self) {
        self.thinking = Some(std::mem::take(&mut self.text));
        self.phase = Phase::Answer;
    }

    pub fn ends_inside_a_character(&self) -> bool {
        let tail = &self.text[self.text.len().saturating_sub(3)..];
        (0..tail.len()).any(|at| str::from_utf8(&tail[at..]).is_err_and(|error| error.error_len().is_none()))
    }

    pub fn is_thinking(&self) -> bool {
        matches!(self.phase, Phase::Thinking | Phase::Header)
    }

    /// Cuts the answer at the first stop string in or just before its last `fresh` bytes.
    pub fn cut_at_stop(&mut self, stops: &[String], fresh: usize) -> bool {
        let from = |stop: &String| {
            if self.phase == Phase::Answer {
                self.text.len().saturating_sub(fresh + stop.len() + self.marks.open.len())
            } else {
                usize::MAX
            }
        };
        let at = stops.iter().filter_map(|stop| find(&self.text, stop, from(stop))).min();
        at.inspect(|&at| self.text.truncate(at)).is_some()
    }

    /// The thinking and the answer. Thinking that never ended leaves the answer empty.
    pub fn parts(&self) -> (Option<String>, String) {
        let tidy = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches(HARMONY_TURN).trim().to_owned();
        match self.phase {
            Phase::Thinking => (Some(tidy(&self.text)), String::new()),
            Phase::Header => (self.thinking.as_deref().map(tidy), String::new()),
            _ => (self.thinking.as_deref().map(tidy), String::from_utf8_lossy(&self.text).into_owned()),
        }
    }
}

/// Reads a whole reply from a model whose template is unknown.
pub fn read_whole(text: &str) -> Reader {
    let marks = families()
        .map(|(marks, _)| marks)
        .find(|marks| text.contains(&marks.close) || text.trim_start().starts_with(&marks.open));
    let marks = marks.unwrap_or_default();
    // A closing mark with no opening one means that the prompt had opened the block.
    let opened = text.split_once(&marks.close).is_some_and(|(before, _)| !before.contains(&marks.open));
    let mut reader = Reader::new(marks, opened);
    reader.push(text.as_bytes());
    reader
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(text: &str) -> (Option<String>, String) {
        read_whole(text).parts()
    }

    #[test]
    fn each_family_of_marks_is_split_from_its_answer() {
        for text in [
            "<think>\nx\n</think>\n\n7",
            "x</think>7",
            "<|channel|>analysis<|message|>x<|end|><|start|>assistant<|channel|>final<|message|>7",
            "<|channel|>analysis<|message|>x<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>7",
            "<|channel>thought\nx\n<channel|>7",
            "[THINK]x[/THINK]7",
        ] {
            assert_eq!(parts(text), (Some("x".into()), "7".into()), "{text}");
        }
    }

    #[test]
    fn unfinished_thinking_leaves_no_answer() {
        assert_eq!(parts("<think>perhaps 42, but"), (Some("perhaps 42, but".into()), String::new()));
    }

    #[test]
    fn a_tag_that_an_answer_only_mentions_is_no_thinking() {
        assert_eq!(parts("Write <think> and </think>."), (None, "Write <think> and </think>.".into()));
        assert_eq!(parts("<th"), (None, "<th".into()));
    }
}
