//! Runs the scheduler against a cache that only remembers tokens.

use std::collections::{HashMap, HashSet};

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::options::CacheLayout;

/// Each cell is a token and the number of its allocation; forks share cells.
#[derive(Default)]
struct Cache {
    slots: HashMap<Slot, Vec<(Token, usize)>>,
    /// None until the first scheduler gives it a size.
    cells: Option<usize>,
    allocated: usize,
    prompt_tokens: usize,
    widest: usize,
    /// Where each prompt chunk began and ended.
    chunks: Vec<(usize, usize)>,
    /// Forks that llama.cpp would copy only with the next batch.
    uncopied: HashSet<Slot>,
    /// Batches of output whose slots did not follow one another.
    broken_batches: usize,
    set_aside: usize,
    /// Each sequence that was paused, with all its tokens.
    paused: Vec<(usize, Vec<Token>)>,
    /// The sequences in the order of their first tokens.
    started: Vec<usize>,
}

impl Cache {
    fn evaluate(&mut self, feeds: &[Feed], limits: &Limits) -> HashMap<Line, Vec<Token>> {
        assert!(feeds.len() <= limits.parallel);
        assert!(feeds.iter().map(|feed| feed.tokens.len()).sum::<usize>() <= limits.batch);

        let mixes = matches!(limits.batching, Batching::Mixed | Batching::PromptsFirst);
        assert!(mixes || feeds.iter().all(|feed| feed.prompt == feeds[0].prompt));

        self.widest = self.widest.max(feeds.len());
        self.uncopied.clear();
        let has_gap = feeds
            .windows(2)
            .any(|pair| pair[0].slot + 1 != pair[1].slot);
        self.broken_batches += usize::from(has_gap && feeds.iter().all(|feed| !feed.prompt));

        let mut seen = HashMap::new();
        for feed in feeds {
            assert!((feed.slot as usize) < limits.slots);

            let held = self.slots.entry(feed.slot).or_default();
            assert_eq!(held.len(), feed.position);

            held.extend(feed.tokens.iter().copied().zip(self.allocated..));
            self.allocated += feed.tokens.len();
            if feed.prompt {
                self.prompt_tokens += feed.tokens.len();
                self.chunks.push((feed.position, held.len()));
            }

            seen.extend(
                feed.readers
                    .iter()
                    .map(|&line| (line, held.iter().map(|cell| cell.0).collect())),
            );
        }

        let in_use = match limits.layout {
            CacheLayout::Unified => self.slots.values().flatten().collect::<HashSet<_>>().len(),
            CacheLayout::Separate => self.slots.values().map(Vec::len).max().unwrap_or(0),
        };
        assert!(Some(in_use) <= self.cells);

        seen
    }
}

const SIDE_LENGTH: usize = 4;

/// Every sequence writes `room` tokens; one that splits does so after each of its first two.
fn play(
    sequences: &[Sequence],
    limits: Limits,
    parked: Vec<Parked>,
    cache: &mut Cache,
) -> Vec<Parked> {
    let limits = Limits {
        cells: *cache.cells.get_or_insert(limits.cells),
        ..limits
    };
    let mut scheduler = Scheduler::new(sequences, limits, parked);

    let mut expected: HashMap<Line, Vec<Token>> = sequences
        .iter()
        .enumerate()
        .map(|(sequence, own)| {
            (
                Line {
                    sequence,
                    side: false,
                },
                own.tokens.clone(),
            )
        })
        .collect();

    let mut branches: HashMap<usize, VecDeque<Vec<Token>>> = HashMap::new();

    while let Some(step) = scheduler.next_step().unwrap() {
        match step {
            Step::Fork { from, to } => {
                let copy = cache.slots.get(&from).cloned().unwrap_or_default();
                assert!(
                    cache
                        .slots
                        .insert(to, copy)
                        .is_none_or(|old| old.is_empty()),
                    "forked into a used slot"
                );
                cache.uncopied.insert(to);
            }
            Step::Truncate { slot, length } => {
                assert!(
                    length == 0 || limits.rewinds,
                    "rewound a cache that cannot be"
                );
                cache.slots.entry(slot).or_default().truncate(length);
            }
            Step::Grow { cells } => {
                assert!(Some(cells) > cache.cells && cells <= limits.most_cells);
                assert!(
                    cache
                        .uncopied
                        .iter()
                        .all(|slot| cache.slots[slot].is_empty()),
                    "moved a fork before its copy"
                );
                cache.cells = Some(cells);
            }
            Step::SetAside {
                line,
                with_waiting_side,
            } => {
                cache.set_aside += 1;
                let waiting = branches.entry(line.sequence).or_default();
                assert!(
                    if line.side {
                        waiting.pop_front()
                    } else {
                        expected.remove(&line)
                    }
                    .is_some()
                );
                assert!(!with_waiting_side || waiting.pop_back().is_some());
            }
            Step::Evaluate(feeds) => {
                let seen = cache.evaluate(&feeds, &limits);
                scheduler.advance(&feeds, |line| {
                    if line.side {
                        assert_eq!(
                            Some(&seen[&line]),
                            branches
                                .get_mut(&line.sequence)
                                .unwrap()
                                .pop_front()
                                .as_ref()
                        );
                        return Next::Done;
                    }

                    let sequence = &sequences[line.sequence];
                    let so_far = expected.get_mut(&line).expect("a finished line was read");
                    assert_eq!(&seen[&line], so_far);

                    let written = so_far.len() - sequence.tokens.len();
                    cache
                        .started
                        .extend((written == 0).then_some(line.sequence));
                    if written + if sequence.splits { SIDE_LENGTH } else { 0 } == sequence.room {
                        expected.remove(&line);
                        return Next::Done;
                    }

                    let main = vec![100 + line.sequence as Token];
                    let side = vec![-1; SIDE_LENGTH];
                    let splits = sequence.splits && written < 2;
                    if splits {
                        branches
                            .entry(line.sequence)
                            .or_default()
                            .push_back([so_far.as_slice(), &side].concat());
                    }

                    so_far.extend(&main);
                    if splits {
                        Next::Split { main, side }
                    } else {
                        Next::Feed(main)
                    }
                });
            }
        }
    }

    if scheduler.is_paused() {
        cache.paused = expected
            .drain()
            .map(|(line, tokens)| (line.sequence, tokens))
            .collect();
    }

    assert!(
        expected.is_empty() && branches.values().all(VecDeque::is_empty),
        "some line never finished"
    );

    scheduler.into_parked()
}

