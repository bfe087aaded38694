//! Generates on tiny models in far less room than the replies need.

use std::collections::BTreeMap;

use super::*;
use crate::engine::log;
use crate::options::CacheLayout;
use crate::options::CacheType;
use crate::options::{Flash, Sampling, Sharing};
use crate::record::Completion;

#[expect(dead_code, reason = "the tests of the command line use the rest")]
#[path = "../../../tests/cli/support/tiny.rs"]
mod tiny;

/// Sampled replies that think and then answer. With two budgets, side branches are set aside too.
fn work(layout: CacheLayout, budgets: &[Option<u32>]) -> Work {
    let request = |number: u32| Request {
        tokens: format!("A shared opening. Question {number}")
            .bytes()
            .map(i32::from)
            .collect(),
        // Among many candidates, rounding alone would now and then swap two.
        sampling: Sampling {
            temperature: 2.0,
            top_k: 3,
            max_tokens: 800,
            ..Sampling::default()
        },
        seed: number,
        context: 8192,
        opened: true,
        budgets: budgets.to_vec(),
        max_thinking: 100,
        closer: vec![261],
        ..Request::default()
    };

    let settings = Settings {
        flash_attn: Flash::Off,
        cache_type_k: CacheType::F32,
        cache_type_v: CacheType::F32,
        cache_layout: Some(layout),
        ubatch_size: 64,
        ..Settings::default()
    };

    let sharing = Sharing {
        parallel: Some(2),
        ..Sharing::default()
    };

    Work {
        settings,
        sharing,
        timed: false,
        has_stopwatch: false,
        draft: None,
        requests: (0..2).map(request).collect(),
    }
}

/// Each reply by its request and budget, and how many were set aside.
fn replies(
    weights: &mut Weights,
    work: &Work,
    most_cells: u64,
) -> (BTreeMap<(usize, usize), Completion>, u32) {
    let mut replies = BTreeMap::new();
    let mut set_aside = 0;
    let mut hear = |event| match event {
        Event::Completed {
            request,
            budget,
            completion,
        } => {
            let Completion {
                reply,
                thinking,
                output_tokens,
                finish,
                prompt_tokens,
                ..
            } = *completion;

            let timeless = Completion {
                reply,
                thinking,
                output_tokens,
                finish,
                prompt_tokens,
                ..Completion::default()
            };

            assert!(
                replies.insert((request, budget), timeless).is_none(),
                "a reply came twice"
            );
        }
        Event::Generated(generated) => set_aside += generated.traffic.set_aside,
        Event::Rejected { reason, .. } => panic!("{reason}"),
        _ => {}
    };

    generate_within(most_cells, weights, &mut Kept::default(), work, &mut hear).unwrap();
    (replies, set_aside)
}

#[test]
fn a_reply_that_is_set_aside_ends_as_it_would_have_on_every_kind_of_cache() {
    log::start().unwrap();
    let folder = tempfile::tempdir().unwrap();
    for kind in tiny::KINDS {
        let path = folder.path().join(kind);
        std::fs::write(&path, tiny::model(kind, 0).bytes()).unwrap();
        let mut weights = Weights::new(path);

        // Two replies start side by side in the first two, and one at a time in the last.
        let cases = [
            (CacheLayout::Separate, &[Some(30)][..], 1536),
            (CacheLayout::Unified, &[Some(30)], 1280),
            (CacheLayout::Unified, &[Some(20), Some(30)], 768),
        ];
        for (layout, budgets, scarce) in cases {
            let (in_ample_room, none) = replies(&mut weights, &work(layout, budgets), u64::MAX);
            let (in_scarce_room, set_aside) = replies(&mut weights, &work(layout, budgets), scarce);
            assert!(
                none == 0 && set_aside > 0,
                "{kind} {layout}: {none} and {set_aside}"
            );
            assert_eq!(in_ample_room.len(), 2 * budgets.len());
            assert_eq!(in_scarce_room, in_ample_room, "{kind} {layout}");
        }
    }
}

#[test]
fn a_turn_that_is_paused_ends_as_it_would_have_and_nothing_is_evaluated_twice() {
    log::start().unwrap();
    let folder = tempfile::tempdir().unwrap();
    for kind in tiny::KINDS {
        let path = folder.path().join(kind);
        std::fs::write(&path, tiny::model(kind, 0).bytes()).unwrap();
        let mut weights = Weights::new(path);

        let mut turns = work(CacheLayout::Separate, &[Some(5)]);
        turns.requests[0].sampling.max_tokens = 4;
        turns.requests[1].sampling.max_tokens = 120;
        let (alone, _) = replies(&mut weights, &turns, u64::MAX);
        turns
            .requests
            .iter_mut()
            .zip(0..)
            .for_each(|(request, number)| request.dialogue = Some(number));

        let mut kept = Kept::default();
        let mut ended = Vec::new();
        for _ in 0..2 {
            let mut hear = |event| {
                if let Event::Completed { completion, .. } = event {
                    ended.push(completion);
                }
            };
            generate(&mut weights, &mut kept, &turns, &mut hear).unwrap();
            turns.requests.remove(0);
            assert_eq!(ended.len() + turns.requests.len(), 2, "{kind}");
        }
        let long = &ended[1];
        assert_eq!(long.reply, alone[&(1, 0)].reply, "{kind}");
        // Its own last character, and all its output but the last token.
        assert_eq!(
            long.evaluated_tokens,
            Some(1 + long.output_tokens.unwrap() + long.forced_tokens.unwrap() - 1),
            "{kind}"
        );
    }
}
