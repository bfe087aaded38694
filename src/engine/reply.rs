//! One reply as it is written: its limits, stop strings and thinking budgets. It never sees llama.cpp.

use super::looping::LoopWatch;
use super::protocol::Request;
use super::schedule::Next;
use crate::chat::thinking::{Phase, Reader};
use crate::options::Sampling;
use crate::record::{Completion, Finish, Token};

/// A sampled token, as far as a reply cares.
pub struct Sampled<'a> {
    pub token: Token,
    pub piece: &'a [u8],
    pub ends: bool,
    pub control: bool,
}

/// Tokens beyond a budget for the marks around the thinking, and for finishing a character.
pub const THINKING_SLACK: u32 = 24;

#[derive(Clone)]
pub struct Reply {
    pub reader: Reader,
    /// The indices of the request's budgets that this reply still stands for.
    pub budgets: Vec<usize>,
    pub finish: Option<Finish>,
    sampled: u32,
    thinking: u32,
    /// Sampled tokens that were marks around the thinking.
    marks: u32,
    forced: u32,
    loops: LoopWatch,
}

impl Reply {
    pub fn new(request: &Request) -> Reply {
        let reader = Reader::new(request.marks.clone(), request.opened);
        Reply {
            reader,
            budgets: (0..request.budgets.len()).collect(),
            finish: None,
            sampled: 0,
            thinking: 0,
            marks: 0,
            forced: 0,
            loops: LoopWatch::default(),
        }
    }

