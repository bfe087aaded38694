//! `dyno report`.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use rayon::prelude::*;

use super::Status;
use super::ending::{tell_unmet_gates, unmet_need};
use super::flags::{Given, Takes};
use super::output::{self, Format};
use super::published::{PAGE_FILE, ReportFiles};
use crate::folder::LAST;
use crate::jobs::cases::{GateOptions, gates};
use crate::options::Options;
use crate::options::need::Need;
use crate::page::Page;
use crate::render::pages::{outline, report};
use crate::render::{html, junit};
use crate::summary::suites::suites;
use crate::summary::{Input, Overview, Report};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ReportFormat {
    Md,
    Json,
    Jsonl,
    Csv,
    Sql,
    Html,
    Junit,
}

/// What a report is of.
#[derive(clap::Args)]
pub struct Contents {
    /// Run folders, or files with llama-bench's results; `last` is the newest run under ./runs
    #[arg(default_value = LAST, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Name the models that meet all of these, as in 'context>=32k,tg>=20,tooling>=0.9'; status 1 if none does
    #[arg(long, value_name = "CONDITIONS", value_delimiter = ',', value_parser = Need::parse)]
    pub need: Vec<Need>,
    /// The page's heading [default: dyno results]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
}

impl Contents {
    pub fn read(&self) -> Result<Vec<Input>> {
        let read: Vec<Result<Vec<Input>>> =
            self.runs.par_iter().map(|path| Input::read(path)).collect();

        let mut inputs = Vec::new();
        for found in read {
            inputs.extend(found?);
        }
        Ok(inputs)
    }

    pub fn html(&self, report: &Report, overview: &Overview) -> Result<Vec<u8>> {
        let outline = outline::of(
            report,
            overview,
            self.title.as_deref().unwrap_or("dyno results"),
        );
        Ok(html::text(&outline, report.inputs)?.into_bytes())
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    contents: Contents,
    /// Also write RESULTS.md, its charts and report.html into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// What goes to standard output
    #[arg(
        short = 'o',
        long = "output",
        value_name = "FORMAT",
        default_value = "md"
    )]
    format: ReportFormat,
    #[command(flatten)]
    flags: Given<Args>,
}

impl Takes for Args {
    fn sets() -> Options {
        Options::default().with::<GateOptions>()
    }
}

impl Args {
    fn read(&self) -> Result<Vec<Input>> {
        let gates: GateOptions = self.flags.0.get();
        let mut inputs = self.contents.read()?;

        for input in &mut inputs {
            if let Input::Run(run) = input {
                gates.apply_to(&mut run.setup)?;
            }
        }
        Ok(inputs)
    }

    pub(super) fn run(self) -> Result<Status> {
        let inputs = self.read()?;
        let findings = Report::of(&inputs);
        let overview = findings.overview(&self.contents.need)?;
        let mut page = Page::default();
        if let Some(title) = self.contents.title.as_ref() {
            page.heading(1, title);
        }
        page.append(report::with_overview(
            &findings,
            &overview,
            output::layout(),
        ));

        if let Some(folder) = &self.out {
            let kept = report::with_overview(&findings, &overview, report::Layout::CostsFirst);
            let mut files = ReportFiles::of(&kept, self.contents.title.as_deref());
            files.add(PAGE_FILE, self.contents.html(&findings, &overview)?);
            files.write_for(&inputs, folder)?;
        }
        output::print(|out| match self.format {
            ReportFormat::Md => Format::Md.write_inputs(&page, &inputs, out),
            ReportFormat::Json => Format::Json.write_inputs(&page, &inputs, out),
            ReportFormat::Jsonl => Format::Jsonl.write_inputs(&page, &inputs, out),
            ReportFormat::Csv => Format::Csv.write_inputs(&page, &inputs, out),
            ReportFormat::Sql => Format::Sql.write_inputs(&page, &inputs, out),
            ReportFormat::Html => Ok(out.write_all(&self.contents.html(&findings, &overview)?)?),
            ReportFormat::Junit => junit::write(&suites(&inputs), out),
        })?;

        let mut unmet = Vec::new();
        if let Some(bar) = self.flags.0.get::<GateOptions>().min_pass {
            unmet = inputs
                .iter()
                .flat_map(|input| input.below(bar.get()))
                .collect();
        }
        if let Some(share) = self.flags.0.get::<GateOptions>().expect {
            let runs = inputs.iter().filter_map(Input::run);
            unmet.extend(runs.flat_map(|run| gates::unexpected(run, share.get())));
        }
        unmet.extend(
            overview
                .choice
                .as_ref()
                .and_then(|answer| unmet_need(answer, self.format == ReportFormat::Md)),
        );
        Ok(tell_unmet_gates(&unmet))
    }
}
