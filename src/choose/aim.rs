//! What a choice looks for.

use super::field::Field;
use super::race::Bar;
use crate::options::Preference;
use crate::options::need::{Figure, Need};

pub struct Aim {
    pub preference: Preference,
    pub needs: Vec<Need>,
    /// One for each need that names a pack.
    pub bars: Vec<Bar>,
    pub compared: Vec<usize>,
}

impl Aim {
    pub fn of(field: &Field) -> Aim {
        let options = field.setup.plan.choose.clone().unwrap_or_default();
        let needs = options.needs();
        let packs = &field.course.packs;

        let bar = |need: &Need| {
            let pack = packs
                .iter()
                .position(|pack| need.figure == Figure::Pack(pack.name.clone()))?;
            let strictness = if need.is_met_by(need.bar) { 0.0 } else { 1e-6 };
            Some(Bar {
                pack,
                least: need.bar + strictness,
            })
        };
        let bars = Vec::from_iter(needs.iter().filter_map(bar));

        let preference = options.preference();
        let is_compared = |&pack: &usize| {
            preference == Preference::Quality || bars.iter().all(|bar| bar.pack != pack)
        };
        Aim {
            preference,
            compared: (0..packs.len()).filter(is_compared).collect(),
            needs,
            bars,
        }
    }

    pub fn on_packs(&self) -> Vec<&Need> {
        self.needs
            .iter()
            .filter(|need| matches!(need.figure, Figure::Pack(_)))
            .collect()
    }

    pub fn on_timings(&self) -> impl Iterator<Item = &Need> {
        self.needs.iter().filter(|need| need.figure.has_depth())
    }
}
