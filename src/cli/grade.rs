//! `dyno grade`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Status;
use super::output::{self, say};
use crate::digest;
use crate::folder::{Run, Setup};
use crate::pack::rubric::Rubric;
use crate::record::{Assessment, Entry, Grader, Grading, Mark, State, TOP_MARK};
use crate::report::{self, rubrics};
use crate::run::Journal;
use crate::text::{count, join, plain, tell};

#[derive(clap::Args)]
pub struct Args {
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
fn sheets<'a>(setup: &'a Setup, state: &State, name: &str) -> Vec<Sheet<'a>> {
    let cases = setup.cases();
    let fresh = state.replies.iter().filter(|(id, _)| {
        !state
            .gradings
            .get(*id)
            .is_some_and(|all| all.iter().any(|grading| grading.by == Grader::Person && grading.grader == name))
    });
    let mut sheets: Vec<Sheet> = fresh
        .filter_map(|(id, reply)| {
            let assessment = state
                .verdicts
                .get(id)?
                .verdict
                .rubric
                .clone()
                .filter(|found| found.criteria.iter().any(|own| own.by.is_some()))?;
            let (pack, case) = (setup.pack(&reply.cell.pack)?, cases.get(&(reply.cell.pack.as_str(), &*reply.case))?);
            let task = join(
                pack.messages(case, reply.cell.variant.as_deref()).iter().map(|message| plain(&message["content"])),
                "\n\n",
            );
            let reply = reply.answer.completion()?.reply.trim().to_owned();
            Some(Sheet {
                id: id.clone(),
                check_hash: &case.checks.hash,
                rubric: case.checks.rubric()?,
                assessment,
                task,
                reply,
            })
        })
        .collect();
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
        let Some((_, question)) = &criterion.ask else { continue };
        say(format_args!("\n{}: {question}", criterion.name))?;
        assessed.facts.iter().try_for_each(|fact| say(format_args!("  measured: {fact}")))?;
        loop {
            output::print(|out| Ok(write!(out, "1 to {TOP_MARK}, and a reason if you like; s skips, q quits: ")?))?;
            let mut line = String::new();
            if std::io::stdin().read_line(&mut line)? == 0 {
                return Ok(Typed::Quit);
            }
            let (word, reason) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
            match (word, word.trim_end_matches([',', ':']).parse()) {
                ("q", _) => return Ok(Typed::Quit),
                ("s", _) => return Ok(Typed::Skip),
                (_, Ok(score @ 1..=TOP_MARK)) => {
                    marks.push(Mark { name: criterion.name.clone(), score, reason: reason.trim().to_owned() });
                    break;
                }
                _ => say(format_args!("`{word}` is no mark."))?,
            }
        }
    }
    Ok(Typed::Marks(marks))
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let (setup, journal) = (Setup::read(&self.run)?, Journal::reopen(&self.run)?);
        let has_rubric = setup.packs.iter().flat_map(|pack| &pack.cases).any(|case| case.checks.rubric().is_some());
        ensure!(has_rubric, "{} has no case with a rubric, so there is nothing to grade", self.run.display());
        let (sheets, mut last_task, mut graded) = (journal.read(|state| sheets(&setup, state, &self.name)), "", 0);
        for (number, sheet) in sheets.iter().enumerate() {
            if std::mem::replace(&mut last_task, &sheet.task) != sheet.task {
                say(format_args!("\n===== The task =====\n{}", sheet.task))?;
            }
            say(format_args!("\n===== Reply {} of {} =====\n{}\n=====", number + 1, sheets.len(), sheet.reply))?;
            let marks = match ask(sheet)? {
                Typed::Marks(marks) => Ok(marks),
                Typed::Skip => continue,
                Typed::Quit => break,
            };
            let (id, check_hash) = (sheet.id.clone(), sheet.check_hash.to_owned());
            journal.append(Entry::Grading(Grading {
                id,
                check_hash,
                by: Grader::Person,
                grader: self.name.clone(),
                marks,
            }))?;
            graded += 1;
        }
        tell(format_args!("\n{} graded, {} left", count(graded, "case"), sheets.len() - graded));
        drop(sheets);
        let runs = [Run { path: self.run, setup, state: journal.take_state() }];
        super::published::Files::of(&report::results(&runs)?).write_into_run(&runs[0].path)?;
        rubrics::agreement(&runs[0], None).iter().try_for_each(say)?;
        Ok(Status::Done)
    }
}
