//! The shared layout: one haystack whose needles serve every length and depth.

use anyhow::Result;
use rand::seq::SliceRandom;

use super::probe::{Builder, Probe};
use super::tasks;
use super::weave::{Weave, Window};
use crate::digest;
use crate::generate::Prompter;
use crate::record::Spot;

/// Cells share a needle only if that leaves this many positions, so that a sentence usually ends among them.
const LEAST_CHOICE: usize = 16;

impl Builder<'_> {
    /// The prompts for all `spots` of one task and trial. Each is a prefix of the woven haystack and
    /// a question, so the scheduler evaluates the haystack once.
    pub fn shared(&mut self, prompter: &mut Prompter, spots: &[Spot]) -> Result<Vec<Probe>> {
        let Some(longest) = spots.iter().max_by_key(|spot| spot.length) else { return Ok(Vec::new()) };
        let (task, trial) = (longest.task, longest.trial);
        let haystack = self.haystack(prompter, trial, longest.length)?;
        let mut facts = self.facts.clone();
        facts.shuffle(&mut digest::rng(&(self.seed, "facts", task, trial)));
        let unplanted = self.frame(prompter, task, facts.remove(0).script(task, String::new()))?;
        let mut controls: Vec<Spot> = spots.iter().copied().filter(|spot| spot.depth.is_none()).collect();
        let mut waiting = Vec::new();
        for (spot, depth) in spots.iter().filter_map(|&spot| Some((spot, spot.depth?))) {
            waiting.push((unplanted.window(spot.length, depth)?.target, spot, depth));
        }
        waiting.sort_by_key(|&(target, ..)| target);

        // Cells that are crowded out, or left over when the kinds of fact run out, get a further pass.
        let mut probes = Vec::new();
        for pass in 0u32.. {
            if waiting.is_empty() {
                break;
            }
            let mut value = tasks::values(digest::rng(&(self.seed, "values", task, trial, pass)), |value| {
                haystack.numbers.contains_key(value)
            });
            let (mut weave, mut planted, mut crowded) =
                (Weave::new(&haystack.pieces, self.stop), Vec::new(), Vec::new());
            for fact in &facts {
                let Some(&(_, first, _)) = waiting.first() else { break };
                let framed = self.frame(prompter, task, fact.script(task, value()))?;
                let windows = waiting
                    .iter()
                    .map(|&(_, spot, depth)| Ok((framed.window(spot.length, depth)?, spot.length)))
                    .collect::<Result<Vec<_>>>()?;
                let (window, sharers) = common_window(&windows, framed.needles[0].len());
                let cells: Vec<_> = waiting.drain(..sharers).collect();
                match weave.plant(&framed.needles[0], window) {
                    Some(at) => planted.push((framed, at, cells)),
                    None if planted.is_empty() => return Err(framed.too_short(first.length)),
                    None => crowded.extend(cells),
                }
            }
            let values: Vec<_> = planted.iter().map(|(framed, ..)| framed.script.needles[0].1.clone()).collect();
            for (framed, at, cells) in &planted {
                for &(_, spot, _) in cells {
                    probes.push(framed.probe(spot, &weave, Some(*at), &values, &haystack)?);
                }
            }
            for spot in controls.drain(..) {
                probes.push(unplanted.probe(spot, &weave, None, &values, &haystack)?);
            }
            waiting.splice(..0, crowded);
        }
        Ok(probes)
    }
}

/// The window of the next needle, and how many of the first `cells` it serves.
fn common_window(cells: &[(Window, u32)], size: usize) -> (Window, usize) {
    let (mut window, mut sharers) = (cells[0].0, 1);
    for &(next, length) in &cells[1..] {
        let (first, last) = (window.first.max(next.first), window.last.min(next.last));
        // Two depths of one length would ask the very same question, so they share only if they must.
        let has_own_room = next.last >= window.first + size;
        let twin = cells[..sharers].iter().any(|&(_, other)| other == length);
        if first > last || (has_own_room && (twin || last - first < LEAST_CHOICE)) {
            window.last = if has_own_room { window.last.min(next.last - size) } else { window.last };
            break;
        }
        window = Window { first, last, target: (window.target * sharers + next.target) / (sharers + 1) };
        sharers += 1;
    }
    (window, sharers)
}
