//! The fenced blocks of a Markdown reply.

pub struct Fence {
    /// The first word after the opening fence, in lower case.
    pub tag: String,
    pub text: String,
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
            let (_, info) = line.split_once("```")?;
            Some((0, "```", info)).filter(|_| info.trim_end().chars().all(char::is_alphanumeric))?
        }
    };
    let tag = info.trim_start_matches([' ', '{', '.']).split([' ', ':', '}', ',']).next().unwrap_or_default();
    (!info.contains('`')).then_some((indent, mark, tag))
}

/// A fence that never closes runs to the end. With no fence, `<code>` elements serve.
pub fn all(reply: &str) -> Vec<Fence> {
    let (mut fences, mut lines) = (Vec::new(), reply.lines());
    while let Some(line) = lines.next() {
        let Some((indent, mark, tag)) = opening(line) else { continue };
        let mut text = String::new();
        for line in lines.by_ref() {
            // A fence that is indented further is part of the code, as in a docstring.
            let closes =
                |(own, other): (usize, &str)| own < indent + 4 && other.starts_with(mark) && line.trim() == other;
            if marker(line).is_some_and(closes) {
                break;
            }
            let blank = line.len() - line.trim_start_matches([' ', '\t']).len();
            text.extend([&line[blank.min(indent)..], "\n"]);
        }
        // A closing fence may have been put on the code's last line.
        if let Some((code, _)) = text.split_once(&format!("{mark}\n")).filter(|_| lines.clone().next().is_none())
            && !code.ends_with([' ', '\n'])
            && !reply.trim_end().ends_with(&format!("\n{mark}"))
        {
            text = format!("{code}\n");
        }
        fences.push(Fence { tag: tag.trim().to_lowercase(), text });
    }
    if fences.is_empty() {
        let elements = reply.split("<code>").skip(1).filter_map(|rest| Some(rest.split_once("</code>")?.0));
        let blocks = elements.filter(|text| text.contains('\n'));
        fences.extend(blocks.map(|text| Fence { tag: String::new(), text: text.trim_matches('\n').to_owned() + "\n" }));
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
            ("1. Step\n   ```sh\n   if a\n     b\n   ```", "sh", "if a\n  b\n"),
            ("```py\ndef f():\n    '''\n    ```\n    '''\n```", "py", "def f():\n    '''\n    ```\n    '''\n"),
            ("```py\na\nb", "py", "a\nb\n"),
            ("```py\nf(a)```\nDone.", "py", "f(a)\n"),
            ("<code>\na\n</code>", "", "a\n"),
        ] {
            let found: Vec<_> = all(reply).into_iter().map(|fence| (fence.tag, fence.text)).collect();
            assert_eq!(found, [(tag.to_owned(), text.to_owned())], "{reply}");
        }
    }
}