    /// The sampling that has replaced the request's first, now that the reply has shown itself to think.
    fn changed_sampling<'a>(&self, request: &'a Request) -> Option<&'a Sampling> {
        request
            .if_thinking
            .as_ref()
            .filter(|_| self.reader.has_thought())
    }

    pub fn sampling<'a>(&self, request: &'a Request) -> &'a Sampling {
        self.changed_sampling(request).unwrap_or(&request.sampling)
    }

    /// Whether `piece` would begin the thinking, or go on with the mark that does.
    pub fn would_think(&self, piece: &[u8]) -> bool {
        let mut reader = self.reader.clone();
        reader.push(piece);
        !piece.trim_ascii().is_empty() && reader.phase != Phase::Answer
    }

    /// Whether a side branch may yet leave it.
    pub fn may_split(&self) -> bool {
        self.budgets.len() > 1 && self.forced == 0
    }

    /// Takes the next token. Where a budget runs out and a larger one remains, a second reply
    /// branches off to answer now.
    pub fn take(&mut self, request: &Request, sampled: &Sampled) -> (Next, Option<Reply>) {
        self.finish = self.read(request, sampled);
        if self.finish.is_some() {
            return (Next::Done, None);
        }

        let spent =
            |&index: &usize| request.budgets[index].is_some_and(|budget| self.thinking >= budget);
        let due = self.budgets.iter().take_while(|index| spent(index)).count();

        // A model that writes bytes which never make a character must not escape its budget.
        let overdue = due > 0
            && request.budgets[self.budgets[0]].is_some_and(|budget| self.thinking >= budget + 3);
        if self.reader.phase != Phase::Thinking
            || due == 0
            || (self.reader.ends_inside_a_character() && !overdue)
        {
            return (Next::Feed(vec![sampled.token]), None);
        }

        let closing = [&[sampled.token], request.closer.as_slice()].concat();
        let mut closed = self.clone();
        closed.reader.close();
        closed.loops = LoopWatch::default();
        closed.forced = request.closer.len() as u32;
        self.budgets = closed.budgets.split_off(due);
        if self.budgets.is_empty() {
            *self = closed;
            return (Next::Feed(closing), None);
        }

        (
            Next::Split {
                main: vec![sampled.token],
                side: closing,
            },
            Some(closed),
        )
    }

    fn read(&mut self, request: &Request, sampled: &Sampled) -> Option<Finish> {
        self.sampled += 1;
        if sampled.ends {
            return Some(Finish::Stop);
        }

        let before = self.reader.phase;
        if !sampled.control {
            self.reader.push(sampled.piece);
        } else if self.reader.push_control(sampled.piece) {
            return Some(Finish::Stop);
        }

        match (before, self.reader.phase) {
            (Phase::Thinking, Phase::Thinking) => self.thinking += 1,
            (Phase::Undecided, Phase::Thinking) => self.marks = self.sampled,
            (Phase::Thinking | Phase::Header, _) | (_, Phase::Header) => self.marks += 1,
            _ => {}
        }

        if self
            .reader
            .cut_at_stop(&request.sampling.stop, sampled.piece.len())
        {
            return Some(Finish::Stop);
        }

        if self.is_stuck(request, sampled.token) {
            return Some(Finish::Loop);
        }

        let unbudgeted = self
            .budgets
            .last()
            .is_some_and(|&index| request.budgets[index].is_none());

        let apart = if request.max_thinking == 0 {
            0
        } else {
            self.thinking + self.marks.min(THINKING_SLACK - 4)
        };

        let waiting = self.budgets.len() > 1 && self.reader.phase == Phase::Thinking;
        let runaway = unbudgeted
            && !waiting
            && self.reader.is_thinking()
            && request.max_thinking > 0
            && self.thinking >= request.max_thinking;
        if runaway || self.sampled - apart >= request.sampling.max_tokens {
            return Some(Finish::Length);
        }

        (request.tokens.len() as u32 + self.sampled + self.forced >= request.context)
            .then_some(Finish::Context)
    }

    fn is_stuck(&mut self, request: &Request, token: Token) -> bool {
        if request.sampling.keep_loops || request.sampling.ignore_eos {
            return false;
        }

        self.loops.push(token);
        // A budget will close the thinking, and a good answer may still follow.
        let has_budget = self
            .budgets
            .iter()
            .any(|&index| request.budgets[index].is_some());
        !(has_budget && self.reader.phase == Phase::Thinking) && self.loops.is_stuck()
    }

    /// The completion, without what only the engine's driver knows: work and times.
    pub fn completion(&self, request: &Request) -> Completion {
        let (thinking, reply) = self.reader.parts();
        Completion {
            reply,
            thinking,
            cut_off_thinking: self.reader.is_thinking(),
            budget_hit: self.forced > 0,
            finish: self.finish,
            prompt_tokens: Some(request.tokens.len() as u32),
            output_tokens: Some(self.sampled),
            thinking_tokens: Some(self.thinking),
            forced_tokens: Some(self.forced),
            sampling: self.changed_sampling(request).cloned().map(Into::into),
            ..Completion::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Marks;

    fn request(max_tokens: u32) -> Request {
        let sampling = Sampling {
            max_tokens,
            ..Sampling::default()
        };

        Request {
            tokens: vec![1],
            sampling,
            context: 1000,
            budgets: vec![None],
            max_thinking: 100,
            closer: vec![7, 7],
            ..Request::default()
        }
    }

    /// Plays pieces until the reply ends or they run out.
    fn play<P: AsRef<[u8]>>(request: &Request, pieces: &[P]) -> Completion {
        let mut reply = Reply::new(request);
        for piece in pieces {
            if reply
                .take(
                    request,
                    &Sampled {
                        token: 0,
                        piece: piece.as_ref(),
                        ends: false,
                        control: piece.as_ref().starts_with(b"<|"),
                    },
                )
                .0
                == Next::Done
            {
                break;
            }
        }

        reply.completion(request)
    }

    #[test]
    fn a_character_split_over_tokens_is_joined_or_replaced() {
        let pieces: [&[u8]; 3] = [b"\xf0\x9f", b"\xa6", b"\x80"];
        assert_eq!(play(&request(3), &pieces).reply, "\u{1f980}");
        let cut = play(&request(1), &pieces);
        assert_eq!(
            (cut.reply.as_str(), cut.finish),
            ("\u{fffd}", Some(Finish::Length))
        );
    }

    #[test]
    fn a_budget_closes_a_block_that_the_prompt_opened_and_leaves_the_answer_its_room() {
        let got = play(
            &Request {
                opened: true,
                budgets: vec![Some(8)],
                ..request(3)
            },
            &["x"; 50],
        );

        assert_eq!(
            (got.thinking.as_deref(), got.reply.as_str()),
            (Some("xxxxxxxx"), "xxx")
        );
        assert_eq!(
            (
                got.thinking_tokens,
                got.forced_tokens,
                got.output_tokens,
                got.budget_hit
            ),
            (Some(8), Some(2), Some(11), true)
        );
    }

    #[test]
    fn a_budget_never_closes_inside_a_character() {
        let pieces: [&[u8]; 4] = [b"a", b"\xc3", b"\xa9", b"7"];
        let got = play(
            &Request {
                opened: true,
                budgets: vec![Some(2)],
                ..request(1)
            },
            &pieces,
        );

        assert_eq!(
            (got.thinking.as_deref(), got.reply.as_str()),
            (Some("aé"), "7")
        );
    }

    #[test]
    fn thinking_that_reaches_its_limit_gives_no_answer() {
        let got = play(
            &Request {
                max_thinking: 2,
                ..request(9)
            },
            &["<think>", "perhaps 42", ", but", " 43"],
        );
        assert_eq!(
            (got.reply.as_str(), got.cut_off_thinking, got.finish),
            ("", true, Some(Finish::Length))
        );
    }

    #[test]
    fn control_tokens_around_an_answer_leave_nothing_in_it() {
        let request = Request {
            opened: true,
            marks: Marks::of_reply("<|open|>think<|sep|>"),
            ..request(99)
        };
        let pieces =
            "x <|close|> think <|sep|> <|open|> response <|sep|> 7 <|close|> response <|sep|>";
        let got = play(&request, &Vec::from_iter(pieces.split(' ')));
        assert_eq!(
            (got.thinking.as_deref(), got.reply.as_str(), got.finish),
            (Some("x"), "7", Some(Finish::Stop))
        );

        assert_eq!(
            play(&self::request(2), &["<|START_RESPONSE|>", "7"]).reply,
            "7"
        );
    }

    #[test]
    fn a_loop_ends_a_reply_unless_a_budget_will_or_every_token_is_wanted() {
        let usual = Request {
            context: 9000,
            max_thinking: 2000,
            ..request(1000)
        };
        let ending = |request: &Request| {
            let got = play(request, &["x"; 4000]);
            (got.finish, got.output_tokens)
        };

        assert_eq!(ending(&usual), (Some(Finish::Loop), Some(768)));
        assert_eq!(
            ending(&Request {
                opened: true,
                ..usual.clone()
            }),
            (Some(Finish::Loop), Some(768))
        );

        let budgeted = Request {
            opened: true,
            budgets: vec![Some(1500)],
            ..usual.clone()
        };
        assert_eq!(ending(&budgeted), (Some(Finish::Loop), Some(1500 + 768)));

        let sampling = Sampling {
            ignore_eos: true,
            ..usual.sampling.clone()
        };
        assert_eq!(
            ending(&Request { sampling, ..usual }),
            (Some(Finish::Length), Some(1000))
        );
    }

    #[test]
    fn only_a_reply_that_thinks_takes_the_sampling_for_thinking() {
        let warm = Sampling {
            temperature: 0.6,
            ..Sampling::default()
        };
        let request = Request {
            if_thinking: Some(warm.clone()),
            ..request(9)
        };

        assert_eq!(
            play(&request, &["<think>", "x", "</think>", "7"]).sampling,
            Some(warm.into())
        );
        assert_eq!(play(&request, &["7"]).sampling, None);
    }

    #[test]
    fn a_stop_string_applies_to_the_answer_alone() {
        let mut request = request(99);
        request.sampling.stop = vec!["\n\n".into()];
        let bytes: Vec<[u8; 1]> = "<think>a\n\nb</think>\n\n7\n\nextra"
            .bytes()
            .map(|byte| [byte])
            .collect();
        let got = play(&request, &bytes);
        assert_eq!(
            (got.thinking.as_deref(), got.reply.as_str(), got.finish),
            (Some("a\n\nb"), "7", Some(Finish::Stop))
        );

        request.marks = Marks::of_reply("<|channel|>final");
        let pieces = [
            "<|channel|>",
            "analysis",
            "<|message|>",
            "x\n\n",
            "<|end|>",
            "<|start|>",
            "assistant",
            "<|channel|>",
            "final",
            "<|message|>",
            "7",
            "\n\n",
        ];

        let got = play(&request, &pieces);
        assert_eq!(
            (got.thinking.as_deref(), got.reply.as_str()),
            (Some("x"), "7")
        );
    }
}
