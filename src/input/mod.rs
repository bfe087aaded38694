//! Reads the files that people write, as they really save them.

pub mod grid;
mod table;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs::{Encoding, UTF_8};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

pub use table::Table;

/// The most that a prompt, a check, a template or a settings file may hold.
pub const FILE_LIMIT: u64 = 16 << 20;
/// The most that a table, a file of replies or a haystack may hold.
pub const DATA_LIMIT: u64 = 1 << 30;

pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let unreadable = || format!("cannot read {}", path.display());
    let too_big = || {
        format!(
            "{} is larger than the limit of {} MiB; split it",
            path.display(),
            limit >> 20
        )
    };
    let file = std::fs::File::open(path).with_context(unreadable)?;
    let size = file.metadata().with_context(unreadable)?.len();
    anyhow::ensure!(size <= limit, too_big());

    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(limit + 1)
        .read_to_end(&mut bytes)
        .with_context(unreadable)?;
    anyhow::ensure!(bytes.len() as u64 <= limit, too_big());
    Ok(bytes)
}

pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    decode(&read_bytes(path, limit)?, &path.display().to_string())
}

/// Bytes that are not text in the encoding in which they were read.
#[derive(Debug)]
pub struct NotText {
    place: String,
    encoding: &'static str,
}

impl std::fmt::Display for NotText {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}: this is not valid {}; save the file as UTF-8",
            self.place, self.encoding
        )
    }
}

impl std::error::Error for NotText {}

/// Text with `\n` line ends, from UTF-8 or what a byte order mark says.
pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    decode_from(UTF_8, bytes, name)
}

/// A byte order mark overrules `encoding`.
pub fn decode_from(encoding: &'static Encoding, bytes: &[u8], name: &str) -> Result<String> {
    let (text, used, damaged) = encoding.decode(bytes);
    if damaged {
        let line = unix_lines(text.split('\u{fffd}').next().unwrap_or_default())
            .matches('\n')
            .count()
            + 1;
        bail!(NotText {
            place: format!("{name}:{line}"),
            encoding: used.name()
        });
    }

    if let Some((before, _)) = text.split_once('\0') {
        let line = unix_lines(before).matches('\n').count() + 1;
        bail!(
            "{name}:{line}: a zero byte, so this is binary, or UTF-16 with no byte order mark; save it as UTF-8 text"
        );
    }

    Ok(unix_lines(&text))
}

/// An encoding by one of the labels that browsers know, with or without its punctuation.
pub fn encoding_named(label: &str) -> Result<&'static Encoding> {
    let bare = label.to_lowercase().replace(['-', '_', ' '], "");
    let label_of_browsers = match bare.as_str() {
        "macroman" => "macintosh",
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        _ => label,
    };

    let found = [label_of_browsers, &bare]
        .into_iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    found.context("unknown encoding; give one such as windows-1252, windows-1251, macintosh, gbk or shift_jis")
}

pub fn unix_lines(text: &str) -> String {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.to_owned()
    }
}

/// Hidden files, editors' backups, and what file managers leave behind.
fn is_litter(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    name.starts_with('.')
        || name.ends_with('~')
        || ["Thumbs.db", "desktop.ini", "__MACOSX"].contains(&&*name)
}

/// The files below a folder, by their sorted relative paths. A link to a folder is listed but not followed.
pub fn files_below(folder: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| !is_litter(entry))
    {
        let entry = entry
            .map_err(std::io::Error::from)
            .with_context(|| format!("cannot read {}", folder.display()))?;
        if !entry.file_type().is_dir() {
            files.push(
                entry
                    .path()
                    .strip_prefix(folder)?
                    .to_string_lossy()
                    .into_owned(),
            );
        }
    }

    files.sort();
    Ok(files)
}

/// The values of a JSON Lines file or of one JSON array, each with the line on which it starts.
pub fn json_records<'a>(
    text: &'a str,
    name: &'a str,
) -> impl Iterator<Item = Result<(usize, Value)>> + 'a {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut counted = 0;
    let mut line = 1;
    let values = std::iter::from_fn(move || {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        Some((line, stream.next()?))
    });

    values.flat_map(move |(line, value)| match value {
        Ok(Value::Array(items)) => items.into_iter().map(|item| Ok((line, item))).collect(),
        Ok(value) => vec![Ok((line, value))],
        Err(error) => vec![Err(anyhow::anyhow!(
            "{name}:{line}: this is not valid JSON: {error}"
        ))],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_way_to_save_a_file_gives_the_same_text() {
        let utf16: Vec<u8> = "\u{feff}café\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();

        for bytes in [
            b"caf\xc3\xa9\n".as_slice(),
            b"\xef\xbb\xbfcaf\xc3\xa9\r\n",
            b"caf\xc3\xa9\r",
            &utf16,
        ] {
            assert_eq!(decode(bytes, "f").unwrap(), "café\n");
        }
    }

    #[test]
    fn any_other_encoding_is_refused_with_its_line() {
        for bytes in [b"caf\xc3\xa9\nna\xefve".as_slice(), b"plain\r\xcf\xf0\xe8"] {
            let error = decode(bytes, "f").unwrap_err();
            assert!(error.to_string().starts_with("f:2:"), "{error}");
        }
    }
}
