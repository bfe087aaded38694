//! Tool calls as llama-server handles them: a grammar shapes a call once it has begun, and a parser reads the reply.

mod parser;

use std::rc::Rc;

use anyhow::Result;

use super::grammar::Grammar;
use super::model::Model;
use super::protocol::CallFormat;
use super::vocab::Vocab;
use crate::chat::thinking::find;
use crate::check::calls::looks_like_a_call;
use crate::record::{Completion, Token};
pub use parser::CallParser;

/// Making a parser renders the template many times, and neighbouring requests often have the same tools.
pub struct Parsers {
    model: Rc<Model>,
    last: Option<(CallFormat, Rc<CallParser>)>,
}

impl Parsers {
    pub fn new(model: Rc<Model>) -> Parsers {
        Parsers { model, last: None }
    }

    pub fn get(&mut self, format: &CallFormat) -> Result<Rc<CallParser>> {
        if let Some((_, parser)) = self.last.as_ref().filter(|(last, _)| last == format) {
            return Ok(parser.clone());
        }

        let parser = Rc::new(CallParser::new(&self.model, format)?);
        self.last = Some((format.clone(), parser.clone()));
        Ok(parser)
    }
}

/// Follows one reply that may call tools.
pub struct CallGuide {
    parser: Rc<CallParser>,
    /// None too once the reply has broken it.
    grammar: Option<Grammar>,
    /// The tokens that it has seen, and their text.
    seen: usize,
    text: Vec<u8>,
    is_thinking: bool,
}

impl CallGuide {
    pub fn new(parser: Rc<CallParser>, vocab: &Vocab, opened: bool) -> Result<CallGuide> {
        let grammar = parser
            .lazy_grammar
            .as_ref()
            .map(|rules| Grammar::lazy(vocab, rules, &parser.triggers));
        Ok(CallGuide {
            grammar: grammar.transpose()?,
            seen: 0,
            text: Vec::new(),
            is_thinking: opened && !parser.thinking_ends.is_empty(),
            parser,
        })
    }

    fn see(&mut self, vocab: &Vocab, token: Token) {
        let earlier = self.text.len();
        self.text.extend(vocab.piece(token));
        let has_come =
            |tag: &String| find(&self.text, tag, (earlier + 1).saturating_sub(tag.len())).is_some();

        self.is_thinking = match self.is_thinking {
            true => !self.parser.thinking_ends.iter().any(has_come),
            false => self.parser.thinking_start.as_ref().is_some_and(has_come),
        };

        // A call that is only thought of must not wake the grammar.
        if !self.is_thinking {
            self.grammar
                .take_if(|grammar| grammar.accept(token).is_err());
        }
    }

    /// The grammar that the token after `written` must meet, if any does.
    pub fn grammar_after(&mut self, vocab: &Vocab, written: &[Token]) -> Option<&Grammar> {
        for &token in &written[self.seen..] {
            self.see(vocab, token);
        }
        self.seen = written.len();
        self.grammar.as_ref().filter(|_| !self.is_thinking)
    }

    /// Adds the calls to a finished reply.
    pub fn complete(
        &self,
        completion: &mut Completion,
        vocab: &Vocab,
        written: &[Token],
        opened: bool,
    ) {
        let mut text = Vec::new();
        for &token in written {
            let piece = vocab.piece(token);
            let is_hidden = vocab.ends_generation(token)
                || (vocab.is_control(token)
                    && self
                        .parser
                        .preserved
                        .iter()
                        .all(|own| own.as_bytes() != piece));
            text.extend(piece.into_iter().filter(|_| !is_hidden));
        }

        let turn = self.parser.read(&String::from_utf8_lossy(&text), opened);
        if turn.calls.is_empty() {
            let has_tried = turn.is_refused || looks_like_a_call(&turn.content);
            completion.has_broken_call =
                has_tried && !(completion.cut_off_thinking && completion.is_cut_off());
            completion.cut_off_thinking &= !completion.has_broken_call;
            return;
        }

        // In some families a call follows the thinking with no mark that begins an answer.
        if std::mem::take(&mut completion.cut_off_thinking) {
            completion.thinking = turn.reasoning;
        }
        completion.reply = turn.content.trim().to_owned();
        completion.tool_calls = turn.calls.len() as u32;
        completion.calls = turn.calls;
    }
}
