//! Downloads one file, resuming where it stopped, and verifies it before it gets its name.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sha1::{Digest, Sha1};
use ureq::http::Response;

use super::hashes;
use crate::progress::Progress;
use crate::text::bytes;

/// Attempts in a row that bring the file no further.
const PATIENCE: u32 = 4;
/// The most bytes in one request. The hub's storage refuses to send a very large file in one.
const PIECE: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub enum Expected<'a> {
    Sha256(&'a str),
    /// Small files are listed only with git's hash.
    GitBlob(&'a str),
}

impl Expected<'_> {
    pub fn hex(&self) -> &str {
        let (Expected::Sha256(hex) | Expected::GitBlob(hex)) = self;
        hex
    }

    fn matches(&self, path: &Path, size: u64) -> Result<bool> {
        if fs::metadata(path).map(|metadata| metadata.len()).ok() != Some(size) {
            return Ok(false);
        }

        Ok(match self {
            Expected::Sha256(hex) => hashes::of_file(path)? == *hex,
            Expected::GitBlob(hex) => {
                format!(
                    "{:x}",
                    Sha1::new_with_prefix(format!("blob {size}\0"))
                        .chain_update(fs::read(path)?)
                        .finalize()
                ) == *hex
            }
        })
    }
}

/// Where a file comes from.
pub struct Remote<'a> {
    pub get: &'a dyn Fn(Range<u64>) -> Result<Response<ureq::Body>>,
    /// Explains a status that no other try would change.
    pub refusal: &'a dyn Fn(&Response<ureq::Body>) -> anyhow::Error,
}

/// Appends what one request brings. The inner error is the network's, and worth another try.
fn transfer(
    part: &mut File,
    size: u64,
    remote: &Remote,
    progress: &mut Option<Progress>,
) -> Result<Result<()>> {
    let mut have = part.metadata()?.len();
    let response = match (remote.get)(have..size.min(have + PIECE)) {
        Ok(response) => response,
        Err(error) => return Ok(Err(error)),
    };
    let range = response
        .headers()
        .get("content-range")
        .and_then(|range| range.to_str().ok());

    match response.status().as_u16() {
        206 if range.is_none_or(|range| range.starts_with(&format!("bytes {have}-"))) => {}
        // The server ignored the range, and sends the file from its start.
        200 => {
            part.set_len(0)?;
            have = 0;
        }
        status @ (429 | 500..) => return Ok(Err(anyhow::anyhow!("the hub answered {status}"))),
        _ => return Err((remote.refusal)(&response)),
    }

    let mut body = response.into_body().into_reader().take(size - have + 1);
    let mut buffer = vec![0; 1 << 18];
    loop {
        match body.read(&mut buffer) {
            Ok(0) => return Ok(Err(anyhow::anyhow!("the transfer ended early"))),
            Ok(count) => {
                part.write_all(&buffer[..count])
                    .context("cannot write to the cache; free some space, and it will resume")?;
                have += count as u64;
                progress
                    .iter_mut()
                    .for_each(|progress| progress.set(have as f64 / size as f64));
            }
            Err(error) => return Ok(Err(error.into())),
        }
    }
}

pub fn download(
    name: &str,
    blob: &Path,
    size: u64,
    expected: Expected,
    remote: &Remote,
) -> Result<()> {
    if expected.matches(blob, size)? {
        return Ok(());
    }

    let path = blob.with_extension("incomplete");
    let unwritable = || {
        format!(
            "cannot write {}; set HF_HOME to a folder with room",
            path.display()
        )
    };

    fs::create_dir_all(blob.parent().unwrap_or(blob)).with_context(unwritable)?;
    let mut part = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .with_context(unwritable)?;
    part.lock()?;

    // Another process may have finished it meanwhile.
    if !path.exists() && expected.matches(blob, size)? {
        return Ok(());
    }

    let mut progress =
        (size > 1 << 20).then(|| Progress::start(format!("downloading {name} ({})", bytes(size))));
    let mut furthest = 0;
    let mut failures = 0;

    while part.metadata()?.len() < size {
        let outcome =
            transfer(&mut part, size, remote, &mut progress).with_context(|| name.to_owned())?;
        let have = part.metadata()?.len();
        failures = if have > furthest { 0 } else { failures + 1 };
        furthest = furthest.max(have);

        if have < size && failures >= PATIENCE {
            outcome.with_context(|| {
                format!(
                    "{name} stopped at {have} of {size} bytes (run the command again to resume)"
                )
            })?;
        }

        std::thread::sleep(Duration::from_millis(300) * failures);
    }

    let whole = expected.matches(&path, size)?;
    if whole {
        fs::rename(&path, blob)
    } else {
        fs::remove_file(&path)
    }
    .with_context(unwritable)?;

    ensure!(
        whole,
        "{name} does not match the size and checksum (SHA-256) that the hub lists, so it was discarded; run the command again"
    );
    Ok(())
}
