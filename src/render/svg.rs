//! Charts as plain SVG. Each value is written out too, so that no reader depends on colour.

use super::markup::escape;
use crate::page::{Chart, Curve, Figure, HeatMap, Spot, Square, TradeOff};
use crate::text::{join, percent, tokens};

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const SERIES: [&str; 6] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
];

pub fn draw(chart: &Chart) -> String {
    match &chart.figure {
        Figure::HeatMap(map) => heat_map(&chart.title, map),
        Figure::TradeOff(figure) => trade_off(&chart.title, figure, Scale::Shares),
        Figure::Divergence(figure) => {
            trade_off(&chart.title, figure, Scale::logarithmic(&figure.spots))
        }
        Figure::OverDepth(curves) => over_depth(&chart.title, curves),
    }
}

fn text(x: f64, y: f64, anchor: &str, extra: &str, words: &str) -> String {
    format!(
        "<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\" {extra}>{}</text>\n",
        escape(words)
    )
}

fn document(width: f64, height: f64, title: &str, body: &str) -> String {
    let width = width.max(32.0 + 8.5 * title.chars().count() as f64);
    let title = text(
        16.0,
        26.0,
        "start",
        "font-size=\"14\" font-weight=\"bold\"",
        title,
    );

    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n\
         <rect class=\"paper\" width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{title}{body}</svg>\n"
    )
}

const MAP_LEFT: f64 = 72.0;
const MAP_TOP: f64 = 64.0;
const SQUARE_WIDTH: f64 = 84.0;
const SQUARE_HEIGHT: f64 = 26.0;

/// From pale orange to dark blue, so that lightness alone carries the score.
fn shade(score: f64) -> [u8; 3] {
    let ends: [(f64, f64); 3] = [(253.0, 8.0), (208.0, 81.0), (162.0, 156.0)];
    ends.map(|(low, high)| (low + (high - low) * score) as u8)
}

fn square(x: f64, y: f64, square: Square) -> String {
    let ([red, green, blue], words) = match square {
        Square::Score(score) => (shade(score), percent(score)),
        Square::Blank(why) => ([238; 3], why.to_owned()),
    };
    let is_dark = matches!(square, Square::Score(score) if score > 0.55);

    let ink = if is_dark {
        "fill=\"#fff\""
    } else {
        "fill=\"#111\""
    };

    format!(
        "<rect x=\"{x}\" y=\"{y}\" width=\"{}\" height=\"{}\" fill=\"#{red:02x}{green:02x}{blue:02x}\"/>\n{}",
        SQUARE_WIDTH - 2.0,
        SQUARE_HEIGHT - 2.0,
        text(
            x + SQUARE_WIDTH / 2.0 - 1.0,
            y + 17.0,
            "middle",
            ink,
            &words
        )
    )
}

fn heat_map(title: &str, map: &HeatMap) -> String {
    let left_of = |column: usize| MAP_LEFT + column as f64 * SQUARE_WIDTH;
    let top_of = |line: usize| MAP_TOP + line as f64 * SQUARE_HEIGHT;

    let mut body = text(MAP_LEFT - 8.0, MAP_TOP - 8.0, "end", "", "depth");
    for (column, &length) in map.lengths.iter().enumerate() {
        let words = format!("{} tokens", tokens(length));
        body += &text(
            left_of(column) + SQUARE_WIDTH / 2.0,
            MAP_TOP - 8.0,
            "middle",
            "",
            &words,
        );
    }

    for (line, (depth, squares)) in map.depths.iter().zip(&map.squares).enumerate() {
        body += &text(
            MAP_LEFT - 8.0,
            top_of(line) + 17.0,
            "end",
            "",
            &format!("{depth}%"),
        );
        for (column, &own) in squares.iter().enumerate() {
            body += &square(left_of(column), top_of(line), own);
        }
    }
    document(
        left_of(map.lengths.len()) + 16.0,
        top_of(map.depths.len()) + 16.0,
        title,
        &body,
    )
}

const LEFT: f64 = 64.0;
const TOP: f64 = 52.0;
const WIDE: f64 = 440.0;
const HIGH: f64 = 220.0;

