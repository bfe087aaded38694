//! The llama-server command that runs a candidate as it was measured.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;

use super::field::{Candidate, Field};
use super::screening::USUAL_CONTEXT;
use super::timed::Timed;
use crate::generate::effort;
use crate::jobs::cases::FORMAT;
use crate::options::need::Need;
use crate::options::{
    Devices, LoadMode, Offload, PromptOptions, Sampling, Settings, SpecType, Speculation, SplitMode,
};
use crate::record::{Effective, Identity, ModelEntry};
use crate::{privacy, text};

/// A word of the command.
enum Word {
    Plain(String),
    /// A report shows it without its folder.
    File(String),
}

#[derive(Default)]
pub struct ServerCommand {
    words: Vec<Word>,
    /// Its template comes from `models.toml`, and has to be saved as this file.
    pub unsaved_template: Option<&'static str>,
}

/// The longest of its replies, with its prompt, in whole kibitokens.
fn longest_sequence(candidate: &Candidate) -> u32 {
    let single = candidate.completions().filter(|done| done.turns.is_empty());
    let lengths = single.filter_map(|done| Some(done.prompt_tokens? + done.output_tokens?));
    lengths.max().unwrap_or(0).next_multiple_of(1024)
}

fn commonest_sampling<'a>(candidate: &Candidate<'a>) -> Option<&'a Sampling> {
    let mut counts: IndexMap<String, (usize, &Sampling)> = IndexMap::new();
    for sampling in candidate
        .replies
        .iter()
        .filter_map(|own| own.reply.sampling.as_deref())
    {
        counts
            .entry(sampling.described())
            .or_insert((0, sampling))
            .0 += 1;
    }
    counts
        .into_values()
        .max_by_key(|(count, _)| *count)
        .map(|(_, sampling)| sampling)
}

impl ServerCommand {
    fn switch(&mut self, flag: &str, is_on: bool) {
        self.words
            .extend(is_on.then(|| Word::Plain(flag.to_owned())));
    }

    fn set(&mut self, flag: &str, value: impl ToString) {
        self.switch(flag, true);
        self.words.push(Word::Plain(value.to_string()));
    }

    fn set_unless<T: PartialEq + ToString>(&mut self, flag: &str, value: T, usual: T) {
        if value != usual {
            self.set(flag, value);
        }
    }

    fn file(&mut self, flag: &str, path: &Path) {
        self.switch(flag, true);
        self.words.push(Word::File(path.display().to_string()));
    }

    /// llama-server writes its lists with commas, where llama-bench and dyno have slashes and semicolons.
    fn add_offload(&mut self, offload: &Offload, used: &Effective) {
        if offload.device != Devices::Auto {
            self.set("-dev", offload.device.to_string().replace('/', ","));
        }
        self.set("-ngl", used.placement.layers_offloaded);
        self.set_unless("-ncmoe", offload.n_cpu_moe, 0);
        self.set_unless("-sm", offload.split_mode, SplitMode::Layer);
        self.set_unless("-mg", offload.main_gpu, 0);
        self.set_unless("-ts", offload.tensor_split.replace('/', ",").as_str(), "");
        self.set_unless(
            "-ot",
            offload.override_tensor.replace(';', ",").as_str(),
            "",
        );
        self.set_unless("--load-mode", offload.load_mode, LoadMode::Auto);
        self.switch("--no-host", offload.no_host);
        self.switch("--no-repack", !offload.repack);
    }

    fn add_engine(&mut self, settings: &Settings, has_flash: bool) {
        let usual = Settings::default();
        self.set("-t", settings.threads);
        self.set("-fa", if has_flash { "on" } else { "off" });
        self.set("-ctk", settings.cache_type_k);
        self.set("-ctv", settings.cache_type_v);
        self.set_unless("-b", settings.batch_size, usual.batch_size);
        self.set_unless("-ub", settings.ubatch_size, usual.ubatch_size);
        self.switch("--no-kv-offload", settings.no_kv_offload);
        self.switch("--no-op-offload", settings.no_op_offload);
    }

    /// llama-server has a flag of its own for the length of each n-gram method's drafts.
    fn add_drafting(&mut self, speculation: Speculation, draft: Option<&Identity>) {
        let Some(kind) = speculation.spec_type else {
            return;
        };
        self.set("--spec-type", kind);
        draft
            .into_iter()
            .for_each(|draft| self.file("-md", &draft.path));

        match (speculation.spec_draft_n_max, kind) {
            (None, _) | (_, SpecType::NgramCache) => {}
            (Some(length), SpecType::NgramMod) => {
                self.set("--spec-ngram-mod-n-max", length);
                self.set("--spec-ngram-mod-n-min", length.min(48));
            }
            (Some(length), _) if kind.has_weights() => self.set("--spec-draft-n-max", length),
            (Some(length), _) => self.set(&format!("--spec-{kind}-size-m"), length),
        }
    }

