//! Charts as plain SVG. Each value is written out too, so that no reader depends on colour.

use crate::text::{percent, printable, tokens};

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const SERIES: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];

fn text(x: f64, y: f64, anchor: &str, extra: &str, words: &str) -> String {
    let words = printable(words).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\" {extra}>{words}</text>\n")
}

fn document(width: f64, height: f64, title: &str, body: &str) -> String {
    let width = width.max(32.0 + 8.5 * title.chars().count() as f64);
    let title = text(16.0, 26.0, "start", "font-size=\"14\" font-weight=\"bold\"", title);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n<rect class=\"paper\" width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{title}{body}</svg>\n"
    )
}

/// `cells[depth][length]` is a score, or the word for why there is none.
pub fn heat_map(title: &str, lengths: &[u32], depths: &[f64], cells: &[Vec<Result<f64, &str>>]) -> String {
    let (left, top, wide, high) = (72.0, 64.0, 84.0, 26.0);
    let mut body = text(left - 8.0, top - 8.0, "end", "", "depth");
    for (column, &length) in lengths.iter().enumerate() {
        body +=
            &text(left + (column as f64 + 0.5) * wide, top - 8.0, "middle", "", &format!("{} tokens", tokens(length)));
    }
    for (line, (depth, cells)) in depths.iter().zip(cells).enumerate() {
        let y = top + line as f64 * high;
        body += &text(left - 8.0, y + 17.0, "end", "", &format!("{depth}%"));
        for (column, cell) in cells.iter().enumerate() {
            let x = left + column as f64 * wide;
            // From pale orange to dark blue, so that lightness alone carries the score.
            let blend = |score: f64| {
                [(253.0, 8.0), (208.0, 81.0), (162.0, 156.0)]
                    .map(|(low, high): (f64, f64)| (low + (high - low) * score) as u8)
            };
            let [red, green, blue] = cell.map_or([238; 3], blend);
            body += &format!(
                "<rect x=\"{x}\" y=\"{y}\" width=\"{}\" height=\"{}\" fill=\"#{red:02x}{green:02x}{blue:02x}\"/>\n",
                wide - 2.0,
                high - 2.0
            );
            let ink = if cell.is_ok_and(|score| score > 0.55) { "fill=\"#fff\"" } else { "fill=\"#111\"" };
            body += &text(x + wide / 2.0 - 1.0, y + 17.0, "middle", ink, &cell.map_or_else(str::to_owned, percent));
        }
    }
    document(left + wide * lengths.len() as f64 + 16.0, top + high * depths.len() as f64 + 16.0, title, &body)
}

pub struct Point {
    pub series: String,
    pub label: String,
    pub cost: f64,
    pub rate: crate::stats::Estimate,
    pub on_frontier: bool,
}

const LEFT: f64 = 64.0;
const TOP: f64 = 52.0;
const WIDE: f64 = 440.0;
const HIGH: f64 = 220.0;

/// Two axes from 0, each in five round steps.
struct Plot {
    steps: [f64; 2],
    body: String,
    series: usize,
    /// The left end, the right end and the baseline of each point's label.
    labels: Vec<[f64; 3]>,
}

fn step_for(most: f64) -> f64 {
    let magnitude = 10f64.powf((most.max(f64::MIN_POSITIVE) / 4.0).log10().floor());
    [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 20.0]
        .map(|n| n * magnitude)
        .into_iter()
        .find(|step| step * 4.6 >= most)
        .unwrap_or(most)
}

fn round(value: f64, step: f64) -> String {
    format!("{value:.*}", (-step.log10().floor()).clamp(0.0, 9.0) as usize)
}

impl Plot {
    fn new(steps: [f64; 2], about: &str, label: impl Fn(f64) -> String) -> Plot {
        let mut plot = Plot {
            steps,
            body: text(LEFT + WIDE / 2.0, TOP + HIGH + 38.0, "middle", "", about),
            series: 0,
            labels: Vec::new(),
        };
        for tick in (0..=5).map(f64::from) {
            let (x, y) = plot.at(tick * steps[0], tick * steps[1]);
            plot.body += &format!("<path class=\"grid\" d=\"M{LEFT} {y:.1}h{WIDE}\" stroke=\"#ddd\"/>\n");
            plot.body += &text(LEFT - 8.0, y + 4.0, "end", "", &label(tick * steps[1]));
            plot.body += &text(x, TOP + HIGH + 18.0, "middle", "", &round(tick * steps[0], steps[0]));
        }
        plot
    }

