//! The order of a report's parts.

pub use super::models::Layout;
use super::{backends, choice, decision, finding, method, models};
use crate::choose::ServerCommand;
use crate::folder::Run;
use crate::jobs::speed::llama_bench::BenchResults;
use crate::jobs::{self, Job};
use crate::page::{Page, Prose};
use crate::summary::method::Method;
use crate::summary::models::Ranking;
use crate::summary::{Input, Overview, Report, command};

#[derive(Clone, Copy, PartialEq)]
enum Captions {
    /// Each job's tables say what they were made with, so that they can be quoted alone.
    With,
    Without,
}

pub(super) fn add_llama_bench(page: &mut Page, results: &BenchResults) {
    let day = results
        .last_time()
        .map(|time| format!(", {}", time.strftime("%F")));
    page.caption(format!(
        "Measured by llama-bench {} on {}{}. Its file has no hash of the weights, \
         and names the device that was asked for.",
        results.origin.llama_cpp,
        results.origin.cpu,
        day.unwrap_or_default()
    ));
}

pub(super) fn add_warnings(page: &mut Page, run: &Run, name: &str) {
    const PARTIAL: &str = ", so its figures cover only a part of the plan. ";

    if let Some(shard) = run.setup.manifest.shard {
        let start = Prose::strong(format!("{name} is shard {}/{}", shard.index, shard.count));
        page.paragraph(
            start
                .plain(PARTIAL)
                .code("dyno merge")
                .plain(" joins the shards."),
        );
    }
    if !run.state.finished {
        let start = Prose::strong(format!("{name} is unfinished"));
        page.paragraph(
            start
                .plain(PARTIAL)
                .code("dyno resume")
                .plain(" goes on with it."),
        );
    }
}

/// What a job's tables were made with, and the command that makes them again.
pub(super) fn add_caption(page: &mut Page, run: &Run, method: &Method, job: &dyn Job) {
    if let Some(planned) = run.setup.plan.job(&job.format().name) {
        page.caption(method::caption(method));
        page.code("sh", &command::to_repeat(run, planned));
    }
}

/// `sections` has one for each job.
fn add_run(page: &mut Page, run: &Run, sections: impl Iterator<Item = Page>, captions: Captions) {
    let method = Method::of(run);
    add_warnings(page, run, "This run");

    for (job, section) in jobs::ALL.iter().zip(sections) {
        let has_caption = captions == Captions::With && !section.is_empty();
        page.append(section);
        if has_caption {
            add_caption(page, run, &method, *job);
        }
    }
    method::add(page, &method);
}

/// The table of back ends, and then each input in turn.
fn add_details(page: &mut Page, report: &Report, captions: Captions) {
    if let Some(backends) = report.backends() {
        backends::add(page, &backends);
    }

    let runs: Vec<&Run> = report.inputs.iter().filter_map(Input::run).collect();
    let mut sections: Vec<_> = jobs::ALL
        .iter()
        .map(|job| job.sections(&runs).into_iter())
        .collect();

    for input in report.inputs {
        if report.inputs.len() > 1 {
            let title = match input {
                Input::Run(run) => format!("Run {}", run.folder_name()),
                Input::LlamaBench(results) => format!("llama-bench: {}", results.file_name),
            };
            page.heading(1, title);
        }

        match input {
            Input::Run(run) => add_run(
                page,
                run,
                sections.iter_mut().filter_map(Iterator::next),
                captions,
            ),
            Input::LlamaBench(results) => add_llama_bench(page, results),
        }
    }
}

/// The evidence, with no answer before it.
pub fn details(report: &Report) -> Page {
    let mut page = Page::default();
    add_details(&mut page, report, Captions::Without);
    page
}

/// What a terminal shows of the evidence: the tables of a run of one job. Those of several would fill many screens.
pub fn brief_details(run: &Run) -> Page {
    let mut page = Page::default();
    if run.setup.plan.jobs.len() == 1 {
        for section in jobs::ALL.iter().flat_map(|job| job.sections(&[run])) {
            page.append(section);
        }
    }

    add_warnings(&mut page, run, "This run");
    page
}

/// The finding, and the table of models.
pub fn answer(overview: &Overview, layout: Layout) -> Page {
    let Overview { models, depths, .. } = overview;
    let ranking = Ranking::of(models);

    let mut page = Page::default();
    for own in &overview.decisions {
        page.append(decision::page(own, ServerCommand::to_publish));
    }
    if overview.decisions.is_empty() {
        finding::add(&mut page, models, &ranking);
    }
    if !models.lines.is_empty() {
        page.heading(2, "Models");
        models::add_table(&mut page, models, &ranking, depths, layout);
    }

    if let Some(choice) = &overview.choice {
        choice::add(&mut page, choice);
    }
    page
}

/// What a run keeps as RESULTS.md.
pub fn results(report: &Report, overview: &Overview) -> Page {
    let mut page = answer(overview, Layout::CostsFirst);
    page.append(details(report));
    page
}

/// What `dyno report` gives: the answer first, and then the evidence.
pub fn with_overview(report: &Report, overview: &Overview, layout: Layout) -> Page {
    let mut page = answer(overview, layout);
    models::add_charts(&mut page, &overview.models);

    add_details(&mut page, report, Captions::With);
    page
}
