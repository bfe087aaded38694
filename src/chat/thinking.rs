//! Tells a model's thinking from its answer.

use crate::record::Marks;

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
            phase: if opened {
                Phase::Thinking
            } else {
                Phase::Undecided
            },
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

    /// Takes a control token, which may be a mark but is never a part of the answer. Says whether it ends the answer.
    pub fn push_control(&mut self, piece: &[u8]) -> bool {
        match self.phase {
            Phase::Answer => {
                return !piece.is_empty() && self.marks.answer_close.as_bytes().starts_with(piece);
            }
            Phase::Thinking | Phase::Header => self.push(piece),
            Phase::Undecided => {
                let seen = self.text.len();
                self.push(piece);
                if self.phase == Phase::Answer && self.thinking.is_none() {
                    self.text.truncate(seen);
                }
            }
        }

        false
    }

    pub fn push(&mut self, piece: &[u8]) {
        let seen = self.text.len();
        // White space after the thinking belongs to the format, and must not set off a stop string.
        let opening = self.phase == Phase::Answer && seen == 0 && self.thinking.is_some();
        self.text.extend(if opening {
            piece.trim_ascii_start()
        } else {
            piece
        });

        let Marks {
            open,
            close,
            header_end,
            ..
        } = &self.marks;
        let open = open.trim_start();

        match self.phase {
            Phase::Undecided => {
                let start = self.text.trim_ascii_start();
                let blank = self.text.len() - start.len();
                if !open.is_empty() && start.starts_with(open.as_bytes()) {
                    self.enter(Phase::Thinking, blank + open.len());
                } else if start.starts_with(close.as_bytes()) {
                    self.enter(Phase::Thinking, blank);
                } else if ![open, close.as_str()]
                    .iter()
                    .any(|mark| mark.as_bytes().starts_with(start))
                {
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
        (0..tail.len())
            .any(|at| str::from_utf8(&tail[at..]).is_err_and(|error| error.error_len().is_none()))
    }

    pub fn is_thinking(&self) -> bool {
        matches!(self.phase, Phase::Thinking | Phase::Header)
    }

    pub fn has_thought(&self) -> bool {
        self.is_thinking()
            || self
                .thinking
                .as_ref()
                .is_some_and(|thinking| !thinking.trim_ascii().is_empty())
    }

    /// Cuts the answer at its closing mark or first stop string, in or just before its last `fresh` bytes.
    pub fn cut_at_stop(&mut self, stops: &[String], fresh: usize) -> bool {
        let from = |stop: &String| {
            if self.phase == Phase::Answer {
                self.text
                    .len()
                    .saturating_sub(fresh + stop.len() + self.marks.open.len())
            } else {
                usize::MAX
            }
        };

        let closing = Some(&self.marks.answer_close).filter(|mark| !mark.is_empty());
        let at = stops
            .iter()
            .chain(closing)
            .filter_map(|stop| find(&self.text, stop, from(stop)))
            .min();
        at.inspect(|&at| self.text.truncate(at)).is_some()
    }

    /// The thinking and the answer. Thinking that never ended leaves the answer empty.
    pub fn parts(&self) -> (Option<String>, String) {
        let tidy = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes);
            text.trim()
                .trim_end_matches(self.marks.turn_end())
                .trim_end()
                .to_owned()
        };

        match self.phase {
            Phase::Thinking => (Some(tidy(&self.text)), String::new()),
            Phase::Header => (self.thinking.as_deref().map(tidy), String::new()),
            _ => (self.thinking.as_deref().map(tidy), self.answer()),
        }
    }

    fn answer(&self) -> String {
        let text = String::from_utf8_lossy(&self.text);
        let opening = Some(&self.marks.answer_open).filter(|mark| !mark.is_empty());
        opening
            .and_then(|mark| text.trim_start().strip_prefix(mark))
            .unwrap_or(&text)
            .to_owned()
    }
}

/// A whole reply from a model that ran elsewhere.
pub struct WholeReply<'a> {
    text: &'a str,
    marks: Marks,
}

impl<'a> WholeReply<'a> {
    /// With no `marks`, they are told from the text.
    pub fn new(text: &'a str, marks: Option<&Marks>) -> WholeReply<'a> {
        WholeReply {
            text,
            marks: marks.cloned().unwrap_or_else(|| Marks::of_reply(text)),
        }
    }

    /// A closing mark with no opening one means that the prompt had opened the thinking.
    pub fn shows_that_the_prompt_opened(&self) -> bool {
        let before = self
            .text
            .split_once(&self.marks.close)
            .map(|(before, _)| before);
        self.marks.open.is_empty()
            || before.is_some_and(|before| !before.contains(self.marks.open.trim_start()))
    }

    /// `known_opened` is what other replies of the model have shown.
    pub fn read(self, known_opened: bool) -> Reader {
        let has_opener = self
            .text
            .trim_start()
            .starts_with(self.marks.open.trim_start());
        let opened = self.shows_that_the_prompt_opened() || (known_opened && !has_opener);
        let mut reader = Reader::new(self.marks, opened);
        reader.push(self.text.as_bytes());
        reader.cut_at_stop(&[], self.text.len());
        reader
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(text: &str) -> (Option<String>, String) {
        WholeReply::new(text, None).read(false).parts()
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
            "x\n[BEGIN FINAL RESPONSE]\n7",
            "Here are my reasoning steps:\nx\n[BEGIN FINAL RESPONSE]\n7[END FINAL RESPONSE]\n<|end|>",
            "<|think|>x<|end|><|begin|>assistant<|content|>7",
            "<think:opensource>x</think:opensource>7",
            "x</think:opensource>7",
            "x<|close|>think<|sep|><|open|>response<|sep|>7<|close|>response<|sep|><|close|>message<|sep|>",
            " to=self<|message|>x<|eom|><|start|>assistant to=user<|message|>7",
            "<|inner_prefix|>x<|inner_suffix|>7",
            "x<|END_THINKING|><|START_TEXT|>7<|END_TEXT|>",
            "<|START_THINKING|>x<|END_THINKING|><|START_RESPONSE|>7<|END_RESPONSE|>",
        ] {
            assert_eq!(parts(text), (Some("x".into()), "7".into()), "{text}");
        }
    }

    #[test]
    fn unfinished_thinking_leaves_no_answer() {
        assert_eq!(
            parts("<think>perhaps 42, but"),
            (Some("perhaps 42, but".into()), String::new())
        );
    }

    #[test]
    fn a_tag_that_an_answer_only_mentions_is_no_thinking() {
        assert_eq!(
            parts("Write <think> and </think>."),
            (None, "Write <think> and </think>.".into())
        );
        assert_eq!(
            parts("<response>7</response>"),
            (None, "<response>7</response>".into())
        );
        assert_eq!(parts("<th"), (None, "<th".into()));
    }
}