    fn at(&self, x: f64, y: f64) -> (f64, f64) {
        (LEFT + WIDE * x / (5.0 * self.steps[0]), TOP + HIGH * (1.0 - y / (5.0 * self.steps[1])))
    }

    fn line(&mut self, points: impl Iterator<Item = (f64, f64)>, look: &str) {
        let corners = crate::text::join(points.map(|(x, y)| self.at(x, y)).map(|(x, y)| format!("{x:.1},{y:.1}")), " ");
        self.body += &format!("<polyline points=\"{corners}\" fill=\"none\" {look}/>\n");
    }

    fn dot(&mut self, (x, y): (f64, f64), colour: &str, label: &str) {
        let (x, y) = self.at(x, y);
        self.body += &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"5\" fill=\"{colour}\"/>\n");
        if label.is_empty() {
            return;
        }
        let (mut left, base, width) = (x + 7.0, y - 7.0, 7.0 * label.chars().count() as f64 + 4.0);
        while let Some([_, right, _]) = self
            .labels
            .iter()
            .find(|[start, end, other]| (other - base).abs() < 11.0 && left < *end && left + width > *start)
        {
            left = *right;
        }
        self.labels.push([left, left + width, base]);
        self.body += &text(left, base, "start", "", label);
    }

    /// Adds a series to the legend, and gives its colour and its letter.
    fn series(&mut self, name: &str) -> (&'static str, char) {
        let (colour, letter) = (SERIES[self.series % SERIES.len()], char::from(b'A' + (self.series % 26) as u8));
        let y = TOP + HIGH + 62.0 + 18.0 * self.series as f64;
        self.body += &format!("<circle cx=\"{}\" cy=\"{}\" r=\"5\" fill=\"{colour}\"/>\n", LEFT + 5.0, y - 4.0);
        self.body += &text(LEFT + 16.0, y, "start", "", &format!("{letter}: {name}"));
        self.series += 1;
        (colour, letter)
    }

    fn finish(self, title: &str) -> String {
        document(LEFT + WIDE + 72.0, TOP + HIGH + 62.0 + 18.0 * self.series as f64, title, &self.body)
    }
}

/// Scores with their intervals against a cost or a speed, and a line through the cells that nothing beats.
pub fn quality_against(title: &str, axis: &str, points: &[Point]) -> String {
    let most = points.iter().map(|point| point.cost).fold(0.0, f64::max);
    let mut plot =
        Plot::new([step_for(most), 0.2], &format!("{axis}; bars are 95% intervals, dashes the frontier"), percent);
    let mut frontier: Vec<&Point> = points.iter().filter(|point| point.on_frontier).collect();
    frontier.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    plot.line(
        frontier.iter().map(|point| (point.cost, point.rate.value)),
        r##"class="frontier" stroke="#222" stroke-dasharray="5 4""##,
    );
    for own in points.chunk_by(|a, b| a.series == b.series) {
        let (colour, letter) = plot.series(&own[0].series);
        for Point { cost, rate, label, .. } in own {
            plot.line(
                [(*cost, rate.low), (*cost, rate.high)].into_iter(),
                &format!(r#"stroke="{colour}" stroke-width="2" opacity="0.5""#),
            );
            plot.dot((*cost, rate.value), colour, &format!("{letter} {label}"));
        }
    }
    plot.finish(title)
}

/// Each line is a name, and its rate at each depth.
pub fn over_depth(title: &str, lines: &[(String, Vec<(f64, f64)>)]) -> String {
    let most =
        |of: fn(&(f64, f64)) -> f64| step_for(lines.iter().flat_map(|(_, points)| points).map(of).fold(0.0, f64::max));
    let steps = [most(|point| point.0), most(|point| point.1)];
    let mut plot = Plot::new(steps, "tokens already in the cache", |rate| round(rate, steps[1]));
    for (name, points) in lines {
        let (colour, letter) = plot.series(name);
        plot.line(points.iter().copied(), &format!(r#"stroke="{colour}" stroke-width="2""#));
        for (index, &point) in points.iter().enumerate() {
            plot.dot(point, colour, &if index + 1 == points.len() { letter.to_string() } else { String::new() });
        }
    }
    plot.finish(title)
}
