//! Carries a byte-level BPE vocabulary over to GGUF, and proves that it tokenizes as before.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use tokenizers::Tokenizer;

use super::field::Field;
use super::small_files::read_json;
use crate::engine::{Worker, protocol::Text};
use crate::input;

/// Texts on which the ways to split before BPE differ.
const PROBES: &[&str] = &[
    "The tide turned at 6:45, and we'd sold 1234567 crates for $12,089.50.",
    "I'LL say it's theirs; THEY'RE sure you've won... (aren't they?)\n",
    "fn main() {\n    let x = [1, 22, 333];\n\tprintln!(\"{x:?}\");\n}\n\n\nDone.",
    " leading space,  two spaces,\r\na line end and a trailing one ",
    "Smörgåsbord, naïve café, привет мир, 日本語のテキスト, 🦀 and snake_case-words.",
];

/// llama.cpp's numbers for the types of token.
const NORMAL: i32 = 1;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

pub struct Vocabulary {
    pub fields: Vec<(String, Field)>,
    tokenizer: Tokenizer,
    specials: String,
}

/// llama.cpp's name for the rules that split text before BPE.
fn pre_tokenizer(source: &Value) -> Result<&'static str> {
    let whole = &source["pre_tokenizer"];
    let steps: Vec<&Value> = whole["pretokenizers"]
        .as_array()
        .map_or(vec![whole], |steps| steps.iter().collect());
    let kinds: Vec<&str> = steps
        .iter()
        .filter_map(|step| step["type"].as_str())
        .collect();
    let pattern = steps
        .first()
        .and_then(|step| step["pattern"]["Regex"].as_str())
        .unwrap_or_default();
    let with_numbers = |numbers: &str| {
        format!(
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{numbers}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        )
    };
    let bpe = source["model"]["merges"].is_array() && kinds.last() == Some(&"ByteLevel");
    ensure!(
        bpe,
        "its tokenizer is not byte-level BPE (SentencePiece vocabularies are not imported)"
    );

    Ok(match kinds.as_slice() {
        ["ByteLevel"] => "gpt-2",
        ["Digits", _] => "smollm",
        ["Split", _] if pattern == with_numbers(r"\p{N}") => "qwen2",
        ["Split", _]
            if pattern == with_numbers(r"\p{N}{1,3}")
                && source["model"]["ignore_merges"] == true =>
        {
            "llama-bpe"
        }
        ["Split", _] if pattern == with_numbers(r"\p{N}{1,3}") => "smaug-bpe",
        _ => bail!(
            "its pre-tokenizer ({} {pattern}) is not one that dyno knows",
            kinds.join(", ")
        ),
    })
}

fn template(folder: &Path, config: &Value) -> Result<Option<String>> {
    let file = folder.join("chat_template.jinja");
    if file.exists() {
        return input::read_text(&file, input::FILE_LIMIT).map(Some);
    }

    let given = &config["chat_template"];
    let named = || {
        given
            .as_array()?
            .iter()
            .find(|one| one["name"] == "default")?["template"]
            .as_str()
    };

    Ok(given.as_str().or_else(named).map(str::to_owned))
}

impl Vocabulary {
    pub fn read(folder: &Path, size: u32) -> Result<Vocabulary> {
        Vocabulary::convert(folder, size).map_err(|error| {
            anyhow!(
                "cannot import {}: {error:#}; use a GGUF of this model instead",
                folder.display()
            )
        })
    }

