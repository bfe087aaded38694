//! The table of models, and its charts of quality against speed.

use std::collections::BTreeSet;

use crate::jobs::speed::Timing;
use crate::page::{Chart, Field, Figure, Page, Prose, Row, Spot, TradeOff};
use crate::summary::models::{Flaw, Line, Models, Overall, Ranking, Reach, Score, SpeedAndQuality};
use crate::text;

fn rate_field(timing: &Timing) -> Option<Field> {
    let test = if timing.is_usual() {
        String::new()
    } else {
        format!(" ({})", timing.test)
    };

    Some(
        Field::decimal(timing.rate.mean?, 1)
            .highest_wins(timing.is_usual() && timing.sound_rate().is_some())
            .followed_by(test)
            .followed_by(timing.marks()),
    )
}

pub(super) fn reach_field(reach: &Reach) -> Field {
    let finding = &reach.finding;
    let is_unconfirmed = finding.unconfirmed && !finding.is_undecided();
    let field = Field {
        text: finding.brief(),
        detail: (!reach.way.is_empty()).then(|| reach.way.clone()),
        value: finding.held.map(f64::from),
        ..Field::default()
    };

    field
        .highest_wins(reach.way.is_empty())
        .remarked(is_unconfirmed.then_some("unconfirmed"))
        .remarked(reach.cut_off.words())
}

fn score_field(score: &Score) -> Field {
    let mark = if score.flaw.is_some() { " ‡" } else { "" };
    Field::rate(score.estimate)
        .highest_wins(score.flaw.is_none())
        .followed_by(mark)
        .remarked(score.cut_off.words())
}

fn name_field(line: &Line) -> Field {
    Field {
        detail: line.way.clone(),
        ..Field::from(&line.name)
    }
}

const PP: &str = "Tokens a second in reading a prompt, which sets the wait for the first word.";
const TG: &str = "Tokens a second in writing a reply.";
const MEMORY: &str = "The most that the speed tests took, in RAM and on the GPUs together.";
const CONTEXT: &str =
    "The longest prompt in which it still finds a planted fact about as well as in a short one.";
const KLD: &str = "How far its predictions are from the base model's, on average. Lower is closer.";
const SCORE: &str = "The share of the pack's points, with its 95% interval.";
const MEAN: &str =
    "The mean of its scores on the packs that all the rows have. It ranks the table.";

fn smallest_wins(bytes: u64) -> Field {
    Field::bytes(bytes).lowest_wins()
}

fn add_speeds(mut row: Row, line: &Line, depths: &BTreeSet<u32>, has_generation: bool) -> Row {
    for &depth in depths {
        let speeds = line.at(depth);
        let at = if depth > 0 {
            format!(" at {}", text::tokens(depth))
        } else {
            String::new()
        };

        row = row
            .right(format!("memory{at}"), speeds.memory().map(smallest_wins))
            .explained(MEMORY)
            .right(format!("pp t/s{at}"), speeds.prompt.and_then(rate_field))
            .explained(PP)
            .key(depth == 0 && !has_generation)
            .right(
                format!("tg t/s{at}"),
                speeds.generation.and_then(rate_field),
            )
            .explained(TG)
            .key(depth == 0);
    }
    row
}

fn add_divergences(mut row: Row, models: &Models, line: &Line) -> Row {
    let sources = Vec::from_iter(models.base.iter().flat_map(|base| &base.sources));
    for &source in &sources {
        let title = match sources.len() {
            1 => "KLD".to_owned(),
            _ => format!("KLD on {source}"),
        };
        row = row
            .right(
                title,
                line.divergences
                    .get(source)
                    .map(|own| own.mean.field().lowest_wins()),
            )
            .explained(KLD)
            .key(models.packs.is_empty() && source == sources[0]);
    }
    row
}

/// It is left out where a pack's own column or Combined ranks the table.
fn add_mean(row: Row, ranking: &Ranking, overall: Option<Overall>) -> Row {
    let mean = overall
        .filter(|_| ranking.packs.len() > 1 && !ranking.is_combined)
        .map(|own| {
            Field::percent(own.share)
                .highest_wins(true)
                .remarked(own.cut_off.words().map(|words| format!("at worst {words}")))
        });
    row.right("mean score", mean).explained(MEAN).key(true)
}

fn add_scores(mut row: Row, models: &Models, line: &Line, ranking: &Ranking) -> Row {
    for (pack, column) in &models.packs {
        let title = column
            .extent
            .as_ref()
            .map_or(pack.to_string(), |extent| format!("{pack} ({extent})"));
        row = row
            .right(title, line.scores.get(pack).map(score_field))
            .explained(SCORE)
            .key(ranking.packs == [*pack]);
    }

    let combined = line.combined.map(|own| {
        Field::fraction(own.points, own.most_points)
            .highest_wins(true)
            .remarked(own.has_cut_off.then_some("some cut off"))
    });
    row.right("Combined", combined).key(ranking.is_combined)
}

/// The order of the columns.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// For Markdown, in which a row is one line.
    CostsFirst,
    /// For a page or a terminal, where the last columns may be out of sight.
    ScoresFirst,
}

