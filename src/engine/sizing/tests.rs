//! Sizes work for machines and models that are only described.

use proptest::prelude::*;

use super::*;
use crate::record::{DeviceKind, Memory, Pool, Token};

const GIB: f64 = (1u64 << 30) as f64;

/// The figures are those of the models' own configurations, with an f16 cache.
struct Model {
    gibibytes: f64,
    dimensions: Dimensions,
}

fn dimensions(layers: f64, cell_kibibytes: f64, queries_per_key: f64, head_size: f64) -> Dimensions {
    Dimensions {
        layers,
        bytes_per_weight: 0.6,
        dense_weights: 0.0,
        output_weights: 0.5e9,
        expert_weights: 0.0,
        experts_used: 1.0,
        cell_bytes: cell_kibibytes * 1024.0,
        window: 0.0,
        window_cell_bytes: 0.0,
        products_per_cached_byte: queries_per_key / 2.0,
        head_size,
        has_flash: true,
        needs_separate_flash: false,
        rewinds: true,
    }
}

/// Llama 3.1 8B at Q4_K_M.
fn dense_8b() -> Model {
    Model { gibibytes: 4.6, dimensions: Dimensions { dense_weights: 7e9, ..dimensions(32.0, 128.0, 4.0, 128.0) } }
}

/// Qwen3-30B-A3B at Q4_K_M.
fn mixture_30b() -> Model {
    let usual = dimensions(48.0, 96.0, 8.0, 128.0);
    Model {
        gibibytes: 17.3,
        dimensions: Dimensions { dense_weights: 1.2e9, expert_weights: 29e9, experts_used: 8.0 / 128.0, ..usual },
    }
}

/// gpt-oss-120b, half of whose layers have a window of 128 tokens.
fn mixture_120b() -> Model {
    let usual = Dimensions {
        window: 128.0,
        window_cell_bytes: 36.0 * 1024.0,
        rewinds: false,
        ..dimensions(36.0, 36.0, 8.0, 64.0)
    };
    Model {
        gibibytes: 59.0,
        dimensions: Dimensions { dense_weights: 1.5e9, expert_weights: 115e9, experts_used: 4.0 / 128.0, ..usual },
    }
}

/// SmolLM2-135M at Q8_0.
fn starter() -> Model {
    let usual = dimensions(30.0, 22.5, 3.0, 64.0);
    Model {
        gibibytes: 0.14,
        dimensions: Dimensions { bytes_per_weight: 1.06, dense_weights: 106e6, output_weights: 28e6, ..usual },
    }
}

/// The host's total and free gibibytes, and each GPU's.
struct Machine {
    host: (f64, f64),
    gpus: &'static [(f64, f64)],
    kind: DeviceKind,
}

/// The system sees only the 32 GB that the firmware leaves it.
const STRIX_CARVED: Machine = Machine { host: (31.0, 27.0), gpus: &[(96.0, 95.5)], kind: DeviceKind::Integrated };
/// An earlier model's pages lie in the kernel's pool, where the host's figure does not count them as free.
const STRIX_GTT: Machine = Machine { host: (124.0, 45.0), gpus: &[(120.0, 119.0)], kind: DeviceKind::Integrated };
const APPLE_128: Machine = Machine { host: (128.0, 110.0), gpus: &[(96.0, 96.0)], kind: DeviceKind::Integrated };
const APPLE_32: Machine = Machine { host: (32.0, 24.0), gpus: &[(21.3, 21.3)], kind: DeviceKind::Integrated };
const CARD_24: Machine = Machine { host: (64.0, 58.0), gpus: &[(24.0, 23.2)], kind: DeviceKind::Gpu };
const TWO_CARDS: Machine = Machine { host: (64.0, 58.0), gpus: &[(24.0, 23.5), (8.0, 6.8)], kind: DeviceKind::Gpu };
const TWO_CORES: Machine = Machine { host: (24.0, 22.0), gpus: &[], kind: DeviceKind::Cpu };

struct Setup {
    model: Dimensions,
    hardware: Hardware,
    room: Room,
    settings: Settings,
    sharing: Sharing,
}

