//! Puts a pack's comparisons into words: effort, wordings, and quality against cost.

use super::fields::{moved_cases, rate, verdict};
use crate::jobs::cases::summary::{
    Cheapest, Confirmation, EffortFinding, Frontier, Ladder, PackSummary, PairedComparison, Shape,
};
use crate::page::{Chart, Field, Figure, Page, Row, Spot, TradeOff};
use crate::text;

const CASES_NAMED: usize = 4;

fn comparison_row(PairedComparison { name, difference }: &PairedComparison) -> Row {
    Row::new()
        .left("paired by case", name)
        .right("gain", Field::gain(difference.paired.gain))
        .left("verdict", verdict(&difference.paired))
        .left("better", moved_cases(&difference.better, CASES_NAMED))
        .left("worse", moved_cases(&difference.worse, CASES_NAMED))
}

fn in_words(ladder: &Ladder, finding: &EffortFinding) -> String {
    let model = &ladder.model;
    let level = ladder.levels[finding.knee].label;
    let estimate =
        format!("Best estimate, unconfirmed: effort stops paying after {level} on {model}");
    let rises = format!("Quality still rises at the top level, {level}, on {model}");
    let too_small = format!(
        "the pack is too small to tell: its {} could detect a gap of about {:.0} points",
        text::count(finding.cases, "case"),
        finding.detectable * 100.0
    );
    let falls = finding
        .loss
        .map(|loss| format!(" The top level is clearly worse: {}.", Field::gain(loss)));

    match (&finding.shape, falls) {
        (Shape::StopsPaying, _) => format!("Effort stopped paying after {level} on {model}."),
        (Shape::Flat, None) => format!("The curve is flat on {model}: effort is not the lever."),
        (Shape::Flat, Some(falls)) => {
            format!("Effort is not the lever on {model}: no level gains over {level}.{falls}")
        }
        (Shape::LooksFlat, falls) => format!(
            "No level beats {level} on {model}, so the curve looks flat, but {too_small}.{}",
            falls.unwrap_or_default()
        ),
        (Shape::GainsSlightly, _) => {
            format!("{estimate}; higher levels gain clearly, but by less than the margin.")
        }
        (Shape::MayGainFurther(gain), _) => {
            format!(
                "{estimate}; a further gain of {:.0} points is not ruled out.",
                gain * 100.0
            )
        }
        (Shape::LooksToStop, _) => format!("{estimate}, but {too_small}."),
        (Shape::StillRises, _) => format!("{rises}."),
        (Shape::RoseToTheTop, _) => format!("{rises}, though that last step is unconfirmed."),
        (Shape::TopLooksBest, _) => {
            format!("On {model} the top level, {level}, looks best, but {too_small}.")
        }
    }
}

fn add_ladder(page: &mut Page, ladder: &Ladder) {
    let model = &ladder.model;
    if !ladder.is_whole {
        page.paragraph(format!(
            "No finding for {model}: some of its rows have no score."
        ));
    }
    if let Some(finding) = &ladder.finding {
        page.paragraph(in_words(ladder, finding));
    }

    let cut_off = ladder
        .levels
        .iter()
        .filter_map(|level| Some(format!("{} at {}", level.cut_off.words()?, level.label)));
    let cut_off = text::join(cut_off, ", ");
    if !cut_off.is_empty() {
        page.paragraph(format!(
            "On {model} this also measures the limits, with {cut_off}."
        ));
    }
}

fn add_frontier(page: &mut Page, pack: &str, Frontier { unit, options, .. }: &Frontier) {
    let mut spots = Vec::new();
    for option in options {
        let label = option.cut_off.mark(&option.condition);
        spots.push(Spot {
            series: option.title.clone(),
            label: label.trim_start_matches(", ").to_owned(),
            across: option.cost,
            score: option.pass_rate,
            on_frontier: option.on_frontier,
        });
    }

    let figure = Figure::TradeOff(TradeOff {
        axis: format!("mean {unit} a case"),
        spots,
    });
    page.chart(Chart {
        stem: "cost",
        title: format!("Quality against cost on {pack}"),
        figure,
    });

    let names = options
        .iter()
        .filter(|option| option.on_frontier)
        .map(|option| option.cut_off.mark(&option.name));
    page.paragraph(format!(
        "On the frontier of pass rate against {unit}: {}.",
        text::join(names, "; ")
    ));
}

fn cheapest_in_words(cheapest: &Cheapest, unit: &str) -> String {
    let bar = text::percent(cheapest.bar)
        + if cheapest.holds_out {
            " on the train split"
        } else {
            ""
        };

    let Some(choice) = &cheapest.choice else {
        return format!("No cell clears the bar of {bar}.");
    };

    let confirmation = match choice.confirmation {
        Confirmation::NoTestSplit => "No test split was run to confirm it.".to_owned(),
        Confirmation::ChosenOnTestSplit => {
            "It was chosen on the test split, so nothing is left to confirm it.".to_owned()
        }
        Confirmation::Confirmed(tested) => {
            format!("The test split confirms it: {}.", Field::rate(tested))
        }
        Confirmation::NotConfirmed(tested) => {
            format!("The test split does not confirm it: {}.", rate(tested))
        }
    };

    format!(
        "The cheapest cell that clears {bar} is {}: {} at {} {unit} a call. {confirmation}",
        choice.name,
        choice.cut_off.mark(Field::rate(choice.pass_rate)),
        Field::decimal(choice.cost, if choice.cost < 10.0 { 6 } else { 0 })
    )
}

pub fn add(page: &mut Page, pack: &PackSummary) {
    let steps = pack.ladders.iter().flat_map(|ladder| &ladder.steps);
    page.table(steps.chain(&pack.wordings).map(comparison_row));
    for ladder in &pack.ladders {
        add_ladder(page, ladder);
    }

    let Some(frontier) = &pack.frontier else {
        return;
    };
    if frontier.options.len() > 1 {
        add_frontier(page, &pack.record.name, frontier);
    }
    if let Some(cheapest) = &frontier.cheapest {
        page.paragraph(cheapest_in_words(cheapest, &frontier.unit));
    }
}
