//! Why a candidate is out, and those reasons in words.

use super::field::Field;
use super::race::{Fault, Race, Series};
use crate::jobs::kld;
use crate::options::need::{Figure, Need};
use crate::text::{bytes, count, percent, tokens};

pub enum Reason {
    /// It misses a condition by this share.
    Misses {
        words: String,
        shortfall: f64,
    },
    /// It could not be measured, so a resumed run may come to another choice.
    Failed(String),
    /// It would have missed a rate that was measured on a busy machine.
    Contended(String),
    Behind(usize),
}

impl Reason {
    pub fn of_figure(need: &Need, value: f64, is_contended: bool) -> Reason {
        let at = match need.depth() {
            0 => String::new(),
            depth => format!(" at a depth of {}", tokens(depth)),
        };
        let figure = match need.figure {
            Figure::Prompt => format!("it reads {value:.1} tokens a second{at}"),
            Figure::Generation => format!("it writes {value:.1} tokens a second{at}"),
            Figure::Divergence => format!("its KLD is {}", kld::figure(value)),
            _ => format!("it takes {}{at}", bytes(value as u64)),
        };

        let words = format!("{figure}, which misses {}", need.text);
        match is_contended && need.is_floor() {
            true => Reason::Contended(format!("{words}, though the machine was busy")),
            false => Reason::Misses {
                words,
                shortfall: (value / need.bar - 1.0).abs(),
            },
        }
    }

    /// `cases` says what the scores are of.
    pub fn of_score(scores: &Series, cases: &str, need: &Need) -> Reason {
        Reason::Misses {
            words: format!(
                "it scores {} on {cases}, which misses {}",
                percent(scores.mean()),
                need.text
            ),
            shortfall: 1.0 - scores.mean() / need.bar,
        }
    }

    /// `needs` has one for each of the race's bars.
    pub fn of_fault(race: &Race, runner: usize, fault: Fault, needs: &[&Need]) -> Reason {
        match fault {
            Fault::Behind(rival) => Reason::Behind(rival),
            Fault::UnderBar(bar) => {
                let scores = race.scores_on(runner, &[race.bars[bar].pack]);
                Reason::of_score(&scores, &cases_of(&scores), needs[bar])
            }
        }
    }

    /// More than a twentieth of its cases have no score.
    pub fn of_errors(field: &Field, runner: usize) -> Option<Reason> {
        let candidate = &field.candidates[runner];
        let scores = || candidate.scores.iter().chain(&candidate.held_out);
        let unscored = scores().filter(|score| score.is_none()).count();
        let first = candidate.replies.iter().find(|own| own.score.is_none())?;

        (20 * unscored > scores().count()).then(|| {
            let why = first.reason().unwrap_or("it awaits a grader; give --judge");
            Reason::Failed(format!(
                "it has no score on {}: {why}",
                count(unscored, "case")
            ))
        })
    }
}

pub fn cases_of(series: &Series) -> String {
    let cases = count(series.values.len(), "case");
    if series.is_whole() {
        cases
    } else {
        format!("the first {cases}")
    }
}

pub fn points(share: f64) -> String {
    match format!("{:.1}", 100.0 * share).trim_end_matches(".0") {
        "1" => "1 point".to_owned(),
        number => format!("{number} points"),
    }
}
