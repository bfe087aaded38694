//! Needles that an earlier run has already asked.

use anyhow::Result;

use super::probe::Probe;
use super::results::NeedleResults;
use super::sweep::{Sweep, judged, store};
use crate::record::{Answer, Layout, Task};

impl Sweep<'_> {
    /// Takes an earlier run's replies to the same prompts, and judges them afresh.
    pub(super) fn take_over(&self, probes: &[Probe]) -> Result<()> {
        // A server may have changed its model or its context since.
        let Some(earlier) = self
            .subject
            .run
            .earlier
            .filter(|_| self.subject.identity.is_some())
        else {
            return Ok(());
        };
        let then = &earlier.run.setup;
        let old = super::results::design(then);
        let is_same_design = old.seed == self.design.seed
            && old.effort == self.design.effort
            && then.manifest.haystack_hash == self.subject.run.setup.manifest.haystack_hash;
        // The needles of a shared haystack stand where all its lengths and depths put them.
        let is_same_grid = old.lengths == self.design.lengths
            && old.no_confirm == self.design.no_confirm
            && old.depths(Task::Key) == self.design.depths(Task::Key);

        let is_alike = earlier.replies_as(self.subject);
        let records = earlier
            .run
            .state
            .results::<NeedleResults>()
            .records
            .values();
        let records =
            Vec::from_iter(records.filter(|record| is_same_design && is_alike(&record.head)));

        for probe in probes
            .iter()
            .filter(|probe| is_same_grid || probe.point.layout == Layout::Isolated)
        {
            let decoding = self.decoding(probe.point.task);
            let found = records.iter().find_map(|record| {
                let done = record.answer.as_ref()?.completion()?;
                let is_same = record.point == probe.point
                    && record.planted.as_ref() == Some(&probe.planted)
                    && decoding.would_give(done.sampling.as_deref()?, done);
                is_same.then_some((record, done))
            });

            if let Some((old, done)) = found.filter(|_| earlier.may_be_used()) {
                let mut blank = self.record(probe.point, Some(probe), None);
                blank.head.reused = true;
                earlier.lend_engine_uses(&old.head, self.subject)?;
                store(
                    self.subject,
                    judged(
                        blank,
                        probe,
                        Answer::Given(Box::new(done.clone())),
                        &decoding.sampling,
                    ),
                )?;
            }
        }
        Ok(())
    }
}