/// Two axes from 0, each in five round steps.
struct Plot {
    step_across: f64,
    step_up: f64,
    body: String,
    series: usize,
    labels: Vec<Label>,
}

/// The room that a point's label takes.
struct Label {
    left: f64,
    right: f64,
    baseline: f64,
}

fn step_for(values: impl Iterator<Item = f64>) -> f64 {
    let most = values.fold(0.0, f64::max);
    let magnitude = 10f64.powf((most.max(f64::MIN_POSITIVE) / 4.0).log10().floor());
    let steps = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 20.0].map(|digit| digit * magnitude);
    steps
        .into_iter()
        .find(|step| step * 4.6 >= most)
        .unwrap_or(most)
}

fn round(value: f64, step: f64) -> String {
    format!(
        "{value:.*}",
        (-step.log10().floor()).clamp(0.0, 9.0) as usize
    )
}

impl Plot {
    fn new(step_across: f64, step_up: f64, about: &str, label: impl Fn(f64) -> String) -> Plot {
        let body = text(LEFT + WIDE / 2.0, TOP + HIGH + 38.0, "middle", "", about);
        let mut plot = Plot {
            step_across,
            step_up,
            body,
            series: 0,
            labels: Vec::new(),
        };

        for tick in (0..=5).map(f64::from) {
            let (x, y) = plot.at(tick * step_across, tick * step_up);
            plot.body +=
                &format!("<path class=\"grid\" d=\"M{LEFT} {y:.1}h{WIDE}\" stroke=\"#ddd\"/>\n");
            plot.body += &text(LEFT - 8.0, y + 4.0, "end", "", &label(tick * step_up));

            plot.body += &text(
                x,
                TOP + HIGH + 18.0,
                "middle",
                "",
                &round(tick * step_across, step_across),
            );
        }

        plot
    }

    fn at(&self, across: f64, up: f64) -> (f64, f64) {
        (
            LEFT + WIDE * across / (5.0 * self.step_across),
            TOP + HIGH * (1.0 - up / (5.0 * self.step_up)),
        )
    }

    fn line(&mut self, points: impl IntoIterator<Item = (f64, f64)>, look: &str) {
        let corners = points.into_iter().map(|(across, up)| self.at(across, up));
        let corners = join(corners.map(|(x, y)| format!("{x:.1},{y:.1}")), " ");
        self.body += &format!("<polyline points=\"{corners}\" fill=\"none\" {look}/>\n");
    }

    /// A label moves to the right until it is clear of the others.
    fn dot(&mut self, (across, up): (f64, f64), colour: &str, words: &str) {
        let (x, y) = self.at(across, up);
        self.body += &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"5\" fill=\"{colour}\"/>\n");
        if words.is_empty() {
            return;
        }

        let baseline = y - 7.0;
        let width = 7.0 * words.chars().count() as f64 + 4.0;
        let mut left = x + 7.0;
        for other in self
            .labels
            .iter()
            .filter(|other| (other.baseline - baseline).abs() < 11.0)
        {
            if left < other.right && left + width > other.left {
                left = other.right;
            }
        }

        let place = self.labels.partition_point(|other| other.left < left);
        self.labels.insert(
            place,
            Label {
                left,
                right: left + width,
                baseline,
            },
        );
        self.body += &text(left, baseline, "start", "", words);
    }

    fn below_legend(&self) -> f64 {
        TOP + HIGH + 62.0 + 18.0 * self.series as f64
    }

    /// Adds a series to the legend, and gives its colour and its letter.
    fn series(&mut self, name: &str) -> (&'static str, char) {
        let colour = SERIES[self.series % SERIES.len()];
        let letter = char::from(b'A' + (self.series % 26) as u8);

        let y = self.below_legend();
        self.body += &format!(
            "<circle cx=\"{}\" cy=\"{}\" r=\"5\" fill=\"{colour}\"/>\n",
            LEFT + 5.0,
            y - 4.0
        );
        self.body += &text(LEFT + 16.0, y, "start", "", &format!("{letter}: {name}"));
        self.series += 1;
        (colour, letter)
    }

    fn finish(self, title: &str) -> String {
        document(LEFT + WIDE + 72.0, self.below_legend(), title, &self.body)
    }
}

