//! Maps safetensors weights to GGUF tensors, and streams their bytes.

use super::small_files::read_json;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::architecture::Architecture;

pub struct Tensor {
    pub name: String,
    /// Rows first, as in PyTorch.
    pub shape: Vec<usize>,
    dtype: Dtype,
    data: Data,
    /// transformers keeps the halves of each rotary pair apart; llama.cpp's Llama has them side by side.
    interleaved_head: Option<usize>,
}

enum Data {
    Stored { file: PathBuf, offset: u64 },
    Computed(Vec<f32>),
}

fn read_shard(path: &Path, found: &mut BTreeMap<String, Tensor>) -> Result<()> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut length = [0; 8];
    file.read_exact(&mut length)?;

    let length = u64::from_le_bytes(length);
    ensure!(length < size.min(100 << 20), "it is not a safetensors file");
    let metadata: Metadata = serde_json::from_reader(io::BufReader::new(file.take(length)))?;
    ensure!(
        8 + length + metadata.data_len() as u64 <= size,
        "it is truncated"
    );

    for (name, info) in metadata.tensors() {
        let data = Data::Stored {
            file: path.to_owned(),
            offset: 8 + length + info.data_offsets.0 as u64,
        };

        found.insert(
            name.clone(),
            Tensor {
                name,
                shape: info.shape.clone(),
                dtype: info.dtype,
                data,
                interleaved_head: None,
            },
        );
    }

    Ok(())
}

fn read_all(folder: &Path) -> Result<BTreeMap<String, Tensor>> {
    let index = read_json(folder, "model.safetensors.index.json")?;
    let shards: BTreeSet<String> = match index["weight_map"].as_object() {
        Some(map) => map
            .values()
            .filter_map(|shard| Some(shard.as_str()?.to_owned()))
            .collect(),
        None => crate::input::files_below(folder)?
            .into_iter()
            .filter(|name| name.ends_with(".safetensors") && !name.contains('/'))
            .collect(),
    };

    ensure!(
        !shards.is_empty(),
        "{} has no .safetensors file; download the model's weights into it",
        folder.display()
    );
    let mut found = BTreeMap::new();

    for shard in shards {
        let path = folder.join(shard);
        read_shard(&path, &mut found).map_err(|error| {
            anyhow::anyhow!(
                "cannot read {}: {error:#}; download it again",
                path.display()
            )
        })?;
    }

    Ok(found)
}

