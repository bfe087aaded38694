//! Which lines of the table of models meet `--need`, and how to measure what is lacking.

use indexmap::IndexSet;
use serde::Serialize;

use super::models::{Line, Models};
use crate::jobs::kld::Divergence;
use crate::jobs::speed::{Doubt, Timing};
use crate::options::need::{Figure, Need};
use crate::record::Test;
use crate::text;

#[derive(Serialize)]
pub struct Choice {
    /// The conditions as they were written.
    pub asked: Vec<String>,
    /// The depth that a condition on context gives those on speed and memory.
    pub implied_depth: Option<u32>,
    pub qualified: Vec<Qualified>,
    /// The name of the smallest of those, where a condition is on divergence.
    pub smallest: Option<String>,
    /// The lines that a contended speed leaves open.
    pub undecided: Vec<String>,
    pub unmeasured: Vec<Unmeasured>,
}

/// A line that meets every condition.
#[derive(Serialize)]
pub struct Qualified {
    pub name: String,
    pub size: Option<u64>,
    pub caveats: IndexSet<Caveat>,
}

/// What makes a figure less than its name suggests.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Caveat {
    UnusualTest(Test),
    Doubted {
        doubt: Doubt,
        figure: &'static str,
    },
    UnconfirmedSweep,
    /// Its mean is within the bar, and its interval is not.
    DivergenceNearTheBar,
    PartOfPack {
        pack: String,
        extent: String,
    },
    CutOff {
        pack: String,
        share: String,
    },
}

/// A line that misses no condition, but lacks some figures.
#[derive(Serialize)]
pub struct Unmeasured {
    pub name: String,
    pub figures: Vec<String>,
    /// Those that would measure them.
    pub commands: IndexSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Met,
    Missed,
    Unmeasured,
    Undecided,
}

fn timing<'a>(line: &Line<'a>, need: &Need) -> Option<&'a Timing> {
    match need.figure {
        Figure::Prompt => line.at(need.depth()).prompt,
        Figure::Generation => line.at(need.depth()).generation,
        _ => None,
    }
}

fn value(line: &Line, need: &Need) -> Option<f64> {
    match &need.figure {
        Figure::Prompt | Figure::Generation => timing(line, need)?.sound_rate(),
        Figure::Context => {
            let finding = line
                .reach
                .as_ref()
                .map(|reach| &reach.finding)
                .filter(|own| !own.is_undecided());
            finding.map(|finding| f64::from(finding.held.unwrap_or(0)))
        }
        Figure::Size => line.size.map(|size| size as f64),
        Figure::Memory => line.at(need.depth()).memory().map(|size| size as f64),
        Figure::Divergence => line.divergence.map(|own| own.mean.value),
        Figure::Combined => line.combined.map(|combined| combined.points),
        Figure::Pack(name) => line.sound_score(name).map(|score| score.estimate.value),
    }
}

fn standing(line: &Line, need: &Need) -> Standing {
    let has = |doubt| timing(line, need).is_some_and(|timing| timing.has(doubt));
    let Some(value) = value(line, need) else {
        return if has(Doubt::Diverges) {
            Standing::Missed
        } else {
            Standing::Unmeasured
        };
    };

    // Contention only lowers a rate, so one that clears a floor has cleared it.
    let is_met = need.is_met_by(value);
    match is_met {
        _ if has(Doubt::Contended) && is_met != need.is_met_by(f64::INFINITY) => {
            Standing::Undecided
        }
        true => Standing::Met,
        false => Standing::Missed,
    }
}

fn timing_caveats(timing: &Timing, figure: &'static str) -> Vec<Caveat> {
    let unusual = (!timing.is_usual()).then_some(Caveat::UnusualTest(timing.test));
    unusual
        .into_iter()
        .chain(
            timing
                .doubts
                .iter()
                .map(|&doubt| Caveat::Doubted { doubt, figure }),
        )
        .collect()
}

fn pack_caveats(models: &Models, line: &Line, pack: &str) -> Vec<Caveat> {
    let extent = models
        .packs
        .get(pack)
        .and_then(|column| column.extent.clone());
    let cut_off = line
        .sound_score(pack)
        .and_then(|score| score.cut_off.words());

    let part = extent.map(|extent| Caveat::PartOfPack {
        pack: pack.to_owned(),
        extent,
    });
    part.into_iter()
        .chain(cut_off.map(|share| Caveat::CutOff {
            pack: pack.to_owned(),
            share,
        }))
        .collect()
}

fn caveats(models: &Models, line: &Line, need: &Need) -> Vec<Caveat> {
    match (&need.figure, timing(line, need)) {
        (Figure::Prompt, Some(timing)) => timing_caveats(timing, "pp"),
        (Figure::Generation, Some(timing)) => timing_caveats(timing, "tg"),
        (Figure::Context, _)
            if line
                .reach
                .as_ref()
                .is_some_and(|reach| reach.finding.unconfirmed) =>
        {
            vec![Caveat::UnconfirmedSweep]
        }
        (Figure::Divergence, _) => {
            let is_clear = |own: &Divergence| {
                own.mean
                    .interval
                    .is_some_and(|(_, high)| need.is_met_by(high))
            };
            Vec::from_iter(
                (!line.divergences.values().all(is_clear)).then_some(Caveat::DivergenceNearTheBar),
            )
        }
        (Figure::Combined, _) => models
            .combined
            .iter()
            .flat_map(|pack| pack_caveats(models, line, pack))
            .collect(),
        (Figure::Pack(name), _) => pack_caveats(models, line, name),
        _ => Vec::new(),
    }
}

