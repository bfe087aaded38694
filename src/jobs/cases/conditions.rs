//! The conditions under which a pack is asked: wordings by constraint by effort by reference material.
//!
//! Those that would send the very same requests run once.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::references::References;
use super::results::CaseResults;
use super::selection::Selection;
use crate::generate::tools::Form;
use crate::generate::{Generator, Level};
use crate::options::PromptOptions;
use crate::pack::Pack;
use crate::record::{Condition, Help};
use crate::run::Subject;
use crate::{digest, text};

/// A condition, with what it means for one model.
pub struct Asking {
    pub condition: Arc<Condition>,
    pub level: Level,
    /// Its place among the pack's conditions.
    pub number: u32,
    /// How it calls tools, where they are offered.
    pub form: Option<Form>,
}

/// A condition with no reference material yet.
struct Wording {
    condition: Condition,
    level: Level,
    fingerprint: String,
}

pub struct Planner<'a> {
    pub subject: &'a Subject<'a>,
    pub generator: &'a dyn Generator,
    pub selection: &'a Selection,
    pub references: &'a References,
    pub pack: &'a Pack,
}

impl Planner<'_> {
    /// What the model cannot do is recorded as a failure, and left out.
    pub fn askings(&self) -> Result<Vec<Asking>> {
        let wordings = self.wordings()?;
        self.announce_joins(&wordings)?;

        let mut askings = Vec::new();
        for help in self.helps()? {
            for wording in &wordings {
                let form = match self.form(help, wording) {
                    Ok(form) => form,
                    Err(error) => {
                        self.refuse(format!("reference `{help}` is unsupported: {error:#}"))?;
                        continue;
                    }
                };

                let reference = Some(help).filter(|help| *help != Help::None);
                let condition = Arc::new(Condition {
                    reference,
                    ..wording.condition.clone()
                });
                askings.push(Asking {
                    condition,
                    level: wording.level.clone(),
                    number: askings.len() as u32,
                    form,
                });
            }
        }

        Ok(askings)
    }

    fn refuse(&self, reason: String) -> Result<()> {
        self.subject.fail(Some(&self.pack.name), reason)
    }

    fn helps(&self) -> Result<Vec<Help>> {
        let libraries = &self.references.libraries;
        if libraries.contains_key(&self.pack.name) {
            return Ok(self.selection.helps.clone());
        }

        if !libraries.is_empty() {
            self.subject.note(format!(
                "{} has no reference material, so it ran with none",
                self.pack.name
            ))?;
        }

        Ok(vec![Help::None])
    }

    fn form(&self, help: Help, wording: &Wording) -> Result<Option<Form>> {
        match help {
            Help::None | Help::Prepend => Ok(None),
            _ if wording.condition.constrained => {
                Err(anyhow!("a reply under --constrain cannot call a tool"))
            }
            _ if self
                .selection
                .cases(self.pack)
                .any(|own| own.case.tools.is_some()) =>
            {
                Err(anyhow!("its cases have tools of their own"))
            }
            Help::Tools | Help::Forced => self.generator.call_form(&wording.level).map(Some),
        }
    }

    /// One hash for all that a wording would send. An error is the template's refusal of the level itself.
    fn fingerprint(&self, level: &Level, variant: Option<&str>) -> Result<String> {
        let mut hash = String::new();
        for chosen in self.selection.cases(self.pack) {
            let messages = self.pack.messages(chosen.case, variant);
            hash = match self.generator.fingerprint(level, &messages) {
                Err(error)
                    if self
                        .generator
                        .fingerprint(&Level::default(), &messages)
                        .is_ok() =>
                {
                    return Err(error);
                }
                own => digest::id(&(hash, own.map_err(|_| messages))),
            };
        }

        Ok(hash)
    }

    /// The conditions in the journal that stand for several levels or variants.
    fn journalled_joins(&self) -> Vec<Arc<Condition>> {
        let mut joins = Vec::new();
        self.subject.run.journal.results(|results: &CaseResults| {
            for reply in results
                .replies
                .values()
                .filter(|reply| reply.head.order.subject == self.subject.position)
            {
                let condition = &reply.condition;
                if condition.pack == self.pack.name
                    && !condition.same_as.is_empty()
                    && !joins.contains(condition)
                {
                    joins.push(condition.clone());
                }
            }
        });

        joins
    }

    fn wordings(&self) -> Result<Vec<Wording>> {
        let options: PromptOptions = self.subject.options();
        let efforts = options.efforts();
        let labels = if efforts.is_empty() {
            vec![None]
        } else {
            efforts.into_iter().map(Some).collect()
        };

        let variants = self.selection.variants(self.pack);
        let journalled = self.journalled_joins();

        let mut wordings = Vec::new();
        for &variant in &variants {
            for &constrained in &self.selection.constraints {
                for &label in &labels {
                    let level = self.generator.level(label)?;
                    let may_repeat = label.is_some() || variants.len() > 1;
                    let fingerprint = if may_repeat {
                        self.fingerprint(&level, variant)
                    } else {
                        Ok(String::new())
                    };

                    let condition = Condition {
                        pack: self.pack.name.clone(),
                        effort: level.label.clone(),
                        variant: variant.map(str::to_owned),
                        constrained,
                        ..Condition::default()
                    };

                    match fingerprint {
                        Ok(fingerprint) => add(
                            &mut wordings,
                            Wording {
                                condition,
                                level,
                                fingerprint,
                            },
                            &journalled,
                        ),
                        Err(error) => self.refuse(format!(
                            "effort `{}` is unsupported: {error:#}",
                            label.unwrap_or_default()
                        ))?,
                    }
                }
            }
        }

        Ok(wordings)
    }

    fn announce_joins(&self, wordings: &[Wording]) -> Result<()> {
        for Wording { condition, .. } in wordings
            .iter()
            .filter(|own| !own.condition.same_as.is_empty())
        {
            let first = condition
                .effort
                .as_ref()
                .or(condition.variant.as_ref())
                .map_or("", String::as_str);
            self.subject.note(format!(
                "{first} and {} give identical prompts and settings on {}, so they ran once, as one cell",
                condition.same_as.join(", "),
                self.pack.name
            ))?;
        }

        Ok(())
    }
}

