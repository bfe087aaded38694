//! Charts with two axes.

use super::canvas::{CENTRED, Canvas, LINE_HEIGHT, MARGIN, Point, TO_THE_LEFT, text_width};
use super::labels::{Area, Labeller};
use super::series::Series;
use crate::page::{Curve, Spot, TradeOff};
use crate::text::{join, percent, tokens};

const HEIGHT: f64 = 250.0;
/// Room for the labels of points at the edge.
const RIGHT: f64 = 30.0;
/// Curves end together at the right, so their labels need more.
const RIGHT_OF_CURVES: f64 = 56.0;
const TOP: f64 = 14.0;
/// With more points than this, only those on the frontier get a label.
const MOST_LABELS: usize = 60;

/// An axis: its ends, and its ticks with their words.
pub struct Scale {
    low: f64,
    high: f64,
    is_logarithmic: bool,
    ticks: Vec<(f64, String)>,
}

fn in_steps_of(value: f64, step: f64) -> String {
    format!(
        "{value:.*}",
        (-step.log10().floor()).clamp(0.0, 9.0) as usize
    )
}

impl Scale {
    /// On a logarithmic scale, anything less is drawn at the bottom.
    const LEAST: f64 = 1e-6;

    fn linear(step: f64, steps: u32, words: impl Fn(f64) -> String) -> Scale {
        let ticks = (0..=steps).map(|number| f64::from(number) * step);
        Scale {
            low: 0.0,
            high: f64::from(steps) * step,
            is_logarithmic: false,
            ticks: ticks.map(|value| (value, words(value))).collect(),
        }
    }

    pub fn shares() -> Scale {
        Scale::linear(0.2, 5, percent)
    }

    /// From 0, in at most five round steps.
    fn covering(values: impl Iterator<Item = f64>) -> Scale {
        let most = values.fold(Scale::LEAST, f64::max);
        let magnitude = 10f64.powf((most / 5.0).log10().floor());
        let steps = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * magnitude);
        let step = steps
            .into_iter()
            .find(|step| step * 5.0 >= most)
            .unwrap_or(10.0 * magnitude);

        Scale::linear(step, (most / step).ceil() as u32, |value| {
            in_steps_of(value, step)
        })
    }

    pub fn logarithmic(spots: &[Spot]) -> Scale {
        let power = |value: f64| value.max(Scale::LEAST).log10();
        let low = spots
            .iter()
            .map(|spot| power(spot.score.low))
            .fold(0.0, f64::min)
            .floor();
        let high = spots
            .iter()
            .map(|spot| power(spot.score.high))
            .fold(low + 1.0, f64::max)
            .min(6.0)
            .ceil();

        let ticks = (low as i32..=high as i32).map(|power| 10f64.powi(power));
        let ticks = ticks
            .map(|value| (value, in_steps_of(value, value * 1.001)))
            .collect();
        Scale {
            low,
            high,
            is_logarithmic: true,
            ticks,
        }
    }

    /// With a tick at each depth that was measured.
    fn of_depths(curves: &[Curve]) -> Scale {
        let mut depths = Vec::from_iter(
            curves
                .iter()
                .flat_map(|curve| &curve.points)
                .map(|point| point.0),
        );
        depths.sort_by(f64::total_cmp);
        depths.dedup();

        Scale {
            low: 0.0,
            high: depths.last().map_or(1.0, |deepest| deepest.max(1.0)),
            is_logarithmic: false,
            ticks: depths
                .into_iter()
                .map(|depth| (depth, tokens(depth as u32)))
                .collect(),
        }
    }

    /// How far along the axis a value lies, from 0 to 1.
    fn share(&self, value: f64) -> f64 {
        let value = if self.is_logarithmic {
            value.max(Scale::LEAST).log10()
        } else {
            value
        };
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }
}

struct Dot {
    at: Point,
    series: Series,
    label: Option<String>,
}

struct Plot {
    canvas: Canvas,
    frame: Area,
    across: Scale,
    up: Scale,
    dots: Vec<Dot>,
    /// No label stands further left.
    labels_from: f64,
}

impl Plot {
    fn new(title: &str, width: f64, right: f64, across: Scale, up: Scale) -> Plot {
        let canvas = Canvas::titled(title, width);
        let widest = up
            .ticks
            .iter()
            .map(|(_, words)| text_width(words))
            .fold(0.0, f64::max);
        let top = canvas.bottom + TOP;
        let frame = Area {
            left: MARGIN + widest + 8.0,
            top,
            right: width - right,
            bottom: top + HEIGHT,
        };

        let mut plot = Plot {
            canvas,
            frame,
            across,
            up,
            dots: Vec::new(),
            labels_from: frame.left - 4.0,
        };
        plot.add_ticks();
        plot
    }

    fn add_ticks(&mut self) {
        let Area {
            left,
            right,
            bottom,
            ..
        } = self.frame;
        for (value, words) in &self.up.ticks {
            let y = self.at(0.0, *value).y;
            self.canvas.add(&format!(
                r##"<path class="grid" d="M{left:.1} {y:.1}H{right}" stroke="#ddd"/>"##
            ));
            self.canvas.text(left - 8.0, y + 4.0, TO_THE_LEFT, words);
        }

        // A tick that would run into the one before it is left out.
        let mut free_from = 0.0;
        for (value, words) in &self.across.ticks {
            let x = self.at(*value, 0.0).x;
            let half = text_width(words) / 2.0;
            if x - half >= free_from {
                self.canvas.text(x, bottom + 20.0, CENTRED, words);
                free_from = x + half + 6.0;
            }
        }
        self.canvas.bottom = bottom + 26.0;
    }

