//! The cells of a pack's matrix: wordings by constraint by effort, with identical ones run once.

use std::sync::Arc;

use anyhow::Result;

use super::Subject;
use crate::dialogue::calls::Form;
use crate::generate::{Generator, Level};
use crate::pack::{Pack, Selection};
use crate::record::{Cell, Help, Job};
use crate::{digest, text};

pub struct Column {
    pub cell: Arc<Cell>,
    pub level: Level,
    pub order: u32,
    /// How it calls tools, where they are offered.
    pub form: Option<Form>,
}

/// One hash for all that a cell would send. An error is the template's refusal of the level itself.
fn fingerprint(
    generator: &dyn Generator,
    level: &Level,
    pack: &Pack,
    selection: &Selection,
    variant: Option<&str>,
) -> Result<String> {
    selection.cases(pack).try_fold(String::new(), |sofar, (case, _)| {
        let messages = pack.messages(case, variant);
        match generator.fingerprint(level, &messages) {
            Err(error) if generator.fingerprint(&Level::default(), &messages).is_ok() => Err(error),
            own => Ok(digest::id(&(sofar, own.map_err(|_| messages)))),
        }
    })
}

/// The cells in the journal that stand for several levels or wordings.
fn joined_cells(subject: &Subject, pack: &Pack) -> Vec<Arc<Cell>> {
    let mut cells = Vec::new();
    subject.journal.read(|state| {
        for reply in state.replies.values().filter(|reply| reply.head.order.starts_with(&subject.place)) {
            if reply.cell.pack == pack.name && !reply.cell.same_as.is_empty() && !cells.contains(&reply.cell) {
                cells.push(reply.cell.clone());
            }
        }
    });
    cells
}

/// Levels that began as one cell stay one, even if this dyno can tell them apart, or their rows would be made twice.
fn ran_as_one(journalled: &[Arc<Cell>], cell: &Cell, alias: &str) -> bool {
    let is_this = |old: &&Arc<Cell>| old.effort == cell.effort && old.variant == cell.variant;
    journalled.iter().filter(is_this).any(|old| old.same_as.iter().any(|same| same == alias))
}

pub(super) fn columns(
    subject: &Subject,
    generator: &dyn Generator,
    pack: &Pack,
    selection: &Selection,
) -> Result<Vec<Column>> {
    let labels: Vec<Option<&str>> = if selection.effort.is_empty() {
        vec![None]
    } else {
        selection.effort.iter().map(|label| Some(label.as_str())).collect()
    };
    let (variants, constraints) = (
        selection.variants(pack),
        if selection.constrain.is_empty() { &[false] } else { selection.constrain.as_slice() },
    );
    let journalled = joined_cells(subject, pack);
    let mut columns: Vec<(String, Cell, Level)> = Vec::new();
    for (&variant, &constrained) in
        variants.iter().flat_map(|variant| constraints.iter().map(move |constrained| (variant, constrained)))
    {
        for &label in &labels {
            let level = generator.level(label)?;
            let print = match label.is_some() || variants.len() > 1 {
                true => fingerprint(generator, &level, pack, selection, variant),
                false => Ok(String::new()),
            };
            let print = match print {
                Ok(print) => print,
                Err(error) => {
                    subject.fail(
                        Some(&pack.name),
                        format!("effort `{}` is unsupported: {error:#}", label.unwrap_or_default()),
                    )?;
                    continue;
                }
            };
            let alias = |cell: &Cell| {
                text::join([variant.filter(|_| cell.variant.as_deref() != variant), label].into_iter().flatten(), " ")
            };
            let is_same = |other: &String, cell: &Cell| {
                cell.constrained == constrained && (*other == print || ran_as_one(&journalled, cell, &alias(cell)))
            };
            match columns.iter_mut().find(|(other, cell, _)| is_same(other, cell)) {
                Some((_, cell, _)) => cell.same_as.push(alias(cell)),
                None => {
                    let (effort, variant) = (level.label.clone(), variant.map(str::to_owned));
                    columns.push((
                        print,
                        Cell {
                            pack: pack.name.clone(),
                            effort,
                            same_as: Vec::new(),
                            variant,
                            constrained,
                            reference: None,
                        },
                        level,
                    ));
                }
            }
        }
    }
    for (_, cell, _) in columns.iter().filter(|(_, cell, _)| !cell.same_as.is_empty()) {
        let first = cell.effort.as_ref().or(cell.variant.as_ref()).map_or("", String::as_str);
        subject.note(format!(
            "{first} and {} give identical prompts and settings on {}, so they ran once, as one cell",
            cell.same_as.join(", "),
            pack.name
        ))?;
    }
    let has_library = subject.prepared.libraries.contains_key(&pack.name);
    if !has_library && !subject.prepared.libraries.is_empty() {
        subject.note(format!("{} has no reference material, so it ran with none", pack.name))?;
    }
    let helps = if has_library { selection.reference.as_slice() } else { &[Help::None] };
    let mut all = Vec::new();
    for (&help, (_, cell, level)) in helps.iter().flat_map(|help| columns.iter().map(move |column| (help, column))) {
        let form = match (matches!(help, Help::Tools | Help::Forced), cell.constrained) {
            (false, _) => Ok(None),
            (true, true) => Err(anyhow::anyhow!("a reply under --constrain cannot call a tool")),
            (true, false) => Form::of(generator, level).map(Some),
        };
        match form {
            Ok(form) => {
                let cell = Arc::new(Cell { reference: Some(help).filter(|help| *help != Help::None), ..cell.clone() });
                all.push(Column { cell, level: level.clone(), order: all.len() as u32, form });
            }
            Err(error) => subject.fail(Some(&pack.name), format!("reference `{help}` is unsupported: {error:#}"))?,
        }
    }
    Ok(all)
}

pub(super) fn announce_rejections(subject: &Subject) -> Result<()> {
    let selection: Selection = subject.setup.options(Job::Case)?;
    // A model that cannot be opened at all is dealt with in its turn.
    let Some(generator) =
        (!selection.effort.is_empty() || !selection.reference.is_empty()).then(|| subject.generator().ok()).flatten()
    else {
        return Ok(());
    };
    let known = subject.journal.read(|state| state.failures.len());
    subject.setup.packs.iter().try_for_each(|pack| columns(subject, generator.as_ref(), pack, &selection).map(drop))?;
    subject.journal.read(|state| {
        state.failures[known..]
            .iter()
            .for_each(|failure| text::warn(format_args!("{}: {}", subject.name(), failure.reason)))
    });
    Ok(())
}
