//! Reads `config.json`, and refuses whatever has not been checked against transformers.

use super::small_files::read_json;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::field::Field;

/// The class in transformers, and llama.cpp's name for it.
const KNOWN: [(&str, &str); 4] = [
    ("LlamaForCausalLM", "llama"),
    ("SmolLM3ForCausalLM", "smollm3"),
    ("Qwen2ForCausalLM", "qwen2"),
    ("Qwen3ForCausalLM", "qwen3"),
];

pub struct Architecture {
    pub name: &'static str,
    pub layers: u32,
    pub head_size: u32,
    pub vocabulary_size: u32,
    pub tied_output: bool,
    /// Llama 3's divisor for each rotary frequency.
    pub rope_factors: Option<Vec<f32>>,
    pub fields: Vec<(String, Field)>,
}

fn llama3_factors(scaling: &Value, base: f64, head_size: u32) -> Result<Vec<f32>> {
    let number = |key: &str| {
        scaling[key]
            .as_f64()
            .with_context(|| format!("its rope scaling has no `{key}`"))
    };
    let factor = number("factor")?;
    let low = number("low_freq_factor")?;
    let high = number("high_freq_factor")?;
    let context = number("original_max_position_embeddings")?;

    let divisor = |index: u32| {
        let turns =
            context / (std::f64::consts::TAU * base.powf(f64::from(index) / f64::from(head_size)));
        // Fast frequencies stay, slow ones are divided by the factor, and those between are blended.
        let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        (1.0 / ((1.0 - kept) / factor + kept)) as f32
    };

    Ok((0..head_size).step_by(2).map(divisor).collect())
}

impl Architecture {
    pub fn read(folder: &Path) -> Result<Architecture> {
        let config = read_json(folder, "config.json")?;
        ensure!(
            config.is_object(),
            "{} has no config.json; name a safetensors model's folder, or a GGUF file",
            folder.display()
        );

        Architecture::of(&config).map_err(|error| {
            anyhow::anyhow!(
                "cannot import {}: {error:#}; use a GGUF of this model instead",
                folder.display()
            )
        })
    }

    fn of(config: &Value) -> Result<Architecture> {
        let class = config["architectures"][0]
            .as_str()
            .or(config["model_type"].as_str())
            .unwrap_or("unnamed");

        let Some(&(_, name)) = KNOWN
            .iter()
            .find(|(known, short)| *known == class || *short == class)
        else {
            bail!(
                "its architecture is {class}, and dyno imports only {}",
                KNOWN.map(|(class, _)| class).join(", ")
            );
        };

        let whole = |key: &str| {
            config[key]
                .as_u64()
                .filter(|n| (1..1 << 30).contains(n))
                .map(|n| n as u32)
                .with_context(|| format!("config.json has no usable `{key}`"))
        };

        for key in [
            "quantization_config",
            "attention_bias",
            "mlp_bias",
            "use_sliding_window",
            "rope_interleaved",
        ] {
            ensure!(
                matches!(config[key], Value::Null | Value::Bool(false)),
                "`{key}` is not supported"
            );
        }

        let activation = config["hidden_act"].as_str().unwrap_or("silu");
        ensure!(
            activation == "silu",
            "the activation `{activation}` is not supported"
        );
        let layers = whole("num_hidden_layers")?;
        let heads = whole("num_attention_heads")?;
        let width = whole("hidden_size")?;
        let head_size =
            whole("head_dim").unwrap_or(if name == "qwen3" { 128 } else { width / heads });
        ensure!(
            head_size > 0 && head_size <= 4096 && head_size.is_multiple_of(2) && layers <= 512,
            "its `head_dim` or `num_hidden_layers` is not supported"
        );
        ensure!(
            head_size * heads == width || matches!(name, "llama" | "qwen3"),
            "a `head_dim` of {head_size} is not supported for {class}"
        );

        if name == "smollm3" {
            let usual: Value = (1..=layers)
                .map(|layer| u32::from(!layer.is_multiple_of(4)))
                .collect();
            let by_interval = config["no_rope_layers"].is_null()
                && whole("no_rope_layer_interval").unwrap_or(4) == 4;
            ensure!(
                by_interval || config["no_rope_layers"] == usual,
                "`no_rope_layers` other than every fourth is not supported"
            );
        }

        let rope = [&config["rope_scaling"], &config["rope_parameters"]]
            .into_iter()
            .find(|rope| rope.is_object())
            .unwrap_or(&Value::Null);
        let base = rope["rope_theta"]
            .as_f64()
            .or(config["rope_theta"].as_f64())
            .unwrap_or(if name == "smollm3" { 2e6 } else { 1e4 });

        ensure!(
            [rope, config]
                .iter()
                .all(|part| part["partial_rotary_factor"]
                    .as_f64()
                    .is_none_or(|share| share == 1.0)),
            "`partial_rotary_factor` is not supported"
        );

        let rope_factors = match rope["rope_type"]
            .as_str()
            .or(rope["type"].as_str())
            .unwrap_or("default")
        {
            "default" => None,
            "llama3" if name == "llama" => Some(llama3_factors(rope, base, head_size)?),
            other => bail!("the `rope_scaling` type `{other}` is not supported"),
        };

        let vocabulary_size = whole("vocab_size")?;
        let own = [
            ("block_count", Field::Whole(layers)),
            (
                "context_length",
                Field::Whole(whole("max_position_embeddings")?),
            ),
            ("embedding_length", Field::Whole(width)),
            (
                "feed_forward_length",
                Field::Whole(whole("intermediate_size")?),
            ),
            ("vocab_size", Field::Whole(vocabulary_size)),
            ("attention.head_count", Field::Whole(heads)),
            (
                "attention.head_count_kv",
                Field::Whole(whole("num_key_value_heads").unwrap_or(heads)),
            ),
            ("attention.key_length", Field::Whole(head_size)),
            ("attention.value_length", Field::Whole(head_size)),
            (
                "attention.layer_norm_rms_epsilon",
                Field::Real(config["rms_norm_eps"].as_f64().unwrap_or(1e-6) as f32),
            ),
            ("rope.dimension_count", Field::Whole(head_size)),
            ("rope.freq_base", Field::Real(base as f32)),
        ];

        let mut fields = vec![(
            "general.architecture".to_owned(),
            Field::Text(name.to_owned()),
        )];
        fields.extend(own.map(|(key, field)| (format!("{name}.{key}"), field)));

        let tied_output = config["tie_word_embeddings"]
            .as_bool()
            .unwrap_or(name == "smollm3");
        Ok(Architecture {
            name,
            layers,
            head_size,
            vocabulary_size,
            tied_output,
            rope_factors,
            fields,
        })
    }
}
