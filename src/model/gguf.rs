//! Reads a GGUF's header, to find what is wrong with a file before llama.cpp aborts on it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::engine::tensor_bytes;
use crate::options::{Real, SamplingOptions, Tokens};

const AGAIN: &str = "download or copy it again";

pub struct Header {
    pub architecture: String,
    pub template: Option<String>,
    pub trained_context: Option<u32>,
    pub tensors: u64,
    pub shards: u64,
    pub file_bytes: u64,
    /// The sampling that its maker recommends, by the names of dyno's options.
    pub sampling: SamplingOptions,
    /// Equal for the quantizations of one model: a hash of its names, and of its tensors' shapes.
    pub family: String,
    /// It has layers of its own that predict further tokens, in this file or another shard.
    pub has_mtp_head: bool,
    pub reading: super::reading::Reading,
    causal: bool,
}

struct Reader {
    file: BufReader<File>,
    size: u64,
    texts: HashMap<String, String>,
    numbers: HashMap<String, u64>,
    /// The same fields as `numbers`, with their sign and fraction.
    reals: HashMap<String, f64>,
    /// Each tensor's number of weights, by its name.
    shapes: std::collections::BTreeMap<String, u64>,
    /// Each tensor's bytes, with its name.
    sizes: Vec<(String, u64)>,
}

/// Where a tensor lies in the data.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Eq, Ord)]
struct Extent {
    end: u64,
    start: u64,
}

/// The value of a number's bits, by GGUF's number for its type.
fn real(kind: u64, bits: u64) -> f64 {
    match kind {
        5 => f64::from(bits as i32),
        // By way of its shortest spelling, so that 0.6 stays 0.6.
        6 => f32::from_bits(bits as u32)
            .to_string()
            .parse()
            .unwrap_or(f64::NAN),
        11 => bits as i64 as f64,
        12 => f64::from_bits(bits),
        _ => bits as f64,
    }
}

impl Reader {
    /// A value that dyno's own option would refuse is left out.
    fn makers_sampling(&self) -> SamplingOptions {
        let number = |key: &str| self.reals.get(&format!("general.sampling.{key}")).copied();
        let tokens = |key: &str, least: f64| {
            let count = number(key).filter(|count| (least..=16e6).contains(count));
            count.map(|count| Tokens::new(count as u32))
        };

        SamplingOptions {
            temperature: number("temp").and_then(Real::new),
            // To llama.cpp, a negative top-k is none.
            top_k: tokens("top_k", -1.0),
            top_p: number("top_p").and_then(Real::new),
            min_p: number("min_p").and_then(Real::new),
            repeat_penalty: number("penalty_repeat").and_then(Real::new),
            repeat_last_n: tokens("penalty_last_n", 0.0),
            ..SamplingOptions::default()
        }
    }

