//! The real starter model, which is downloaded and imported on first use.

use serde_json::json;

use crate::support::{Place, column};

#[test]
fn a_bare_sweep_measures_the_starter_model_and_finds_its_needles() {
    let mut place = Place::new();
    // The hub's settings and cache are the user's own, so that the download happens once.
    let kept = |(name, _): &(String, String)| {
        name == "HOME"
            || ["HF_", "SSL_", "XDG_"]
                .iter()
                .any(|start| name.starts_with(start))
            || name.to_lowercase().ends_with("_proxy")
    };

    place.environment = std::env::vars()
        .filter(kept)
        .map(|(name, value)| (&*name.leak(), value))
        .collect();
    place
        .ok("sweep --out run")
        .says(&["pp512", "tg128", "Try next"]);

    let rows = place.rows("report run");
    let of = |field: &str, value: &str| {
        rows.iter()
            .filter(|row| row[field] == value)
            .cloned()
            .collect::<Vec<_>>()
    };
    assert_eq!(
        column(&of("job", "speed"), "model_n_params"),
        json!([134_515_008, 134_515_008])
    );
    assert_eq!(
        column(&of("job", "needle"), "prompt_tokens"),
        json!([1024, 1024, 1024, 2048, 2048, 2048])
    );

    let passes =
        |rows: Vec<serde_json::Value>| rows.iter().filter(|row| row["outcome"] == "pass").count();
    assert!(
        passes(of("job", "needle")) >= 5
            && passes(of("tier", "1")) >= 4
            && passes(of("tier", "3")) < 3
    );
}
