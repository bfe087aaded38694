//! `dyno report`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser};

use super::Status;
use super::flags::{self, Flags};
use super::output::{self, Format};
use crate::folder::Run;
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
    /// Name the models that meet all of these, as in 'tg>=20,context>=32k,tooling>=0.9'; status 1 if none does
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = Need::parse)]
    need: Vec<Need>,
    #[command(flatten)]
    flags: Flags<{ flags::GATES }>,
}

fn read(path: &Path) -> Result<Vec<Run>> {
    if path.is_file() { llama_bench::read(path) } else { Ok(vec![Run::read(path)?]) }
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let mut runs = Vec::new();
        self.runs.iter().try_for_each(|path| read(path).map(|found| runs.extend(found)))?;
        runs.iter_mut().try_for_each(|run| run.setup.apply_gates(&self.flags.0))?;
        let mut page = Page::default();
        let qualified = overview::section(&mut page, &runs, &self.need)?;
        report::add_results(&mut page, &runs)?;
        if let Some(folder) = &self.out {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
            output::save(&page, folder)?;
            let (path, mut text) = (folder.join("report.html"), Vec::new());
            html::write(&page, &runs, &mut text)?;
            std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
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
            unmet.push("no model meets --need".to_owned());
        } else if !self.need.is_empty() && self.format != "md" {
            tell(format_args!("meeting --need: {}", qualified.join("; ")));
        }
        unmet.iter().for_each(|why| tell(format_args!("gate not met: {why}")));
        Ok(if unmet.is_empty() { Status::Done } else { Status::GateNotMet })
    }
}