    fn at(&self, across: f64, up: f64) -> Point {
        let Area {
            left,
            top,
            right,
            bottom,
        } = self.frame;
        Point {
            x: left + (right - left) * self.across.share(across),
            y: bottom - (bottom - top) * self.up.share(up),
        }
    }

    fn line(&mut self, points: impl IntoIterator<Item = (f64, f64)>, look: &str) {
        let corners = points.into_iter().map(|(across, up)| self.at(across, up));
        let corners = join(corners.map(|Point { x, y }| format!("{x:.1},{y:.1}")), " ");
        self.canvas.add(&format!(
            r#"<polyline points="{corners}" fill="none" {look}/>"#
        ));
    }

    /// Each label stands in a group with its point.
    fn add_dots(&mut self) {
        let picture = Area {
            left: self.labels_from,
            top: self.frame.top - TOP - MARGIN / 2.0,
            right: self.canvas.width - 2.0,
            bottom: self.frame.bottom + 7.0,
        };
        let mut labeller = Labeller::new(picture, self.dots.iter().map(|dot| dot.at).collect());

        for Dot { at, series, label } in &self.dots {
            self.canvas.add("<g>");
            series.mark(&mut self.canvas, *at, "point");

            if let Some(words) = label
                && let Some(place) = labeller.place(*at, text_width(words))
            {
                if place.needs_line {
                    let end = place.area.nearest_to(*at);
                    let path = format!("M{:.1} {:.1}L{:.1} {:.1}", at.x, at.y, end.x, end.y);
                    self.canvas.add(&format!(
                        r#"<path class="leader" d="{path}" stroke="{}"/>"#,
                        series.colour()
                    ));
                }
                let middle = (place.area.left + place.area.right) / 2.0;
                self.canvas.text(
                    middle,
                    place.area.bottom - 3.0,
                    &format!(r#"class="label" {CENTRED}"#),
                    words,
                );
            }
            self.canvas.add("</g>");
        }
    }

    fn finish<'a>(mut self, about: &str, names: impl Iterator<Item = &'a str>) -> String {
        self.add_dots();
        self.canvas.paragraph(self.frame.left, about);

        self.canvas.bottom += LINE_HEIGHT / 2.0;
        for (index, name) in names.enumerate() {
            Series(index).add_to_legend(&mut self.canvas, name);
        }
        self.canvas.finish()
    }
}

pub fn trade_off(
    title: &str,
    TradeOff { axis, spots }: &TradeOff,
    up: Scale,
    width: f64,
) -> String {
    let mut plot = Plot::new(
        title,
        width,
        RIGHT,
        Scale::covering(spots.iter().map(|spot| spot.across)),
        up,
    );

    let mut frontier: Vec<&Spot> = spots.iter().filter(|spot| spot.on_frontier).collect();
    frontier.sort_by(|a, b| a.across.total_cmp(&b.across));
    plot.line(
        frontier.iter().map(|spot| (spot.across, spot.score.value)),
        r##"class="frontier" stroke="#222" stroke-dasharray="5 4""##,
    );

    let all_series = Vec::from_iter(spots.chunk_by(|a, b| a.series == b.series));
    for (index, own) in all_series.iter().enumerate() {
        let series = Series(index);
        for spot in *own {
            let bar = [spot.score.low, spot.score.high].map(|end| (spot.across, end));
            plot.line(
                bar,
                &format!(
                    r#"stroke="{}" stroke-width="2" opacity="0.4""#,
                    series.colour()
                ),
            );

            let words = format!("{} {}", series.letter(), spot.label)
                .trim_end()
                .to_owned();
            let label = Some(words).filter(|_| spot.on_frontier || spots.len() <= MOST_LABELS);
            plot.dots.push(Dot {
                at: plot.at(spot.across, spot.score.value),
                series,
                label,
            });
        }
    }

    let about = format!("{axis}; bars are 95% intervals, dashes the frontier");
    plot.finish(&about, all_series.iter().map(|own| own[0].series.as_str()))
}

pub fn over_depth(title: &str, curves: &[Curve], width: f64) -> String {
    let rates = curves
        .iter()
        .flat_map(|curve| &curve.points)
        .map(|(_, rate)| *rate);
    let mut plot = Plot::new(
        title,
        width,
        RIGHT_OF_CURVES,
        Scale::of_depths(curves),
        Scale::covering(rates),
    );

    for (index, Curve { points, .. }) in curves.iter().enumerate() {
        let series = Series(index);
        plot.line(
            points.iter().copied(),
            &format!(r#"stroke="{}" stroke-width="2""#, series.colour()),
        );

        for (number, &(depth, rate)) in (1..).zip(points) {
            let label =
                (number == points.len() && curves.len() <= MOST_LABELS).then(|| series.letter());
            plot.dots.push(Dot {
                at: plot.at(depth, rate),
                series,
                label,
            });
        }
    }

    // Left of where the curves end, a label would lie on one of them.
    let ends = plot.dots.iter().filter(|dot| dot.label.is_some());
    plot.labels_from = ends.map(|dot| dot.at.x).fold(plot.frame.right, f64::min);
    plot.finish(
        "tokens already in the cache",
        curves.iter().map(|curve| curve.name.as_str()),
    )
}
