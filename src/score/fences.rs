//! The fenced blocks of a Markdown reply.

use crate::text::pattern;

/// In lines.
const LONGEST_STRING: usize = 300;

#[derive(Default)]
pub struct Fence {
    /// The first word after the opening fence, in lower case.
    pub tag: String,
    pub text: String,
    /// The last line of prose before it.
    pub lead: String,
    pub closed: bool,
}

impl Fence {
    fn is_a_correction(&self) -> bool {
        pattern!(r"(?i)\b(?:correct(?:ed|ion)?|fixed|final|revised|updated|improved|actually|instead:|better|should be|complete)\b|instead:")
            .is_match(&self.lead)
    }

    /// Whether the model shows it as what not to do.
    pub fn is_disowned(&self) -> bool {
        let in_lead = pattern!(
            r"(?i)naive|brute.force|(?:not|n't) (?:use|do|write)|for comparison|by contrast|\b(?:wrong|incorrect|buggy|mistake|tempting|pitfall)\b|\bwithout\b.*\bwould\b|\bwould (?:fail|not|break|miss|be (?:slow|wrong|rejected))"
        );
        let in_comment =
            pattern!(r"(?i)\A\s*(?:#|--|//)\W*(?:wrong|bad|incorrect|don't|do not do)\b");

        (in_lead.is_match(&self.lead) && !self.is_a_correction() && !self.lead.contains("fix"))
            || in_comment.is_match(&self.text)
    }

    /// Whether the model shows it as an example of use, or as a part of what it has given already.
    pub fn is_illustration(&self) -> bool {
        let in_lead = pattern!(
            r"(?i)\be\.g\.|\bexample\b|\busage\b|\bto (?:test|verify|check|confirm)\b|\b(?:key|important|relevant|crucial|core) (?:part|line|bit|step|piece)s?\b|\bexcerpt\b"
        );
        in_lead.is_match(&self.lead) && !self.is_a_correction()
    }
}

/// What ends the string of several lines that is open after `line`, given the one that was open before it.
fn open_string<'a>(open: Option<&'a str>, line: &'a str) -> Option<&'a str> {
    if let Some(end) = open {
        let is_closed = if end.starts_with(['"', '\'']) {
            line.contains(end)
        } else {
            line.trim() == end
        };
        return open.filter(|_| !is_closed);
    }

    let opener = pattern!(r#"(?:^|[\s=(])(?:~[sS]|[rfb])?("{3}|'{3})|<<[-~]?['"]?([A-Z_]{2,})\b"#);
    let found = opener.captures(line)?;
    let end = found.get(1).or(found.get(2))?;
    (!line[end.end()..].contains(end.as_str())).then_some(end.as_str())
}

/// A line's indentation, and the run of backticks or tildes that it starts with.
fn marker(line: &str) -> Option<(usize, &str)> {
    let rest = line.trim_start_matches([' ', '\t']);
    let sign = rest.chars().next().filter(|sign| "`~".contains(*sign))?;
    let length = rest.len() - rest.trim_start_matches(sign).len();
    (length >= 3).then(|| (line.len() - rest.len(), &rest[..length]))
}

/// An opening fence, which models also write at the end of a sentence: indentation, marker and tag.
fn opening(line: &str) -> Option<(usize, &str, &str)> {
    let (indent, mark, info) = match marker(line) {
        Some((indent, mark)) => (indent, mark, &line[indent + mark.len()..]),
        None => {
            let (before, info) = line.trim_end().split_once("```")?;
            let announced = !info.is_empty() || before.trim_end().ends_with(':');
            Some((0, "```", info))
                .filter(|_| announced && info.chars().all(char::is_alphanumeric))?
        }
    };

    let tag = info
        .trim_start_matches([' ', '{', '.'])
        .split([' ', ':', '}', ','])
        .next()
        .unwrap_or_default();
    (!info.contains('`')).then_some((indent, mark, tag))
}

/// Removes the indentation that all lines share.
fn dedent(text: &str) -> String {
    let blank = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let shared = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(blank)
        .min()
        .unwrap_or(0);

    text.lines()
        .flat_map(|line| [&line[shared.min(blank(line))..], "\n"])
        .collect()
}

fn fenced(reply: &str) -> Vec<Fence> {
    let mut fences = Vec::new();
    let mut lines = reply.lines().peekable();
    let mut lead = "";
    while let Some(line) = lines.next() {
        let Some((indent, mark, tag)) = opening(line) else {
            lead = if line.trim().is_empty() { lead } else { line };
            continue;
        };

        let mut fence = Fence {
            tag: tag.trim().to_lowercase(),
            lead: std::mem::take(&mut lead).to_owned(),
            ..Fence::default()
        };

        // A fence that is indented further is part of the code, as in a docstring.
        let after_marker = |line: &'_ str| {
            let (own, other) =
                marker(line).filter(|(own, other)| *own < indent + 4 && other.starts_with(mark))?;
            Some(line[own + other.len()..].starts_with(char::is_alphanumeric))
        };

        let mut string = None;
        loop {
            // A fence inside a docstring is code too, if that string ever ends.
            let ends_later = || {
                lines
                    .clone()
                    .take(LONGEST_STRING)
                    .any(|line| open_string(string, line).is_none())
            };
            if string.is_some() && ends_later() {
                while let Some(line) = string.and_then(|_| lines.next()) {
                    string = open_string(string, line);
                    fence.text.extend([line, "\n"]);
                }
            }

            // A fence with a tag opens the next block, so this one was left open.
            let Some(line) = lines.next_if(|line| after_marker(line) != Some(true)) else {
                break;
            };
            string = open_string(None, line);

            let last = line.trim_end().strip_suffix(mark).filter(|code| {
                code.ends_with([')', '}', ']', ';']) || code.ends_with(char::is_alphanumeric)
            });
            fence.closed = after_marker(line).is_some() || last.is_some();
            fence.text.extend(
                last.or((!fence.closed).then_some(line))
                    .into_iter()
                    .flat_map(|code| [code, "\n"]),
            );

            if fence.closed {
                break;
            }
        }

        fence.closed |= lines.peek().is_some();
        fence.text = dedent(&fence.text);
        fences.push(fence);
    }

    fences
}

