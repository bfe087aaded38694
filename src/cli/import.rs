//! `dyno pack import`.

use std::path::PathBuf;

use anyhow::Result;

use super::output::say;
use crate::check::Unfairness;
use crate::pack::import::{self, Changes, Choices, Imported, Request};
use crate::pack::{Case, Pack};
use crate::text::{count, excerpt, join, plain, quoted_for_shell, tell, warn};

const MOST_NAMED: usize = 10;
const MOST_LINES: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// CSV, TSV, xlsx, JSON, JSON Lines or Parquet, which may be packed with gzip, or hf:datasets/OWNER/REPO/PATH
    file: String,
    /// The pack's folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    choices: Choices,
    /// Add and change cases in an existing pack, and keep your edits
    #[arg(long)]
    update: bool,
    /// The table's encoding, such as windows-1252 or gbk [default: UTF-8, or what a byte order mark says]
    #[arg(long, value_name = "LABEL", value_parser = crate::input::encoding_named)]
    encoding: Option<&'static encoding_rs::Encoding>,
}

/// A long text loses its middle.
fn set_off(text: &str) -> String {
    let mut lines = Vec::from_iter(text.lines().map(|line| match line.char_indices().nth(600) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }));
    if lines.len() > MOST_LINES {
        let middle = MOST_LINES / 2..lines.len() - MOST_LINES / 2;
        let note = format!("… {} more …", count(middle.len(), "line"));
        lines.splice(middle, [note]);
    }

    join(
        lines
            .iter()
            .map(|line| format!("    {line}").trim_end().to_owned()),
        "\n",
    )
}

fn show_case(pack: &Pack, case: &Case) -> Result<()> {
    say(format_args!(
        "\nThe first case, {}, as the model will see it:",
        case.id
    ))?;
    for message in pack.messages(case, pack.variant_names().next()) {
        say(format_args!(
            "  {}:\n{}",
            plain(&message["role"]),
            set_off(&plain(&message["content"]))
        ))?;
    }

    if let Some(tools) = &case.tools {
        say(format_args!(
            "  tools:\n{}",
            set_off(&join(crate::pack::tools::names(tools), ", "))
        ))?;
    }
    for reference in case.checks.reference.iter().flatten() {
        say(format_args!("  a right reply:\n{}", set_off(reference)))?;
    }
    Ok(())
}

fn some_of(names: &[String]) -> String {
    let more = if names.len() > MOST_NAMED {
        ", …"
    } else {
        ""
    };
    format!("{}{more}", join(names.iter().take(MOST_NAMED), ", "))
}

fn show_changes(changes: &Changes) -> Result<()> {
    let groups = [
        ("Added", &changes.added),
        ("Changed", &changes.changed),
        (
            "Kept as you edited them, though the table differs",
            &changes.kept,
        ),
        ("Kept, though the table no longer has them", &changes.gone),
    ];

    say("")?;
    if groups.iter().all(|(_, names)| names.is_empty()) {
        return say("No case has changed.");
    }
    for (what, names) in groups.into_iter().filter(|(_, names)| !names.is_empty()) {
        say(format_args!("{what}: {} ({})", names.len(), some_of(names)))?;
    }
    Ok(())
}

fn show_columns(imported: &Imported) -> Result<()> {
    let roles = imported
        .columns
        .roles
        .iter()
        .map(|(role, titles)| format!("{role} from {}", titles.join(", ")));
    say(format_args!(
        "\nA reply passes if {}.",
        imported
            .meaning
            .replacen("the reply's", "its", 1)
            .replacen("the reply", "it", 1)
    ))?;
    say(format_args!("Columns: {}.", join(roles, "; ")))?;

    match imported.columns.left_out.as_slice() {
        [] => say("No column is left out."),
        titles => say(format_args!(
            "Left out: {}.",
            join(titles.iter().map(|title| excerpt(title, 60)), ", ")
        )),
    }
}

fn show_method(imported: &Imported) -> Result<()> {
    if let Some(recipe) = &imported.recipe {
        say(format_args!(
            "It is read as {}, and frozen; PACK.md has the method. For a table of your own, give --recipe none.",
            recipe.title
        ))?;
    }
    if imported.skipped_rows > 0 {
        say(format_args!(
            "The recipe leaves out {}.",
            count(imported.skipped_rows, "row")
        ))?;
    }
    if imported.held_out > 0 {
        say(format_args!(
            "The examples are the table's last {}, which it does not ask.",
            count(imported.held_out, "row")
        ))?;
    }
    Ok(())
}

impl Args {
    pub(super) fn run(self, offline: bool) -> Result<()> {
        let imported = import::import(Request {
            table: &self.file,
            out: &self.out,
            choices: self.choices,
            encoding: self.encoding,
            is_update: self.update,
            locate: &|name| crate::model::data_file(name, offline),
        })?;
        let pack = &imported.pack;

        say(format_args!(
            "{}: {}, checked with {}",
            self.out.display(),
            count(pack.cases.len(), "case"),
            join(
                imported.kinds.iter().map(|kind| format!("`{kind}`")),
                " and "
            )
        ))?;
        show_method(&imported)?;
        show_case(pack, pack.case(&imported.first).unwrap_or(&pack.cases[0]))?;
        show_columns(&imported)?;
        imported.changes.iter().try_for_each(show_changes)?;

        let unfair = pack.unfair_cases();
        if let Some((case, Unfairness::Certain(reason) | Unfairness::Likely(reason))) =
            unfair.first()
        {
            warn(format_args!(
                "{} may be unfair, as `dyno pack check` shows in full. In {}, {reason}",
                count(unfair.len(), "case"),
                case.id
            ));
        }

        let judge = if imported.kinds.iter().any(|kind| kind == "judge") {
            " --judge MODEL"
        } else {
            ""
        };
        let is_continued = |case: &Case| {
            case.checks
                .choice()
                .is_some_and(|choice| choice.stem.is_some())
        };
        let likelihood = if pack.cases.iter().all(is_continued) {
            " --likelihood"
        } else {
            ""
        };
        let folder = quoted_for_shell(&self.out.to_string_lossy());
        tell(format_args!(
            "\nNext: dyno run {folder} -m MODEL{judge}{likelihood}"
        ));
        Ok(())
    }
}