    fn convert(folder: &Path, size: u32) -> Result<Vocabulary> {
        let source = read_json(folder, "tokenizer.json")?;
        ensure!(source.is_object(), "it has no tokenizer.json");
        let pre = pre_tokenizer(&source)?;
        let mut tokenizer: Tokenizer = source
            .to_string()
            .parse()
            .map_err(|error| anyhow!("tokenizer.json: {error}"))?;
        tokenizer
            .with_padding(None)
            .with_truncation(None)
            .map_err(|error| anyhow!("tokenizer.json: {error}"))?;
        ensure!(
            size <= 1 << 22 && tokenizer.get_vocab(true).values().all(|&id| id < size),
            "tokenizer.json does not fit the `vocab_size` of config.json"
        );

        let added = tokenizer.get_added_tokens_decoder();
        let describe = |id: u32| match (added.get(&id), tokenizer.id_to_token(id)) {
            (Some(token), _) => (
                token.content.clone(),
                if token.special { CONTROL } else { USER_DEFINED },
            ),
            (None, Some(text)) => (text, NORMAL),
            (None, None) => (format!("[PAD{id}]"), UNUSED),
        };

        let (tokens, types): (Vec<String>, Vec<i32>) = (0..size).map(describe).unzip();
        let merge = |merge: &Value| {
            merge
                .as_str()
                .map(str::to_owned)
                .or_else(|| Some(format!("{} {}", merge[0].as_str()?, merge[1].as_str()?)))
        };

        let merges = source["model"]["merges"]
            .as_array()
            .into_iter()
            .flatten()
            .map(merge)
            .collect::<Option<_>>()
            .context("its merges are unreadable")?;

        let specials = (0..size)
            .filter_map(|id| added.get(&id))
            .take(8)
            .map(|token| format!("a{}", token.content))
            .collect();

        let [config, map, model, generation] = [
            "tokenizer_config.json",
            "special_tokens_map.json",
            "config.json",
            "generation_config.json",
        ]
        .map(|name| read_json(folder, name));
        let config = config?;
        let map = map?;
        let model = model?;
        let generation = generation?;

        let ids = |value: &Value| -> Vec<u32> {
            let list = value
                .as_array()
                .cloned()
                .unwrap_or_else(|| vec![value.clone()]);
            list.iter()
                .filter_map(Value::as_u64)
                .filter(|&id| id < size.into())
                .map(|id| id as u32)
                .collect()
        };

        let special = |name: &str| {
            let text = [&config, &map]
                .into_iter()
                .find_map(|file| file[name].as_str().or(file[name]["content"].as_str()));
            text.and_then(|text| tokenizer.token_to_id(text))
                .or_else(|| ids(&model[format!("{name}_id")]).first().copied())
        };
        let bos = special("bos_token");
        let eos = special("eos_token").context("it names no end token")?;

        let encode = |specials: bool| {
            tokenizer
                .encode("a", specials)
                .map(|encoding| encoding.get_ids().first().copied())
                .map_err(|error| anyhow!("{error}"))
        };
        let add_bos = bos.is_some() && encode(true)? == bos && encode(false)? != bos;

        let mut fields = vec![
            ("model", Field::Text("gpt2".into())),
            ("pre", Field::Text(pre.into())),
            ("tokens", Field::Texts(tokens)),
            ("token_type", Field::Integers(types)),
            ("merges", Field::Texts(merges)),
            ("eos_token_id", Field::Whole(eos)),
            // Left unsaid, llama.cpp takes token 11 for the BOS.
            ("bos_token_id", Field::Whole(bos.unwrap_or(eos))),
            ("add_bos_token", Field::Flag(add_bos)),
            ("add_space_prefix", Field::Flag(false)),
        ];

        let other_ends = ids(&generation["eos_token_id"])
            .into_iter()
            .filter(|&id| id != eos);
        fields.extend(
            ["eot_token_id", "eom_token_id"]
                .into_iter()
                .zip(other_ends.rev().map(Field::Whole)),
        );

        let mut fields: Vec<_> = fields
            .into_iter()
            .map(|(key, field)| (format!("tokenizer.ggml.{key}"), field))
            .collect();
        fields.extend(
            template(folder, &config)?
                .map(|source| ("tokenizer.chat_template".to_owned(), Field::Text(source))),
        );

        Ok(Vocabulary {
            fields,
            tokenizer,
            specials,
        })
    }

    pub fn compare_with(&self, gguf: &Path) -> Result<()> {
        let probes: Vec<&str> = PROBES
            .iter()
            .copied()
            .chain([self.specials.as_str()])
            .collect();

        let texts = probes
            .iter()
            .map(|&probe| Text {
                parts: vec![probe.to_owned()],
                continues: false,
            })
            .collect();

        for (probe, got) in probes.iter().zip(Worker::open(gguf)?.0.tokenize(texts)?) {
            let expected = self
                .tokenizer
                .encode(*probe, false)
                .map_err(|error| anyhow!("tokenizer.json: {error}"))?;
            let same = expected.get_ids().iter().map(|&id| id as i32).eq(got);
            ensure!(
                same,
                "llama.cpp would tokenize {probe:?} otherwise than tokenizer.json does, so nothing was imported; use a GGUF of this model instead"
            );
        }

        Ok(())
    }
}
