//! Every option, defined once for the command line, plans, packs and `models.toml`.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::value::Kind;
use crate::input::Table;
use crate::record::Values;
use crate::text::plain;

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    /// A list of values for one of these makes it an axis.
    Engine,
    Sampling,
    Sharing,
    Prompt,
    /// Common to needles and packs.
    Trials,
    Speed,
    Needle,
    Packs,
    /// Which of a pack's cases count.
    Cases,
    /// What checks need, wherever they run.
    Scoring,
    Gates,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Arity {
    One,
    List,
    /// A list whose items may hold commas, so the flag is repeated instead.
    Repeated,
    Switch,
}

pub struct Opt {
    pub key: &'static str,
    /// Other names. One that starts with a single dash is llama.cpp's short form.
    pub aliases: &'static [&'static str],
    pub group: Group,
    pub arity: Arity,
    pub kind: Kind,
    pub help: &'static str,
}

const fn opt(
    group: Group,
    key: &'static str,
    aliases: &'static [&'static str],
    arity: Arity,
    kind: Kind,
    help: &'static str,
) -> Opt {
    Opt { key, aliases, group, arity, kind, help }
}

const TOKENS: Kind = Kind::Whole(0, 1 << 24);
const SOME_TOKENS: Kind = Kind::Whole(1, 1 << 24);
const SHARE: Kind = Kind::Real(0.0, 1.0);
const CACHE_TYPE: Kind = Kind::Choice(&["f16", "bf16", "f32", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl"]);

use {Arity::*, Group::*, Kind::*};

#[rustfmt::skip]
pub const OPTIONS: &[Opt] = &[
    opt(Engine, "device", &["-dev"], List, Text, "Devices joined by /, or auto, none (the CPU), or all (the CPU and each GPU in turn)"),
    opt(Engine, "n_gpu_layers", &["-ngl"], List, Whole(-1, 1 << 20), "Layers on the GPU [default: all, or as many as --fit finds room for]"),
    opt(Engine, "n_cpu_moe", &["-ncmoe"], List, Whole(0, 4096), "Layers whose experts stay on the CPU"),
    opt(Engine, "split_mode", &["-sm"], List, Choice(&["none", "layer", "row", "tensor"]), "How a model is split over GPUs [default: layer]"),
    opt(Engine, "main_gpu", &["-mg"], List, Whole(0, 255), "The GPU that is used with -sm none"),
    opt(Engine, "tensor_split", &["-ts"], List, Shares, "Each GPU's share, such as 3/1"),
    opt(Engine, "override_tensor", &["-ot"], List, Overrides, "PATTERN=BUFFER;... puts matching tensors in that buffer type"),
    opt(Engine, "load_mode", &["-lm"], List, Choice(&["auto", "none", "mmap", "mlock", "mmap+mlock", "dio"]), "How weights are read [default: auto]"),
    opt(Engine, "mmap", &["-mmp"], List, Bit, "1 is -lm mmap, 0 is -lm none"),
    opt(Engine, "no_host", &[], List, Bit, "1 bypasses the GPU's host buffers"),
    opt(Engine, "repack", &[], List, Bit, "0 keeps weights in their stored layout"),
    opt(Engine, "fit", &["-fit"], List, Bit, "on moves layers and experts that do not fit the GPUs to the host [default: on; off for speed]"),
    opt(Engine, "fit_target", &["-fitt"], List, Whole(0, 1 << 20), "MiB to keep free on each GPU; turns --fit on for speed [default: 1024]"),
    opt(Engine, "fit_ctx", &["-fitc"], List, TOKENS, "The least context that fitting leaves room for; turns --fit on for speed [default: 4096]"),
    opt(Engine, "threads", &["-t", "n_threads"], List, Whole(1, 512), "Threads [default: the usable physical cores, without efficiency cores]"),
    opt(Engine, "ctx_size", &["-c", "n_ctx"], List, Whole(0, 1 << 30), "The most tokens in one sequence; may exceed the trained context [default: the trained context]"),
    opt(Engine, "batch_size", &["-b", "n_batch"], List, SOME_TOKENS, "Tokens in a batch [default: 2048]"),
    opt(Engine, "ubatch_size", &["-ub", "n_ubatch"], List, SOME_TOKENS, "Tokens in a micro-batch [default: 512]"),
    opt(Engine, "cache_type_k", &["-ctk", "type_k"], List, CACHE_TYPE, "Type of the K cache [default: f16]"),
    opt(Engine, "cache_type_v", &["-ctv", "type_v"], List, CACHE_TYPE, "Type of the V cache [default: f16]"),
    opt(Engine, "flash_attn", &["-fa"], List, Flash, "Flash attention: on, off or auto [default: auto]"),
    opt(Engine, "no_kv_offload", &["-nkvo"], List, Bit, "1 keeps the cache on the host"),
    opt(Engine, "no_op_offload", &["-nopo"], List, Bit, "1 keeps work on host tensors on the CPU"),
    opt(Engine, "cache_layout", &[], List, Choice(&["unified", "separate"]), "One cache for all sequences, or one each [default: suits the work; unified for speed]"),

    opt(Sampling, "temperature", &["temp"], One, Real(0.0, 10.0), "0 is greedy [default: 0; a model that thinks gets its maker's settings, or 0.6]"),
    opt(Sampling, "top_k", &[], One, TOKENS, "0 is off [default: 40]"),
    opt(Sampling, "top_p", &[], One, SHARE, "1 is off [default: 0.95]"),
    opt(Sampling, "min_p", &[], One, SHARE, "0 is off [default: 0.05]"),
    opt(Sampling, "repeat_penalty", &[], One, Real(0.01, 10.0), "Scales down the logits of recent tokens; 1 is off [default: 1]"),
    opt(Sampling, "presence_penalty", &[], One, Real(-10.0, 10.0), "Is taken off the logit of each recent token [default: 0]"),
    opt(Sampling, "frequency_penalty", &[], One, Real(-10.0, 10.0), "Is taken off a recent token's logit for each time that it came [default: 0]"),
    opt(Sampling, "repeat_last_n", &[], One, TOKENS, "The tokens that count as recent, the prompt's included [default: 64]"),
    opt(Sampling, "keep_loops", &[], Switch, Bit, "Let a reply that repeats itself exactly go on to its limit"),
    opt(Sampling, "ignore_eos", &[], Switch, Bit, "Never sample an end token"),
    opt(Sampling, "max_tokens", &[], One, SOME_TOKENS, "Tokens for the answer, beside any thinking [default: 4096; needles 48]"),
    opt(Sampling, "stop", &[], Repeated, Text, "Text that ends the answer"),
    opt(Trials, "trials", &[], One, Whole(1, 100_000), "Replies to each prompt [default: 1]"),
    opt(Trials, "seed", &[], One, Whole(0, i64::MAX), "The seed from which all others derive [default: 0]"),

    opt(Sharing, "parallel", &["-np"], One, Whole(1, 112), "Sequences decoded together [default: suits the device and the work]"),
    opt(Sharing, "no_reuse", &[], Switch, Bit, "Evaluate every prompt from an empty cache; with --parallel 1, the reference mode"),
    opt(Sharing, "exact", &[], Switch, Bit, "Share only what leaves the reference mode's replies unchanged, bit for bit"),

    opt(Prompt, "template", &[], One, Path, "A Jinja chat template to use instead of the model's"),
    opt(Prompt, "var", &[], Repeated, Variable, "A template variable, as KEY=JSON"),
    opt(Prompt, "date", &[], One, Date, "The date that templates see [default: 2026-01-01]"),
    opt(Prompt, "effort", &[], List, Effort, "Thinking: off, full, a budget in tokens, or a word such as low"),
    opt(Prompt, "max_thinking", &[], One, SOME_TOKENS, "Where thinking with no budget is cut off [default: 16k]"),

    opt(Speed, "n_prompt", &["-p"], List, TOKENS, "Prompt tokens [default: 512]"),
    opt(Speed, "n_gen", &["-n"], List, TOKENS, "Generated tokens [default: 128]"),
    opt(Speed, "pg", &["-pg"], Repeated, Pair, "A prompt and then generation, timed together, as PP,TG"),
    opt(Speed, "n_depth", &["-d"], List, TOKENS, "Tokens already in the cache [default: 0]"),
    opt(Speed, "streams", &["parallel", "-np"], List, Whole(1, 256), "Streams that generate together [default: 1]"),
    opt(Speed, "repetitions", &["-r"], One, Whole(1, 100_000), "Repetitions of each test [default: 5, and up to two more attempts at a contended or noisy test]"),
    opt(Speed, "delay", &[], One, Real(0.0, 86_400.0), "Seconds to wait before each test"),
    opt(Speed, "no_warmup", &[], Switch, Bit, "Skip the untimed first run"),
    opt(Speed, "no_verify", &[], Switch, Bit, "Do not compare a GPU's logits with the CPU's"),
    opt(Speed, "tune", &[], Switch, Bit, "Search threads, batch, micro-batch and flash attention"),

    opt(Needle, "lengths", &[], List, Length, "Prompt lengths in tokens, or auto [default: auto]"),
    opt(Needle, "depths", &[], List, Real(0.0, 100.0), "Needle depths in percent [default: 0-100+10]"),
    opt(Needle, "layout", &[], One, Choice(&["shared", "isolated"]), "One pass with many needles, or one needle a prompt [default: shared]"),
    opt(Needle, "task", &["tasks"], List, Choice(&["key", "values", "chain", "paraphrase", "instruction"]), "key, values, chain, paraphrase or instruction [default: key]"),
    opt(Needle, "haystack", &[], One, Path, "prose, code, or a file or folder of your own [default: prose]"),
    opt(Needle, "no_confirm", &[], Switch, Bit, "The grid alone: no controls or follow-ups"),
    opt(Needle, "confirm_cap", &[], One, Whole(11, 10_000), "The most follow-up trials at one length [default: 44]"),
    opt(Needle, "find_cliff", &[], Switch, Bit, "Bisect between the length that held and the one that failed"),

    opt(Packs, "variant", &[], List, Text, "Prompt variants, or all [default: the pack's first]"),
    opt(Cases, "split", &[], One, Choice(&["train", "test"]), "Only the cases of the train or the test split"),
    opt(Cases, "case", &[], List, Text, "Only these cases"),
    opt(Packs, "constrain", &[], List, Bit, "Decode under the check's JSON schema; --constrain=off,on compares"),
    opt(Packs, "reference", &[], List, Choice(&["none", "tools", "forced", "prepend"]), "Reference material: none, tools, forced or prepend [default: none]"),
    opt(Packs, "reference_dir", &[], One, Path, "A folder of documentation, for packs that have no reference of their own"),
    opt(Packs, "judge", &[], One, Text, "The model that marks rubrics; it is loaded after the others"),
    opt(Scoring, "max_turns", &[], One, Whole(1, 200), "Raises the turn limit of cases that take several turns"),
    opt(Scoring, "db_scale", &[], One, Real(0.001, 100.0), "Scales the data that database packs seed [default: 1]"),
    opt(Scoring, "db_nodes", &[], One, Whole(1, 3), "Cassandra nodes [default: 3]"),
    opt(Gates, "prices", &[], One, Path, "A price table"),
    opt(Gates, "margin", &[], One, SHARE, "The gain in pass rate that is too small to pay for [default: 0.05]"),
    opt(Gates, "pass_bar", &[], One, SHARE, "Name the cheapest cell whose pass rate reaches this"),
    opt(Gates, "min_pass", &[], One, SHARE, "Exit with status 1 unless every cell's pass rate reaches this"),
];

pub fn of_groups(groups: &[Group]) -> impl Iterator<Item = &'static Opt> + '_ {
    OPTIONS.iter().filter(|opt| groups.contains(&opt.group))
}

impl Opt {
    /// The value in its stored form: a list for an option that takes one.
    pub fn read(&self, texts: &[String]) -> Result<Value> {
        let split = self.arity == List && self.kind.splits();
        let parts = texts
            .iter()
            .flat_map(|text| if split { text.split(',').map(str::trim).collect() } else { vec![text.as_str()] });
        let mut values = self.kind.read_all(parts)?;
        if matches!(self.arity, One | Switch) {
            ensure!(values.len() == 1, "takes one value, not a list");
            return Ok(values.remove(0));
        }
        ensure!(!values.is_empty() || self.arity == Repeated, "the list is empty; give a value, or leave the key out");
        Ok(values.into())
    }

    fn read_toml(&self, value: Value) -> Result<Value> {
        let items = match value {
            Value::Array(pair) if matches!(self.kind, Pair) && pair.iter().all(Value::is_number) => vec![pair.into()],
            Value::Array(items) => items,
            Value::Object(vars) if matches!(self.kind, Variable) => {
                vars.iter().map(|(key, value)| format!("{key}={value}").into()).collect()
            }
            other => vec![other],
        };
        let text = |item: &Value| match item {
            Value::Array(parts) => Ok(crate::text::join(parts, ",")),
            Value::Object(_) => bail!("expected a value, not a table"),
            scalar => Ok(plain(scalar)),
        };
        self.read(&items.iter().map(text).collect::<Result<Vec<_>>>()?)
    }
}

/// Takes the options of `groups` out of a table.
pub fn take(table: &mut Table, groups: &[Group]) -> Result<Values> {
    let mut values = Values::new();
    for opt in of_groups(groups) {
        let present = table.keys();
        let aliases = opt
            .aliases
            .iter()
            .map(|alias| alias.trim_start_matches('-'))
            .filter(|alias| present.iter().any(|key| key == alias));
        // Where both are in reach, `parallel` is the scheduler's.
        for name in std::iter::once(opt.key)
            .chain(aliases.filter(|alias| !(groups.contains(&Sharing) && opt.key == "streams" && *alias != "streams")))
        {
            let place = table.place(name);
            if let Some(value) = table.take_with(name, |value| opt.read_toml(value))? {
                ensure!(
                    values.insert(opt.key.to_owned(), value).is_none(),
                    "{place}: `{name}` repeats `{}`; keep one",
                    opt.key
                );
            }
        }
    }
    Ok(values)
}

/// Later layers override earlier ones.
pub fn merged<'a>(layers: impl IntoIterator<Item = &'a Values>) -> Values {
    layers.into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Checked options as a typed value. Keys that the type lacks are ignored.
pub fn typed<T: serde::de::DeserializeOwned>(values: &Values) -> Result<T> {
    Ok(T::deserialize(values)?)
}