/// The command that would measure a figure, where there is one.
fn remedy(models: &Models, line: &Line, need: &Need) -> Option<String> {
    let arguments = line.arguments.as_ref()?;
    let pack_word = |name: &str| {
        models
            .packs
            .get(name)
            .map_or(name.to_owned(), |column| column.argument.clone())
    };

    let job = match &need.figure {
        Figure::Pack(name) => format!("run {}", pack_word(name)),
        Figure::Combined if !models.combined.is_empty() => {
            format!(
                "run {}",
                text::join(models.combined.iter().map(|name| pack_word(name)), " ")
            )
        }
        // The other jobs need the weights.
        _ if line.size.is_none() => return None,
        Figure::Prompt | Figure::Generation | Figure::Memory => "speed".to_owned(),
        Figure::Context => "needle".to_owned(),
        Figure::Divergence => match &models.base {
            Some(base) => format!("kld --from {}", base.run),
            None => "kld --base BASE".to_owned(),
        },
        Figure::Size | Figure::Combined => return None,
    };

    let depth = if need.depth() > 0 {
        format!(" -d {}", need.depth())
    } else {
        String::new()
    };

    Some(format!("dyno {job} {arguments}{depth}"))
}

impl Choice {
    /// `needs` have been through [`Need::together`].
    pub fn among(models: &Models, needs: &[Need]) -> Choice {
        let mut choice = Choice {
            asked: needs.iter().map(|need| need.text.clone()).collect(),
            implied_depth: needs.iter().find_map(Need::implied_depth),
            qualified: Vec::new(),
            smallest: None,
            undecided: Vec::new(),
            unmeasured: Vec::new(),
        };

        for line in &models.lines {
            choice.judge(models, line, needs);
        }

        if needs
            .iter()
            .any(|need| matches!(need.figure, Figure::Divergence))
        {
            let smallest = choice.qualified.iter().min_by_key(|own| own.size);
            choice.smallest = smallest.map(|own| own.name.clone());
        }
        choice
    }

    fn judge(&mut self, models: &Models, line: &Line, needs: &[Need]) {
        let with =
            |wanted| Vec::from_iter(needs.iter().filter(|need| standing(line, need) == wanted));
        if !with(Standing::Missed).is_empty() {
            return;
        }

        let name = line.full_name.clone();
        let lacking = with(Standing::Unmeasured);
        if !lacking.is_empty() {
            let commands: IndexSet<String> = lacking
                .iter()
                .filter_map(|need| remedy(models, line, need))
                .collect();

            if !commands.is_empty() {
                let figures = lacking.iter().map(|need| need.figure_name()).collect();
                self.unmeasured.push(Unmeasured {
                    name,
                    figures,
                    commands,
                });
            }
        } else if !with(Standing::Undecided).is_empty() {
            self.undecided.push(name);
        } else {
            let caveats = needs
                .iter()
                .flat_map(|need| caveats(models, line, need))
                .collect();
            self.qualified.push(Qualified {
                name,
                size: line.size,
                caveats,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::models::tests::timing;

    fn choice(timings: &[Timing], need: &str) -> Choice {
        Choice::among(&Models::of(timings, &[]), &[Need::parse(need).unwrap()])
    }

    fn doubted(name: &str, rate: f64, doubt: Doubt) -> Timing {
        Timing {
            doubts: vec![doubt],
            ..timing(name, "", rate)
        }
    }

    #[test]
    fn a_contended_rate_can_clear_a_floor_but_never_miss_it() {
        let timings = [
            doubted("fast", 30.0, Doubt::Contended),
            doubted("slow", 10.0, Doubt::Contended),
        ];
        let choice = choice(&timings, "tg>=20");

        assert_eq!(choice.qualified[0].name, "fast");
        assert_eq!(
            choice.qualified[0].caveats[0],
            Caveat::Doubted {
                doubt: Doubt::Contended,
                figure: "tg"
            }
        );
        assert_eq!(choice.undecided, ["slow"]);
    }

    #[test]
    fn a_device_that_diverges_meets_nothing_whatever_its_name_or_rate() {
        let timings = [
            doubted("wrong", 99.0, Doubt::Diverges),
            timing("DIVERGES", "", 30.0),
        ];
        let choice = choice(&timings, "tg>=20");

        assert_eq!(
            Vec::from_iter(choice.qualified.iter().map(|own| &own.name)),
            ["DIVERGES"]
        );
        assert!(choice.unmeasured.is_empty());
    }

    #[test]
    fn a_depth_that_was_not_measured_gets_its_command() {
        let choice = choice(&[timing("m", "", 30.0)], "tg@8k>=20");

        assert!(choice.qualified.is_empty());
        assert_eq!(choice.unmeasured[0].commands[0], "dyno speed -m m -d 8192");
    }
}
