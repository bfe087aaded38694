//! OpenAI-compatible endpoints, against a scripted server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::server::{Server, chat_reply, response};
use crate::support::{Place, WANTS_YES, column};

fn place_for(server: &Server, entry: &str, cases: usize) -> Place {
    let place = Place::new();
    place.pack("p", "", (0..cases).map(|case| case.to_string()), WANTS_YES);
    place.write(
        "models.toml",
        format!(
            "[models.remote]\nsource = '{}/v1#big'\n{entry}\n",
            server.url
        ),
    );

    place
}

#[test]
fn the_key_is_sent_and_never_written_down() {
    let server = Server::start(|request, earlier| {
        if earlier == 0 {
            chat_reply("yes", 1)
        } else {
            response(
                400,
                "",
                &request.headers[request.headers.find("bearer").unwrap()..],
            )
        }
    });

    let mut place = place_for(&server, "api_key_env = 'MY_KEY'", 2);
    place.refuses("run p -m remote", &["MY_KEY"]);
    place.environment.push(("MY_KEY", "s3cret-value".into()));

    let ran = place
        .dyno("run p -m remote --out run --offline")
        .exits(3)
        .says(&["answered 400"]);
    assert!(
        server.requests()[0]
            .headers
            .contains("authorization: bearer s3cret-value")
    );

    let written = ["manifest.json", "plan.toml", "journal.jsonl", "RESULTS.md"]
        .map(|file| place.read(&format!("run/{file}")))
        .concat();
    assert!(![written, ran.out, ran.err].concat().contains("s3cret"));
}

#[test]
fn effort_levels_are_request_fields_and_one_with_none_is_refused() {
    let server = Server::start(|request, _| {
        let message = json!({"content": "\n\nyes\n\nmore", "reasoning_content": request.body["reasoning_effort"]});
        response(
            200,
            "",
            json!({"choices": [{"message": message}], "usage": {"completion_tokens_details": {"reasoning_tokens": 7}}})
                .to_string(),
        )
    });

    let place = place_for(
        &server,
        "fields = { seed = 'omit' }\neffort = { low = { reasoning_effort = 'l' }, high = { reasoning_effort = 'h' } }",
        1,
    );
    place.refuses(
        "run p -m remote --effort low,512",
        &["`512` has no request fields"],
    );

    assert!(server.requests().is_empty());

    let rows = place
        .rows("run p -m remote --effort low,high --max-tokens 10 --max-thinking 100 --stop '\n\n'");
    assert_eq!(
        (&rows[0]["reply"], &server.requests()[0].body["max_tokens"]),
        (&json!("yes"), &json!(110))
    );
    assert_eq!(
        [
            column(&rows, "thinking"),
            column(&rows, "thinking_tokens"),
            column(&rows, "prompt_tokens")
        ],
        [json!(["l", "h"]), json!([7, 7]), json!([null, null])]
    );
    assert!(
        server
            .requests()
            .iter()
            .all(|request| request.path == "/v1/chat/completions"
                && request.body["model"] == "big"
                && request.body.get("seed").is_none())
    );

    place.refuses("speed -m remote", &["does not count a prompt's tokens"]);
}

#[test]
fn a_retry_waits_as_long_as_the_server_asks() {
    let server = Server::start(|_, earlier| {
        if earlier == 0 {
            response(429, "Retry-After: 2\r\n", "")
        } else {
            chat_reply("yes", 1)
        }
    });
    let begun = Instant::now();

    assert_eq!(
        place_for(&server, "", 1).rows("run p -m remote")[0]["outcome"],
        "pass"
    );
    assert!(begun.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_failing_endpoint_gives_errors_and_not_a_low_score() {
    let server = Server::start(|request, _| {
        match request.body["messages"][0]["content"].as_str().unwrap() {
            "0" => chat_reply("yes", 1),
            "1" => response(500, "", "down"),
            "2" => response(200, "", "{}"),
            "3" => response(400, "", "the request exceeds the available context size"),
            _ => {
                std::thread::sleep(Duration::from_secs(30));
                Vec::new()
            }
        }
    });

    let place = place_for(&server, "retries = 1\ntimeout = 3", 5);
    place
        .dyno("run p -m remote --min-pass 0.1 --out run")
        .exits(3)
        .says(&["1/2", "3 error", "cannot clear", "raise `timeout`"]);
    assert_eq!(
        column(&place.rows("report run"), "outcome"),
        json!(["pass", "error", "error", "too_long", "error"])
    );
    assert_eq!(server.requests().len(), 1 + 2 + 1 + 1 + 2);
}

#[test]
fn concurrency_is_bounded() {
    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let seen = counts.clone();
    let server = Server::start(move |_, _| {
        seen[1].fetch_max(seen[0].fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(200));
        seen[0].fetch_sub(1, SeqCst);
        chat_reply("yes", 1)
    });

    assert_eq!(
        place_for(&server, "concurrency = 3", 12).rows("run p -m remote")[0]["streams"],
        3
    );
    assert!((2..=3).contains(&counts[1].load(SeqCst)));
}

#[test]
fn offline_refuses_an_endpoint_that_is_not_loopback() {
    // A dry run sends nothing, whatever the outcome.
    Place::new().refuses(
        "run starter -m https://models.invalid/v1#m --offline --dry-run",
        &["only loopback"],
    );
}

#[test]
fn money_comes_from_a_price_table_or_the_provider_and_from_nowhere_else() {
    let server = Server::start(|_, earlier| match earlier {
        2 => response(
            200,
            "",
            json!({"choices": [{"message": {"content": "yes"}}], "usage": {"cost": 0.25}})
                .to_string(),
        ),
        _ => chat_reply("yes", 10),
    });

    let place = place_for(&server, "", 1);
    place.write("prices.toml", "version = '1'\ncurrency = 'EUR'\n[machine]\nper_kwh = 0.5\nwatts = 7200\n[models.remote]\ninput = 2.0\ncached_input = 1.0\noutput = 8.0\n");
    let row = |flags: &str| place.rows(&format!("run p {flags}")).remove(0);
    assert!(row("-m remote")["cost"].is_null());

    let priced = row("-m remote --prices prices.toml");
    assert_eq!(
        json!([priced["cost"], priced["cache_hit_rate"]]),
        json!([(60.0 * 2.0 + 40.0 * 1.0 + 10.0 * 8.0) / 1e6, 0.4])
    );
    assert_eq!(row("-m remote")["cost"], 0.25);

    // 3.6 an hour is 0.001 a second.
    let local = row("-m tiny.gguf --prices prices.toml");
    assert!(
        local["cost_source"] == "estimate"
            && (local["cost"].as_f64().unwrap() * 1e6 / local["latency_ms"].as_f64().unwrap()
                - 1.0)
                .abs()
                < 0.01
    );
}
