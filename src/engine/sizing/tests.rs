//! Sizes work for machines and models that are only described.

use super::described::*;
use proptest::prelude::*;

use super::*;
use crate::options::CacheType;
use crate::record::Token;

/// Prompts that part after `shared` tokens.
fn sequences(
    count: usize,
    shared: usize,
    own: usize,
    expected: usize,
    room: usize,
) -> Vec<Sequence> {
    let prompt = |number: usize| [vec![0; shared], vec![(1 + number + own) as Token; own]].concat();
    (0..count)
        .map(|number| Sequence {
            tokens: prompt(number),
            room,
            expected,
            splits: false,
            dialogue: None,
        })
        .collect()
}

/// Questions to a thinking model, under the default limits.
fn thinking(count: usize) -> Vec<Sequence> {
    let request = crate::engine::protocol::Request {
        context: 131_072,
        budgets: vec![None],
        max_thinking: 16_384,
        ..Default::default()
    };
    let Sequence { expected, room, .. } = sequence_of(&request);
    sequences(count, 20, 150, expected, room)
}

#[test]
fn thinking_models_get_many_streams_in_caches_of_their_own_on_every_machine_that_holds_them() {
    let cases = [
        ("8B, carve-out", Setup::new(&STRIX_CARVED, &dense_8b()), 16),
        (
            "30B, carve-out",
            Setup::new(&STRIX_CARVED, &mixture_30b()),
            32,
        ),
        (
            "120B, carve-out",
            Setup::new(&STRIX_CARVED, &mixture_120b()),
            32,
        ),
        ("8B, GTT", Setup::new(&STRIX_GTT, &dense_8b()), 16),
        ("30B, GTT", Setup::new(&STRIX_GTT, &mixture_30b()), 32),
        ("120B, GTT", Setup::new(&STRIX_GTT, &mixture_120b()), 32),
        ("8B, one card", Setup::new(&CARD_24, &dense_8b()), 16),
        ("30B, one card", Setup::new(&CARD_24, &mixture_30b()), 8),
        (
            "120B fitted to one card",
            Setup::fitted(&CARD_24, &mixture_120b(), 42.0),
            16,
        ),
        ("8B, two cards", Setup::new(&TWO_CARDS, &dense_8b()), 16),
        ("30B, two cards", Setup::new(&TWO_CARDS, &mixture_30b()), 12),
        (
            "120B fitted to two cards",
            Setup::fitted(&TWO_CARDS, &mixture_120b(), 38.0),
            12,
        ),
        ("8B, small Apple", Setup::new(&APPLE_32, &dense_8b()), 16),
        ("30B, small Apple", Setup::new(&APPLE_32, &mixture_30b()), 4),
        (
            "120B, large Apple",
            Setup::new(&APPLE_128, &mixture_120b()),
            32,
        ),
    ];

    for (name, setup, least_streams) in cases {
        let choice = setup.choose(&thinking(200));
        assert!(
            choice.limits.parallel >= least_streams,
            "{name}: {choice:?}"
        );
        assert_eq!(
            (choice.shape.layout, choice.shape.flash),
            (CacheLayout::Separate, Flash::Auto),
            "{name}"
        );
        assert!(
            choice.limits.most_cells >= 4096,
            "{name} cannot hold a usual reply: {choice:?}"
        );
        assert!(
            setup.at_its_largest(&choice).fits(),
            "{name} can grow into a margin: {choice:?}"
        );
    }
}

#[test]
fn an_integrated_gpu_is_judged_by_its_own_free_memory() {
    let haystack = |cells| Shape {
        scored_rows: 0,
        cells,
        slots: 2,
        layout: CacheLayout::Unified,
        flash: Flash::Auto,
    };

    for machine in [STRIX_CARVED, STRIX_GTT, APPLE_128] {
        let room = Setup::new(&machine, &mixture_120b()).room;
        assert!(room.has_room_for(&haystack(131_072)));
        assert!(room.memory_with(&haystack(131_072)).fatal_lack().is_none());
        assert!(room.memory_with(&haystack(2 << 20)).fatal_lack().is_some());
    }

    assert!(
        !Setup::new(&APPLE_32, &mixture_120b())
            .room
            .has_room_for(&haystack(1024))
    );
}

#[test]
fn the_host_and_its_integrated_gpu_cannot_both_have_the_same_pages() {
    let mut memory = Setup::new(&APPLE_128, &mixture_120b()).room.memory;
    memory.host.working = (60.0 * GIB) as u64;
    assert!(memory.fits());
    memory.host.working = (80.0 * GIB) as u64;
    assert!(memory.fits_gpus() && memory.host.used() < memory.host.free && !memory.fits());
}

#[test]
fn the_smaller_of_two_cards_keeps_its_own_margin() {
    let setup = Setup::new(&TWO_CARDS, &mixture_30b());
    let memory = setup.at_its_largest(&setup.choose(&thinking(200)));
    let spare: Vec<f64> = memory
        .gpus
        .iter()
        .map(|gpu| (gpu.free - gpu.used()) as f64 / GIB)
        .collect();
    assert!(
        spare[1] >= 1.0 && spare[1] < 1.2 && spare[0] > 2.0,
        "{spare:?}"
    );
}

