//! What charts show.

use serde::Serialize;

use crate::stats::Estimate;

#[derive(Serialize)]
pub struct Chart {
    /// Its file is named by this and a number.
    pub stem: &'static str,
    pub title: String,
    #[serde(skip)]
    pub figure: Figure,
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
