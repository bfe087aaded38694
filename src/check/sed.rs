//! The `sed` check: interprets one substitution, as GNU sed would. Nothing is run.

use anyhow::Result;
use regex::{Captures, RegexBuilder};

use super::{Fault, Judged, Keys, Reading, ReplyCheck, quoted, require};

/// The script inside a command line, and whether its expressions are extended.
fn script(reply: &str) -> Option<(&str, bool)> {
    let mut rest = reply.strip_prefix("sed ").unwrap_or(reply).trim_start();
    let mut extended = false;
    while rest.starts_with('-') {
        let (flag, after) = rest.split_once(' ')?;
        flag.chars().all(|c| "-Erei".contains(c)).then_some(())?;
        rest = after.trim_start();
        extended = extended || flag.contains(['E', 'r']);
    }

    match rest.chars().next()? {
        quote @ ('\'' | '"') => rest[1..]
            .split_once(quote)
            .map(|(script, _)| (script, extended)),
        _ => Some((rest, extended)),
    }
}

/// The expression, the replacement and the flags.
fn parts(script: &str) -> Option<[String; 3]> {
    let mut chars = script.strip_prefix('s')?.chars();
    let delimiter = chars
        .next()
        .filter(|c| !c.is_alphanumeric() && !c.is_whitespace())?;
    let mut parts = vec![String::new()];

    while let Some(c) = chars.next() {
        match (c, parts.last_mut()?) {
            ('\\', part) => part.extend(chars.next().map(|next| {
                if next == delimiter && next != '.' {
                    vec![next]
                } else {
                    vec![c, next]
                }
            })?),
            _ if c == delimiter => parts.push(String::new()),
            (_, part) => part.push(c),
        }
    }

    parts.try_into().ok()
}

/// A POSIX expression in the syntax of the regex crate.
fn translate(expression: &str, extended: bool) -> Option<String> {
    let mut out = String::new();
    let mut chars = expression.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next()? {
                next if "(){}|+?".contains(next) && !extended => out.push(next),
                next if "wWsSbBtn<>".contains(next) => out.extend([c, next]),
                // GNU sed has no \d: it matches the letter.
                next => out += &regex::escape(&next.to_string()),
            },
            '[' => {
                out.push(c);
                out.extend(chars.next_if_eq(&'^'));
                out.extend(chars.next_if_eq(&']').map(|_| r"\]"));
                loop {
                    match chars.next()? {
                        ']' => break out.push(']'),
                        '[' if chars.peek() == Some(&':') => {
                            out += &format!(
                                "[{}]",
                                chars.by_ref().take_while(|&c| c != ']').collect::<String>()
                            )
                        }
                        inner @ ('\\' | '[' | '&' | '~') => out.extend(['\\', inner]),
                        inner => out.push(inner),
                    }
                }
            }
            _ if ("(){}|+?".contains(c) && !extended) || (c == '*' && out.is_empty()) => {
                out.extend(['\\', c])
            }
            _ => out.push(c),
        }
    }

    Some(out)
}

fn expand(replacement: &str, found: &Captures) -> String {
    let mut out = String::new();
    let mut chars = replacement.chars();
    while let Some(c) = chars.next() {
        match (c, if c == '\\' { chars.next() } else { None }) {
            ('&', _) => out += &found[0],
            (_, Some(digit @ '0'..='9')) => {
                out += found
                    .get(digit as usize - '0' as usize)
                    .map_or("", |group| group.as_str())
            }
            (_, Some('n')) => out.push('\n'),
            (_, Some('t')) => out.push('\t'),
            (_, escaped) => out.push(escaped.unwrap_or(c)),
        }
    }

    out
}

fn run(reply: &str, input: &str) -> Option<String> {
    let (script, extended) = script(reply).filter(|_| reply.len() <= 4096)?;
    let [expression, replacement, flags] = parts(script.trim().trim_end_matches(';'))?;
    let number = flags.replace(['g', 'i', 'I'], "");
    let first: usize = if number.is_empty() {
        1
    } else {
        number.parse().ok().filter(|&first| first > 0)?
    };

    let pattern = RegexBuilder::new(&translate(&expression, extended)?)
        .case_insensitive(flags.contains(['i', 'I']))
        .build()
        .ok()?;

    let edit = |line: &str| {
        let mut seen = 0;
        let replace = |found: &Captures| {
            seen += 1;
            if seen == first || (seen > first && flags.contains('g')) {
                expand(&replacement, found)
            } else {
                found[0].to_owned()
            }
        };
        pattern.replace_all(line, replace).into_owned()
    };

    Some(input.lines().map(edit).collect::<Vec<_>>().join("\n"))
}

struct Sed {
    input: String,
    output: String,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    Ok(Box::new(Sed {
        input: keys.text("input")?,
        output: keys.text("output")?,
    }))
}

impl ReplyCheck for Sed {
    fn judge(&self, reply: &str, _: &mut Reading) -> Judged {
        let Some(got) = run(reply, &self.input) else {
            return Err(Fault::format(format!(
                "{} is not one sed substitution",
                quoted(reply)
            )));
        };

        require(got == self.output.trim_end_matches('\n'), || {
            Fault::wrong(format!(
                "the command gives {}, not {}",
                quoted(&got),
                quoted(&self.output)
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn substitutions_give_what_gnu_sed_gives() {
        for (command, expected) in [
            ("s/a/x/", "x+b a1 A/a"),
            ("sed 's/a/x/g' file.txt", "x+b x1 A/x"),
            ("s/a/x/2", "a+b x1 A/a"),
            ("s|a|<&>|gI", "<a>+b <a>1 <A>/<a>"),
            ("s/a+b/x/", "x a1 A/a"),
            (r"sed -E 's/(a)([[:digit:]])/\2\1/'", "a+b 1a A/a"),
            (r"s/\(A\)\/a/\1/", "a+b a1 A"),
            (r"s/\d/x/", "a+b a1 A/a"),
        ] {
            assert_eq!(
                run(command, "a+b a1 A/a").as_deref(),
                Some(expected),
                "{command}"
            );
        }

        assert_eq!(run("s/a/x", "a").or(run("s/a/x/e", "a")), None);
    }
}
