//! `dyno grade`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Status;
use super::output::{self, say};
use super::published::ReportFiles;
use crate::digest;
use crate::folder::{Run, Setup};
use crate::jobs;
use crate::jobs::cases::summary::agreements;
use crate::jobs::cases::{CaseEntry, CaseResults};
use crate::pack::rubric::Rubric;
use crate::record::{Assessment, Grader, Grading, Mark, Reply, TOP_MARK};
use crate::render::pages::report;
use crate::run::Journal;
use crate::summary::{Input, Report};
use crate::text::{join, plain, tell};

#[derive(clap::Args)]
pub struct Args {
    /// A run folder
    run: PathBuf,
    /// Your name in reports
    #[arg(long, default_value = "a person")]
    name: String,
}

/// All that a grader sees: neither the model's name, nor its thinking, nor the judge's marks.
struct Sheet<'a> {
    id: String,
    check_hash: &'a str,
    rubric: &'a Rubric,
    assessment: Box<Assessment>,
    task: String,
    reply: String,
}

/// The replies that this person has not graded, in an order that says nothing of their models.
fn sheets<'a>(setup: &'a Setup, results: &CaseResults, name: &str) -> Vec<Sheet<'a>> {
    let cases = setup.cases();
    let is_own = |grading: &Grading| grading.by == Grader::Person && grading.grader == name;

    let sheet = |reply: &Reply| {
        let assessment = results.verdict(reply)?.rubric.clone()?;
        let needs_grader = assessment
            .criteria
            .iter()
            .any(|criterion| criterion.by.is_some());
        if !needs_grader || results.gradings_of(&reply.head.id).iter().any(is_own) {
            return None;
        }

        let pack = setup.pack(&reply.condition.pack)?;
        let case = cases.get(&(pack.name.as_str(), &*reply.case))?;
        let messages = pack.messages(case, reply.condition.variant.as_deref());
        Some(Sheet {
            id: reply.head.id.clone(),
            check_hash: &case.checks.hash,
            rubric: case.checks.rubric()?,
            assessment,
            task: join(
                messages.iter().map(|message| plain(&message["content"])),
                "\n\n",
            ),
            reply: reply.answer.completion()?.reply.trim().to_owned(),
        })
    };

    let mut sheets: Vec<Sheet> = results.in_order().into_iter().filter_map(sheet).collect();
    sheets.sort_by_cached_key(|sheet| (sheet.task.clone(), digest::id(&sheet.id)));
    sheets
}

enum Typed {
    Marks(Vec<Mark>),
    Skip,
    Quit,
}

fn ask(sheet: &Sheet) -> Result<Typed> {
    let mut marks = Vec::new();
    for (criterion, assessed) in sheet.rubric.criteria.iter().zip(&sheet.assessment.criteria) {
        let Some((_, question)) = &criterion.ask else {
            continue;
        };

        say(format_args!("\n{}: {question}", criterion.name))?;
        assessed
            .facts
            .iter()
            .try_for_each(|fact| say(format_args!("  measured: {fact}")))?;

        loop {
            output::print(|out| {
                Ok(write!(
                    out,
                    "1 to {TOP_MARK}, and a reason if you like; s skips, q quits: "
                )?)
            })?;

            let mut line = String::new();
            if std::io::stdin().read_line(&mut line)? == 0 {
                return Ok(Typed::Quit);
            }

            let (word, reason) = line
                .trim()
                .split_once(char::is_whitespace)
                .unwrap_or((line.trim(), ""));

            match (word, word.trim_end_matches([',', ':']).parse()) {
                ("q", _) => return Ok(Typed::Quit),
                ("s", _) => return Ok(Typed::Skip),
                (_, Ok(score @ 1..=TOP_MARK)) => {
                    marks.push(Mark {
                        name: criterion.name.clone(),
                        score,
                        reason: reason.trim().to_owned(),
                    });
                    break;
                }
                _ => say(format_args!("`{word}` is no mark."))?,
            }
        }
    }

    Ok(Typed::Marks(marks))
}

impl Args {
    /// Asks until the sheets or the person's patience end, and says how many were graded.
    fn grade(&self, sheets: &[Sheet], journal: &Journal) -> Result<usize> {
        let mut last_task = "";
        let mut graded = 0;
        for (sheet, number) in sheets.iter().zip(1..) {
            if sheet.task != last_task {
                say(format_args!("\n===== The task =====\n{}", sheet.task))?;
                last_task = &sheet.task;
            }

            say(format_args!(
                "\n===== Reply {number} of {} =====\n{}\n=====",
                sheets.len(),
                sheet.reply
            ))?;

            let marks = match ask(sheet)? {
                Typed::Marks(marks) => marks,
                Typed::Skip => continue,
                Typed::Quit => break,
            };

            journal.add::<CaseResults>(CaseEntry::Grading(Grading {
                id: sheet.id.clone(),
                check_hash: sheet.check_hash.to_owned(),
                by: Grader::Person,
                grader: self.name.clone(),
                marks: Ok(marks),
            }))?;

            graded += 1;
        }

        Ok(graded)
    }

    pub(super) fn run(self) -> Result<Status> {
        let setup = Setup::read(&self.run, &jobs::formats())?;
        let journal = Journal::reopen(&self.run, &jobs::formats())?;
        let has_rubric = setup
            .packs
            .iter()
            .flat_map(|pack| &pack.cases)
            .any(|case| case.checks.rubric().is_some());
        ensure!(
            has_rubric,
            "{} has no case with a rubric, so there is nothing to grade",
            self.run.display()
        );

        let sheets = journal.results(|results| sheets(&setup, results, &self.name));
        let graded = self.grade(&sheets, &journal)?;
        tell(format_args!(
            "\n{} graded, {} left",
            crate::text::count(graded, "case"),
            sheets.len() - graded
        ));

        let run = Run::new(self.run.clone(), setup, journal.take_state());
        agreements(&run, None).iter().try_for_each(say)?;
        let inputs = [Input::from(run)];
        let findings = Report::of(&inputs);
        let page = report::results(&findings, &findings.overview(&[])?);
        ReportFiles::of(&page, None).write_into_run(&self.run)?;
        Ok(Status::Done)
    }
}
