//! Speed and needles through an endpoint. A token of these servers is a byte, or a word.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::server::{EVENT_GAP, Request, Server, event_stream, response};
use crate::support::{Place, column};

fn ok(body: Value) -> Vec<u8> {
    response(200, "", body.to_string())
}

fn prompt(request: &Request) -> &str {
    request.body["messages"][0]["content"].as_str().unwrap()
}

fn whole_reply(content: &str, prompt_tokens: usize) -> Vec<u8> {
    let choice = json!({"message": {"content": content}, "finish_reason": "stop"});
    ok(
        json!({"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 1}}),
    )
}

/// Each piece is two tokens, so that only the server's count gives the right rate. It reads at most `context` words.
fn streaming(context: usize) -> Server {
    Server::start(move |request, _| {
        let prompt_tokens = context.min(prompt(request).split_whitespace().count() + 9);
        if request.body["stream"] != true {
            return whole_reply("1", prompt_tokens);
        }

        let tokens = request.body["max_tokens"].as_u64().unwrap().min(40);
        let pieces =
            (0..tokens.div_ceil(2)).map(|_| json!({"choices": [{"delta": {"content": "1 2 "}}]}));
        event_stream(pieces.chain([
            json!({"choices": [{"delta": {}, "finish_reason": "length"}]}),
            json!({
                "choices": [],
                "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": tokens},
                "timings": {"prompt_per_second": 1234.0, "predicted_per_second": 56.0},
            }),
        ]))
    })
}

#[test]
fn a_stream_is_timed_with_the_servers_counts_and_prompts_that_it_has_never_seen() {
    let server = streaming(usize::MAX);
    let place = Place::new();
    let rows = place.rows(&format!(
        "speed -m {}/v1#m -m tiny.gguf -p 300 -n 40 -r 2 --out run",
        server.url
    ));

    assert_eq!(column(&rows, "served"), json!([true, true, false, false]));
    assert_eq!(column(&rows[..2], "server_ts"), json!([1234.0, 56.0]));
    assert_eq!(rows[0]["prompt_tokens"], 300);

    let tokens = &place.journal("run", "speed")[1]["result"]["Ok"]["served"]["tokens"];
    assert_eq!(tokens, &json!([39.0, 39.0]));
    assert!(rows[0]["ttft_ms"].as_f64().unwrap() >= EVENT_GAP.as_millis() as f64);

    let requests = server.requests();
    let starts = HashSet::<_>::from_iter(
        requests
            .iter()
            .map(|own| Vec::from_iter(prompt(own).split(' ').take(6))),
    );
    assert_eq!(starts.len(), requests.len());
    place.ok("report run").says(&["served", "server's t/s"]);
}

#[test]
fn depth_streams_and_real_prompts_work_on_a_server_and_a_cut_prompt_has_no_rate() {
    let server = streaming(1500);
    let place = Place::new();
    let speed = format!("speed -m {}/v1#m -r 1", server.url);

    let rows = place
        .dyno(&format!(
            "{speed} -p 0 -n 20 -d 1000,3000 --parallel 2 -o jsonl"
        ))
        .rows();
    assert_eq!(column(&rows, "outcome"), json!(["done", "error"]));
    assert!(rows[0]["prompt_tokens"].as_u64().unwrap() >= 1000 && rows[0]["n_streams"] == 2);
    assert!(
        rows[1]["reason"]
            .as_str()
            .unwrap()
            .contains("read only 1500")
    );

    let rows = place.rows(&format!("{speed} --prompts"));
    assert_eq!(
        [&rows[0]["served"], &rows[0]["output_tokens"]],
        [&json!(true), &json!(400)]
    );
}

#[test]
fn a_server_that_does_not_stream_gives_an_error_and_no_rate() {
    let server = Server::start(|request, _| whole_reply("1", prompt(request).split(' ').count()));
    let speed = format!("speed -m {}/v1#m -p 0 -n 8 -r 1", server.url);
    Place::new().refuses(&speed, &["stream"]);
}

/// The long numbers in a text, which is what a needle holds.
fn found_in(text: &str) -> String {
    let numbers = text
        .split(|c: char| !c.is_ascii_digit())
        .filter(|word| word.len() > 4);
    Vec::from_iter(numbers).join(" ")
}

/// llama-server's routes, as llama-swap offers them.
fn tokenizing(request: &Request) -> Vec<u8> {
    let body = &request.body;
    match request.path.strip_prefix("/upstream/m/") {
        Some("tokenize") => {
            let bytes = body["content"].as_str().unwrap().bytes();
            ok(
                json!({"tokens": Vec::from_iter(bytes.map(|byte| json!({"id": byte, "piece": [byte]})))}),
            )
        }
        Some("apply-template") => {
            ok(json!({"prompt": format!("user: {}\nassistant:", prompt(request))}))
        }
        Some("props") => ok(json!({"default_generation_settings": {"n_ctx": 3000}})),
        Some("completion") => {
            let bytes: Vec<u8> = serde_json::from_value(body["prompt"].clone()).unwrap();
            let content = found_in(std::str::from_utf8(&bytes).unwrap());
            ok(
                json!({"content": content, "tokens_evaluated": bytes.len(), "tokens_predicted": 7, "stop_type": "eos"}),
            )
        }
        _ => response(404, "", "{}"),
    }
}

/// These servers repeat every number, so each prompt must have only one.
const NEEDLES: &str =
    "--lengths 1000,2000,4000 --depths 0,100 --trials 1 --no-confirm --layout isolated";

#[test]
fn needles_are_exact_where_the_server_tokenizes_and_stop_at_its_context() {
    let server = Server::start(|request, _| tokenizing(request));
    let rows = Place::new().rows(&format!("needle -m {}/v1#m {NEEDLES}", server.url));

    assert_eq!(
        column(&rows, "outcome"),
        json!(["pass", "pass", "pass", "pass", "too_long", "too_long"])
    );
    assert!(
        rows.iter()
            .all(|row| row["served"] == true && row["approximate"] == false)
    );

    let requests = server.requests();
    let mut lengths = Vec::from_iter(
        requests
            .iter()
            .filter_map(|own| Some(own.body["prompt"].as_array()?.len())),
    );
    lengths.sort();
    assert_eq!(lengths, [1000, 1000, 2000, 2000]);
}

#[test]
fn elsewhere_a_vocabulary_is_named_or_lengths_are_approximate_and_a_cut_prompt_is_no_miss() {
    let server = Server::start(|request, _| {
        if !request.path.ends_with("chat/completions") {
            return response(404, "", "{}");
        }
        let text = prompt(request);
        let kept = &text[text.len().saturating_sub(2500)..];
        whole_reply(&found_in(kept), kept.len() + 17)
    });
    let place = Place::new();
    let needles = format!("needle -m {}/v1#m {NEEDLES}", server.url);

    let exact = place.rows(&format!("{needles} --tokenizer tiny.gguf"));
    assert_eq!(
        column(&exact[..4], "prompt_tokens"),
        json!([1000, 1000, 2000, 2000])
    );
    assert!(
        exact[..4]
            .iter()
            .all(|row| row["approximate"] == false && row["outcome"] == "pass")
    );
    assert_eq!(exact[4]["outcome"], "too_long");

    let server = Server::start(
        |request, _| match request.path.ends_with("chat/completions") {
            true => whole_reply(&found_in(prompt(request)), prompt(request).len() / 4 + 17),
            false => response(404, "", "{}"),
        },
    );
    let rough = place.rows(&format!(
        "needle -m {}/v1#m {NEEDLES} --out run",
        server.url
    ));
    for row in &rough {
        let share = row["prompt_tokens"].as_f64().unwrap() / row["length"].as_f64().unwrap();
        assert!(
            (share - 1.0).abs() < 0.05 && row["outcome"] == "pass",
            "{row}"
        );
    }
    assert!(rough.iter().any(|row| row["approximate"] == true));
    place.ok("report run").says(&["approximate"]);
}

#[test]
fn a_choice_times_an_endpoint_where_a_rate_is_needed() {
    let server = streaming(usize::MAX);
    let place = Place::new();
    place.pack("p", "", ["One?"], crate::support::WANTS_YES);
    let choose = format!("choose p -m {}/v1#m -n 20 -r 1", server.url);

    place
        .ok(&format!("{choose} --need 'tg>=0.5'"))
        .says(&["**Use m (endpoint).**"]);
    place
        .dyno(&format!("{choose} --need 'tg>=9000'"))
        .exits(1)
        .says(&["tokens a second"]);
}
