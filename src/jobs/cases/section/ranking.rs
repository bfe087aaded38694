//! Says which model is best on a pack, and how sure that is.

use super::fields::verdict;
use crate::jobs::cases::summary::{Pair, Ranking};
use crate::page::{Field, Page, Prose, Row};
use crate::stats::GAP_OF_A_TIE;
use crate::text::{count, join, percent};

/// With more pairs than this, the table has only those with the best.
const MOST_PAIRS: usize = 10;

fn is_tie(pair: &Pair) -> bool {
    pair.paired.gain.value.abs() < 1e-12
}

fn in_words(ranking: &Ranking) -> Prose {
    let name = |pair: &Pair| ranking.places[pair.behind].name.as_str();
    let best = &ranking.places[0];
    let score = format!(
        "{} of {}",
        percent(best.pass_rate),
        count(ranking.cases, "case")
    );
    let (worse, close): (Vec<&Pair>, Vec<&Pair>) = ranking
        .with_the_best()
        .partition(|pair| pair.paired.is_gain());

    let mut prose = if close.is_empty() {
        Prose::strong(format!("{} is clearly best", best.name)).plain(format!(", with {score}."))
    } else if close.iter().any(|pair| is_tie(pair)) {
        Prose::strong("No model is clearly best")
            .plain(format!(". {} shares the top score, {score}.", best.name))
    } else {
        Prose::strong(format!("{} scores best", best.name)).plain(format!(", with {score}."))
    };

    for pair in &close {
        let more = pair.more_cases.unwrap_or_default();
        prose = prose.sentence(match is_tie(pair) {
            true => format!(
                "{} ties with it; about {more} more cases would show a gap of {:.0} points.",
                name(pair),
                GAP_OF_A_TIE * 100.0
            ),
            false => format!(
                "{} is not clearly worse; about {more} more cases would tell them apart.",
                name(pair)
            ),
        });
    }

    if close.is_empty() || worse.is_empty() {
        prose
    } else {
        prose.sentence(format!(
            "Clearly worse: {}.",
            join(worse.into_iter().map(name), "; ")
        ))
    }
}

pub fn add_finding(page: &mut Page, ranking: &Ranking) {
    page.paragraph(in_words(ranking));
}

pub fn add_table(page: &mut Page, ranking: &Ranking) {
    let all = ranking.pairs.len();
    let shown = ranking
        .pairs
        .iter()
        .filter(|pair| all <= MOST_PAIRS || pair.ahead == 0);

    page.table(shown.map(|pair| {
        Row::new()
            .left("paired by case", &ranking.places[pair.ahead].name)
            .left("against", &ranking.places[pair.behind].name)
            .right("lead", Field::gain(pair.paired.gain))
            .left("verdict", verdict(&pair.paired))
            .right("more cases needed", pair.more_cases.map(Field::count))
    }));
    if all > 1 {
        page.caption(format!(
            "Each p is corrected for {all} comparisons by Holm's method. The intervals are not."
        ));
    }
}