/// It names the device too, if the model has a row for another.
fn name_with_device(line: &Line) -> Field {
    let place = line
        .timed_on
        .as_ref()
        .filter(|place| line.full_name.ends_with(*place));
    let details = text::join(line.way.iter().chain(place), "; ");

    Field {
        detail: Some(details).filter(|details| !details.is_empty()),
        ..Field::from(&line.name)
    }
}

fn rows(models: &Models, ranking: &Ranking, depths: &BTreeSet<u32>, layout: Layout) -> Vec<Row> {
    let has_generation = models
        .lines
        .iter()
        .any(|line| line.at(0).generation.is_some());

    let row = |&(line, overall): &(&Line, Option<Overall>)| {
        let add_costs = |row: Row| {
            add_speeds(
                row.right("size", line.size.map(smallest_wins)),
                line,
                depths,
                has_generation,
            )
            .left("effective context", line.reach.as_ref().map(reach_field))
            .explained(CONTEXT)
            .key(models.packs.is_empty() && models.base.is_none())
        };
        let add_mean = |row| add_mean(row, ranking, overall);
        let add_scores = |row| add_scores(row, models, line, ranking);

        let row = match layout {
            Layout::CostsFirst => {
                let row = add_costs(Row::new().left("model", name_field(line)));
                add_mean(add_scores(add_divergences(row, models, line)))
            }
            Layout::ScoresFirst => {
                let row = add_scores(add_mean(Row::new().left("model", name_with_device(line))));
                add_costs(add_divergences(row, models, line))
            }
        };
        row.left("timed on", line.timed_on.as_ref())
    };
    ranking.lines.iter().map(row).collect()
}

fn legend(models: &Models) -> Prose {
    let mut prose = Prose::default();
    if !models.packs.is_empty() {
        prose = prose.sentence("Scores are shares of a pack's points, with 95% intervals.");
    }
    if models.lines.iter().any(|line| !line.speeds.is_empty()) {
        prose =
            prose.sentence("Speeds are tokens a second: pp reads a prompt, and tg writes a reply.");
    }
    if models.lines.iter().any(|line| line.reach.is_some()) {
        prose = prose.sentence(
            "The effective context is the longest prompt in which a planted fact is still found.",
        );
    }
    if let Some(base) = models.base.as_ref().filter(|base| !base.sources.is_empty()) {
        prose = prose.sentence(format!(
            "KLD is the mean divergence from {}, and lower is closer.",
            base.name
        ));
    }
    prose =
        prose.sentence("A gap is not measured. Of repeated runs the newest comparable one counts.");

    let packs = models.combined.join(", ");
    if packs.is_empty() {
        prose
    } else if models.lines.iter().all(|line| line.combined.is_none()) {
        prose.sentence(format!(
            "No row has a Combined, which needs a comparable score on each of {packs}."
        ))
    } else {
        prose.sentence(format!("Combined adds the points of {packs}."))
    }
}

fn flaw_in_words(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::OnlyAShard => "only a shard's cases; join the shards with dyno merge",
        Flaw::Incomplete => "rows with no score, or an unfinished run",
        Flaw::OtherVersion => "another version of the pack",
        Flaw::OtherCases => "another choice of cases",
        Flaw::OtherScale => "another scale",
        Flaw::OtherScorers => "another version of the scorers",
        Flaw::OtherGrader => "another grader",
    }
}

fn notes(models: &Models, depths: &BTreeSet<u32>) -> BTreeSet<String> {
    let mut notes = BTreeSet::new();
    for line in &models.lines {
        for (pack, score) in &line.scores {
            if let Some(flaw) = score.flaw {
                notes.insert(format!(
                    "‡ {} on {pack} is not comparable: it has {}.",
                    name_field(line),
                    flaw_in_words(flaw)
                ));
            }
        }

        let timings = depths.iter().flat_map(|&depth| line.at(depth).timings());
        notes.extend(
            timings
                .flat_map(|timing| &timing.doubts)
                .map(|doubt| doubt.explain()),
        );
    }

    notes
}

/// Speed and memory get columns at each of `depths`.
pub fn add_table(
    page: &mut Page,
    models: &Models,
    ranking: &Ranking,
    depths: &BTreeSet<u32>,
    layout: Layout,
) {
    page.table(rows(models, ranking, depths, layout));
    page.paragraph(legend(models));
    page.list(notes(models, depths));
}

pub fn add_charts(page: &mut Page, models: &Models) {
    for pack in models.packs.keys() {
        let Some(SpeedAndQuality { test, contenders }) = models.speed_and_quality(pack) else {
            continue;
        };
        let spots = contenders.iter().map(|own| Spot {
            series: format!("{}{}", own.name, own.timing.marks()),
            label: own.score.cut_off.words().unwrap_or_default(),
            across: own.rate,
            score: own.score.estimate,
            on_frontier: own.on_frontier,
        });

        let figure = TradeOff {
            axis: format!("generated tokens a second ({test})"),
            spots: spots.collect(),
        };
        let title = format!("Quality against speed on {pack}");
        page.chart(Chart {
            stem: "speed",
            title,
            figure: Figure::TradeOff(figure),
        });
    }
}
