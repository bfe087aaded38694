//! Runs the scheduler against a cache that only remembers tokens.

use std::collections::{HashMap, HashSet};

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

/// Each cell is a token and the number of its allocation; forks share cells.
#[derive(Default)]
struct Cache {
    slots: HashMap<Slot, Vec<(Token, usize)>>,
    allocated: usize,
    prompt_tokens: usize,
    widest: usize,
    /// Where each prompt chunk began and ended.
    chunks: Vec<(usize, usize)>,
}

const SIDE_LENGTH: usize = 4;

/// Every job writes `room` tokens; one that splits does so after each of its first two.
fn play(jobs: &[Job], limits: Limits, parked: Vec<Parked>, cache: &mut Cache) -> Vec<Parked> {
    let mut scheduler = Scheduler::new(jobs, limits, parked);
    let mut expected: HashMap<Line, Vec<Token>> =
        jobs.iter().enumerate().map(|(job, own)| (Line { job, side: false }, own.tokens.clone())).collect();
    let mut branches: HashMap<usize, VecDeque<Vec<Token>>> = HashMap::new();
    while let Some(step) = scheduler.next_step().unwrap() {
        match step {
            Step::Fork { from, to } => {
                let copy = cache.slots[&from].clone();
                assert!(cache.slots.insert(to, copy).is_none_or(|old| old.is_empty()), "forked into a used slot");
            }
            Step::Truncate { slot, length } => {
                assert!(length == 0 || limits.rewinds, "rewound a cache that cannot be");
                cache.slots.entry(slot).or_default().truncate(length);
            }
            Step::Evaluate(feeds) => {
                assert!(
                    feeds.len() <= limits.parallel
                        && feeds.iter().map(|feed| feed.tokens.len()).sum::<usize>() <= limits.batch
                );
                assert!(limits.batching == Batching::Mixed || feeds.iter().all(|feed| feed.prompt == feeds[0].prompt));
                cache.widest = cache.widest.max(feeds.len());
                let mut seen = HashMap::new();
                for feed in &feeds {
                    assert!((feed.slot as usize) < limits.slots);
                    let held = cache.slots.entry(feed.slot).or_default();
                    assert_eq!(held.len(), feed.position);
                    held.extend(feed.tokens.iter().copied().zip(cache.allocated..));
                    cache.allocated += feed.tokens.len();
                    if feed.prompt {
                        cache.prompt_tokens += feed.tokens.len();
                        cache.chunks.push((feed.position, held.len()));
                    }
                    seen.extend(
                        feed.readers.iter().map(|&line| (line, held.iter().map(|cell| cell.0).collect::<Vec<_>>())),
                    );
                }
                assert!(cache.slots.values().flatten().collect::<HashSet<_>>().len() <= limits.cells);
                scheduler.advance(&feeds, |line| {
                    if line.side {
                        assert_eq!(Some(&seen[&line]), branches.get_mut(&line.job).unwrap().pop_front().as_ref());
                        return Next::Done;
                    }
                    let (job, sequence) = (&jobs[line.job], expected.get_mut(&line).expect("a finished line was read"));
                    assert_eq!(&seen[&line], sequence);
                    let written = sequence.len() - job.tokens.len();
                    if written + if job.splits { SIDE_LENGTH } else { 0 } == job.room {
                        expected.remove(&line);
                        return Next::Done;
                    }
                    let (main, side) = (vec![100 + line.job as Token], vec![-1; SIDE_LENGTH]);
                    let splits = job.splits && written < 2;
                    if splits {
                        branches.entry(line.job).or_default().push_back([sequence.as_slice(), &side].concat());
                    }
                    sequence.extend(&main);
                    if splits { Next::Split { main, side } } else { Next::Feed(main) }
                });
            }
        }
    }
    assert!(expected.is_empty() && branches.values().all(VecDeque::is_empty), "some line never finished");
    scheduler.into_parked()
}

fn limits_for(jobs: &[Job], parallel: usize, spare_cells: usize, batching: Batching, reuse: bool) -> Limits {
    let mut limits = Limits { parallel, slots: 0, cells: 0, batch: 7, batching, reuse, rewinds: false };
    let lanes = parallel * (1 + usize::from(jobs.iter().any(|job| job.splits)));
    limits.slots = lanes + Tree::new(jobs, (0..jobs.len()).collect(), limits.grain()).waiting_slots();
    limits.cells = jobs.iter().map(|job| job.tokens.len() + job.room).max().unwrap() + spare_cells;
    limits
}

