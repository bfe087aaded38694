//! The answer of a run that chooses: what to use, why, how sure that is, and why not the others.

use anyhow::Result;
use serde::Serialize;

use super::aim::Aim;
use super::assessment::Assessment;
use super::course::Course;
use super::field::Field;
use super::race::{RISK, Race, Series};
use super::reasons::{Reason, cases_of, points};
use super::server::ServerCommand;
use super::timed::{Timed, seconds_an_answer};
use crate::folder::Run;
use crate::jobs::cases::CaseResults;
use crate::jobs::{kld, needle};
use crate::options::need::Figure;
use crate::options::{Preference, SettingValues};
use crate::stats::{self, Estimate};
use crate::text::{self, bytes, join, percent};
use crate::{page, privacy};

#[derive(Serialize)]
pub struct Named {
    /// As the user named it.
    pub model: String,
    /// Those that the plan varies.
    pub settings: SettingValues,
    /// With those settings, as reports name it.
    pub name: String,
    /// With those settings, as the user named it.
    #[serde(skip)]
    pub label: String,
}

#[derive(Serialize)]
pub struct Dropped {
    #[serde(flatten)]
    pub candidate: Named,
    pub reason: String,
}

pub struct Decision {
    pub choice: Option<Named>,
    pub is_settled: bool,
    pub why: String,
    /// What was measured of it.
    pub figures: Vec<String>,
    pub how_sure: String,
    pub ties: Vec<Named>,
    pub dropped: Vec<Dropped>,
    /// Where nothing qualifies, its index in `dropped`.
    pub nearest_miss: Option<usize>,
    pub command: Option<ServerCommand>,
    pub wants_llama_swap: bool,
    pub replies: usize,
    pub reused_replies: usize,
    pub replies_if_exhaustive: usize,
}

fn estimate(scores: &Series) -> Option<Estimate> {
    match scores.is_whole() {
        true => {
            (!scores.values.is_empty()).then(|| stats::wilson(scores.mean(), scores.values.len()))
        }
        false => stats::sequential::rate(&scores.values),
    }
}

fn seconds(time: f64) -> String {
    format!("{time:.0$} s", if time < 1.0 { 3 } else { 1 })
}

struct Teller<'a> {
    run: &'a Run,
    field: &'a Field<'a>,
    aim: &'a Aim,
    race: Race<'a>,
    found: Assessment,
}