fn sequence(tokens: &[Token], room: usize) -> Sequence {
    Sequence {
        tokens: tokens.to_vec(),
        room,
        expected: room,
        splits: false,
        dialogue: None,
    }
}

/// Every sequence has room for all that it writes, and the cache never grows.
fn limits_for(
    sequences: &[Sequence],
    parallel: usize,
    spare_cells: usize,
    batching: Batching,
    grain: Option<usize>,
) -> Limits {
    let lanes = parallel * (1 + usize::from(sequences.iter().any(|sequence| sequence.splits)));
    let cells = sequences
        .iter()
        .map(|sequence| sequence.tokens.len() + sequence.room)
        .max()
        .unwrap()
        + spare_cells;

    Limits {
        output_rows: usize::MAX,
        parallel,
        slots: lanes + Tree::new(sequences, (0..sequences.len()).collect(), grain).waiting_slots(),
        spare_slots: 0,
        layout: CacheLayout::Unified,
        cells,
        most_cells: cells,
        first_room: usize::MAX,
        batch: 7,
        batching,
        grain,
        rewinds: false,
    }
}

fn separate(limits: Limits) -> Limits {
    Limits {
        layout: CacheLayout::Separate,
        slots: limits.slots + 1,
        spare_slots: 1,
        ..limits
    }
}

fn any_sequences() -> impl Strategy<Value = Vec<Sequence>> {
    let spec = (vec(0..2, 1..12), 0..5usize, any::<bool>(), 1..4usize);
    vec(spec, 1..14).prop_map(|specs| {
        let trials = |(tokens, room, splits, trials): (Vec<Token>, usize, bool, usize)| {
            vec![
                Sequence {
                    splits,
                    ..sequence(&tokens, room + if splits { SIDE_LENGTH } else { 0 })
                };
                trials
            ]
        };
        specs.into_iter().flat_map(trials).collect()
    })
}

