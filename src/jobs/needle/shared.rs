//! The shared layout: one haystack whose needles serve every length and depth.

use anyhow::Result;
use rand::seq::SliceRandom;

use super::probe::{Builder, Probe};
use super::speller::Speller;
use super::tasks;
use super::weave::{Weave, Window};
use crate::digest;
use crate::record::GridPoint;

/// Cells share a needle only if that leaves this many positions, so that a sentence usually ends among them.
const LEAST_CHOICE: usize = 16;

impl Builder<'_> {
    /// The prompts for all `points` of one task and trial. Each is a prefix of the woven haystack and
    /// a question, so the scheduler evaluates the haystack once.
    pub fn shared(
        &mut self,
        speller: &mut dyn Speller,
        points: &[GridPoint],
    ) -> Result<Vec<Probe>> {
        let Some(longest) = points.iter().max_by_key(|point| point.length) else {
            return Ok(Vec::new());
        };

        let task = longest.task;
        let trial = longest.trial;
        let haystack = self.haystack(speller, trial, longest.length)?;
        let mut facts = self.facts.clone();
        facts.shuffle(&mut digest::rng(&(self.seed, "facts", task, trial)));

        let unplanted = self.frame(speller, task, facts.remove(0).script(task, String::new()))?;
        let mut controls: Vec<GridPoint> = points
            .iter()
            .copied()
            .filter(|point| point.depth.is_none())
            .collect();
        let mut waiting = Vec::new();

        for (point, depth) in points
            .iter()
            .filter_map(|&point| Some((point, point.depth?)))
        {
            waiting.push((unplanted.window(point.length, depth)?.target, point, depth));
        }

        waiting.sort_by_key(|&(target, ..)| target);

        // Cells that are crowded out, or left over when the kinds of fact run out, get a further pass.
        let mut probes = Vec::new();
        for pass in 0u32.. {
            if waiting.is_empty() {
                break;
            }

            let mut value = tasks::values(
                digest::rng(&(self.seed, "values", task, trial, pass)),
                |value| haystack.numbers.contains_key(value),
            );
            let mut weave = Weave::new(&haystack.pieces, self.stop);
            let mut planted = Vec::new();
            let mut crowded = Vec::new();

            for fact in &facts {
                let Some(&(_, first, _)) = waiting.first() else {
                    break;
                };

                let framed = self.frame(speller, task, fact.script(task, value()))?;
                let windows = waiting
                    .iter()
                    .map(|&(_, point, depth)| {
                        Ok((framed.window(point.length, depth)?, point.length))
                    })
                    .collect::<Result<Vec<_>>>()?;
                let (window, sharers) = common_window(&windows, framed.needles[0].len());
                let cells: Vec<_> = waiting.drain(..sharers).collect();

                match weave.plant(&framed.needles[0], window) {
                    Some(at) => planted.push((framed, at, cells)),
                    None if planted.is_empty() => return Err(framed.too_short(first.length)),
                    None => crowded.extend(cells),
                }
            }

            let values: Vec<_> = planted
                .iter()
                .map(|(framed, ..)| framed.script.needles[0].1.clone())
                .collect();

            for (framed, at, cells) in &planted {
                for &(_, point, _) in cells {
                    probes.push(framed.probe(point, &weave, Some(*at), &values, &haystack)?);
                }
            }

            for point in controls.drain(..) {
                probes.push(unplanted.probe(point, &weave, None, &values, &haystack)?);
            }

            waiting.splice(..0, crowded);
        }

        Ok(probes)
    }
}

/// The window of the next needle, and how many of the first `cells` it serves.
fn common_window(cells: &[(Window, u32)], size: usize) -> (Window, usize) {
    let mut window = cells[0].0;
    let mut sharers = 1;
    for &(next, length) in &cells[1..] {
        let first = window.first.max(next.first);
        let last = window.last.min(next.last);

        // Two depths of one length would ask the very same question, so they share only if they must.
        let has_own_room = next.last >= window.first + size;
        let twin = cells[..sharers].iter().any(|&(_, other)| other == length);
        if first > last || (has_own_room && (twin || last - first < LEAST_CHOICE)) {
            window.last = if has_own_room {
                window.last.min(next.last - size)
            } else {
                window.last
            };
            break;
        }

        window = Window {
            first,
            last,
            target: (window.target * sharers + next.target) / (sharers + 1),
        };
        sharers += 1;
    }

    (window, sharers)
}
