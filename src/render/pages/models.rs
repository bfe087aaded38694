//! The table of models, and its charts of quality against speed.

use std::collections::BTreeSet;

use crate::jobs::speed::Timing;
use crate::page::{Chart, Field, Figure, Page, Prose, Row, Spot, TradeOff};
use crate::summary::models::{Flaw, Line, Models, Reach, Score, SpeedAndQuality};
use crate::text;

fn rate_field(timing: &Timing) -> Option<Field> {
    let test = if timing.is_usual() {
        String::new()
    } else {
        format!(" ({})", timing.test)
    };

    Some(
        Field::decimal(timing.rate.mean?, 1)
            .followed_by(test)
            .followed_by(timing.marks()),
    )
}

fn reach_field(reach: &Reach) -> Field {
    let finding = &reach.finding;
    let is_unconfirmed = finding.unconfirmed && !finding.is_undecided();
    let field = Field {
        text: finding.brief(),
        detail: (!reach.way.is_empty()).then(|| reach.way.clone()),
        value: finding.held.map(f64::from),
    };

    field
        .remarked(is_unconfirmed.then_some("unconfirmed"))
        .remarked(reach.cut_off.words())
}

fn score_field(score: &Score) -> Field {
    let mark = if score.flaw.is_some() { " ‡" } else { "" };
    Field::rate(score.estimate)
        .followed_by(mark)
        .remarked(score.cut_off.words())
}

fn name_field(line: &Line) -> Field {
    Field {
        detail: line.way.clone(),
        ..Field::from(&line.name)
    }
}

fn row(models: &Models, line: &Line, depths: &BTreeSet<u32>) -> Row {
    let mut row = Row::new()
        .left("model", name_field(line))
        .right("size", line.size.map(Field::bytes));

    for &depth in depths {
        let speeds = line.at(depth);
        let at = if depth > 0 {
            format!(" at {}", text::tokens(depth))
        } else {
            String::new()
        };

        row = row
            .right(format!("memory{at}"), speeds.memory().map(Field::bytes))
            .right(format!("pp t/s{at}"), speeds.prompt.and_then(rate_field))
            .right(
                format!("tg t/s{at}"),
                speeds.generation.and_then(rate_field),
            );
    }
    row = row.left("effective context", line.reach.as_ref().map(reach_field));

    let sources = Vec::from_iter(models.base.iter().flat_map(|base| &base.sources));
    for &source in &sources {
        let title = match sources.len() {
            1 => "KLD".to_owned(),
            _ => format!("KLD on {source}"),
        };
        row = row.right(
            title,
            line.divergences.get(source).map(|own| own.mean.field()),
        );
    }

    for (pack, column) in &models.packs {
        let title = column
            .extent
            .as_ref()
            .map_or(pack.to_string(), |extent| format!("{pack} ({extent})"));
        row = row.right(title, line.scores.get(pack).map(score_field));
    }

    let combined = line.combined.map(|own| {
        Field::fraction(own.points, own.most_points)
            .remarked(own.has_cut_off.then_some("some cut off"))
    });
    row.right("Combined", combined)
        .left("timed on", line.timed_on.as_ref())
}

fn legend(models: &Models) -> Prose {
    let mut prose = Prose::default();
    if !models.packs.is_empty() {
        prose = prose.sentence("Scores are shares of a pack's points, with 95% intervals.");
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
pub fn add_table(page: &mut Page, models: &Models, depths: &BTreeSet<u32>) {
    if models.lines.is_empty() {
        return;
    }

    page.heading(2, "Models");
    page.table(models.lines.iter().map(|line| row(models, line, depths)));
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