impl Setup {
    /// llama.cpp splits layers over GPUs by their free memory. `in_ram` is the gibibytes of experts that fitting moved.
    fn fitted(machine: &Machine, model: &Model, in_ram: f64) -> Setup {
        let pool = |name: &str, kind, (total, free): (f64, f64), weights: f64| Pool {
            name: name.to_owned(),
            kind,
            total: (total * GIB) as u64,
            free: (free * GIB) as u64,
            weights: (weights * GIB) as u64,
            working: 0,
        };
        let Dimensions { cell_bytes, window_cell_bytes, window, .. } = model.dimensions;
        let footprint = |share: f64| Footprint {
            fixed: 0.3 * GIB,
            cache_per_slot: share * window_cell_bytes * (window + 512.0),
            logits_per_slot: 600e3,
            cache_per_cell: share * cell_bytes,
            mask_per_cell: 2048.0,
            scores_per_cell: if share > 0.0 { 32.0 * 512.0 * 4.0 } else { 0.0 },
        };

        let on_cpu = machine.gpus.is_empty();
        let all_free: f64 = machine.gpus.iter().map(|gpu| gpu.1).sum();
        let host = pool("RAM", DeviceKind::Cpu, machine.host, if on_cpu { model.gibibytes } else { in_ram });
        let gpus = machine
            .gpus
            .iter()
            .map(|&gpu| pool("GPU", machine.kind, gpu, (model.gibibytes - in_ram) * gpu.1 / all_free));
        let memory =
            Memory { mapped: host.weights, host, gpus: gpus.collect(), cache: 0, overhead: 0, margin: 1 << 30 };
        let shares =
            std::iter::once(f64::from(u8::from(on_cpu))).chain(machine.gpus.iter().map(|gpu| gpu.1 / all_free));

        let on_gpu = Shares { layers: 1.0, experts: 1.0 - in_ram / model.gibibytes, attention: 1.0 };
        Setup {
            model: model.dimensions.clone(),
            hardware: match on_cpu {
                true => Hardware { threads: 2, gpu: None, on_gpu: Shares::default() },
                false => Hardware { threads: 16, gpu: Some(machine.kind), on_gpu },
            },
            room: Room {
                memory,
                footprints: shares.map(footprint).collect(),
                window: window as u32,
                ubatch_size: 512,
                most_cells: u64::MAX,
            },
            settings: Settings::default(),
            sharing: Sharing::default(),
        }
    }

    fn new(machine: &Machine, model: &Model) -> Setup {
        Setup::fitted(machine, model, 0.0)
    }

    fn plan(&self, jobs: &[Job]) -> Vec<Part> {
        let Setup { model, hardware, room, settings, sharing } = self;
        Sizer { model, hardware, room, settings, sharing: *sharing, timed: false }.plan(jobs).unwrap()
    }

    fn choose(&self, jobs: &[Job]) -> Choice {
        let parts = self.plan(jobs);
        assert_eq!(parts.len(), 1);
        parts[0].choice
    }

    fn at_its_largest(&self, choice: &Choice) -> Memory {
        self.room.memory_with(&Shape { cells: choice.limits.most_cells as u32, ..choice.shape })
    }
}

/// Prompts that part after `shared` tokens.
fn jobs(count: usize, shared: usize, own: usize, expected: usize, room: usize) -> Vec<Job> {
    let prompt = |number: usize| [vec![0; shared], vec![(1 + number + own) as Token; own]].concat();
    (0..count).map(|number| Job { tokens: prompt(number), room, expected, splits: false, dialogue: None }).collect()
}

/// Questions to a thinking model, under the default limits.
fn thinking(count: usize) -> Vec<Job> {
    let request = crate::engine::protocol::Request {
        context: 131_072,
        budgets: vec![None],
        max_thinking: 16_384,
        ..Default::default()
    };
    let Job { expected, room, .. } = job_of(&request);
    jobs(count, 20, 150, expected, room)
}

#[test]
fn thinking_models_get_many_streams_in_caches_of_their_own_on_every_machine_that_holds_them() {
    let cases = [
        ("8B, carve-out", Setup::new(&STRIX_CARVED, &dense_8b()), 16),
        ("30B, carve-out", Setup::new(&STRIX_CARVED, &mixture_30b()), 32),
        ("120B, carve-out", Setup::new(&STRIX_CARVED, &mixture_120b()), 32),
        ("8B, GTT", Setup::new(&STRIX_GTT, &dense_8b()), 16),
        ("30B, GTT", Setup::new(&STRIX_GTT, &mixture_30b()), 32),
        ("120B, GTT", Setup::new(&STRIX_GTT, &mixture_120b()), 32),
        ("8B, one card", Setup::new(&CARD_24, &dense_8b()), 16),
        ("30B, one card", Setup::new(&CARD_24, &mixture_30b()), 8),
        ("120B fitted to one card", Setup::fitted(&CARD_24, &mixture_120b(), 42.0), 16),
        ("8B, two cards", Setup::new(&TWO_CARDS, &dense_8b()), 16),
        ("30B, two cards", Setup::new(&TWO_CARDS, &mixture_30b()), 12),
        ("120B fitted to two cards", Setup::fitted(&TWO_CARDS, &mixture_120b(), 38.0), 12),
        ("8B, small Apple", Setup::new(&APPLE_32, &dense_8b()), 16),
        ("30B, small Apple", Setup::new(&APPLE_32, &mixture_30b()), 4),
        ("120B, large Apple", Setup::new(&APPLE_128, &mixture_120b()), 32),
    ];
    for (name, setup, least_streams) in cases {
        let choice = setup.choose(&thinking(200));
        assert!(choice.limits.parallel >= least_streams, "{name}: {choice:?}");
        assert_eq!((choice.shape.layout, choice.shape.flash), (CacheLayout::Separate, Flash::Auto), "{name}");
        assert!(choice.limits.most_cells >= 4096, "{name} cannot hold a usual reply: {choice:?}");
        assert!(setup.at_its_largest(&choice).fits(), "{name} can grow into a margin: {choice:?}");
    }
}

