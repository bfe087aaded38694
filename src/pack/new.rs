//! Writes a new pack: a small working one, or a copy of another.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::files::write;
use super::{Files, Pack};

/// A name made of the characters that are safe in a path.
pub fn safe_name(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_alphanumeric() && !"_.".contains(c))
        .filter(|word| !word.is_empty());
    words
        .collect::<Vec<_>>()
        .join("-")
        .trim_start_matches(['_', '.', '-'])
        .chars()
        .take(60)
        .collect()
}

/// Makes the folder `out` whole or not at all. `fill` is given a draft folder and the pack's name.
pub fn create(out: &Path, fill: impl FnOnce(&Path, &str) -> Result<()>) -> Result<Pack> {
    let vacant = !out.exists()
        || out
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        vacant,
        "{} already exists and is not empty; choose another folder",
        out.display()
    );
    let out = &std::path::absolute(out)?;
    let (parent, leaf) = out
        .parent()
        .zip(out.file_name())
        .context("give the new pack's folder a name")?;
    let unwritable = || format!("cannot write {}", out.display());
    std::fs::create_dir_all(parent).with_context(unwritable)?;

    let scratch = tempfile::Builder::new()
        .prefix(".dyno-")
        .tempdir_in(parent)
        .with_context(unwritable)?;
    let draft = scratch.path().join(leaf);

    fill(
        &draft,
        Some(safe_name(&leaf.to_string_lossy()))
            .filter(|name| !name.is_empty())
            .as_deref()
            .unwrap_or("pack"),
    )?;

    let pack = Pack::read(Files::in_folder(&draft)?)?;
    std::fs::rename(&draft, out).with_context(unwritable)?;
    Ok(pack)
}

/// The text of `pack.toml`, with further `keys`, lines of `decoding` and `tables`.
pub fn settings(name: &str, keys: &str, decoding: &str, tables: &str) -> String {
    let decoding = if decoding.is_empty() {
        "trials = 1\n"
    } else {
        decoding
    };
    let text = format!(
        "format = 1\nname = \"{name}\"\nversion = \"1\"\n{keys}\n[decoding]\n{decoding}\n{}",
        tables.trim_start()
    );
    format!("{}\n", text.trim_end())
}

/// The text of `PACK.md`.
pub fn about(name: &str, cases: usize, pass: &str) -> String {
    format!(
        "# {name}\n\nPurpose: say here which work of yours this pack stands for.\n\n\
         It has {}. A pass means that {pass}.\n\nForbidden: retries, and editing a reply before it is scored.\n",
        crate::text::count(cases, "case")
    )
}

const EXAMPLES: [(&str, &str); 4] = [
    (
        "cases/refund.md",
        "Sort this ticket into billing, shipping or technical. Reply with that one word.\n\nI was charged twice for my March order.\n",
    ),
    (
        "checks/refund.toml",
        "reference = \"billing\"\nrejects = [\"shipping\", \"It is about billing.\"]\n\n[[check]]\nkind = \"exact\"\nvalue = \"billing\"\nignore_case = true\n",
    ),
    (
        "cases/total.md",
        "+++\nsystem = \"You check invoices.\"\nweight = 2\n+++\nAn invoice lists 3 lamps at 14 each, and 6 for delivery. What is its total?\n",
    ),
    (
        "checks/total.toml",
        "reference = \"3 x 14 + 6 = 48\"\nrejects = [\"42\", \"60\"]\n\n[[check]]\nkind = \"number\"\nvalue = 48\n",
    ),
];

pub fn example(out: &Path) -> Result<Pack> {
    create(out, |folder, name| {
        let pass = "the reply meets every check of its case";
        write(folder, "pack.toml", &settings(name, "", "", ""))?;
        write(folder, "PACK.md", &about(name, EXAMPLES.len() / 2, pass))?;
        EXAMPLES
            .iter()
            .try_for_each(|(path, text)| write(folder, path, text))
    })
}

/// The copy takes its folder's name, so that its results are not taken for the original's.
pub fn copy(original: &Pack, out: &Path) -> Result<Pack> {
    create(out, |folder, name| {
        original.files.copy_to(folder)?;
        let line = regex::Regex::new(r"(?m)^\s*name\s*=.*$")?;
        write(
            folder,
            "pack.toml",
            &line.replace(
                &original.files.peek("pack.toml")?,
                format!("name = \"{name}\""),
            ),
        )
    })
}
