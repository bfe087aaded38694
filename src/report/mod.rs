//! Reports: pure functions of what runs have stored.

mod backends;
pub mod cells;
mod chart;
mod dialogues;
pub mod diff;
mod effort;
pub mod export;
mod forecast;
pub mod html;
pub mod junit;
pub mod llama_bench;
pub mod markdown;
mod method;
pub mod need;
mod needles;
pub mod overview;
mod packs;
pub mod rows;
pub mod rubrics;
pub mod show;
mod speed;

use anyhow::Result;

use crate::folder::Run;
use crate::record::{Endpoint, Job, Source, Values};
use crate::{privacy, text};
pub use forecast::forecast;
pub use markdown::Page;

impl Run {
    fn source(&self, label: &str) -> Option<&Source> {
        let model = self.setup.manifest.models.iter().find(|model| model.label == label)?;
        Some(&model.entry.source)
    }

    /// Whether a label with a slash is a repository, and not a path.
    fn is_bare_repository(&self, label: &str) -> bool {
        matches!(self.source(label), Some(Source::Hub { repo, .. }) if label.starts_with(repo.as_str()))
    }

    /// The models that an endpoint's server says answered.
    fn served(&self, label: &str) -> Option<String> {
        Some(text::join(self.state.served.get(label)?.iter().map(|name| privacy::model_name(name)), " and "))
    }

    /// An endpoint's host stays out of what is published, and the model that really answered goes in.
    fn endpoint_name(&self, label: &str, endpoint: &Endpoint) -> String {
        let asked = privacy::model_name(&endpoint.model);
        let other = self.served(label).filter(|served| *served != asked);
        match (label.contains("://"), other) {
            (true, Some(served)) => format!("{served} (endpoint, asked for {asked})"),
            (true, None) => format!("{asked} (endpoint)").trim_start().to_owned(),
            (false, Some(served)) => format!("{label} (served by {served})"),
            (false, None) => label.to_owned(),
        }
    }

    /// A model's name in tables: a file's folder is left out, unless two files share a name.
    pub fn name(&self, label: &str) -> String {
        let short = |label: &'_ str| match self.source(label) {
            Some(Source::Endpoint(endpoint)) => self.endpoint_name(label, endpoint),
            _ => method::model_word(self, label),
        };
        let twins: Vec<_> =
            self.setup.manifest.models.iter().filter(|model| short(&model.label) == short(label)).collect();
        match twins.iter().position(|model| model.label == label).filter(|_| twins.len() > 1) {
            Some(index) => format!("{} ({})", short(label), index + 1),
            None => short(label),
        }
    }

    fn title_of_folder(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Whether it was read from llama-bench's results.
    fn is_imported(&self) -> bool {
        self.setup.manifest.build.dyno.is_empty()
    }

    /// The name, and the settings that vary.
    pub fn title(&self, label: &str, axes: &Values) -> String {
        self.name(label) + &axes.iter().map(|(key, value)| format!(" {key}={}", text::plain(value))).collect::<String>()
    }

    /// Each model's faults of the harness, once each, with the number of rows that they cost.
    pub fn errors(&self) -> Vec<(&str, &str, usize)> {
        let state = &self.state;
        let speed = state.speed.values().filter_map(|record| Some((&record.head, record.result.as_ref().err()?)));
        let answers = state
            .needles
            .values()
            .filter_map(|record| Some((&record.head, record.answer.as_ref()?)))
            .chain(state.replies.values().map(|reply| (&reply.head, &reply.answer)));
        let answers = answers.filter_map(|(head, answer)| Some((head, answer.fault()?)));
        let spoilt = state.verdicts.values().filter(|graded| graded.verdict.is_error());
        let verdicts =
            spoilt.filter_map(|graded| Some((&state.replies.get(&graded.id)?.head, graded.verdict.reason.as_ref()?)));
        let mut all: Vec<_> = state
            .failures
            .iter()
            .map(|failure| (&failure.head, &failure.reason))
            .chain(speed)
            .chain(answers)
            .chain(verdicts)
            .collect();
        all.sort_by_key(|(head, reason)| (head.order.first(), *reason));
        all.chunk_by(|a, b| (&a.0.model, a.1) == (&b.0.model, b.1))
            .map(|same| (&*same[0].0.model, same[0].1.as_str(), same.len()))
            .collect()
    }

    /// Whether anything at all was measured or asked.
    pub fn has_results(&self) -> bool {
        self.state.speed.values().any(|record| record.result.is_ok())
            || !self.state.needles.is_empty()
            || !self.state.replies.is_empty()
    }
}

/// With `captions`, each job's tables say what they were made with, so that they can be quoted alone.
fn add_run(page: &mut Page, run: &Run, runs: &[Run], captions: bool) -> Result<()> {
    if let Some(shard) = run.setup.manifest.shard {
        page.paragraph(format!(
            "**This is shard {}/{}**, so its figures cover only a part of the plan. `dyno merge` joins the shards.",
            shard.index, shard.count
        ));
    }
    if !run.state.finished {
        page.paragraph(
            "**This run is unfinished**, so its figures cover only a part of the plan. `dyno resume` goes on with it.",
        );
    }
    for job in [Job::Speed, Job::Needle, Job::Case] {
        let before = page.blocks().len();
        match job {
            Job::Speed => speed::section(page, run)?,
            Job::Needle => needles::section(page, run)?,
            Job::Case => packs::section(page, run, runs)?,
        }
        if captions && page.blocks().len() > before {
            page.caption(method::caption(run));
            page.code("sh", &method::command(run, job));
        }
    }
    method::section(page, run);
    Ok(())
}

fn add_all(page: &mut Page, runs: &[Run], captions: bool) -> Result<()> {
    backends::section(page, runs);
    for run in runs {
        if runs.len() > 1 {
            page.heading(
                1,
                &format!("{} {}", if run.is_imported() { "llama-bench:" } else { "Run" }, run.title_of_folder()),
            );
        }
        if run.is_imported() {
            page.caption(method::caption(run));
        } else {
            add_run(page, run, runs, captions)?;
        }
    }
    Ok(())
}

/// The runs' joined tables, and then each in turn.
pub fn add_results(page: &mut Page, runs: &[Run]) -> Result<()> {
    add_all(page, runs, true)
}

/// What a run prints when it ends, and keeps as RESULTS.md.
pub fn results(runs: &[Run]) -> Result<Page> {
    let mut page = Page::default();
    add_all(&mut page, runs, false).map(|()| page)
}

/// Warnings about speed rows, for outputs that have no place for a note.
pub fn doubts(run: &Run) -> Vec<String> {
    let warn = |(record, found): (&crate::record::SpeedRecord, _)| {
        let row = format!("{} {}", run.title(&record.head.model, &record.head.axes), record.test);
        speed::doubts(record, found).into_iter().map(move |doubt| format!("{row}: {}", doubt.explain()))
    };
    speed::measured(run).into_iter().flat_map(warn).collect()
}