/// The name under which `later` stands in the `same_as` of `earlier`.
fn alias(later: &Condition, earlier: &Condition) -> String {
    let variant = later
        .variant
        .iter()
        .filter(|_| later.variant != earlier.variant);
    text::join(variant.chain(&later.effort), " ")
}

/// Adds a wording, or joins it to an earlier one that sends the same. Those that the journal has as one stay one,
/// even if this dyno can tell them apart, or their rows would be made twice.
fn add(wordings: &mut Vec<Wording>, new: Wording, journalled: &[Arc<Condition>]) {
    let ran_as_one = |earlier: &Condition| {
        let mut joins = journalled
            .iter()
            .filter(|old| old.effort == earlier.effort && old.variant == earlier.variant);
        joins.any(|old| old.same_as.contains(&alias(&new.condition, earlier)))
    };
    let is_same = |earlier: &Wording| {
        earlier.condition.constrained == new.condition.constrained
            && (earlier.fingerprint == new.fingerprint || ran_as_one(&earlier.condition))
    };

    match wordings.iter_mut().find(|earlier| is_same(earlier)) {
        Some(Wording { condition, .. }) => condition.same_as.push(alias(&new.condition, condition)),
        None => wordings.push(new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn condition(effort: &str) -> Condition {
        Condition {
            effort: Some(effort.to_owned()),
            ..Condition::default()
        }
    }

    /// Of the levels off, low and high, with these fingerprints.
    fn joined(fingerprints: [&str; 3], journalled: &[Arc<Condition>]) -> Vec<String> {
        let mut wordings = Vec::new();
        for (effort, fingerprint) in ["off", "low", "high"].into_iter().zip(fingerprints) {
            let new = Wording {
                condition: condition(effort),
                level: Level::default(),
                fingerprint: fingerprint.into(),
            };
            add(&mut wordings, new, journalled);
        }

        wordings
            .iter()
            .map(|own| {
                text::join(
                    own.condition.effort.iter().chain(&own.condition.same_as),
                    "=",
                )
            })
            .collect()
    }

    #[test]
    fn levels_that_send_the_same_run_once() {
        assert_eq!(joined(["a", "b", "b"], &[]), ["off", "low=high"]);
        assert_eq!(joined(["a", "b", "c"], &[]), ["off", "low", "high"]);
    }

    #[test]
    fn levels_that_began_as_one_stay_one() {
        let journalled = Condition {
            same_as: vec!["high".to_owned()],
            ..condition("off")
        };
        assert_eq!(
            joined(["a", "b", "c"], &[Arc::new(journalled)]),
            ["off=high", "low"]
        );
    }
}