/// The tensors to write, in order.
pub fn plan(folder: &Path, architecture: &Architecture) -> Result<Vec<Tensor>> {
    let mut names = vec![
        (
            "model.embed_tokens.weight".to_owned(),
            "token_embd.weight".to_owned(),
        ),
        ("model.norm.weight".into(), "output_norm.weight".into()),
    ];

    if !architecture.tied_output {
        names.push(("lm_head.weight".into(), "output.weight".into()));
    }

    let mut parts = vec![
        ("input_layernorm.weight", "attn_norm.weight"),
        ("self_attn.q_proj.weight", "attn_q.weight"),
        ("self_attn.k_proj.weight", "attn_k.weight"),
        ("self_attn.v_proj.weight", "attn_v.weight"),
        ("self_attn.o_proj.weight", "attn_output.weight"),
        ("post_attention_layernorm.weight", "ffn_norm.weight"),
        ("mlp.gate_proj.weight", "ffn_gate.weight"),
        ("mlp.up_proj.weight", "ffn_up.weight"),
        ("mlp.down_proj.weight", "ffn_down.weight"),
    ];

    match architecture.name {
        "qwen2" => parts.extend([
            ("self_attn.q_proj.bias", "attn_q.bias"),
            ("self_attn.k_proj.bias", "attn_k.bias"),
            ("self_attn.v_proj.bias", "attn_v.bias"),
        ]),
        "qwen3" => parts.extend([
            ("self_attn.q_norm.weight", "attn_q_norm.weight"),
            ("self_attn.k_norm.weight", "attn_k_norm.weight"),
        ]),
        _ => {}
    }

    for layer in 0..architecture.layers {
        names.extend(parts.iter().map(|(from, to)| {
            (
                format!("model.layers.{layer}.{from}"),
                format!("blk.{layer}.{to}"),
            )
        }));
    }

    let mut found = read_all(folder)?;
    let mut tensors = Vec::new();
    let place = folder.display();
    for (from, name) in names {
        let tensor = found.remove(&from).with_context(|| {
            format!("{place} lacks the tensor {from}; download the model again")
        })?;
        ensure!(
            matches!(tensor.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16),
            "{place}: {from} is {:?}, and dyno imports only F32, F16 and BF16",
            tensor.dtype
        );
        let rotary = matches!(architecture.name, "llama" | "smollm3")
            && (name.ends_with("attn_q.weight") || name.ends_with("attn_k.weight"));
        let interleaved_head = rotary.then_some(architecture.head_size as usize);
        let fits = (1..=2).contains(&tensor.shape.len())
            && !tensor.shape.contains(&0)
            && tensor.shape[0].is_multiple_of(interleaved_head.unwrap_or(1));
        ensure!(
            fits,
            "{place}: the shape of {from} does not fit config.json"
        );

        tensors.push(Tensor {
            name,
            interleaved_head,
            ..tensor
        });
    }

    if let Some(unknown) = found
        .keys()
        .find(|name| *name != "lm_head.weight" && !name.ends_with("rotary_emb.inv_freq"))
    {
        bail!(
            "{place} has the tensor {unknown}, which {} does not use; use a GGUF of this model instead",
            architecture.name
        );
    }

    if let Some(factors) = architecture.rope_factors.clone() {
        tensors.push(Tensor {
            name: "rope_freqs.weight".into(),
            shape: vec![factors.len()],
            dtype: Dtype::F32,
            data: Data::Computed(factors),
            interleaved_head: None,
        });
    }

    Ok(tensors)
}

impl Tensor {
    /// ggml's type number and the bytes of a value. llama.cpp wants vectors as F32.
    pub fn stored_as(&self) -> (u32, usize) {
        match self.dtype {
            Dtype::F16 if self.shape.len() > 1 => (1, 2),
            Dtype::BF16 if self.shape.len() > 1 => (30, 2),
            _ => (0, 4),
        }
    }

    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.stored_as().1
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut source = match &self.data {
            Data::Computed(values) => {
                return values
                    .iter()
                    .try_for_each(|value| out.write_all(&value.to_le_bytes()));
            }
            Data::Stored { file, offset } => {
                let mut file = File::open(file)?;
                file.seek(SeekFrom::Start(*offset))?;
                file
            }
        };

        if self.shape.len() == 1 && self.dtype != Dtype::F32 {
            let mut halves = vec![0; self.shape[0] * 2];
            source.read_exact(&mut halves)?;
            let widen = |&bytes: &[u8; 2]| {
                if self.dtype == Dtype::F16 {
                    half::f16::from_le_bytes(bytes).to_f32()
                } else {
                    half::bf16::from_le_bytes(bytes).to_f32()
                }
            };

            return halves
                .as_chunks()
                .0
                .iter()
                .try_for_each(|bytes| out.write_all(&widen(bytes).to_le_bytes()));
        }

        let Some(rows) = self.interleaved_head else {
            return io::copy(&mut source.take(self.bytes() as u64), out).map(drop);
        };

        let row = self.bytes() / self.shape[0];
        let mut head = vec![0; rows * row];
        for _ in 0..self.shape[0] / rows {
            source.read_exact(&mut head)?;
            for from in (0..rows / 2).flat_map(|pair| [pair, pair + rows / 2]) {
                out.write_all(&head[from * row..][..row])?;
            }
        }

        Ok(())
    }
}
