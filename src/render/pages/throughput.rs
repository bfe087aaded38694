//! Throughput across all the inputs: a row for each model, and charts over depth.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::backends::{notes, rate};
use crate::jobs::speed::{Doubt, Timing};
use crate::page::{Chart, Curve, Figure, Page, Row};
use crate::record::Test;
use crate::summary::backends::Backends;
use crate::text::{join, tokens};

/// More curves than this cannot be told apart.
const MOST_CURVES: usize = 12;

/// The timings of one test at any depth: by model, and then by back end and depth.
type Sheet<'a> = IndexMap<&'a str, IndexMap<(&'a str, u32), &'a Timing>>;

fn sheets<'a>(backends: &'a Backends) -> IndexMap<Test, Sheet<'a>> {
    let mut sheets: IndexMap<Test, Sheet> = IndexMap::new();
    for line in &backends.lines {
        let sheet = sheets
            .entry(Test {
                n_depth: 0,
                ..line.test
            })
            .or_default();
        let cells = line
            .timings
            .iter()
            .map(|(backend, timing)| ((backend.as_str(), line.test.n_depth), *timing));
        sheet.entry(&line.model).or_default().extend(cells);
    }
    sheets
}

/// Each back end at each of its depths, the shallowest first.
fn columns<'a>(sheet: &Sheet<'a>) -> Vec<(&'a str, u32)> {
    let mut depths: IndexMap<&str, BTreeSet<u32>> = IndexMap::new();
    for &(backend, depth) in sheet.values().flat_map(IndexMap::keys) {
        depths.entry(backend).or_default().insert(depth);
    }

    let columns = depths
        .into_iter()
        .flat_map(|(backend, own)| own.into_iter().map(move |depth| (backend, depth)));
    columns.collect()
}

/// `title` names a column, from its test and its back end.
fn add_table(page: &mut Page, sheets: &[(&Test, &Sheet)], title: impl Fn(&Test, &str) -> String) {
    let all_columns = Vec::from_iter(sheets.iter().map(|(_, sheet)| columns(sheet)));
    let models: IndexSet<&str> = sheets
        .iter()
        .flat_map(|(_, sheet)| sheet.keys().copied())
        .collect();

    page.table(models.into_iter().map(|model| {
        let mut row = Row::new().left("model", model);
        for ((test, sheet), columns) in sheets.iter().zip(&all_columns) {
            for &(backend, depth) in columns {
                let timing = sheet
                    .get(model)
                    .and_then(|cells| cells.get(&(backend, depth)));
                let at = if depth > 0 {
                    format!(" at {}", tokens(depth))
                } else {
                    String::new()
                };
                let field = timing.map(|own| rate(own).highest_wins(own.sound_rate().is_some()));
                row = row.right(title(test, backend) + &at, field);
            }
        }
        row
    }));
}

/// A curve has no room for a mark, so rates that are wrong or too low are left out.
fn curves(sheet: &Sheet, backend: &str) -> Vec<Curve> {
    let mut curves = Vec::new();
    for (model, cells) in sheet {
        let own = cells
            .iter()
            .filter(|((on, _), timing)| *on == backend && !timing.has(Doubt::Contended));
        let mut points =
            Vec::from_iter(own.filter_map(|(&(_, depth), timing)| {
                Some((f64::from(depth), timing.sound_rate()?))
            }));
        points.sort_by(|a, b| a.0.total_cmp(&b.0));

        if points.len() > 1 {
            curves.push(Curve {
                name: (*model).to_owned(),
                points,
            });
        }
    }
    curves
}

fn add_charts(page: &mut Page, test: &Test, sheet: &Sheet, backends: &IndexSet<&str>) {
    let mut chart = |title: String, curves: Vec<Curve>| {
        let mut curves = curves.into_iter().peekable();
        while curves.peek().is_some() {
            let figure = Figure::OverDepth(curves.by_ref().take(MOST_CURVES).collect());
            page.chart(Chart {
                stem: "depth",
                title: title.clone(),
                figure,
            });
        }
    };
    let title = format!("{test} over depth, in tokens a second");
    let by_backend = Vec::from_iter(
        backends
            .iter()
            .map(|&backend| (backend, curves(sheet, backend))),
    );

    let fit_one_chart = by_backend
        .iter()
        .map(|(_, curves)| curves.len())
        .sum::<usize>()
        <= MOST_CURVES;
    if backends.len() > 1 && fit_one_chart {
        let named = by_backend.into_iter().flat_map(|(backend, curves)| {
            curves.into_iter().map(move |curve| Curve {
                name: format!("{} on {backend}", curve.name),
                ..curve
            })
        });
        chart(title, named.collect());
    } else {
        for (backend, curves) in by_backend {
            chart(format!("{title}, on {backend}"), curves);
        }
    }
}

/// For each back end's title, such as "Vulkan" alone, unless another has that too.
fn short_names<'a>(all: &'a Backends) -> HashMap<&'a str, &'a str> {
    let timings = all.lines.iter().flat_map(|line| &line.timings);
    let kinds: HashMap<&str, &str> = timings
        .map(|(title, own)| (title.as_str(), own.placement.backend.as_str()))
        .collect();

    let is_alone = |kind: &str| kinds.values().filter(|other| **other == kind).count() == 1;
    kinds
        .iter()
        .map(|(&title, &kind)| (title, if is_alone(kind) { kind } else { title }))
        .collect()
}

pub fn add(page: &mut Page, all: &Backends) {
    let sheets = sheets(all);
    let backends: IndexSet<&str> = all
        .lines
        .iter()
        .flat_map(|line| line.timings.keys().map(String::as_str))
        .collect();
    page.paragraph(
        "Rates are tokens a second. pp512 reads a prompt of 512 tokens, tg128 writes 128, \
         and \"at 4k\" does so with that many tokens already in the context.",
    );

    if let (1, Some(only)) = (backends.len(), backends.first()) {
        add_table(page, &Vec::from_iter(&sheets), |test, _| test.to_string());
        page.caption(format!("On {only}."));
    } else {
        let names = short_names(all);
        for (test, sheet) in &sheets {
            page.heading(3, format!("{test}, by back end"));
            add_table(page, &[(test, sheet)], |_, backend| {
                names[backend].to_owned()
            });
        }
        page.caption(format!("The back ends are {}.", join(&backends, "; ")));
    }

    page.list(notes(all));
    for (test, sheet) in &sheets {
        add_charts(page, test, sheet, &backends);
    }
}
