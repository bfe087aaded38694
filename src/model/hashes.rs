//! SHA-256 of large files, remembered for as long as a file is untouched.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::progress::Progress;
use crate::{digest, machine};

/// Smaller files are hashed each time.
const WORTH_REMEMBERING: u64 = 64 << 20;

/// No program can set a file's change time, so any write gives a new stamp.
fn stamp(metadata: &Metadata) -> String {
    digest::id(&(
        metadata.dev(),
        metadata.ino(),
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec(),
    ))
}

pub fn of_file(path: &Path) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let metadata = file.metadata()?;
    let note = machine::data_folder()
        .ok()
        .filter(|_| metadata.len() >= WORTH_REMEMBERING)
        .map(|home| home.join("hashes").join(stamp(&metadata)));

    if let Some(hash) = note
        .as_ref()
        .and_then(|note| fs::read_to_string(note).ok())
        .filter(|hash| hash.len() == 64)
    {
        return Ok(hash);
    }

    let _progress =
        (metadata.len() > 1 << 30).then(|| Progress::start(format!("hashing {}", path.display())));
    let hash = digest::sha256_of_reader(std::io::BufReader::with_capacity(1 << 20, file))
        .with_context(unreadable)?;

    if let Some(note) = note {
        // A data folder that cannot be written costs only time.
        let _ = note.parent().map(fs::create_dir_all);
        let _ = fs::write(note, &hash);
    }

    Ok(hash)
}

/// Changes whenever a file of a safetensors model does.
pub fn of_folder(folder: &Path) -> Result<String> {
    let mut stamps = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| {
            ["json", "jinja", "safetensors"]
                .iter()
                .any(|known| extension == *known)
        }) {
            stamps.push(stamp(
                &fs::metadata(&path).with_context(|| format!("cannot read {}", path.display()))?,
            ));
        }
    }

    stamps.sort();
    Ok(digest::id(&stamps))
}
