//! The places where a reply says "this is my answer".

use super::typography::{is_denied, sentences, tail};
use crate::text::pattern;

/// No answer is longer, and a reply in a loop may have thousands of marks.
const LONGEST_STATEMENT: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// `\boxed{42}` or `<answer>42</answer>`, which hold the answer and nothing else.
    Box,
    /// `#### 42`, which may also be a Markdown heading.
    Hashes,
    /// `Answer: 42`.
    Heading,
    /// `the answer is 42`.
    Sentence,
    /// `Category: billing`, or `the best option is B`.
    OfChoice,
}

#[derive(Debug)]
pub struct Mark {
    pub kind: Kind,
    /// Where it stands in the reply.
    pub start: usize,
    /// What the box holds, or the rest of the line on which the answer starts.
    pub line: String,
    /// Where that ends in the reply.
    pub end: usize,
}

impl Mark {
    /// The answer's own sentence.
    pub fn statement(&self) -> &str {
        match self.kind {
            Kind::Box => &self.line,
            _ => sentences(&self.line).next().unwrap_or_default(),
        }
    }
}

/// What a brace that stands just before `text` encloses.
pub fn braced(text: &str) -> Option<&str> {
    let mut depth = 1;
    let mut is_escaped = false;
    for (at, character) in text.char_indices().take(LONGEST_STATEMENT) {
        if !is_escaped {
            depth += i32::from(character == '{') - i32::from(character == '}');
        }
        if depth == 0 {
            return Some(&text[..at]);
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    None
}

fn single_boxes(reply: &str) -> impl Iterator<Item = Mark> {
    let openers =
        pattern!(r"\\(?:boxed|fbox) ?\{|\\boxed |<answer>|<\|begin_of_box\|>").find_iter(reply);
    openers.filter_map(|opener| {
        let rest = &reply[opener.end()..];
        let rest = &rest[..rest.floor_char_boundary(LONGEST_STATEMENT)];
        let inside = match opener.as_str() {
            "<answer>" => rest.split_once("</answer>")?.0,
            "<|begin_of_box|>" => rest.split_once("<|end_of_box|>")?.0,
            "\\boxed " => rest.split(['$', ' ']).next()?.trim_end_matches('.'),
            _ => braced(rest)?,
        };

        let is_meant = !inside.trim().is_empty() && !is_denied(&reply[..opener.start()], "");
        is_meant.then(|| Mark {
            kind: Kind::Box,
            start: opener.start(),
            line: inside.trim().to_owned(),
            end: reply.ceil_char_boundary(opener.end() + inside.len() + 1),
        })
    })
}

/// Boxes with only a comma, "and" or "or" between them are one answer.
fn boxes(reply: &str) -> Vec<Mark> {
    let joint = pattern!(r"^(?:[ $*]|\\[()])*(?:,|,? ?(?:and|or))(?:[ $*]|\\[()]|[a-z] ?=)*$");

    let mut joined: Vec<Mark> = Vec::new();
    for mark in single_boxes(reply) {
        let follows = |last: &&mut Mark| {
            let between = reply.get(last.end..mark.start);
            last.line != mark.line && between.is_some_and(|between| joint.is_match(between))
        };

        match joined.last_mut().filter(follows) {
            Some(last) => {
                last.line += &format!(", {}", mark.line);
                last.end = mark.end;
            }
            None => joined.push(mark),
        }
    }
    joined
}

/// The answer may start on a later line than its mark.
fn named_after(reply: &str, kind: Kind, start: usize, end: usize) -> Mark {
    let gap = pattern!(r"^(?:\s|\$\$|\\\[)*").find(&reply[end..]);
    let from = end + gap.map_or(0, |gap| gap.end());
    let rest = &reply[from..];
    let rest = &rest[..rest.floor_char_boundary(LONGEST_STATEMENT)];
    let line = rest.lines().next().unwrap_or_default();

    // In JSON, the answer ends with its string.
    let string = pattern!(r#"^"[^"]*"[,}]"#).find(line);
    let line = string.map_or(line, |string| &line[..string.end() - 1]);

    Mark {
        kind,
        start,
        line: line.trim_end().to_owned(),
        end: from + line.len(),
    }
}

fn in_words(reply: &str) -> impl Iterator<Item = Mark> {
    let marker = pattern!(
        r#"(?imx)
          (?<hashes> \#{4} )
        | (?<heading>
              (?: \b(?:answer|antwort|respuesta|resposta|réponse|risposta|ответ) | 答案 ) [*_"\ ]* [:=] [*_]*
            | ^ [*_\ ]* (?:final\ )? answer [*_\ ]* $
            | \# [*_\ ]* (?:final\ )? answer [*_\ ]* $
          )
        | (?<sentence>
              \banswer (?:\ (?:here|choice|to\ (?:the|this|your)\ \w+))? [*_]*
              \ (?:is|(?:would|should|will|must)\ be) \b [*_]* :? [*_]*
            | 答案[是为] :? | \bantwort\ (?:ist|lautet)\b | \brespuesta\ es\b | \bréponse\ est\b
          )
        | (?:
              \b(?:correct|best|right|final|closest|most\ \w+|my)\ (?:option|choice|letter)
            | \b(?:label|category|class|classification|sentiment|intent)
          ) [*_"\ ]* (?: : | \bis\b :? ) [*_]*
        | \b(?:classif|categori[sz]|label)\w*\ (?:(?:it|this|the)\ (?:\w+\ )?)? as \b
        | \bI (?:\ would|\ will|'d|'ll)? \ (?:choose|pick|select|go\ with) \b"#
    );
    let supposing = pattern!(
        r"(?i)\b(?:(?:if|whether|suppose|think|think that|thought|assume|say)(?: the| my| our)?|wrong|incorrect|tempting) $"
    );

    marker.captures_iter(reply).filter_map(move |found| {
        let whole = found.get(0)?;
        let kind = if found.name("hashes").is_some() {
            Kind::Hashes
        } else if found.name("heading").is_some() {
            Kind::Heading
        } else if found.name("sentence").is_some() {
            Kind::Sentence
        } else {
            Kind::OfChoice
        };

        // "#### Answer" is a heading like any other.
        let is_heading = pattern!(r"(?i)^[*_ ]*(?:final )?answer[*_ ]*(?:\n|$)");
        let (kind, end) = match is_heading.find(&reply[whole.end()..]) {
            Some(words) if kind == Kind::Hashes => (Kind::Heading, whole.end() + words.end()),
            _ => (kind, whole.end()),
        };

        let is_supposed = supposing.is_match(tail(&reply[..whole.start()]));
        let is_own_view = pattern!(r"\bI(?:'d| would)? (?:think|say)(?: that)?(?: the)? $")
            .is_match(tail(&reply[..whole.start()]));
        (!is_supposed || is_own_view).then(|| named_after(reply, kind, whole.start(), end))
    })
}

/// The last one first.
pub fn all(reply: &str) -> Vec<Mark> {
    let mut marks = boxes(reply);
    marks.extend(in_words(reply));
    marks.sort_by_key(|mark| std::cmp::Reverse(mark.start));
    marks
}
