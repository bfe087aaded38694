//! Judges the table's lines by `--need`, and says how to measure what is lacking.

use indexmap::{IndexMap, IndexSet};

use super::full_name;
use super::lines::Line;
use super::scores::Yardstick;
use super::speeds::Timing;
use crate::report::markdown::{Page, escape};
use crate::report::need::{Figure, Need};
use crate::report::speed::Doubt;
use crate::text;

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Met,
    Missed,
    Unmeasured,
    /// A disturbed trial leaves it open.
    Undecided,
}

#[derive(Default)]
pub struct Answer {
    /// The names of the lines that meet every condition.
    pub qualified: Vec<String>,
    /// For each line that may meet them, what was not measured and the commands that would do it.
    pub unmeasured: Vec<String>,
}

pub struct Gate<'a> {
    pub needs: &'a [Need],
    pub packs: &'a IndexMap<&'a str, Yardstick>,
    pub combined: &'a [&'a str],
}

fn timing<'a>(line: &Line<'a>, need: &Need) -> Option<Timing<'a>> {
    match need.figure {
        Figure::Prompt => line.at(need.depth()).prompt,
        Figure::Generation => line.at(need.depth()).generation,
        _ => None,
    }
}

impl Gate<'_> {
    fn value(&self, line: &Line, need: &Need) -> Option<f64> {
        match &need.figure {
            Figure::Prompt | Figure::Generation => timing(line, need)?.sound_rate(),
            Figure::Context => {
                let finding = line.reach.as_ref().map(|reach| reach.finding).filter(|own| !own.is_undecided());
                finding.map(|finding| f64::from(finding.held.unwrap_or(0)))
            }
            Figure::Size => line.size.map(|size| size as f64),
            Figure::Memory => line.at(need.depth()).memory().map(|size| size as f64),
            Figure::Combined => line.combined(self.combined).map(|(points, _)| points),
            Figure::Pack(name) => line.sound(name).map(|score| score.estimate.value),
        }
    }

    fn standing(&self, line: &Line, need: &Need) -> Standing {
        let doubts = timing(line, need).map(|timing| timing.doubts()).unwrap_or_default();
        let Some(value) = self.value(line, need) else {
            return if doubts.contains(&Doubt::Diverges) { Standing::Missed } else { Standing::Unmeasured };
        };

        // Contention only lowers a rate, so one that clears a floor has cleared it.
        let is_met = need.is_met_by(value);
        match is_met {
            _ if doubts.contains(&Doubt::Contended) && is_met != need.is_met_by(f64::INFINITY) => Standing::Undecided,
            true => Standing::Met,
            false => Standing::Missed,
        }
    }

    /// What makes a figure less than its name suggests.
    fn caveats(&self, line: &Line, need: &Need) -> Vec<String> {
        let of_pack = |pack: &str| {
            let extent = self.packs.get(pack).map(|yardstick| &yardstick.extent).filter(|extent| !extent.is_empty());
            let cut_off = line.sound(pack).and_then(|score| score.cut_off.as_ref());
            [extent.map(|extent| format!("{pack}{extent}")), cut_off.map(|share| format!("{pack} with {share}"))]
        };
        let of_timing = |timing: Timing, name: &str| {
            let doubted = timing.doubts().into_iter().map(|doubt| format!("a {} {name}", doubt.word()));
            timing.unusual_test().into_iter().chain(doubted).collect()
        };

        match (&need.figure, timing(line, need)) {
            (Figure::Prompt, Some(timing)) => of_timing(timing, "pp"),
            (Figure::Generation, Some(timing)) => of_timing(timing, "tg"),
            (Figure::Context, _) => {
                let unconfirmed = line.reach.iter().filter(|reach| reach.finding.unconfirmed);
                unconfirmed.map(|_| "an unconfirmed sweep".to_owned()).collect()
            }
            (Figure::Combined, _) => self.combined.iter().copied().flat_map(of_pack).flatten().collect(),
            (Figure::Pack(name), _) => of_pack(name).into_iter().flatten().collect(),
            _ => Vec::new(),
        }
    }

    /// The command that would measure a figure, where there is one.
    fn remedy(&self, line: &Line, need: &Need) -> Option<String> {
        let arguments = line.arguments.as_ref()?;
        let pack_word = |name: &str| self.packs.get(name).map_or(name.to_owned(), |yardstick| yardstick.word.clone());
        let job = match &need.figure {
            Figure::Pack(name) => format!("run {}", pack_word(name)),
            Figure::Combined if !self.combined.is_empty() => {
                format!("run {}", text::join(self.combined.iter().map(|name| pack_word(name)), " "))
            }
            _ if line.size.is_none() => return None,
            Figure::Prompt | Figure::Generation | Figure::Memory => "speed".to_owned(),
            Figure::Context => "needle".to_owned(),
            Figure::Size | Figure::Combined => return None,
        };
        let depth = if need.depth() > 0 { format!(" -d {}", need.depth()) } else { String::new() };
        Some(format!("dyno {job} {arguments}{depth}"))
    }

    fn lacks(&self, line: &Line, name: &str) -> Option<String> {
        let lacking: Vec<&Need> =
            self.needs.iter().filter(|need| self.standing(line, need) == Standing::Unmeasured).collect();
        let commands: IndexSet<String> = lacking.iter().filter_map(|need| self.remedy(line, need)).collect();
        let figures = text::join(lacking.iter().map(|need| need.figure_name()), " or ");
        (!commands.is_empty())
            .then(|| format!("{name} has no {figures}; to measure it: {}", text::join(commands, " && ")))
    }

    pub fn judge(&self, page: &mut Page, lines: &[Line]) -> Answer {
        let mut answer = Answer::default();
        let mut undecided = Vec::new();
        for line in lines {
            let name = full_name(line, lines);
            let standings: Vec<Standing> = self.needs.iter().map(|need| self.standing(line, need)).collect();
            if standings.contains(&Standing::Missed) {
                continue;
            }

            if standings.contains(&Standing::Unmeasured) {
                answer.unmeasured.extend(self.lacks(line, &name));
            } else if standings.contains(&Standing::Undecided) {
                undecided.push(name);
            } else {
                let caveats: IndexSet<String> = self.needs.iter().flat_map(|need| self.caveats(line, need)).collect();
                let going_by = if caveats.is_empty() { "" } else { ", going by " };
                answer.qualified.push(format!("{name}{going_by}{}", text::join(caveats, " and ")));
            }
        }

        let asked = escape(&text::join(self.needs.iter().map(|need| &need.text), ", "));
        page.paragraph(match answer.qualified.as_slice() {
            [] => format!("**No model meets {asked}.** A figure that was not measured meets nothing."),
            names => format!("**Meeting {asked}:** {}.", escape(&names.join("; "))),
        });
        if let Some(depth) = self.needs.iter().find_map(Need::implied_depth) {
            let depth = text::tokens(depth);
            page.paragraph(format!("Beside that context, speed and memory count at a depth of {depth} tokens."));
        }
        if !undecided.is_empty() {
            page.paragraph(format!(
                "**Undecided:** {}. The speed was contended, so measure it again on a quiet machine.",
                escape(&undecided.join("; "))
            ));
        }
        if !answer.unmeasured.is_empty() {
            page.code("text", &answer.unmeasured.join("\n"));
        }
        answer
    }
}
