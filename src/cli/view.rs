//! `dyno view`.

use std::path::PathBuf;

use anyhow::Result;

use super::Status;
use super::ending::{tell_unmet_gates, unmet_need};
use super::output::say;
use super::published::{PAGE_FILE, ReportFiles};
use super::report::Contents;
use crate::summary::{Input, Report};
use crate::text::tell;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    contents: Contents,
    /// The folder that gets report.html [default: that of a single run, or else the working folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let inputs = self.contents.read()?;
        let report = Report::of(&inputs);
        let overview = report.overview(&self.contents.need)?;

        let folder = match (self.out, &inputs[..]) {
            (Some(folder), _) => folder,
            (None, [Input::Run(only)]) => only.path.clone(),
            (None, _) => PathBuf::from("."),
        };
        let mut files = ReportFiles::default();
        files.add(PAGE_FILE, self.contents.html(&report, &overview)?);
        files.write_for(&inputs, &folder)?;

        let page = std::path::absolute(folder.join(PAGE_FILE))?;
        say(page.display())?;
        let address = url::Url::from_file_path(&page);
        if !address.is_ok_and(|address| webbrowser::open(address.as_str()).is_ok()) {
            tell(
                "no browser could be opened here; the page is that one file, so copy it to a machine that has one",
            );
        }

        let unmet = overview
            .choice
            .as_ref()
            .and_then(|answer| unmet_need(answer, true));
        Ok(tell_unmet_gates(&Vec::from_iter(unmet)))
    }
}
