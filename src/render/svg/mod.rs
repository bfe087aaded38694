//! Charts as plain SVG. No reader depends on colour: a value is written out, and a series has a shape and a letter.

mod canvas;
mod heat_map;
mod labels;
mod plot;
mod series;

use crate::page::{Chart, Figure};

/// In pixels. A chart is drawn for its room and never shrunk, so that its text stays legible.
pub const WIDE: f64 = 600.0;
pub const NARROW: f64 = 356.0;

pub fn draw(chart: &Chart, width: f64) -> String {
    match &chart.figure {
        Figure::HeatMap(map) => heat_map::draw(&chart.title, map),
        Figure::TradeOff(figure) => {
            plot::trade_off(&chart.title, figure, plot::Scale::shares(), width)
        }
        Figure::Divergence(figure) => plot::trade_off(
            &chart.title,
            figure,
            plot::Scale::logarithmic(&figure.spots),
            width,
        ),
        Figure::OverDepth(curves) => plot::over_depth(&chart.title, curves, width),
    }
}
