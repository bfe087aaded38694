//! A set of jobs as the sizing sees it: the order in which they start, and what they share.

use crate::engine::schedule::{Job, Tree, Visit};
use crate::record::CacheLayout;

/// A dialogue's later turns go into the cache of its first, which is therefore judged by about this many replies.
const TURNS: usize = 3;

pub struct Workload<'a> {
    jobs: &'a [Job],
    visits: Vec<Visit>,
    /// Different prompts share only multiples of this many tokens; with None, nothing is shared.
    pub grain: Option<usize>,
    /// The most slots that wait at forks.
    pub waiting_slots: usize,
    pub dialogues: usize,
    /// The slots that one running job can take.
    pub slots_per_job: usize,
}

/// Jobs that are taken to run together.
pub struct Wave {
    pub rows: usize,
    /// The cells that their prompts take in a unified cache.
    pub distinct_prompt: usize,
    pub mean_prompt: f64,
    /// The mean of the prompt tokens that each is the first to need.
    pub mean_new_prompt: f64,
    pub longest_prompt: usize,
    pub mean_reply: f64,
    /// What a running reply has written, on average over the steps.
    pub mean_written: f64,
}

impl<'a> Workload<'a> {
    pub fn new(jobs: &'a [Job], members: Vec<usize>, grain: Option<usize>) -> Workload<'a> {
        let dialogues = members.iter().filter(|&&job| jobs[job].dialogue.is_some()).count();
        let slots_per_job = 1 + usize::from(members.iter().any(|&job| jobs[job].splits));
        let tree = Tree::new(jobs, members, grain);
        Workload { jobs, visits: tree.walk(), grain, waiting_slots: tree.waiting_slots(), dialogues, slots_per_job }
    }

    pub fn len(&self) -> usize {
        self.visits.len()
    }

    pub fn jobs(&self) -> impl Iterator<Item = &'a Job> {
        self.visits.iter().map(|visit| &self.jobs[visit.job])
    }

    pub fn prompt_tokens(&self) -> usize {
        self.visits.iter().map(|visit| visit.new_tokens).sum()
    }

    /// The cells that a context needs for this many streams, if each reply takes `reply` of them.
    pub fn cells(&self, layout: CacheLayout, streams: usize, reply: impl Fn(&Job) -> usize) -> usize {
        let whole = |job: &Job| job.tokens.len() + reply(job);
        let longest = self.jobs().map(whole).max().unwrap_or(1);
        if layout == CacheLayout::Separate {
            return longest;
        }

        let together = |visits: &[Visit]| {
            let replies: usize = visits.iter().map(|visit| reply(&self.jobs[visit.job])).sum();
            self.distinct_prompt(visits) + replies
        };
        let running = self.visits.chunks(streams).map(together).max().unwrap_or(1);
        let kept: usize = self.jobs().filter(|job| job.dialogue.is_some()).map(whole).sum();
        longest.max(running).max(kept)
    }

    fn distinct_prompt(&self, visits: &[Visit]) -> usize {
        let first = self.jobs[visits[0].job].tokens.len();
        first + visits[1..].iter().map(|visit| visit.new_tokens).sum::<usize>()
    }

    /// Each wave, with the visits that make it up.
    pub fn waves(&self, streams: usize) -> impl Iterator<Item = (Wave, &[Visit])> {
        self.visits.chunks(streams).map(|visits| {
            let jobs = || visits.iter().map(|visit| &self.jobs[visit.job]);
            let mean = |total: usize| total as f64 / visits.len() as f64;
            let wave = Wave {
                rows: visits.len(),
                distinct_prompt: self.distinct_prompt(visits),
                mean_prompt: mean(jobs().map(|job| job.tokens.len()).sum()),
                mean_new_prompt: mean(visits.iter().map(|visit| visit.new_tokens).sum()),
                longest_prompt: jobs().map(|job| job.tokens.len()).max().unwrap_or(0),
                mean_reply: mean(jobs().map(lifetime_output).sum()),
                mean_written: mean(jobs().map(typically_written).sum()),
            };
            (wave, visits)
        })
    }

    pub fn prompt_length(&self, visit: &Visit) -> usize {
        self.jobs[visit.job].tokens.len()
    }

    /// The cells that dialogues hold in a unified cache while they wait for their turn.
    pub fn parked_cells(&self, streams: usize) -> f64 {
        let kept = self.visits.iter().filter(|visit| self.jobs[visit.job].dialogue.is_some());
        let all: usize = kept.map(|visit| visit.new_tokens + lifetime_output(&self.jobs[visit.job]) / 2).sum();
        all as f64 * self.dialogues.saturating_sub(streams) as f64 / self.dialogues.max(1) as f64
    }
}

/// The output that a job's cache is expected to take in before it is freed.
fn lifetime_output(job: &Job) -> usize {
    job.expected * if job.dialogue.is_some() { TURNS } else { 1 }
}

/// A reply of known length is half written, on average. Where lengths vary, the long replies fill most of the steps.
fn typically_written(job: &Job) -> usize {
    let may_run_far = job.room >= 2 * job.expected;
    if may_run_far { lifetime_output(job) * 4 / 5 } else { lifetime_output(job) / 2 }
}