impl Teller<'_> {
    fn named(&self, runner: usize) -> Named {
        let candidate = &self.field.candidates[runner];
        let label = &candidate.model.label;

        let mut settings = candidate.combination.axes.clone();
        if let Some(own) = candidate
            .conditions
            .first()
            .filter(|_| !candidate.way.is_empty())
        {
            settings.extend(&SettingValues::of(own));
            settings.retain(|name, value| {
                !["pack", "same_as"].contains(&name) && !value.is_null() && *value != false
            });
        }
        Named {
            model: label.clone(),
            settings,
            name: candidate.named(&self.run.name(label)),
            label: candidate.named(label),
        }
    }

    fn why(&self, favourite: usize) -> String {
        let margin = points(self.race.margin);
        let mut qualities = Vec::new();
        if !self.aim.needs.is_empty() {
            qualities.push(format!(
                "meets {}",
                join(self.aim.needs.iter().map(|need| &need.text), ", ")
            ));
        }
        if self.aim.preference != Preference::Quality && !self.aim.compared.is_empty() {
            qualities.push(format!("is within {margin} of the best score"));
        }

        let best = match self.aim.preference {
            Preference::Quality if self.found.ties.is_empty() => "It has the best score",
            Preference::Quality => "It ties for the best score",
            Preference::Speed => "It is the fastest",
            Preference::Size => "It is the smallest",
        };
        let mut why = match (qualities.is_empty(), self.aim.preference) {
            (true, _) => format!("{best}."),
            (false, Preference::Quality) => format!("{best}, and {}.", qualities.join(" and ")),
            (false, _) => format!("{best} that {}.", qualities.join(" and ")),
        };

        let divergence = self.field.divergence(&self.field.candidates[favourite]);
        let base = self
            .field
            .setup
            .base(self.field.state)
            .filter(|_| self.found.went_by_divergence);
        if let Some((divergence, base)) = divergence.zip(base) {
            why += &format!(
                " Among the tied quantizations it is the closest to {}, with a KLD of {}.",
                self.run.name(&base.label),
                kld::figure(divergence)
            );
        }
        why
    }

    fn scores(&self, runner: usize) -> Vec<String> {
        let held_out = &self.field.candidates[runner].held_out;
        let tests = Race {
            stages: &self.field.course.held_out,
            scores: vec![held_out],
            ..self.race
        };

        let of_pack = |(number, pack): (usize, &&crate::pack::Pack)| {
            let scores = self.race.scores_on(runner, &[number]);
            let stop = if scores.is_whole() {
                ""
            } else {
                ", stopped early"
            };
            let on_tests = estimate(&tests.scores_on(0, &[number]));
            let on_tests =
                on_tests.map(|own| format!(", and {} on its test split", page::Field::rate(own)));

            let score = page::Field::rate(estimate(&scores)?);
            Some(format!(
                "{}: {score} on {}{stop}{}",
                pack.name,
                cases_of(&scores),
                on_tests.unwrap_or_default()
            ))
        };
        self.field
            .course
            .packs
            .iter()
            .enumerate()
            .filter_map(of_pack)
            .collect()
    }

    fn figures(&self, runner: usize) -> Vec<String> {
        let candidate = &self.field.candidates[runner];
        let mut figures = self.scores(runner);

        let cut_off = candidate
            .completions()
            .filter(|done| done.is_cut_off())
            .count();
        if 20 * cut_off > candidate.replies.len() {
            figures.push(format!(
                "cut off: {} of its replies",
                percent(cut_off as f64 / candidate.replies.len() as f64)
            ));
        }

        let mut speed = Vec::from_iter(
            seconds_an_answer(self.field, candidate)
                .map(|time| format!("{} an answer", seconds(time))),
        );
        if let Some(timed) = Timed::of(self.field, candidate) {
            let depth = timed.depth();
            let at = if depth > 0 {
                format!(" at a depth of {}", text::tokens(depth))
            } else {
                String::new()
            };
            speed.extend(
                timed
                    .figure(&Figure::Generation, depth)
                    .map(|rate| format!("{rate:.1} tokens a second{at}")),
            );
            speed.extend(
                timed
                    .speedup
                    .map(|times| format!("with {times:.2} times the rate from drafting")),
            );
            speed.extend(timed.is_contended().then(|| "on a busy machine".to_owned()));
        }
        figures.extend((!speed.is_empty()).then(|| format!("speed: {}", speed.join(", "))));

        figures.extend(
            candidate
                .size_bytes()
                .map(|size| format!("size: {}", bytes(size))),
        );
        let reach = needle::reach(
            self.field.setup,
            self.field.state,
            candidate.position(&needle::FORMAT),
        );
        figures
            .extend(reach.map(|(held, _)| format!("context: it finds needles in {held} tokens")));
        figures
    }

    fn how_sure(&self, favourite: usize) -> String {
        let raced = self
            .found
            .runners
            .iter()
            .map(|&runner| self.field.candidates[runner].scores.len());
        let mut sentences = vec![match raced.min() == Some(self.field.course.stages.len()) {
            true => "All the cases were asked.".to_owned(),
            false if self.aim.compared.is_empty() => {
                format!(
                    "The chance that the cases left out would change this is under {}.",
                    percent(RISK)
                )
            }
            false => format!(
                "The chance that the cases left out would change this by more than {} is under {}.",
                points(self.race.margin),
                percent(RISK)
            ),
        }];

        for bar in &self.aim.bars {
            let low =
                estimate(&self.race.scores_on(favourite, &[bar.pack])).map_or(0.0, |own| own.low);
            if low < bar.least {
                let pack = &self.field.course.packs[bar.pack].name;
                sentences.push(format!(
                    "On new cases like those of {pack}, it may score as little as {}.",
                    percent(low)
                ));
            }
        }
        sentences.join(" ")
    }

    fn behind(&self, runner: usize, rival: usize) -> String {
        let lead = self.race.lead(rival, runner);
        format!(
            "it is {} behind {} on {}",
            points(lead.mean()),
            self.named(rival).name,
            cases_of(&lead)
        )
    }

    /// For one that is not out, and is not as good as the favourite.
    fn second_best(&self, runner: usize, favourite: usize) -> String {
        let [own, best] = [runner, favourite].map(|who| &self.field.candidates[who]);
        let times = seconds_an_answer(self.field, own).zip(seconds_an_answer(self.field, best));
        let sizes = own.size_bytes().zip(best.size_bytes());

        match (self.aim.preference, times, sizes) {
            (Preference::Speed, Some((own, best)), _) if own > best => {
                format!("it is slower, at {} an answer", seconds(own))
            }
            (Preference::Size, _, Some((own, best))) if own > best => {
                format!("it is larger, at {}", bytes(own))
            }
            _ if self.race.lead(favourite, runner).mean() > 0.0 => self.behind(runner, favourite),
            _ => format!("it is no better, with {}", self.scores(runner).join("; ")),
        }
    }

    fn reason(&self, runner: usize) -> String {
        match (self.found.out.get(&runner), self.found.favourite) {
            (Some(Reason::Misses { words, .. } | Reason::Contended(words)), _) => words.clone(),
            (Some(Reason::Failed(words)), _) => privacy::anonymous(words),
            (Some(&Reason::Behind(rival)), _) => self.behind(runner, rival),
            (None, Some(favourite)) if self.found.runners.contains(&runner) => {
                self.second_best(runner, favourite)
            }
            (None, _) => "the run ended before it was measured".to_owned(),
        }
    }

    /// What a later run could still change, if anything.
    fn doubt(&self, has_steps: bool) -> Option<String> {
        let has = |is_meant: fn(&Reason) -> bool| self.found.out.values().any(is_meant);
        let has_errors = self
            .found
            .favourite
            .is_some_and(|own| self.field.candidates[own].scores.contains(&None));

        if has_steps {
            Some("The run ended before the answer was known. Resume it to go on.".to_owned())
        } else if has_errors || has(|reason| matches!(reason, Reason::Failed(_))) {
            Some("Some of the work ended in errors. Resume the run to try it again.".to_owned())
        } else {
            has(|reason| matches!(reason, Reason::Contended(_))).then(|| {
                "A candidate may have been too slow only because the machine was busy.".to_owned()
            })
        }
    }

    fn decision(&self, has_steps: bool) -> Decision {
        let Assessment {
            favourite,
            ties,
            out,
            ..
        } = &self.found;
        let others = (0..self.field.candidates.len())
            .filter(|runner| Some(*runner) != *favourite && !ties.contains(runner));
        let others = Vec::from_iter(others);

        let shortfall = |(index, runner): (usize, &usize)| match out.get(runner)? {
            Reason::Misses { shortfall, .. } => Some((*shortfall, index)),
            _ => None,
        };
        let nearest = others
            .iter()
            .enumerate()
            .filter_map(shortfall)
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let doubt = self.doubt(has_steps);
        let replies = &self.field.state.results::<CaseResults>().replies;

        Decision {
            choice: favourite.map(|runner| self.named(runner)),
            is_settled: doubt.is_none(),
            why: favourite.map(|runner| self.why(runner)).unwrap_or_default(),
            figures: favourite
                .map(|runner| self.figures(runner))
                .unwrap_or_default(),
            how_sure: doubt
                .or(favourite.map(|runner| self.how_sure(runner)))
                .unwrap_or_default(),
            ties: ties.iter().map(|&runner| self.named(runner)).collect(),
            dropped: Vec::from_iter(others.iter().map(|&runner| Dropped {
                candidate: self.named(runner),
                reason: self.reason(runner),
            })),
            nearest_miss: nearest
                .filter(|_| favourite.is_none())
                .map(|(_, index)| index),
            command: favourite.and_then(|own| {
                ServerCommand::of(self.field, &self.field.candidates[own], &self.aim.needs)
            }),
            replies: replies.len(),
            reused_replies: replies.values().filter(|reply| reply.head.reused).count(),
            wants_llama_swap: self
                .run
                .setup
                .plan
                .choose
                .as_ref()
                .is_some_and(|own| own.llama_swap),
            replies_if_exhaustive: self.field.exhaustive_replies(),
        }
    }
}

impl Decision {
    /// None for a run that makes no choice.
    pub fn of(run: &Run) -> Result<Option<Decision>> {
        if run.setup.plan.choose.is_none() || run.setup.manifest.replies_from.is_some() {
            return Ok(None);
        }

        let course = Course::of(&run.setup);
        let field = Field::of(&run.setup, &run.state, &course)?;
        let aim = Aim::of(&field);
        let has_steps = !Assessment::of(&field, &aim, false).steps.is_empty();

        let teller = Teller {
            run,
            field: &field,
            aim: &aim,
            race: field.race(&aim.bars, &aim.compared, has_steps),
            found: Assessment::of(&field, &aim, has_steps),
        };
        Ok(Some(teller.decision(has_steps)))
    }

    pub fn cost(&self) -> String {
        let reused = match self.reused_replies {
            0 => String::new(),
            reused => format!(", {reused} of them from an earlier run"),
        };
        format!(
            "This took {} of the {} replies of an exhaustive run{reused}.",
            self.replies, self.replies_if_exhaustive
        )
    }
}