fn any_batching() -> impl Strategy<Value = Batching> {
    proptest::sample::select(&[Batching::Mixed, Batching::Timed, Batching::PromptsFirst][..])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_line_sees_its_own_tokens_and_each_prefix_is_evaluated_once(sequences in any_sequences(), parallel in 1..6usize, spare in 0..30usize, batching in any_batching(), apart: bool) {
        let mut cache = Cache::default();
        let limits = limits_for(&sequences, parallel, spare + SIDE_LENGTH, batching, Some(1));
        play(&sequences, if apart { separate(limits) } else { limits }, Vec::new(), &mut cache);
        let prefixes: HashSet<&[Token]> = sequences.iter().flat_map(|sequence| (1..=sequence.tokens.len()).map(|n| &sequence.tokens[..n])).collect();
        prop_assert_eq!(cache.prompt_tokens, prefixes.len());
        prop_assert!(cache.slots.values().all(Vec::is_empty));
        prop_assert!(!apart || (cache.broken_batches, cache.set_aside) == (0, 0));
    }

    #[test]
    fn replies_that_outrun_their_room_grow_the_cache_or_are_set_aside(sequences in any_sequences(), parallel in 2..6usize, growth in 0..12usize, ample: bool, apart: bool) {
        let cells = sequences.iter().map(|sequence| sequence.tokens.len() + 1).max().unwrap();
        let most_cells = if ample { 999 } else { cells + growth };
        let limits = Limits { cells, most_cells, first_room: 1, ..limits_for(&sequences, parallel, 0, Batching::Mixed, Some(1)) };
        let mut cache = Cache::default();
        play(&sequences, if apart { separate(limits) } else { limits }, Vec::new(), &mut cache);
        prop_assert!(!ample || cache.set_aside == 0);
        prop_assert!(cache.slots.values().all(Vec::is_empty));
    }

    #[test]
    fn exact_mode_cuts_prompts_where_the_reference_mode_does(sequences in any_sequences(), parallel in 1..6usize, reuse: bool) {
        let mut cache = Cache::default();
        play(&sequences, separate(limits_for(&sequences, parallel, 20, Batching::Exact { grain: 3 }, reuse.then_some(3))), Vec::new(), &mut cache);
        for (start, end) in cache.chunks {
            prop_assert!(start % 3 == 0 && (end == start + 3 || sequences.iter().any(|sequence| sequence.tokens.len() == end)));
        }
        prop_assert!(reuse || cache.prompt_tokens == sequences.iter().map(|sequence| sequence.tokens.len()).sum::<usize>());
    }

    #[test]
    fn dialogues_stay_right_however_little_room_their_caches_have(mut sequences in any_sequences(), spare in 0..60usize, rewinds: bool, rewrite: bool, apart: bool) {
        for (number, sequence) in sequences.iter_mut().enumerate() {
            sequence.dialogue = Some(number as u64);
        }
        let tight = limits_for(&sequences, 3, 0, Batching::Mixed, Some(1));
        let limits = Limits { rewinds, slots: tight.slots + 6, most_cells: tight.cells + 8 + spare, ..tight };
        let limits = if apart { separate(limits) } else { limits };

        let mut cache = Cache::default();
        let parked = play(&sequences, limits, Vec::new(), &mut cache);
        for (number, sequence) in sequences.iter_mut().enumerate() {
            sequence.tokens.extend(vec![100 + number as Token; if rewrite { 0 } else { sequence.room.min(4) }]);
            sequence.tokens.push(50);
        }
        play(&sequences, limits, parked, &mut cache);
        prop_assert!(!apart || cache.broken_batches == 0);
    }
}

#[test]
fn a_later_turn_evaluates_only_what_follows_the_common_prefix() {
    let turn = |tokens: &[Token]| {
        [Sequence {
            dialogue: Some(9),
            ..sequence(tokens, 2)
        }]
    };
    let first = turn(&[1, 2, 3]);
    let limits = Limits {
        most_cells: 99,
        rewinds: true,
        ..limits_for(&first, 1, 0, Batching::Mixed, Some(1))
    };
    let mut cache = Cache::default();

    let parked = play(&first, limits, Vec::new(), &mut cache);
    let parked = play(&turn(&[1, 2, 3, 100, 100, 4]), limits, parked, &mut cache);
    assert_eq!(cache.prompt_tokens, 3 + 1);
    play(&turn(&[1, 2, 7, 8]), limits, parked, &mut cache);
    assert_eq!(cache.prompt_tokens, 3 + 1 + 2);
}

#[test]
fn trials_of_cases_with_one_preamble_fill_the_batch() {
    let sequences: Vec<Sequence> = (0..24)
        .map(|n| sequence(&[0, 0, 0, n / 3 + 1], 20))
        .collect();
    let mut cache = Cache::default();

    play(
        &sequences,
        Limits {
            batch: 64,
            ..limits_for(&sequences, 8, 999, Batching::Mixed, Some(1))
        },
        Vec::new(),
        &mut cache,
    );

    assert_eq!((cache.widest, cache.prompt_tokens), (8, 3 + 8));
}

#[test]
fn the_longest_expected_replies_start_first() {
    let sequences = [
        sequence(&[0, 1], 2),
        sequence(&[0, 2], 30),
        sequence(&[5], 9),
        sequence(&[0, 3], 20),
    ];
    let mut cache = Cache::default();

    play(
        &sequences,
        limits_for(&sequences, 1, 0, Batching::Mixed, Some(1)),
        Vec::new(),
        &mut cache,
    );
    assert_eq!(cache.started, [1, 3, 0, 2]);
}

#[test]
fn a_long_turn_is_paused_for_the_others_and_goes_on_from_its_cache() {
    let turn = |number: Token, tokens: &[Token], room| Sequence {
        dialogue: Some(number as u64),
        ..sequence(tokens, room)
    };
    let first = [
        turn(0, &[0, 7], 2),
        turn(1, &[1, 7], 90),
        turn(2, &[2, 7], 2),
    ];
    let limits = separate(limits_for(&first, 3, 99, Batching::PromptsFirst, Some(1)));
    let mut cache = Cache::default();
    let parked = play(&first, limits, Vec::new(), &mut cache);

    let [(1, so_far)] = &std::mem::take(&mut cache.paused)[..] else {
        panic!("the long turn was not paused")
    };

    assert!(so_far.len() < 40);

    let second = [
        turn(0, &[0, 7, 100, 100, 8], 5),
        turn(1, so_far, 5),
        turn(2, &[2, 7, 102, 102, 8], 5),
    ];
    play(&second, limits, parked, &mut cache);
    assert_eq!(cache.prompt_tokens, 3 * 2 + 3);
}