    /// The server would take a model's own penalty where none is given.
    fn add_sampling(&mut self, sampling: &Sampling) {
        self.set("--temp", sampling.temperature);
        if sampling.temperature > 0.0 {
            self.set("--top-k", sampling.top_k);
            self.set("--top-p", sampling.top_p);
            self.set("--min-p", sampling.min_p);
        }

        self.set("--repeat-penalty", sampling.repeat_penalty);
        if sampling.penalizes() {
            self.set("--presence-penalty", sampling.presence_penalty);
            self.set("--frequency-penalty", sampling.frequency_penalty);
            self.set("--repeat-last-n", sampling.repeat_last_n);
        }
    }

    fn add_prompt(&mut self, entry: &ModelEntry, options: &PromptOptions, effort: Option<&str>) {
        self.switch("--jinja", true);
        match (&options.template, &entry.template) {
            (Some(path), _) => self.file("--chat-template-file", &path.0),
            (None, Some(_)) => {
                let name = *self.unsaved_template.insert("template.jinja");
                self.set("--chat-template-file", name);
            }
            (None, None) => {}
        }

        let level = effort::for_template(effort, &entry.effort).unwrap_or_default();
        let mut variables = entry.vars.clone();
        variables.extend(
            options
                .variables()
                .iter()
                .map(|own| (own.name.clone(), own.value.clone())),
        );
        variables.extend((*level.values).clone());
        if !variables.is_empty() {
            self.set("--chat-template-kwargs", json!(variables));
        }

        if let Some(budget) = level.budget.or(level.closed.then_some(0)) {
            self.set("--reasoning-budget", budget);
        }
    }

    /// None for an endpoint, which is served already.
    pub(super) fn of(
        field: &Field,
        candidate: &Candidate,
        needs: &[Need],
    ) -> Option<ServerCommand> {
        let identity = candidate.identity?;
        let entry = &candidate.model.entry;
        let settings = field
            .setup
            .settings(entry, &candidate.combination)
            .ok()?
            .settings;
        let timed = Timed::of(field, candidate);
        let measured = timed.as_ref().and_then(Timed::deepest).map(|(_, own)| own);

        let usual = USUAL_CONTEXT
            .max(longest_sequence(candidate))
            .min(identity.trained_context.unwrap_or(u32::MAX));
        let context = settings
            .ctx_size
            .or(Need::context(needs).map(|needed| needed.max(longest_sequence(candidate))));

        let mut command = ServerCommand::default();
        command.switch("llama-server", true);
        command.file("-m", &identity.path);
        command.set("-c", context.unwrap_or(usual));
        command.set("-np", 1);

        let mut uses = field.state.engine_uses.iter();
        let used = uses.find(|own| {
            own.model == candidate.model.label && own.axes == candidate.combination.axes
        });
        if let Some(mut used) = used.map(|own| own.settings.clone()) {
            // The speed test is the one that ran at the needed context.
            if let Some(measured) = measured {
                used.placement = measured.placement.clone();
            }
            let fitted = measured.and_then(|own| own.fitted.as_ref());
            command.add_offload(fitted.unwrap_or(&settings.offload), &used);
            command.add_engine(
                &settings,
                measured.map_or(used.flash_attn, |own| own.flash_attn_used),
            );
        }

        command.add_drafting(
            settings.speculation,
            candidate.model.draft_for(settings.speculation),
        );
        commonest_sampling(candidate)
            .into_iter()
            .for_each(|sampling| command.add_sampling(sampling));
        let effort = candidate
            .conditions
            .first()
            .and_then(|own| own.effort.as_deref());
        command.add_prompt(entry, &field.setup.plan.options(&FORMAT), effort);
        Some(command)
    }

    fn line(&self, show_file: impl Fn(&str) -> String) -> String {
        let shown = |word: &Word| match word {
            Word::Plain(text) => text::quoted_for_shell(text),
            Word::File(path) => text::quoted_for_shell(&show_file(path)),
        };
        text::join(self.words.iter().map(shown), " ")
    }

    pub fn to_run(&self) -> String {
        self.line(str::to_owned)
    }

    pub fn to_publish(&self) -> String {
        self.line(privacy::without_folder)
    }

    /// An entry for llama-swap's `config.yaml`.
    pub fn for_llama_swap(&self, name: &str) -> String {
        format!(
            "models:\n  {}:\n    cmd: |\n      {} --port ${{PORT}}",
            json!(name),
            self.to_run()
        )
    }
}
