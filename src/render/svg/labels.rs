//! Finds each label a place: inside the picture, over nothing else, and plainly its own point's.

use std::f64::consts::TAU;

use super::canvas::Point;

const HEIGHT: f64 = 14.0;
/// Half the width of a point's mark.
const MARK: f64 = 6.0;
const DIRECTIONS: u32 = 16;
const FARTHEST: u32 = 240;

#[derive(Clone, Copy)]
pub struct Area {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Area {
    fn around(centre: Point, half_width: f64, half_height: f64) -> Area {
        Area {
            left: centre.x - half_width,
            top: centre.y - half_height,
            right: centre.x + half_width,
            bottom: centre.y + half_height,
        }
    }

    fn overlaps(self, other: Area) -> bool {
        self.left < other.right
            && other.left < self.right
            && self.top < other.bottom
            && other.top < self.bottom
    }

    fn holds(self, inner: Area) -> bool {
        self.left <= inner.left
            && inner.right <= self.right
            && self.top <= inner.top
            && inner.bottom <= self.bottom
    }

    pub fn nearest_to(self, point: Point) -> Point {
        Point {
            x: point.x.clamp(self.left, self.right),
            y: point.y.clamp(self.top, self.bottom),
        }
    }

    fn distance(self, point: Point) -> f64 {
        let nearest = self.nearest_to(point);
        (nearest.x - point.x).hypot(nearest.y - point.y)
    }
}

#[derive(Clone, Copy)]
pub struct Place {
    pub area: Area,
    /// It is far from its point, or as near to another, so a line must join the two.
    pub needs_line: bool,
}

/// The places at this distance from a point, starting on its right.
fn ring(point: Point, width: f64, gap: f64) -> impl Iterator<Item = Area> {
    (0..DIRECTIONS).map(move |step| {
        let (down, across) = (-TAU * f64::from(step) / f64::from(DIRECTIONS)).sin_cos();
        let outwards = 1.0 / across.abs().max(down.abs());
        let centre = Point {
            x: point.x + across * outwards * (gap + width / 2.0),
            y: point.y + down * outwards * (gap + HEIGHT / 2.0),
        };
        Area::around(centre, width / 2.0, HEIGHT / 2.0)
    })
}

pub struct Labeller {
    picture: Area,
    points: Vec<Point>,
    taken: Vec<Area>,
}

impl Labeller {
    /// `points` are all that the picture has, with a label or without.
    pub fn new(picture: Area, points: Vec<Point>) -> Labeller {
        let taken = points
            .iter()
            .map(|&point| Area::around(point, MARK, MARK))
            .collect();
        Labeller {
            picture,
            points,
            taken,
        }
    }

    fn is_free(&self, area: Area) -> bool {
        self.picture.holds(area) && !self.taken.iter().any(|other| other.overlaps(area))
    }

    fn is_plainly_of(&self, area: Area, point: Point) -> bool {
        let reach = area.distance(point) + MARK / 2.0;
        self.points
            .iter()
            .filter(|&&other| area.distance(other) < reach)
            .count()
            == 1
    }

    /// None if the picture has no room left.
    pub fn place(&mut self, point: Point, width: f64) -> Option<Place> {
        let beside = ring(point, width, MARK + 2.0)
            .find(|&area| self.is_free(area) && self.is_plainly_of(area, point));
        let farther = || {
            let gaps = (16..FARTHEST).step_by(8);
            gaps.flat_map(|gap| ring(point, width, gap.into()))
                .find(|&area| self.is_free(area))
        };

        let area = beside.or_else(farther)?;
        self.taken.push(area);
        Some(Place {
            area,
            needs_line: beside.is_none(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PICTURE: Area = Area {
        left: 0.0,
        top: 0.0,
        right: 300.0,
        bottom: 260.0,
    };

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() })]

        /// On so coarse a grid, many points coincide or lie on an edge.
        #[test]
        fn every_label_is_inside_alone_and_tied_to_its_point(spots in proptest::collection::vec((0..6u32, 0..3u32, 9..70u32), 1..20)) {
            let points = Vec::from_iter(spots.iter().map(|&(x, y, _)| Point { x: f64::from(x) * 60.0, y: f64::from(y) * 10.0 }));
            let mut labeller = Labeller::new(PICTURE, points.clone());

            let mut placed: Vec<Area> = Vec::new();
            for (&point, &(_, _, width)) in points.iter().zip(&spots) {
                let Place { area, needs_line } = labeller.place(point, width.into()).unwrap();
                let nearer = points.iter().filter(|&&other| area.distance(other) <= area.distance(point));

                prop_assert!(PICTURE.holds(area) && !placed.iter().any(|other| other.overlaps(area)));
                prop_assert!(needs_line || nearer.count() == 1);
                placed.push(area);
            }
        }
    }
}
