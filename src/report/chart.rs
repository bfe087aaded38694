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
         font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{title}{body}</svg>\n"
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
            let ink = if cell.is_ok_and(|score| score > 0.55) { "fill=\"#fff\"" } else { "" };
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

/// Pass rates with their intervals against cost, and a line through the cells that nothing beats.
pub fn quality_against_cost(title: &str, unit: &str, points: &[Point]) -> String {
    let (left, top, wide, high) = (64.0, 52.0, 560.0, 280.0);
    let most = points.iter().map(|point| point.cost).fold(f64::MIN_POSITIVE, f64::max);
    let magnitude = 10f64.powf((most / 4.0).log10().floor());
    let step =
        [1.0, 2.0, 5.0, 10.0, 20.0].map(|n| n * magnitude).into_iter().find(|step| step * 4.6 >= most).unwrap_or(most);
    let (x, y) = (|cost: f64| left + wide * cost / (5.0 * step), |rate: f64| top + high * (1.0 - rate));
    let mut body = text(
        left + wide / 2.0,
        top + high + 38.0,
        "middle",
        "",
        &format!("mean {unit} a case; bars are 95% intervals of the pass rate, and the line is the frontier"),
    );
    for tick in (0..=5).map(f64::from) {
        body += &format!("<path d=\"M{left} {:.1}h{wide}\" stroke=\"#ddd\"/>\n", y(tick / 5.0));
        body += &text(left - 8.0, y(tick / 5.0) + 4.0, "end", "", &percent(tick / 5.0));
        body += &text(
            x(tick * step),
            top + high + 18.0,
            "middle",
            "",
            &format!("{:.*}", (-step.log10().floor()).clamp(0.0, 9.0) as usize, tick * step),
        );
    }
    let mut frontier: Vec<&Point> = points.iter().filter(|point| point.on_frontier).collect();
    frontier.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    let corners =
        crate::text::join(frontier.iter().map(|point| format!("{:.1},{:.1}", x(point.cost), y(point.rate.value))), " ");
    body += &format!("<polyline points=\"{corners}\" fill=\"none\" stroke=\"#222\" stroke-dasharray=\"5 4\"/>\n");
    let mut series: Vec<&str> = points.iter().map(|point| point.series.as_str()).collect();
    series.dedup();
    for (index, name) in series.iter().enumerate() {
        let (colour, letter) = (SERIES[index % SERIES.len()], char::from(b'A' + (index % 26) as u8));
        for point in points.iter().filter(|point| point.series == *name) {
            let (across, down) = (x(point.cost), y(point.rate.value));
            body += &format!(
                "<path d=\"M{across:.1} {:.1}V{:.1}\" stroke=\"{colour}\" opacity=\"0.4\"/>\n",
                y(point.rate.low),
                y(point.rate.high)
            );
            body += &format!("<circle cx=\"{across:.1}\" cy=\"{down:.1}\" r=\"5\" fill=\"{colour}\"/>\n");
            body += &text(across + 7.0, down - 7.0, "start", "", &format!("{letter} {}", point.label));
        }
        body += &text(
            left,
            top + high + 62.0 + 18.0 * index as f64,
            "start",
            &format!("fill=\"{colour}\""),
            &format!("{letter}: {name}"),
        );
    }
    document(left + wide + 72.0, top + high + 62.0 + 18.0 * series.len() as f64, title, &body)
}
