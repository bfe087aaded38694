//! The page's order, which is that of a reader's questions and not of the runs.

use super::report::{add_caption, add_llama_bench, add_warnings};
use super::{choice, decision, finding, method, models, throughput};
use crate::choose::ServerCommand;
use crate::folder::Run;
use crate::jobs::{self, Job};
use crate::page::{Chapter, Fold, Outline, Page, put_on_one_scale};
use crate::summary::method::Method;
use crate::summary::models::Ranking;
use crate::summary::{Input, Overview, Report};

/// The runs of a report, each with how it was made.
struct Sources<'a> {
    runs: Vec<&'a Run>,
    methods: Vec<Method<'a>>,
    are_several: bool,
}

impl Sources<'_> {
    fn folds(&self, run: &Run, page: Page, untitled: &str) -> impl Iterator<Item = Fold> + use<> {
        let origin = if self.are_several {
            format!(" (run {})", run.folder_name())
        } else {
            String::new()
        };
        let sections = page.into_sections(untitled).into_iter();
        sections.map(move |(title, page)| Fold {
            title: title + &origin,
            page,
        })
    }
}

fn opening(overview: &Overview, ranking: &Ranking, sources: &Sources) -> Page {
    let mut page = Page::default();
    for own in &overview.decisions {
        page.append(decision::page(own, ServerCommand::to_publish));
    }
    if let Some(choice) = &overview.choice {
        choice::add(&mut page, choice);
    }
    if page.is_empty() {
        finding::add(&mut page, &overview.models, ranking);
    }

    for run in &sources.runs {
        let name = if sources.are_several {
            format!("The run {}", run.folder_name())
        } else {
            "This run".to_owned()
        };
        add_warnings(&mut page, run, &name);
    }
    page
}

fn of_models(overview: &Overview, ranking: &Ranking) -> Chapter {
    let mut chapter = Chapter::new("Models", "Which model?");
    if !overview.models.lines.is_empty() {
        models::add_table(
            &mut chapter.lead,
            &overview.models,
            ranking,
            &overview.depths,
            models::Layout::ScoresFirst,
        );
        models::add_charts(&mut chapter.lead, &overview.models);
    }
    chapter
}

/// The charts of all the runs stand together, and each run's tables are folded below them.
fn of_job(job: &dyn Job, report: &Report, sources: &Sources) -> Chapter {
    let usage = job.usage();
    let mut chapter = Chapter::new(usage.chapter, usage.question);
    let mut charts = Vec::new();

    let sections = job.sections(&sources.runs).into_iter();
    for ((mut section, run), method) in sections.zip(&sources.runs).zip(&sources.methods) {
        if !section.is_empty() {
            charts.extend(section.take_charts());
            add_caption(&mut section, run, method, job);
            chapter
                .folds
                .extend(sources.folds(run, section, usage.chapter));
        }
    }

    // Rates are charted across the inputs, with llama-bench's among them.
    if job.format().name == jobs::speed::FORMAT.name {
        if let Some(all) = report.throughput() {
            throughput::add(&mut chapter.lead, &all);
        }
    } else {
        put_on_one_scale(&mut charts);
        charts
            .into_iter()
            .for_each(|chart| chapter.lead.chart(chart));
    }
    chapter
}

fn of_methods(report: &Report, sources: &Sources) -> Chapter {
    let mut chapter = Chapter::new("Method", "How was it measured?");
    for input in report.inputs {
        if let Input::LlamaBench(results) = input {
            add_llama_bench(&mut chapter.lead, results);
        }
    }

    for (run, own) in sources.runs.iter().zip(&sources.methods) {
        let mut page = Page::default();
        method::add(&mut page, own);
        chapter.folds.extend(sources.folds(run, page, chapter.name));
    }
    chapter
}

pub fn of(report: &Report, overview: &Overview, title: &str) -> Outline {
    let runs: Vec<&Run> = report.inputs.iter().filter_map(Input::run).collect();
    let sources = Sources {
        methods: runs.iter().map(|run| Method::of(run)).collect(),
        are_several: runs.len() > 1,
        runs,
    };
    let ranking = Ranking::of(&overview.models);

    let mut chapters = vec![of_models(overview, &ranking)];
    chapters.extend(jobs::ALL.iter().map(|job| of_job(*job, report, &sources)));
    chapters.retain(|chapter| !chapter.is_empty());

    Outline {
        title: title.to_owned(),
        opening: opening(overview, &ranking, &sources),
        chapters,
        appendix: of_methods(report, &sources),
    }
}
