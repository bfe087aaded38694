//! Finds the one program in a reply.

use crate::lisp::error::Error;

const TAGS: [&str; 2] = ["clojure", "lisp"];

pub fn program(reply: &str) -> Result<String, Error> {
    let reply = tidy(reply);
    let fences = fences(&reply);
    let is_tagged = |tag: &str| TAGS.iter().any(|known| tag.eq_ignore_ascii_case(known));
    let candidates = [
        fences
            .iter()
            .filter(|(tag, _)| is_tagged(tag))
            .map(|(_, code)| code.as_str())
            .collect(),
        fences
            .iter()
            .map(|(_, code)| code.as_str())
            .filter(|code| code.trim_start().starts_with('('))
            .collect(),
        TAGS.iter().flat_map(|tag| elements(&reply, tag)).collect(),
        Vec::from_iter(
            reply
                .trim_start()
                .starts_with('(')
                .then_some(reply.as_str()),
        ),
    ];

    match candidates
        .iter()
        .find(|found| !found.is_empty())
        .map(Vec::as_slice)
    {
        Some([program]) if !program.trim().is_empty() => Ok(program.trim().into()),
        Some(several @ [_, _, ..]) => Err(Error::new(
            "several_programs",
            format!(
                "the reply has {} code blocks, so none was run; send exactly one ```clojure block",
                several.len()
            ),
        )),
        _ => Err(Error::new(
            "no_program",
            "the reply has no program; send one between a line of ```clojure and a line of ```",
        )),
    }
}

/// Drops invisible characters and straightens curly quotes.
fn tidy(reply: &str) -> String {
    let tidied = reply.chars().filter_map(|c| match c {
        '\u{ad}'
        | '\u{200b}'..='\u{200f}'
        | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}'
        | '\u{feff}' => None,
        '\u{201c}' | '\u{201d}' => Some('"'),
        '\u{2018}' | '\u{2019}' => Some('\''),
        _ => Some(c),
    });

    tidied.collect()
}

/// The tag and content of each fence that is closed.
fn fences(reply: &str) -> Vec<(&str, String)> {
    let mut closed = Vec::new();
    let mut open = None::<(&str, String)>;
    for line in reply.lines() {
        let tag = line
            .trim()
            .strip_prefix("```")
            .map(|rest| rest.trim_start_matches('`').trim());
        match (&mut open, tag) {
            (Some(_), Some("")) => closed.extend(open.take()),
            (Some((_, code)), _) => code.extend([line, "\n"]),
            (None, Some(tag)) if !tag.contains('`') => open = Some((tag, String::new())),
            (None, _) => {}
        }
    }

    closed
}

fn elements<'a>(reply: &'a str, tag: &str) -> Vec<&'a str> {
    let close = format!("</{tag}>");
    reply
        .split(&format!("<{tag}>"))
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(&close)?.0))
        .collect()
}