#[test]
fn an_integrated_gpu_is_judged_by_its_own_free_memory() {
    let haystack = |cells| Shape { cells, slots: 2, layout: CacheLayout::Unified, flash: Flash::Auto };
    for machine in [STRIX_CARVED, STRIX_GTT, APPLE_128] {
        let room = Setup::new(&machine, &mixture_120b()).room;
        assert!(room.has_room_for(&haystack(131_072)));
        assert!(room.memory_with(&haystack(131_072)).fatal_lack().is_none());
        assert!(room.memory_with(&haystack(2 << 20)).fatal_lack().is_some());
    }
    assert!(!Setup::new(&APPLE_32, &mixture_120b()).room.has_room_for(&haystack(1024)));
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
    let spare: Vec<f64> = memory.gpus.iter().map(|gpu| (gpu.free - gpu.used()) as f64 / GIB).collect();
    assert!(spare[1] >= 1.0 && spare[1] < 1.2 && spare[0] > 2.0, "{spare:?}");
}

#[test]
fn a_reply_that_may_fill_the_context_starts_with_little_of_it() {
    let setup = Setup::new(&STRIX_GTT, &mixture_30b());
    let choice = setup.choose(&jobs(1, 0, 600, 8192, 261_000));
    assert!(setup.room.memory_with(&choice.shape).cache < 256 << 20, "{choice:?}");
    assert!(choice.limits.most_cells >= 261_600);
}

#[test]
fn short_replies_after_one_preamble_share_a_cache_and_long_unrelated_ones_do_not() {
    for setup in [Setup::new(&TWO_CORES, &starter()), Setup::new(&CARD_24, &dense_8b())] {
        let short = setup.choose(&jobs(72, 2000, 20, 16, 16));
        assert!(short.shape.layout == CacheLayout::Unified && short.limits.parallel >= 8, "{short:?}");

        let long = setup.choose(&jobs(16, 20, 60, 3000, 3000));
        assert_eq!((long.shape.layout, long.limits.parallel), (CacheLayout::Separate, 16));
    }
}

#[test]
fn one_long_prompt_does_not_cost_many_short_ones_their_streams() {
    let all = [jobs(100, 0, 100, 1000, 1000), jobs(1, 0, 30_000, 1000, 1000)].concat();
    let parts = Setup::new(&CARD_24, &mixture_30b()).plan(&all);
    assert_eq!((parts.len(), parts[0].jobs.as_slice()), (2, [100].as_slice()));
    assert!(parts[1].choice.limits.parallel >= 16, "{:?}", parts[1].choice);
}

#[test]
fn what_the_user_or_the_model_requires_is_kept() {
    let work = jobs(72, 2000, 20, 16, 16);
    let mut setup = Setup::new(&TWO_CORES, &starter());
    setup.sharing.parallel = Some(7);
    setup.settings.cache_type_v = "q8_0".into();
    let choice = setup.choose(&work);
    assert_eq!((choice.limits.parallel, choice.shape.flash), (7, Flash::Auto));

    let mut setup = Setup::new(&TWO_CORES, &starter());
    setup.model.needs_separate_flash = true;
    let shape = setup.choose(&work).shape;
    assert_eq!((shape.layout, shape.flash), (CacheLayout::Separate, Flash::Auto));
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
    let choice = Setup::new(&CARD_24, &Model { gibibytes: 22.5, ..mixture_30b() }).choose(&thinking(50));
    assert!(choice.limits.parallel == 1 && choice.limits.most_cells >= 3500, "{choice:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_job_is_in_one_part_that_holds_its_prompt_and_keeps_the_margins(
        groups in proptest::collection::vec((1..40usize, 0..3000usize, 1..4000usize, 1..4000usize, 0..16_000usize), 1..4),
        machine in 0..4usize,
    ) {
        let all: Vec<Job> = groups.into_iter().flat_map(|(count, shared, own, expected, more)| jobs(count, shared, own, expected, expected + more)).collect();
        let setup = Setup::new(&[STRIX_CARVED, STRIX_GTT, CARD_24, TWO_CARDS][machine], &mixture_30b());
        let parts = setup.plan(&all);

        let mut members: Vec<usize> = parts.iter().flat_map(|part| part.jobs.clone()).collect();
        members.sort_unstable();
        prop_assert_eq!(members, Vec::from_iter(0..all.len()));
        for Part { jobs, choice } in parts {
            prop_assert!(jobs.iter().all(|&job| all[job].tokens.len() < choice.limits.cells));
            prop_assert!(jobs.iter().all(|&job| all[job].tokens.len() + all[job].expected <= choice.limits.most_cells));
            prop_assert!(setup.at_its_largest(&choice).fits());
        }
    }
}