    fn number(&mut self, width: usize) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.file.read_exact(&mut bytes[..width])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// A count of things that each take at least a byte of the file.
    fn length(&mut self) -> io::Result<u64> {
        Some(self.number(8)?)
            .filter(|&length| length <= self.size)
            .ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn text(&mut self) -> io::Result<String> {
        let mut bytes = vec![
            0;
            Some(self.length()?)
                .filter(|&length| length <= 1 << 28)
                .ok_or(io::ErrorKind::InvalidData)? as usize
        ];

        self.file.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn field(&mut self) -> io::Result<()> {
        const TEXT: u64 = 8;
        const ARRAY: u64 = 9;
        let width = |kind: u64| {
            [1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8]
                .get(kind as usize)
                .copied()
                .filter(|&width| width > 0)
                .ok_or(io::ErrorKind::InvalidData)
        };

        let key = self.text()?;
        match self.number(4)? {
            TEXT => {
                let text = self.text()?;
                self.texts.insert(key, text);
            }
            ARRAY => match (self.number(4)?, self.length()?) {
                (TEXT, count) => (0..count).try_for_each(|_| {
                    self.length()
                        .and_then(|length| self.file.seek_relative(length as i64))
                })?,
                (kind, count) => self
                    .file
                    .seek_relative(count as i64 * width(kind)? as i64)?,
            },
            kind => {
                let number = self.number(width(kind)?)?;
                self.reals.insert(key.clone(), real(kind, number));
                self.numbers.insert(key, number);
            }
        }

        Ok(())
    }

    /// The number of tensors, the end of their data in the file, and the last matrix.
    fn layout(&mut self) -> io::Result<(u64, u64, Extent)> {
        let tensors = self.length()?;
        let fields = self.length()?;
        (0..fields).try_for_each(|_| self.field())?;

        let mut end = 0;
        let mut matrix = Extent::default();
        for _ in 0..tensors {
            let name = self.text()?;
            let dimensions = Some(self.number(4)?)
                .filter(|&count| count <= 4)
                .ok_or(io::ErrorKind::InvalidData)?;
            let elements = (0..dimensions).try_fold(1u64, |product, _| {
                self.number(8).map(|size| product.saturating_mul(size))
            })?;
            self.shapes.insert(name.clone(), elements);
            let kind = self.number(4)? as u32;
            let start = self.number(8)?;
            let extent = Extent {
                start,
                end: start.saturating_add(tensor_bytes(kind, elements).unwrap_or(0)),
            };
            end = end.max(extent.end);
            self.sizes.push((name, extent.end - extent.start));

            matrix = if dimensions > 1 {
                matrix.max(extent)
            } else {
                matrix
            };
        }

        let alignment = self
            .numbers
            .get("general.alignment")
            .map_or(32, |&alignment| alignment.clamp(1, 1 << 30));

        let data = if tensors == 0 {
            0
        } else {
            self.file.stream_position()?.next_multiple_of(alignment)
        };

        Ok((
            tensors,
            end.saturating_add(data),
            Extent {
                start: matrix.start.saturating_add(data),
                end: matrix.end.saturating_add(data),
            },
        ))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Held {
    Whole,
    /// The start of a file of this size.
    StartOf(u64),
}

impl Header {
    pub fn read(path: &Path) -> Result<Header> {
        Header::read_from(path, Held::Whole)
    }

    /// `path` holds only the start of a file of `size` bytes.
    pub fn read_start(path: &Path, size: u64) -> Result<Header> {
        Header::read_from(path, Held::StartOf(size))
    }

    fn read_from(path: &Path, held: Held) -> Result<Header> {
        let name = path.display();
        let file = File::open(path).map_err(|error| {
            anyhow::anyhow!("cannot open {name}: {error}; check the path, or see `dyno model list`")
        })?;
        let size = match held {
            Held::Whole => file.metadata()?.len(),
            Held::StartOf(size) => size,
        };
        ensure!(size > 0, "{name} is empty; {AGAIN}");

        let mut reader = Reader {
            file: BufReader::new(file),
            size,
            texts: HashMap::new(),
            numbers: HashMap::new(),
            reals: HashMap::new(),
            shapes: Default::default(),
            sizes: Vec::new(),
        };

        if reader.number(4).ok() != Some(u64::from(u32::from_le_bytes(*b"GGUF"))) {
            bail!("{name} is not a GGUF file; {AGAIN}, or for safetensors name the model's folder");
        }

        let version = reader.number(4).unwrap_or(3);
        ensure!(
            (2..=3).contains(&version),
            "{name} is GGUF version {version}, and llama.cpp reads 2 and 3; convert the model again"
        );
        let (tensors, needed, matrix) = reader
            .layout()
            .ok()
            .with_context(|| format!("{name} is truncated or damaged in its header; {AGAIN}"))?;
        ensure!(
            needed <= size,
            "{name} is truncated: it has {size} of {needed} bytes; {AGAIN}"
        );

        if held == Held::Whole && matrix.start < matrix.end {
            // A download that reserved its space and then stopped loads with no complaint.
            reader.file.seek(SeekFrom::Start(matrix.start))?;
            let filled = reader
                .file
                .by_ref()
                .bytes()
                .any(|byte| byte.is_ok_and(|byte| byte != 0));

            ensure!(
                filled,
                "{name} ends in zeros where weights should be, as after an unfinished download; {AGAIN}"
            );
        }

        let architecture = reader
            .texts
            .remove("general.architecture")
            .unwrap_or_default();

        let number = |key: &str| {
            reader
                .numbers
                .get(&format!("{architecture}.{key}"))
                .copied()
        };

        let names = ["name", "basename", "finetune", "version"]
            .map(|key| reader.texts.get(&format!("general.{key}")));
        // A split model's first file has other tensors in each quantization.
        let shapes = Some(&reader.shapes).filter(|_| reader.numbers.get("split.count") <= Some(&1));

        let further_layers = number("nextn_predict_layers").unwrap_or(0);
        let is_split = reader.numbers.get("split.count") > Some(&1);
        let has_head = reader.shapes.keys().any(|name| name.contains(".nextn."));

        Ok(Header {
            has_mtp_head: further_layers > 0 && (has_head || is_split),
            reading: super::reading::Reading {
                tensors: reader.sizes.clone(),
                parameters: reader.shapes.values().copied().fold(0, u64::saturating_add),
                layers: number("block_count")
                    .unwrap_or(u64::MAX)
                    .saturating_sub(further_layers),
                experts_used: number("expert_used_count").unwrap_or(1) as f64
                    / number("expert_count").unwrap_or(1).max(1) as f64,
            },
            family: crate::digest::id(&(&architecture, names, shapes)),
            sampling: reader.makers_sampling(),
            template: reader
                .texts
                .remove("tokenizer.chat_template")
                .filter(|template| !template.trim().is_empty()),
            trained_context: number("context_length")
                .filter(|&length| length > 0)
                .map(|length| length.min(1 << 30) as u32),
            causal: number("attention.causal") != Some(0),
            shards: reader.numbers.get("split.count").copied().unwrap_or(1),
            architecture,
            tensors,
            file_bytes: size,
        })
    }

    pub fn is_encoder(&self) -> bool {
        !self.causal
            || self.architecture.contains("bert")
            || ["t5", "t5encoder", "clip"].contains(&self.architecture.as_str())
    }
}

/// The stem, number and count in a name such as `m-00001-of-00002.gguf`.
pub fn shard_name(name: &str) -> Option<(&str, u32, u32)> {
    let (rest, count) = name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
    let (stem, number) = rest.rsplit_once('-')?;
    (number.len() == 5 && count.len() == 5).then_some((
        stem,
        number.parse().ok()?,
        count.parse().ok().filter(|&count| count > 0)?,
    ))
}

/// Every file of the model that `path` is a file of.
pub fn shards(path: &Path) -> Result<Vec<PathBuf>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some((stem, _, count)) = shard_name(&name) else {
        return Ok(vec![path.to_owned()]);
    };

    let shard = |number: u32| {
        let shard = path.with_file_name(format!("{stem}-{number:05}-of-{count:05}.gguf"));
        ensure!(
            shard.is_file(),
            "shard {number} of {count} is missing: {}; put every shard in that folder",
            shard.display()
        );
        Ok(shard)
    };

    (1..=count).map(shard).collect()
}