/// A fence that never closes runs to the end. With no fence, `<code>` elements serve.
pub fn all(reply: &str) -> Vec<Fence> {
    let is_quoted = reply.lines().any(|line| line.starts_with("> ```"));
    let unquoted = reply.lines().flat_map(|line| {
        [
            line.strip_prefix("> ")
                .or(line.strip_prefix('>'))
                .filter(|_| is_quoted)
                .unwrap_or(line),
            "\n",
        ]
    });

    let unwrap = |fence: Fence| {
        if ["markdown", "md"].contains(&fence.tag.as_str()) {
            fenced(&fence.text)
        } else {
            vec![fence]
        }
    };

    let mut fences: Vec<Fence> = fenced(&unquoted.collect::<String>())
        .into_iter()
        .flat_map(unwrap)
        .collect();

    if fences.is_empty() {
        let elements = reply
            .split("<code>")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once("</code>")?.0));
        let blocks = elements.filter(|text| text.contains('\n'));
        fences.extend(blocks.map(|text| Fence {
            text: dedent(text.trim_matches('\n')),
            closed: true,
            ..Fence::default()
        }));
    }

    fences.retain(|fence| !fence.text.trim().is_empty());
    fences
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fences_are_found_as_models_write_them() {
        for (reply, tag, text) in [
            ("Here:\n```Python\na\n```\nDone.", "python", "a\n"),
            ("Here: ```py\na\n```", "py", "a\n"),
            ("````py\n```\na\n```\n````", "py", "```\na\n```\n"),
            ("~~~go title=x\na\n~~~", "go", "a\n"),
            (
                "1. Step\n   ```sh\n   if a\n     b\n   ```",
                "sh",
                "if a\n  b\n",
            ),
            (
                "```py\ndef f():\n    '''\n    ```\n    '''\n```",
                "py",
                "def f():\n    '''\n    ```\n    '''\n",
            ),
            (
                "```py\n\"\"\"Use:\n```py\nf()\n```\n\"\"\"\na\n```",
                "py",
                "\"\"\"Use:\n```py\nf()\n```\n\"\"\"\na\n",
            ),
            (
                "```ex\n  @moduledoc \"\"\"\n  ```\n  f()\n  ```\n  \"\"\"\nend\n```",
                "ex",
                "  @moduledoc \"\"\"\n  ```\n  f()\n  ```\n  \"\"\"\nend\n",
            ),
            ("```py\na = \"\"\"\n```\nDone.", "py", "a = \"\"\"\n"),
            ("```py\na\nb", "py", "a\nb\n"),
            ("```py\nf(a)```\nDone.", "py", "f(a)\n"),
            (
                "```py\n    a\n      b\n``` This is quick.",
                "py",
                "a\n  b\n",
            ),
            ("````markdown\nSo:\n```py\na\n```\n````", "py", "a\n"),
            ("```markdown\nSo:\n```py\na\n```\n```", "py", "a\n"),
            ("I will use ```\n> ```py\n> a\n> ```", "py", "a\n"),
            ("<code>\na\n</code>", "", "a\n"),
        ] {
            let found: Vec<_> = all(reply)
                .into_iter()
                .map(|fence| (fence.tag, fence.text))
                .collect();
            assert_eq!(found, [(tag.to_owned(), text.to_owned())], "{reply}");
        }
    }
}
