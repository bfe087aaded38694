//! `dyno report`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser};

use super::Status;
use super::flags::{self, Flags};
use super::output::{self, Format};
use super::published::Files;
use crate::folder::{MANIFEST, Run};
use crate::report::need::Need;
use crate::report::{self, Page, cells, html, junit, llama_bench, overview};
use crate::text::tell;

fn formats() -> PossibleValuesParser {
    let usual = Format::value_variants().iter().filter_map(Format::to_possible_value);
    PossibleValuesParser::new(usual.chain(["html", "junit"].map(PossibleValue::new)))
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
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "md", value_parser = formats())]
    format: String,
    /// Name the models that meet all of these, as in 'context>=32k,tg>=20,tg@0>=40,tooling>=0.9'; status 1 if none does
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = Need::parse)]
    need: Vec<Need>,
    #[command(flatten)]
    flags: Flags<{ flags::GATES }>,
}

fn read(path: &Path) -> Result<Vec<Run>> {
    let inner =
        || std::fs::read_dir(path).into_iter().flatten().flatten().any(|entry| entry.path().join(MANIFEST).exists());
    ensure!(
        path.join(MANIFEST).exists() || !inner(),
        "{0} is not a run folder, but holds some; give {0}/*, or merge them if they are shards",
        path.display()
    );
    if path.is_file() { llama_bench::read(path) } else { Ok(vec![Run::read(path)?]) }
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let mut runs = Vec::new();
        self.runs.iter().try_for_each(|path| read(path).map(|found| runs.extend(found)))?;
        runs.iter_mut().try_for_each(|run| run.setup.apply_gates(&self.flags.0))?;
        let mut page = Page::default();
        let overview::Answer { qualified, unmeasured } = overview::section(&mut page, &runs, &self.need)?;
        report::add_results(&mut page, &runs)?;
        if let Some(folder) = &self.out {
            let is_own =
                matches!(runs.as_slice(), [only] if only.path.canonicalize().ok() == folder.canonicalize().ok());
            ensure!(
                is_own || !folder.join(MANIFEST).exists(),
                "{} holds a run, whose RESULTS.md would be lost; choose another --out",
                folder.display()
            );
            let mut files = Files::of(&page);
            let mut text = Vec::new();
            html::write(&page, &runs, &mut text)?;
            files.add("report.html", text);
            if is_own { files.write_into_run(folder) } else { files.write_beside_others(folder) }?;
        }
        output::print(|out| match Format::from_str(&self.format, false) {
            Ok(format) => format.write_runs(&page, &runs, out),
            Err(_) if self.format == "html" => html::write(&page, &runs, out),
            Err(_) => junit::write(&runs, out),
        })?;
        let bar = self.flags.0.get("min_pass").and_then(serde_json::Value::as_f64);
        let mut unmet: Vec<String> =
            bar.into_iter().flat_map(|bar| runs.iter().flat_map(move |run| cells::below(run, bar))).collect();
        if !self.need.is_empty() && qualified.is_empty() {
            let remedies = unmeasured.iter().filter(|_| self.format != "md").map(|line| format!("\n  {line}"));
            unmet.push(format!("no model meets --need{}", remedies.collect::<String>()));
        } else if !self.need.is_empty() && self.format != "md" {
            tell(format_args!("meeting --need: {}", qualified.join("; ")));
        }
        unmet.iter().for_each(|why| tell(format_args!("gate not met: {why}")));
        Ok(if unmet.is_empty() { Status::Done } else { Status::GateNotMet })
    }
}
