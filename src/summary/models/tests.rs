//! Tests of which results share a line.

use std::sync::Arc;

use super::Models;
use crate::folder::ModelCard;
use crate::jobs::speed::Timing;
use crate::options::{EngineOptions, SettingValues};
use crate::record::{Placement, Rate, Test};

/// tg128 on the CPU, with engine options as a plan writes them.
pub fn timing(name: &str, options: &str, rate: f64) -> Timing {
    let settings = toml::from_str::<EngineOptions>(options)
        .unwrap()
        .settings()
        .unwrap();

    let model = ModelCard {
        name: name.to_owned(),
        argument: Some(name.to_owned()),
        source_key: name.to_owned(),
        size_bytes: Some(1),
        ..ModelCard::default()
    };

    Timing {
        model: Arc::new(model),
        title: name.to_owned(),
        test: Test {
            n_prompt: 0,
            n_gen: 128,
            n_depth: 0,
            n_streams: 1,
        },
        rate: Rate {
            mean: Some(rate),
            deviation: None,
        },
        samples: vec![rate],
        doubts: Vec::new(),
        peak_bytes: None,
        settings: SettingValues::of(&settings),
        overridden: SettingValues::default(),
        placement: Placement {
            backend: "CPU".to_owned(),
            ..Placement::default()
        },
        has_twin_device: false,
        origin: Arc::default(),
        time: None,
    }
}

fn lines(timings: &[Timing]) -> Vec<String> {
    let lines = Models::of(timings, &[]).lines;
    lines
        .iter()
        .map(|line| {
            format!(
                "{}: {:?}",
                line.name,
                line.at(0).generation.and_then(Timing::sound_rate)
            )
        })
        .collect()
}

#[test]
fn a_repeat_replaces_its_line_and_other_settings_get_their_own() {
    let timings = [
        timing("m", "", 1.0),
        timing("m", "flash_attn = 'on'", 2.0),
        timing("m", "", 3.0),
    ];
    assert_eq!(
        lines(&timings),
        ["m flash_attn=auto: Some(3.0)", "m flash_attn=on: Some(2.0)"]
    );
}

#[test]
fn the_usual_test_counts_before_a_newer_one_of_another_length() {
    let short = timing("m", "", 9.0);
    let short = Timing {
        test: Test {
            n_gen: 16,
            ..short.test
        },
        ..short
    };

    assert_eq!(lines(&[timing("m", "", 1.0), short]), ["m: Some(1.0)"]);
}
