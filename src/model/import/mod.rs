//! Converts a safetensors model to GGUF, a few rows at a time, and has llama.cpp quantize it.

mod architecture;
mod field;
mod small_files;
mod tensors;
mod vocabulary;
mod writer;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::engine::protocol::Call;
use crate::engine::{Worker, quant_names};
use crate::progress::Progress;
use crate::{machine, text};
use architecture::Architecture;
use field::Field;
pub use small_files::SMALL_FILES;
use small_files::read_json;
use vocabulary::Vocabulary;

/// The sampling of `generation_config.json`, under the keys that llama.cpp reads.
fn makers_sampling(config: &Value) -> Vec<(String, Field)> {
    if config["do_sample"] == false {
        return Vec::new();
    }

    let real = |name: &str| Some(Field::Real(config[name].as_f64()? as f32));
    let top_k = config["top_k"]
        .as_i64()
        .map(|count| Field::Whole(count.clamp(0, 1 << 24) as u32));

    let fields = [
        ("temp", real("temperature")),
        ("top_k", top_k),
        ("top_p", real("top_p")),
        ("min_p", real("min_p")),
        ("penalty_repeat", real("repetition_penalty")),
    ];

    fields
        .into_iter()
        .filter_map(|(key, field)| Some((format!("general.sampling.{key}"), field?)))
        .collect()
}

pub fn check_quant(quant: &str) -> Result<()> {
    ensure!(
        quant_names().any(|known| known == quant),
        "unknown quantization `{quant}`; {}",
        text::suggestion(quant, quant_names())
    );
    Ok(())
}

pub fn check_architecture(folder: &Path) -> Result<()> {
    Architecture::read(folder).map(drop)
}

/// Where the data folder keeps an import.
pub fn stored_path(name: &str, version: &str, quant: &str) -> Result<PathBuf> {
    let leaf = name.rsplit('/').next().unwrap_or(name);
    Ok(machine::data_folder()?
        .join("models")
        .join(name.replace('/', "--"))
        .join(version)
        .join(format!("{leaf}-{quant}.gguf")))
}

/// Imports unless `out` is there. Processes that want the same model take turns.
pub fn import_once(folder: &Path, name: &str, quant: &str, out: &Path) -> Result<()> {
    check_quant(quant)?;
    let parent = out.parent().context("an import has a folder")?;
    fs::create_dir_all(parent).with_context(|| {
        format!(
            "cannot make {}; set DYNO_HOME to a folder with room",
            parent.display()
        )
    })?;

    let turn = File::open(parent)?;
    turn.lock()?;
    if out.is_file() {
        Ok(())
    } else {
        import(folder, name, quant, out)
    }
}

/// `out` appears only once it is whole and checked.
pub fn import(folder: &Path, name: &str, quant: &str, out: &Path) -> Result<()> {
    check_quant(quant)?;
    let architecture = Architecture::read(folder)?;
    let vocabulary = Vocabulary::read(folder, architecture.vocabulary_size)?;
    let tensors = tensors::plan(folder, &architecture)?;
    let plain = out.with_added_extension("unquantized");
    let quantized = out.with_added_extension("partial");

    let convert = || {
        let mut fields = vec![("general.name".to_owned(), Field::Text(name.to_owned()))];

        fields.extend(
            architecture
                .fields
                .iter()
                .chain(&vocabulary.fields)
                .cloned(),
        );

        fields.extend(makers_sampling(&read_json(
            folder,
            "generation_config.json",
        )?));

        let mut progress = Progress::start(format!("converting {name}"));
        writer::write(&plain, &fields, &tensors, &mut |share| progress.set(share))
            .with_context(|| format!("cannot write {}", plain.display()))?;
        drop(progress);
        vocabulary.compare_with(&plain)?;

        let _progress = Progress::start(format!("quantizing {name} to {quant}"));
        Worker::default().ask(&Call::Quantize {
            from: plain.clone(),
            to: quantized.clone(),
            quant: quant.to_owned(),
            threads: machine::usable_cores(),
        })?;

        super::gguf::Header::read(&quantized)?;
        Ok(fs::rename(&quantized, out)?)
    };

    let result = convert();
    for leftover in [&plain, &quantized] {
        let _ = fs::remove_file(leftover);
    }

    result
}
