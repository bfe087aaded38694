//! Simulated sweeps, on models whose recall is known.

use rand::Rng;

use super::*;

fn usual() -> Design {
    Design::of(&Default::default())
}

fn bisecting() -> Design {
    let mut design = usual();
    design.find_cliff = true;
    design
}

/// A whole sweep from 1k to 256k, on a model whose recall is a function of layout and length.
fn sweep(seed: u32, design: &Design, recall: impl Fn(Layout, u32) -> f64) -> Finding {
    let mut rng = crate::digest::rng(&seed);
    let mut fill = |trials: &mut Trials, layout, lengths: &[u32], count: u32| {
        for &length in lengths {
            let list = trials.entry(length).or_default();
            list.resize_with(list.len().max(count as usize), || {
                Some(rng.random_bool(recall(layout, length)))
            });
        }
    };

    let mut evidence = Evidence::default();
    fill(
        &mut evidence.shared,
        Layout::Shared,
        &(10..=18).map(|power| 1 << power).collect::<Vec<_>>(),
        11,
    );

    loop {
        match assess(&evidence, design, Task::Key) {
            Ok(finding) => return finding.unwrap(),
            Err(Need::IsolatedGrid(lengths)) => {
                fill(&mut evidence.isolated, Layout::Isolated, &lengths, 11)
            }
            Err(Need::Trials(lengths, count)) => {
                assert!(count <= design.confirm_cap);
                fill(&mut evidence.confirm, Layout::Isolated, &lengths, count);
            }
        }
    }
}

fn share(recall: impl Fn(Layout, u32) -> f64, test: impl Fn(&Finding) -> bool) -> f64 {
    (0..4000)
        .filter(|&seed| test(&sweep(seed, &usual(), &recall)))
        .count() as f64
        / 4000.0
}

#[test]
fn a_model_that_is_flat_at_90_percent_rarely_gets_a_cliff_or_a_limit() {
    let alarms = share(
        |_, _| 0.9,
        |finding| finding.failed.is_some() || finding.held.is_none() || !finding.cliffs.is_empty(),
    );

    let short = share(
        |_, _| 0.9,
        |finding| finding.held != Some(1 << 18) || !finding.cliffs.is_empty(),
    );
    println!(
        "false cliff or limit: {alarms}; those and any other sweep that does not hold to the end: {short}"
    );
    assert!(alarms < 0.01 && short < 0.05);
}

#[test]
fn a_real_cliff_is_bracketed() {
    let exact = |finding: &Finding| {
        finding.held == Some(32_768)
            && finding.failed == Some(65_536)
            && finding.cliffs.contains(&(32_768, 65_536))
    };
    let found = share(|_, length| if length > 50_000 { 0.2 } else { 0.95 }, exact);
    println!("bracketed with its cliff: {found}");
    assert!(found > 0.95);
}

#[test]
fn the_first_batch_of_follow_ups_reaches_every_part_of_the_haystack() {
    let depths: Vec<f64> = (0..=100).map(f64::from).collect();
    let batch: Vec<f64> = (0..BATCH)
        .map(|trial| follow_up_depth(&depths, trial))
        .collect();
    assert_eq!(
        batch,
        [
            0.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0, 90.0, 100.0
        ]
    );
}

#[test]
fn bisection_narrows_the_bracket() {
    let finding = sweep(0, &bisecting(), |_, length| {
        f64::from(u8::from(length <= 50_000))
    });
    assert_eq!((finding.held, finding.failed), (Some(49_152), Some(53_248)));
}

#[test]
fn a_failed_survey_gives_way_to_isolated_prompts() {
    let finding = sweep(0, &usual(), |layout, length| {
        f64::from(u8::from(layout == Layout::Isolated && length <= 4096))
    });
    assert_eq!(
        (finding.survey_failed, finding.held, finding.failed),
        (true, Some(4096), Some(8192))
    );
    assert_eq!(sweep(0, &usual(), |_, _| 0.0).held, None);
}
