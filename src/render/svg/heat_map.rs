//! Recall by length and depth.

use super::canvas::{CENTRED, Canvas, LINE_HEIGHT, MARGIN, TO_THE_LEFT, text_width};
use crate::page::{HeatMap, Square};
use crate::text::{percent, tokens};

const LEFT: f64 = 58.0;
const SQUARE_HEIGHT: f64 = 24.0;
const LEAST_WIDTH: f64 = 300.0;

/// From pale orange to dark blue, so that lightness alone carries the score.
fn shade(score: f64) -> [u8; 3] {
    let ends: [(f64, f64); 3] = [(253.0, 8.0), (208.0, 81.0), (162.0, 156.0)];
    ends.map(|(low, high)| (low + (high - low) * score) as u8)
}

fn words(square: Square) -> String {
    match square {
        Square::Score(score) => percent(score),
        Square::Blank(why) => why.to_owned(),
    }
}

fn add_square(canvas: &mut Canvas, left: f64, width: f64, square: Square) {
    let (fill, ink) = match square {
        Square::Score(score) => {
            let [red, green, blue] = shade(score);
            let ink = if score > 0.65 {
                r##"fill="#fff""##
            } else {
                r##"fill="#111""##
            };
            (format!(r##"fill="#{red:02x}{green:02x}{blue:02x}""##), ink)
        }
        Square::Blank(_) => (r##"fill="#888" fill-opacity="0.15""##.to_owned(), ""),
    };

    let top = canvas.bottom;
    canvas.add(&format!(
        r#"<rect x="{left}" y="{top}" width="{}" height="{}" {fill}/>"#,
        width - 2.0,
        SQUARE_HEIGHT - 2.0
    ));
    canvas.text(
        left + width / 2.0 - 1.0,
        top + 15.0,
        &format!("{CENTRED} {ink}"),
        &words(square),
    );
}

pub fn draw(title: &str, map: &HeatMap) -> String {
    let headings = map.lengths.iter().map(|&length| tokens(length));
    let texts = map
        .squares
        .iter()
        .flatten()
        .map(|&square| words(square))
        .chain(headings);
    let widest = texts
        .map(|text| text_width(&text))
        .fold(text_width("100%"), f64::max);

    let columns = map.lengths.len().max(1) as f64;
    let width = (widest + 5.0)
        .max((LEAST_WIDTH - LEFT - MARGIN) / columns)
        .ceil();
    let left_of = |column: usize| LEFT + column as f64 * width;
    let mut canvas = Canvas::titled(title, LEFT + columns * width + MARGIN);

    canvas.bottom += LINE_HEIGHT;
    canvas.text(LEFT - 6.0, canvas.bottom - 5.0, TO_THE_LEFT, "depth");
    for (column, &length) in map.lengths.iter().enumerate() {
        canvas.text(
            left_of(column) + width / 2.0,
            canvas.bottom - 5.0,
            CENTRED,
            &tokens(length),
        );
    }

    for (depth, squares) in map.depths.iter().zip(&map.squares) {
        let depth = crate::text::trimmed((depth * 10.0).round() / 10.0);
        canvas.text(
            LEFT - 6.0,
            canvas.bottom + 15.0,
            TO_THE_LEFT,
            &format!("{depth}%"),
        );
        for (column, &square) in squares.iter().enumerate() {
            add_square(&mut canvas, left_of(column), width, square);
        }
        canvas.bottom += SQUARE_HEIGHT;
    }

    canvas.paragraph(LEFT, "recall, by the prompt's tokens");
    canvas.finish()
}