/// How scores become heights above the bottom of a plot.
#[derive(Clone, Copy)]
enum Scale {
    Shares,
    /// Both are in powers of ten.
    Logarithmic {
        bottom: f64,
        step: f64,
    },
}

impl Scale {
    /// Anything less than this is drawn at the bottom.
    const LEAST: f64 = 1e-6;

    fn logarithmic(spots: &[Spot]) -> Scale {
        let power = |value: f64| value.max(Scale::LEAST).log10();
        let lowest = spots
            .iter()
            .map(|spot| power(spot.score.low))
            .fold(0.0, f64::min);
        let highest = spots
            .iter()
            .map(|spot| power(spot.score.high))
            .fold(lowest, f64::max);

        let bottom = lowest.floor();
        let steps = [0.5, 1.0, 2.0].into_iter();
        Scale::Logarithmic {
            bottom,
            step: steps
                .into_iter()
                .find(|step| bottom + 5.0 * step >= highest)
                .unwrap_or(3.0),
        }
    }

    fn step(self) -> f64 {
        match self {
            Scale::Shares => 0.2,
            Scale::Logarithmic { step, .. } => step,
        }
    }

    fn height(self, score: f64) -> f64 {
        match self {
            Scale::Shares => score,
            Scale::Logarithmic { bottom, .. } => score.max(Scale::LEAST).log10() - bottom,
        }
    }

    fn label(self, height: f64) -> String {
        match self {
            Scale::Shares => percent(height),
            Scale::Logarithmic { bottom, .. } => {
                let value = 10f64.powf(bottom + height);
                round(value, value * 1.001)
            }
        }
    }
}

fn trade_off(title: &str, TradeOff { axis, spots }: &TradeOff, scale: Scale) -> String {
    let about = format!("{axis}; bars are 95% intervals, dashes the frontier");
    let mut plot = Plot::new(
        step_for(spots.iter().map(|spot| spot.across)),
        scale.step(),
        &about,
        |height| scale.label(height),
    );

    let mut frontier: Vec<&Spot> = spots.iter().filter(|spot| spot.on_frontier).collect();
    frontier.sort_by(|a, b| a.across.total_cmp(&b.across));
    plot.line(
        frontier
            .iter()
            .map(|spot| (spot.across, scale.height(spot.score.value))),
        r##"class="frontier" stroke="#222" stroke-dasharray="5 4""##,
    );

    for series in spots.chunk_by(|a, b| a.series == b.series) {
        let (colour, letter) = plot.series(&series[0].series);
        for Spot {
            across,
            score,
            label,
            ..
        } in series
        {
            let bar = [score.low, score.high].map(|end| (*across, scale.height(end)));
            plot.line(
                bar,
                &format!(r#"stroke="{colour}" stroke-width="2" opacity="0.5""#),
            );
            plot.dot(
                (*across, scale.height(score.value)),
                colour,
                &format!("{letter} {label}"),
            );
        }
    }
    plot.finish(title)
}

fn over_depth(title: &str, curves: &[Curve]) -> String {
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let depth_step = step_for(points().map(|(depth, _)| *depth));
    let rate_step = step_for(points().map(|(_, rate)| *rate));
    let mut plot = Plot::new(
        depth_step,
        rate_step,
        "tokens already in the cache",
        |rate| round(rate, rate_step),
    );

    for curve in curves {
        let (colour, letter) = plot.series(&curve.name);
        plot.line(
            curve.points.iter().copied(),
            &format!(r#"stroke="{colour}" stroke-width="2""#),
        );

        for (index, &point) in curve.points.iter().enumerate() {
            let is_last = index + 1 == curve.points.len();
            plot.dot(
                point,
                colour,
                &if is_last {
                    letter.to_string()
                } else {
                    String::new()
                },
            );
        }
    }

    plot.finish(title)
}