fn any_jobs() -> impl Strategy<Value = Vec<Job>> {
    let job = (vec(0..2, 1..12), 0..5usize, any::<bool>(), 1..4usize);
    vec(job, 1..14).prop_map(|specs| {
        let trials = |(tokens, room, splits, trials): (Vec<Token>, usize, bool, usize)| {
            (0..trials).map(move |_| Job {
                tokens: tokens.clone(),
                room: room + if splits { SIDE_LENGTH } else { 0 },
                splits,
                dialogue: None,
            })
        };
        specs.into_iter().flat_map(trials).collect()
    })
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}+{} {}", self.tokens, self.room, self.splits)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_line_sees_its_own_tokens_and_each_prefix_is_evaluated_once(jobs in any_jobs(), parallel in 1..6usize, spare in 0..30usize, timed: bool) {
        let mut cache = Cache::default();
        play(&jobs, limits_for(&jobs, parallel, spare, if timed { Batching::Timed } else { Batching::Mixed }, true), Vec::new(), &mut cache);
        let prefixes: HashSet<&[Token]> = jobs.iter().flat_map(|job| (1..=job.tokens.len()).map(|n| &job.tokens[..n])).collect();
        prop_assert_eq!(cache.prompt_tokens, prefixes.len());
        prop_assert!(cache.slots.values().all(Vec::is_empty));
    }

    #[test]
    fn exact_mode_cuts_prompts_where_the_reference_mode_does(jobs in any_jobs(), parallel in 1..6usize, reuse: bool) {
        let mut cache = Cache::default();
        play(&jobs, limits_for(&jobs, parallel, 20, Batching::Exact { grain: 3 }, reuse), Vec::new(), &mut cache);
        for (start, end) in cache.chunks {
            prop_assert!(start % 3 == 0 && (end == start + 3 || jobs.iter().any(|job| job.tokens.len() == end)));
        }
        prop_assert!(reuse || cache.prompt_tokens == jobs.iter().map(|job| job.tokens.len()).sum::<usize>());
    }

    #[test]
    fn dialogues_stay_right_however_little_room_their_caches_have(mut jobs in any_jobs(), spare in 0..60usize, rewinds: bool, rewrite: bool) {
        for (number, job) in jobs.iter_mut().enumerate() {
            job.dialogue = Some(number as u64);
        }
        let (mut cache, mut limits) = (Cache::default(), limits_for(&jobs, 3, spare + 8, Batching::Mixed, true));
        (limits.rewinds, limits.slots) = (rewinds, limits.slots + 6);
        let parked = play(&jobs, limits, Vec::new(), &mut cache);
        for (number, job) in jobs.iter_mut().enumerate() {
            job.tokens.extend(vec![100 + number as Token; if rewrite { 0 } else { job.room.min(4) }]);
            job.tokens.push(50);
        }
        play(&jobs, limits, parked, &mut cache);
    }
}

#[test]
fn a_later_turn_evaluates_only_what_follows_the_common_prefix() {
    let turn = |tokens: &[Token]| [Job { tokens: tokens.to_vec(), room: 2, splits: false, dialogue: Some(9) }];
    let limits =
        Limits { parallel: 1, slots: 1, cells: 99, batch: 9, batching: Batching::Mixed, reuse: true, rewinds: true };
    let mut cache = Cache::default();
    let parked = play(&turn(&[1, 2, 3]), limits, Vec::new(), &mut cache);
    let parked = play(&turn(&[1, 2, 3, 100, 100, 4]), limits, parked, &mut cache);
    assert_eq!(cache.prompt_tokens, 3 + 1);
    play(&turn(&[1, 2, 7, 8]), limits, parked, &mut cache);
    assert_eq!(cache.prompt_tokens, 3 + 1 + 2);
}

#[test]
fn trials_of_cases_with_one_preamble_fill_the_batch() {
    let jobs: Vec<Job> =
        (0..24).map(|n| Job { tokens: vec![0, 0, 0, n / 3 + 1], room: 20, splits: false, dialogue: None }).collect();
    let mut cache = Cache::default();
    play(&jobs, Limits { batch: 64, ..limits_for(&jobs, 8, 999, Batching::Mixed, true) }, Vec::new(), &mut cache);
    assert_eq!((cache.widest, cache.prompt_tokens), (8, 3 + 8));
}
