//! What a report found, in a few sentences.

use crate::page::{Field, Page, Prose};
use crate::summary::models::{Fastest, Line, Models, Overall, Ranking};
use crate::text::count;

fn score_in_words(overall: Overall) -> Field {
    let figure = overall
        .estimate
        .map_or_else(|| Field::percent(overall.share), Field::rate);
    figure.remarked(overall.cut_off.words())
}

/// How far the first is ahead, as far as the intervals show it.
fn lead(best: Overall, others: &[Overall]) -> Option<String> {
    let low = best.estimate?.low;
    let near = others
        .iter()
        .filter(|other| other.estimate.is_some_and(|own| own.high >= low));

    Some(match near.count() {
        0 => "No other interval reaches its own.".to_owned(),
        near => format!(
            "Its interval overlaps {}, so more cases could change the order.",
            count(near, "other")
        ),
    })
}

fn quality(ranking: &Ranking) -> Vec<String> {
    let mut scored = ranking.scored();
    let Some((line, best)) = scored.next() else {
        return Vec::new();
    };
    let others = Vec::from_iter(scored.map(|(_, overall)| overall));

    let name = &line.full_name;
    let score = score_in_words(best);
    let work = match &ranking.packs[..] {
        [only] => format!("on {only}"),
        all if ranking.is_combined => format!("on {} packs combined", all.len()),
        all => format!("on average over {} packs", all.len()),
    };
    if others.is_empty() {
        return vec![format!("The score of {name} {work} is {score}.")];
    }

    match others
        .iter()
        .filter(|other| other.share == best.share)
        .count()
    {
        0 => std::iter::once(format!("{name} scores highest {work}: {score}."))
            .chain(lead(best, &others))
            .collect(),
        ties => vec![format!(
            "{name} ties with {} for the highest score {work}: {score}.",
            count(ties, "other")
        )],
    }
}

fn speed(fastest: Fastest, verb: &str, subject: impl Fn(&Line) -> String) -> String {
    let Fastest {
        line,
        timing,
        rate,
        rivals,
        close,
    } = fastest;
    let name = subject(line);
    let doubts: String = timing
        .doubts
        .iter()
        .map(|doubt| format!(", {doubt}"))
        .collect();
    let rate = format!("{rate:.1} tokens a second ({}{doubts})", timing.test);

    match (rivals, close) {
        (0, _) => format!("{name} {verb} at {rate}."),
        (_, 0) => format!("{name} {verb} fastest, at {rate}."),
        _ => format!(
            "{name} {verb} fastest, at {rate}, with {} within 5%.",
            count(close, "other")
        ),
    }
}

fn divergence(models: &Models) -> Option<String> {
    let measured = models
        .lines
        .iter()
        .filter_map(|line| Some((line, line.divergence?.mean)));
    let (line, mean) = measured.min_by(|a, b| a.1.value.total_cmp(&b.1.value))?;

    let base = &models.base.as_ref()?.name;
    Some(format!(
        "{} is nearest to {base}, with a KLD of {}.",
        line.full_name,
        mean.field()
    ))
}

fn context(ranking: &Ranking, subject: impl Fn(&Line) -> String) -> Option<String> {
    let reaches = ranking
        .lines
        .iter()
        .filter_map(|(line, _)| Some((line, line.reach.as_ref()?)));
    let (line, reach) = reaches.rev().max_by_key(|(_, reach)| reach.finding.held)?;

    let found = super::models::reach_field(reach);
    Some(match reach.finding.held {
        Some(_) => format!("{} has an effective context of {found}.", subject(line)),
        None => format!(
            "{} has shown no effective context ({found}).",
            subject(line)
        ),
    })
}

pub fn add(page: &mut Page, models: &Models, ranking: &Ranking) {
    let mut sentences = quality(ranking);
    // Scores already rank the models, and the table has the rest.
    if sentences.is_empty() {
        sentences.extend(divergence(models));
    }

    let subject = |said: usize| {
        move |line: &Line| match models.lines.len() {
            1 if said > 0 => "It".to_owned(),
            _ => line.full_name.clone(),
        }
    };
    let generating = ranking
        .fastest(|line| line.at(0).generation)
        .map(|own| (own, "generates"));
    let reading = || {
        ranking
            .fastest(|line| line.at(0).prompt)
            .map(|own| (own, "reads prompts"))
    };
    if let Some((fastest, verb)) = generating.or_else(reading) {
        sentences.push(speed(fastest, verb, subject(sentences.len())));
    }
    if sentences.is_empty() || models.lines.len() == 1 {
        sentences.extend(context(ranking, subject(sentences.len())));
    }

    if let Some((first, rest)) = sentences.split_first() {
        page.paragraph(rest.iter().fold(Prose::strong(first), Prose::sentence));
    }
}
