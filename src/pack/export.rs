//! One archive of a pack, to give away, with nothing private in it.

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::{Captures, Regex};

use super::{Pack, lock::LOCK};

/// The group `it`, where a pattern has one, is the private part of the match.
static PRIVATE: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let patterns = [
        (
            "key",
            r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?-----END [A-Z ]*PRIVATE KEY-----|[A-Za-z0-9+/=\s]*)",
        ),
        (
            "key",
            r"(?:\\n|\b)(?<it>(?:sk|pk|rk)[-_](?:[A-Za-z0-9]+[-_])*[A-Za-z0-9]{16,}[A-Za-z0-9_-]*|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{30,})",
        ),
        (
            "token",
            r"(?:\\n|\b)(?<it>(?:hf|gh[pousr]|github_pat|npm)_[A-Za-z0-9_]{20,}|(?:glpat|xox[abprs])-[A-Za-z0-9_-]{10,}|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)",
        ),
        ("token", r"(?i)\bbearer\s+(?<it>[A-Za-z0-9._~+/=-]{20,})"),
        (
            "key",
            r#"(?i)(?:api[-_ ]?key|access[-_]?key|secret|token|passw(?:or)?d)\\?["']?\s*[:=]\s*\\?["']?(?<it>[A-Za-z0-9._~+/-]{7,}[0-9][A-Za-z0-9._~+/=-]*|[A-Za-z0-9_+/-]{24,})"#,
        ),
        ("key", r"://[^\s:/@]+:(?<it>[^\s/@\[]+)@"),
        (
            "e-mail address",
            r"(?:\\n)?(?<it>[\w.%+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,})",
        ),
        (
            "phone number",
            r"(?<it>\+[0-9]{1,3}[ .-]?\(?[0-9]{1,4}\)?(?:[ .-]?[0-9]){7,11}\b|(?:\([0-9]{3}\) ?|\b[0-9]{3}[.-])[0-9]{3}[.-][0-9]{4}\b|\b0[0-9]{2,4} [0-9]{3,4} [0-9]{3,4}\b)",
        ),
        (
            "home path",
            r#"(?:^|\\n|[^\w.])(?<it>/(?:home|Users)/[\w.-]+|/root\b|[A-Za-z]:(?:\\+|/)Users(?:\\+|/)[\w.-]+)"#,
        ),
    ];

    patterns
        .map(|(kind, pattern)| (kind, Regex::new(pattern).expect("a valid pattern")))
        .into()
});

/// These domains are reserved for examples, and reach nobody.
fn is_example(address: &str) -> bool {
    ["@example.com", "@example.org", "@example.net"]
        .iter()
        .any(|domain| address.to_lowercase().ends_with(domain))
}

/// The text without what is private. Each find is listed, with too little of it to be a leak itself.
fn redacted(path: &str, text: &str, keep_examples: bool, finds: &mut Vec<String>) -> String {
    let mut text = text.to_owned();
    for (kind, pattern) in PRIVATE.iter() {
        let mut counted = 0;
        let mut line = 1;
        let replace = |found: &Captures| {
            let whole = found.get_match();
            let it = found.name("it").unwrap_or(whole);
            if keep_examples && is_example(it.as_str()) {
                return whole.as_str().to_owned();
            }

            line += text[counted..it.start()].matches('\n').count();
            counted = it.start();
            let shown = if ["key", "token"].contains(kind) {
                6
            } else {
                60
            };

            finds.push(format!(
                "{path}:{line}: {kind} {}",
                crate::text::excerpt(it.as_str(), shown)
            ));
            format!(
                "{}[redacted]{}",
                &text[whole.start()..it.start()],
                &text[it.end()..whole.end()]
            )
        };

        text = pattern.replace_all(&text, replace).into_owned();
    }

    text
}

/// Writes a `.tar.gz`, and gives what was redacted.
pub fn export(
    pack: &Pack,
    results: Option<String>,
    redact: bool,
    out: &Path,
) -> Result<Vec<String>> {
    ensure!(
        !out.exists(),
        "{} already exists; remove it, or choose another with --out",
        out.display()
    );
    let mut finds = Vec::new();
    let mut files = Vec::new();

    for file in pack
        .files
        .texts()
        .chain(results.map(|text| Ok(("RESULTS.md", text))))
    {
        let (path, text) = file?;
        // A built-in pack's addresses are known to be made up.
        files.push((
            path,
            redacted(path, &text, pack.files.folder().is_none(), &mut finds),
        ));
    }

    if !finds.is_empty() && !redact {
        bail!(
            "nothing was exported, since this looks private; remove it, or export with --redact:\n  {}",
            finds.join("\n  ")
        );
    }

    // A redacted pack is no longer the one that was frozen.
    if pack.frozen && finds.iter().all(|find| find.starts_with("RESULTS.md:")) {
        files.push((LOCK, pack.lock_text()?));
    }

    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::default(),
    ));

    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        archive.append_data(
            &mut header,
            Path::new(&pack.name).join(path),
            text.as_bytes(),
        )?;
    }

    let bytes = archive.into_inner()?.finish()?;
    std::fs::File::create_new(out)
        .and_then(|mut file| file.write_all(&bytes))
        .with_context(|| format!("cannot write {}", out.display()))?;
    Ok(finds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_text_is_found_and_ordinary_text_is_not() {
        let key = format!("sk-proj-{}", "a1".repeat(12));
        let token = format!("hf_{}", "b2".repeat(17));
        for private in [
            &key,
            &token,
            "kim@example.org",
            "+44 20 7946 0018",
            "(555) 010-4477",
            "555-010-4477",
            "/home/kim",
            r"C:\Users\kim",
        ] {
            assert_eq!(
                redacted("f", &format!("See {private} now"), false, &mut Vec::new()),
                "See [redacted] now"
            );
        }

        let ordinary = "On 2031-03-04 at 10:15, 1,204.50 + 12 tokens: 512 in v2.10.0, a risk-assessment at site.example/home/page";
        assert_eq!(redacted("f", ordinary, false, &mut Vec::new()), ordinary);
    }
}
