//! What charts show.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::stats::Estimate;
use crate::text::trimmed;

#[derive(Serialize)]
pub struct Chart {
    /// Its file is named by this and a number.
    pub stem: &'static str,
    pub title: String,
    #[serde(skip)]
    pub figure: Figure,
}

impl Chart {
    /// What it shows, as a header and rows.
    pub fn data(&self) -> Vec<Vec<String>> {
        let header =
            |titles: &[&str]| vec![Vec::from_iter(titles.iter().map(|&title| title.to_owned()))];

        match &self.figure {
            Figure::HeatMap(map) => {
                let mut rows = header(&["depth in %", "length", "recall"]);
                for (depth, squares) in map.depths.iter().zip(&map.squares) {
                    for (length, square) in map.lengths.iter().zip(squares) {
                        let recall = match *square {
                            Square::Score(score) => trimmed(score),
                            Square::Blank(why) => why.to_owned(),
                        };
                        rows.push(vec![depth.to_string(), length.to_string(), recall]);
                    }
                }
                rows
            }
            Figure::TradeOff(figure) | Figure::Divergence(figure) => {
                let mut rows = header(&["series", "label", &figure.axis, "value", "low", "high"]);
                for spot in &figure.spots {
                    let figures = [
                        spot.across,
                        spot.score.value,
                        spot.score.low,
                        spot.score.high,
                    ];
                    let names = [spot.series.clone(), spot.label.clone()];
                    rows.push(
                        names
                            .into_iter()
                            .chain(figures.map(|own| (own as f32).to_string()))
                            .collect(),
                    );
                }
                rows
            }
            Figure::OverDepth(curves) => {
                let mut rows = header(&["series", "depth", "tokens a second"]);
                for Curve { name, points } in curves {
                    let row = |(depth, rate): &(f64, f64)| {
                        vec![name.clone(), depth.to_string(), format!("{rate:.2}")]
                    };
                    rows.extend(points.iter().map(row));
                }
                rows
            }
        }
    }
}

/// Gives all the heat maps the same lengths, so that a column means the same in each.
pub fn put_on_one_scale(charts: &mut [Chart]) {
    let mut maps = Vec::from_iter(
        charts
            .iter_mut()
            .filter_map(|chart| match &mut chart.figure {
                Figure::HeatMap(map) => Some(map),
                _ => None,
            }),
    );
    let lengths: BTreeSet<u32> = maps.iter().flat_map(|map| map.lengths.clone()).collect();

    for map in &mut maps {
        for squares in &mut map.squares {
            let at = |length| {
                map.lengths
                    .iter()
                    .position(|own| own == length)
                    .map(|index| squares[index])
            };
            *squares = lengths
                .iter()
                .map(|length| at(length).unwrap_or(Square::Blank("")))
                .collect();
        }
        map.lengths = lengths.iter().copied().collect();
    }
}

pub enum Figure {
    HeatMap(HeatMap),
    TradeOff(TradeOff),
    /// Its scores are divergences, which span powers of ten.
    Divergence(TradeOff),
    /// Rates over the tokens already in the cache.
    OverDepth(Vec<Curve>),
}

pub struct HeatMap {
    pub lengths: Vec<u32>,
    pub depths: Vec<f64>,
    /// By depth, and then by length.
    pub squares: Vec<Vec<Square>>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Square {
    Score(f64),
    /// The word for why there is no score.
    Blank(&'static str),
}

/// Scores against a cost or a speed.
pub struct TradeOff {
    pub axis: String,
    pub spots: Vec<Spot>,
}

pub struct Spot {
    /// Neighbours of one series have one colour.
    pub series: String,
    pub label: String,
    pub across: f64,
    pub score: Estimate,
    /// No other is as good in both ways and better in one.
    pub on_frontier: bool,
}

pub struct Curve {
    pub name: String,
    /// Each a depth and a rate.
    pub points: Vec<(f64, f64)>,
}
