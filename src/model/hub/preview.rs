//! What a repository's model would take, with nothing downloaded but its headers.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::weights::choose;
use super::{Hub, Listed};
use crate::model::gguf::Header;

/// A vocabulary of 250,000 tokens takes about twice this.
const FIRST_BYTES: u64 = 4 << 20;
const MOST_BYTES: u64 = 256 << 20;

pub struct Preview {
    /// Of the files that are not in the cache.
    pub download_bytes: u64,
    /// None for safetensors, which have no GGUF's header until they are imported.
    pub stand_in: Option<StandIn>,
}

/// Sparse files with a GGUF's names, sizes and headers, on which llama.cpp can size a context.
pub struct StandIn {
    pub path: PathBuf,
    pub header: Header,
    pub size_bytes: u64,
    _folder: tempfile::TempDir,
}

impl Hub {
    fn fetch_header(&self, file: &Listed, path: &Path) -> Result<Header> {
        let mut start = Vec::new();
        loop {
            let have = start.len() as u64;
            let wanted = file.size.min((2 * have).max(FIRST_BYTES));
            let response = self.get(&self.address_of(file), Some(have..wanted))?;
            match response.status().as_u16() {
                206 => {}
                // The server ignored the range, and sends the file from its start.
                200 => start.clear(),
                _ => return Err(self.refusal(&response, true)),
            }

            let missing = wanted - start.len() as u64;
            response
                .into_body()
                .into_reader()
                .take(missing)
                .read_to_end(&mut start)?;
            ensure!(start.len() as u64 == wanted, "the transfer ended early");
            std::fs::write(path, &start)?;

            match Header::read_start(path, file.size) {
                Err(_) if wanted < file.size.min(MOST_BYTES) => {}
                read => {
                    File::options().write(true).open(path)?.set_len(file.size)?;
                    return read;
                }
            }
        }
    }

    fn stand_in(&self, files: &[&Listed]) -> Result<StandIn> {
        let folder = tempfile::tempdir()?;
        let mut first = None;
        for file in files {
            let path = folder
                .path()
                .join(crate::privacy::without_folder(&file.path));
            let header = self
                .fetch_header(file, &path)
                .with_context(|| file.path.clone())?;
            first.get_or_insert((path, header));
        }

        let (path, header) = first.context("a model has a file")?;
        Ok(StandIn {
            path,
            header,
            size_bytes: files.iter().map(|file| file.size).sum(),
            _folder: folder,
        })
    }

    pub fn preview(&self, quant: Option<&str>) -> Result<Preview> {
        let (commit, files) = self.list()?;
        let chosen = choose(
            &Vec::from_iter(files.iter().map(|file| file.path.as_str())),
            quant,
        )?;
        let mut own = Vec::from_iter(
            files
                .iter()
                .filter(|file| chosen.contains(&file.path.as_str())),
        );
        own.sort_by_key(|file| &file.path);

        let snapshot = self.cache.pointer_path(&Hub::snapshot_name(commit, &files));
        let missing = own
            .iter()
            .filter(|file| !snapshot.join(&file.path).exists());
        let is_gguf = own.iter().all(|file| file.path.ends_with(".gguf"));

        Ok(Preview {
            download_bytes: missing.map(|file| file.size).sum(),
            stand_in: is_gguf.then(|| self.stand_in(&own)).transpose()?,
        })
    }
}
