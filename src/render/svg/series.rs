//! What tells one series from another: a colour, a shape and a letter.

use super::canvas::{Canvas, LINE_HEIGHT, MARGIN, Point};

/// The first six are Okabe and Ito's, for colour-blind readers. All show on white and on black.
const COLOURS: [&str; 12] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8e5bd6", "#a6761d",
    "#e0336a", "#7a9a01", "#00b3b3", "#808080",
];

/// Paths around the origin: a circle, a square, a triangle, a diamond and a triangle on its point.
const SHAPES: [&str; 5] = [
    "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0 -10 0",
    "M-4.5 -4.5h9v9h-9z",
    "M0 -6L6 5H-6z",
    "M0 -6L6 0L0 6L-6 0z",
    "M0 6L6 -5H-6z",
];

/// By its place in the legend.
#[derive(Clone, Copy)]
pub struct Series(pub usize);

impl Series {
    pub fn colour(self) -> &'static str {
        COLOURS[self.0 % COLOURS.len()]
    }

    /// A to Z, and then A2.
    pub fn letter(self) -> String {
        let letter = char::from(b'A' + (self.0 % 26) as u8);
        match self.0 / 26 {
            0 => letter.to_string(),
            round => format!("{letter}{}", round + 1),
        }
    }

    pub fn mark(self, canvas: &mut Canvas, at: Point, class: &str) {
        canvas.add(&format!(
            r#"<path class="{class}" transform="translate({:.1} {:.1})" d="{}" fill="{}"/>"#,
            at.x,
            at.y,
            SHAPES[self.0 % SHAPES.len()],
            self.colour()
        ));
    }

    pub fn add_to_legend(self, canvas: &mut Canvas, name: &str) {
        let at = Point {
            x: MARGIN + 6.0,
            y: canvas.bottom + LINE_HEIGHT / 2.0,
        };
        self.mark(canvas, at, "key");
        canvas.paragraph(MARGIN + 18.0, &format!("{}: {name}", self.letter()));
    }
}