#[test]
fn a_reply_that_may_fill_the_context_starts_with_little_of_it() {
    let setup = Setup::new(&STRIX_GTT, &mixture_30b());
    let choice = setup.choose(&sequences(1, 0, 600, 8192, 261_000));
    assert!(
        setup.room.memory_with(&choice.shape).cache < 256 << 20,
        "{choice:?}"
    );
    assert!(choice.limits.most_cells >= 261_600);
}

#[test]
fn short_replies_after_one_preamble_share_a_cache_and_long_unrelated_ones_do_not() {
    for setup in [
        Setup::new(&TWO_CORES, &starter()),
        Setup::new(&CARD_24, &dense_8b()),
    ] {
        let short = setup.choose(&sequences(72, 2000, 20, 16, 16));
        assert!(
            short.shape.layout == CacheLayout::Unified && short.limits.parallel >= 8,
            "{short:?}"
        );

        let long = setup.choose(&sequences(16, 20, 60, 3000, 3000));
        assert_eq!(
            (long.shape.layout, long.limits.parallel),
            (CacheLayout::Separate, 16)
        );
    }
}

#[test]
fn long_unrelated_prompts_with_short_replies_do_not_attend_to_one_another() {
    let choice = Setup::new(&TWO_CORES, &starter()).choose(&sequences(8, 20, 1500, 32, 32));

    assert_eq!(choice.shape.layout, CacheLayout::Separate, "{choice:?}");
}

#[test]
fn one_long_prompt_does_not_cost_many_short_ones_their_streams() {
    let all = [
        sequences(100, 0, 100, 1000, 1000),
        sequences(1, 0, 30_000, 1000, 1000),
    ]
    .concat();
    let parts = Setup::new(&CARD_24, &mixture_30b()).plan(&all);
    assert_eq!(
        (parts.len(), parts[0].sequences.as_slice()),
        (2, [100].as_slice())
    );
    assert!(
        parts[1].choice.limits.parallel >= 16,
        "{:?}",
        parts[1].choice
    );
}

#[test]
fn what_the_user_or_the_model_requires_is_kept() {
    let work = sequences(72, 2000, 20, 16, 16);
    let mut setup = Setup::new(&TWO_CORES, &starter());
    setup.sharing.parallel = Some(7);
    setup.settings.cache_type_v = CacheType::Q8_0;
    let choice = setup.choose(&work);
    assert_eq!(
        (choice.limits.parallel, choice.shape.flash),
        (7, Flash::Auto)
    );

    let mut setup = Setup::new(&TWO_CORES, &starter());
    setup.model.needs_separate_flash = true;
    let shape = setup.choose(&work).shape;
    assert_eq!(
        (shape.layout, shape.flash),
        (CacheLayout::Separate, Flash::Auto)
    );
}

#[test]
fn exact_mode_never_has_to_move_a_sequence() {
    let mut setup = Setup::new(&STRIX_GTT, &mixture_30b());
    setup.sharing.exact = true;
    let work = thinking(20);
    assert!(setup.choose(&work).limits.cells >= work[0].tokens.len() + work[0].room);
}

#[test]
fn weights_that_leave_no_margin_still_get_one_stream() {
    let choice = Setup::new(
        &CARD_24,
        &Model {
            gibibytes: 22.5,
            ..mixture_30b()
        },
    )
    .choose(&thinking(50));

    assert!(
        choice.limits.parallel == 1 && choice.limits.most_cells >= 3500,
        "{choice:?}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_sequence_is_in_one_part_that_holds_its_prompt_and_keeps_the_margins(
        groups in proptest::collection::vec((1..40usize, 0..3000usize, 1..4000usize, 1..4000usize, 0..16_000usize), 1..4),
        machine in 0..4usize,
    ) {
        let all: Vec<Sequence> = groups.into_iter().flat_map(|(count, shared, own, expected, more)| sequences(count, shared, own, expected, expected + more)).collect();
        let setup = Setup::new(&[STRIX_CARVED, STRIX_GTT, CARD_24, TWO_CARDS][machine], &mixture_30b());
        let parts = setup.plan(&all);

        let mut members: Vec<usize> = parts.iter().flat_map(|part| part.sequences.clone()).collect();
        members.sort_unstable();
        prop_assert_eq!(members, Vec::from_iter(0..all.len()));
        for Part { sequences, choice } in parts {
            prop_assert!(sequences.iter().all(|&sequence| all[sequence].tokens.len() < choice.limits.cells));
            prop_assert!(sequences.iter().all(|&sequence| all[sequence].tokens.len() + all[sequence].expected <= choice.limits.most_cells));
            prop_assert!(setup.at_its_largest(&choice).fits());
        }
    }
}
