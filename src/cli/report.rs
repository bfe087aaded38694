//! `dyno report`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use rayon::prelude::*;

use super::Status;
use super::ending::{tell_unmet_gates, unmet_need};
use super::flags::{Given, Takes};
use super::output::{self, Format};
use super::published::ReportFiles;
use crate::folder::MANIFEST;
use crate::jobs::cases::{GateOptions, gates};
use crate::options::Options;
use crate::options::need::Need;
use crate::page::Page;
use crate::render::pages::report;
use crate::render::{html, junit};
use crate::summary::suites::suites;
use crate::summary::{Input, Report};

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

#[derive(clap::Args)]
pub struct Args {
    /// Run folders, or files of llama-bench's JSON, JSON Lines or CSV
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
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
    /// Name the models that meet all of these, as in 'context>=32k,tg>=20,tooling>=0.9'; status 1 if none does
    #[arg(long, value_name = "CONDITIONS", value_delimiter = ',', value_parser = Need::parse)]
    need: Vec<Need>,
    #[command(flatten)]
    flags: Given<Args>,
}

impl Takes for Args {
    fn sets() -> Options {
        Options::default().with::<GateOptions>()
    }
}

fn write_html(page: &Page, inputs: &[Input], out: &mut dyn std::io::Write) -> Result<()> {
    html::write(page, inputs.iter().flat_map(Input::items), out)
}

fn write_files(page: &Page, inputs: &[Input], folder: &Path) -> Result<()> {
    let is_own = matches!(inputs, [Input::Run(only)] if only.path.canonicalize().ok() == folder.canonicalize().ok());
    ensure!(
        is_own || !folder.join(MANIFEST).exists(),
        "{} holds a run, whose RESULTS.md would be lost; choose another --out",
        folder.display()
    );

    let mut html = Vec::new();
    write_html(page, inputs, &mut html)?;
    let mut files = ReportFiles::of(page);
    files.add("report.html", html);

    if is_own {
        files.write_into_run(folder)
    } else {
        files.write_beside_others(folder)
    }
}

impl Args {
    fn read(&self) -> Result<Vec<Input>> {
        let read: Vec<Result<Vec<Input>>> =
            self.runs.par_iter().map(|path| Input::read(path)).collect();
        let gates: GateOptions = self.flags.0.get();

        let mut inputs = Vec::new();
        for found in read {
            inputs.extend(found?);
        }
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
        let overview = findings.overview(&self.need)?;
        let page = report::with_overview(&findings, &overview);

        if let Some(folder) = &self.out {
            write_files(&page, &inputs, folder)?;
        }
        output::print(|out| match self.format {
            ReportFormat::Md => Format::Md.write_inputs(&page, &inputs, out),
            ReportFormat::Json => Format::Json.write_inputs(&page, &inputs, out),
            ReportFormat::Jsonl => Format::Jsonl.write_inputs(&page, &inputs, out),
            ReportFormat::Csv => Format::Csv.write_inputs(&page, &inputs, out),
            ReportFormat::Sql => Format::Sql.write_inputs(&page, &inputs, out),
            ReportFormat::Html => write_html(&page, &inputs, out),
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
