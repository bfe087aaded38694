//! A server's fault, limit or habit is never the model's failure.

use serde_json::{Value, json};

use crate::support::server::{Request, Server, chat_reply, response};
use crate::support::{Place, WANTS_YES, column};

fn place_for(server: &Server, prompts: &[&str]) -> Place {
    let place = Place::new();
    place.pack("p", "", prompts, WANTS_YES);
    place.write(
        "models.toml",
        format!(
            "[models.remote]\nsource = '{}/v1#big'\nretries = 1\n",
            server.url
        ),
    );

    place
}

fn choice(message: Value, finish: Value) -> Vec<u8> {
    response(
        200,
        "",
        json!({"choices": [{"message": message, "finish_reason": finish}]}).to_string(),
    )
}

fn refusal(status: u16, message: &str) -> Vec<u8> {
    response(
        status,
        "",
        json!({"error": {"message": message}}).to_string(),
    )
}

fn prompt(request: &Request) -> &str {
    request.body["messages"][0]["content"].as_str().unwrap()
}

fn limit(request: &Request) -> u64 {
    request.body["max_tokens"].as_u64().unwrap_or(u64::MAX)
}

#[test]
fn a_model_that_thinks_by_default_gets_room_and_its_servers_sampling() {
    let apart = |cut| {
        if cut {
            json!({"content": "", "reasoning_content": "hm"})
        } else {
            json!({"content": "yes", "reasoning": "hm"})
        }
    };
    let opened_by_the_prompt =
        |cut| json!({"content": if cut { "yes, or no" } else { "hm</think>yes" }});
    let hidden = |cut| json!({"content": if cut { "" } else { "yes" }});
    let forms: [fn(bool) -> Value; 3] = [apart, opened_by_the_prompt, hidden];

    for form in forms {
        let server = Server::start(move |request, _| {
            let cut = limit(request) < 5000 || request.body["temperature"] == 0.0;
            choice(form(cut), json!(if cut { "length" } else { "stop" }))
        });
        let rows = place_for(&server, &["a", "b", "c", "d", "e", "f"]).rows("run p -m remote");
        assert!(
            rows.iter()
                .all(|row| row["outcome"] == "pass" && row["sampling"]["temperature"].is_null()),
            "{rows:?}"
        );
        assert_eq!(limit(server.requests().last().unwrap()), 4096 + 16_384);
    }
}

#[test]
fn a_plain_first_reply_does_not_cost_later_ones_their_room() {
    let server = Server::start(|request, _| match prompt(request) {
        "plain" => chat_reply("yes", 1),
        _ if limit(request) < 5000 => choice(json!({"content": "hm"}), json!("length")),
        _ => chat_reply("hm</think>yes", 6000),
    });
    let place = place_for(&server, &["plain", "a", "b"]);
    place.write("more.toml", "[models.remote]\nconcurrency = 1\n");
    assert_eq!(
        column(&place.rows("run p -m remote --models more.toml"), "outcome"),
        json!(["pass", "pass", "pass"])
    );

    let off = place
        .dyno("run p -m remote --effort off -o jsonl")
        .exits(3)
        .rows();
    assert_eq!(column(&off, "outcome"), json!(["pass", "error", "error"]));
}

#[test]
fn a_model_that_does_not_think_stays_greedy_and_within_its_limit() {
    let server = Server::start(|request, _| match limit(request) {
        10 => choice(json!({"content": "well"}), json!("length")),
        _ => chat_reply("yes", 50),
    });
    let rows = place_for(&server, &["a", "b"]).rows("run p -m remote --max-tokens 10");
    assert_eq!(column(&rows, "cause"), json!(["truncated", "truncated"]));
    assert_eq!(
        (
            rows[0]["sampling"]["temperature"].as_f64(),
            server.requests().len()
        ),
        (Some(0.0), 3)
    );
}

#[test]
fn a_limit_that_the_server_refuses_is_changed() {
    let servers: [fn(&Request) -> Option<&'static str>; 4] = [
        |request| {
            (limit(request) > 2000).then_some(
                "max_tokens is too large. This model supports at most 2000 completion tokens",
            )
        },
        |request| {
            (limit(request) > 2000)
                .then_some("maximum context length is 2048 tokens (48 in the messages, 4096 in the completion)")
        },
        |request| {
            request
                .body
                .get("max_tokens")
                .map(|_| "max_tokens=4096 cannot be greater than max_model_len=2048")
        },
        |request| {
            request
                .body
                .get("max_tokens")
                .map(|_| "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        },
    ];

    for objection in servers {
        let server = Server::start(move |request, _| {
            objection(request).map_or_else(|| chat_reply("yes", 1), |why| refusal(400, why))
        });
        assert_eq!(
            column(
                &place_for(&server, &["a", "b"]).rows("run p -m remote"),
                "outcome"
            ),
            json!(["pass", "pass"])
        );
    }
}

#[test]
fn what_is_no_reply_is_an_error_and_is_tried_again_where_that_can_help() {
    let server = Server::start(|request, _| match prompt(request) {
        "in body" => response(200, "", r#"{"error": {"code": 502, "message": "gone"}}"#),
        "in choice" => response(
            200,
            "",
            r#"{"choices": [{"message": {"content": "y"}, "error": {"message": "gone"}}]}"#,
        ),
        "abort" => choice(json!({"content": "y"}), json!("abort")),
        "empty" => choice(json!({"content": ""}), Value::Null),
        "slow" => refusal(400, "the request took too long"),
        "no text" => choice(json!({"content": [{"type": "image_url"}]}), json!("stop")),
        "filter" => choice(json!({"content": null}), json!("content_filter")),
        "flagged" => refusal(403, "Your input was flagged"),
        _ => choice(
            json!({"content": [{"type": "reasoning", "text": "no?"}, {"type": "text", "text": "yes"}]}),
            json!("stop"),
        ),
    });

    let prompts = [
        "in body",
        "in choice",
        "abort",
        "empty",
        "slow",
        "no text",
        "filter",
        "flagged",
        "parts",
    ];

    let rows = place_for(&server, &prompts)
        .dyno("run p -m remote -o jsonl")
        .exits(3)
        .rows();

    let filtered = "content_filter";
    assert_eq!(
        column(&rows, "cause"),
        json!([
            "error", "error", "error", "error", "error", "error", filtered, filtered, null
        ])
    );
    assert!(rows[..8].iter().all(|row| row["score"].is_null()) && rows[8]["thinking"] == "no?");

    let tries = prompts.map(|own| {
        server
            .requests()
            .iter()
            .filter(|request| prompt(request) == own)
            .count()
    });

    // The last shows that the model thinks, so it is asked for again with the server's own sampling.
    assert_eq!(tries, [2, 2, 2, 2, 2, 1, 1, 1, 2]);
}

#[test]
fn a_loading_server_is_waited_for_and_one_that_wants_money_stops_the_run() {
    let server = Server::start(|_, earlier| {
        if earlier < 4 {
            refusal(503, "Loading model")
        } else {
            chat_reply("yes", 1)
        }
    });
    assert_eq!(
        place_for(&server, &["a"]).rows("run p -m remote")[0]["outcome"],
        "pass"
    );

    let server = Server::start(|_, _| refusal(402, "Insufficient credits"));
    place_for(&server, &["a"; 40])
        .dyno("run p -m remote")
        .exits(2)
        .says(&["Insufficient credits", "add credit"]);
    assert!(server.requests().len() <= 4);
}

#[test]
fn a_prompt_that_the_server_cut_is_too_long() {
    let server = Server::start(|request, _| {
        let words = prompt(request).split_whitespace().count();
        let counted = if prompt(request).contains("whole") {
            words
        } else {
            words.min(2050)
        };

        let choices = json!([{"message": {"content": "yes"}, "finish_reason": "stop"}]);
        response(
            200,
            "",
            json!({"choices": choices, "usage": {"prompt_tokens": counted}}).to_string(),
        )
    });

    let prompts = [
        "word ".repeat(7600),
        "word ".repeat(2100),
        "whole ".repeat(2050),
        "word ".repeat(1500),
    ];
    let rows = place_for(&server, &prompts.each_ref().map(String::as_str)).rows("run p -m remote");
    assert_eq!(
        column(&rows, "outcome"),
        json!(["too_long", "too_long", "pass", "pass"])
    );
}

#[test]
fn two_names_that_one_model_served_are_one_model_and_no_report_has_a_home_or_a_host() {
    const FILE: &str = "/home/ann/models/real.gguf";
    let server = Server::start(|request, _| match request.path.as_str() {
        "/v1/models" => response(200, "", json!({"data": [{"id": FILE}]}).to_string()),
        _ => response(
            200,
            "",
            json!({"model": FILE, "choices": [{"message": {"content": "yes"}}]}).to_string(),
        ),
    });

    let place = place_for(&server, &["a"]);
    let url = format!("{}/v1", server.url);
    let rows = place.rows(&format!("run p -m {url}#one -m {url}#two --out two"));
    assert_eq!(
        column(&rows, "served_model"),
        json!(["real.gguf", "real.gguf"])
    );

    let report = place
        .ok("report two")
        .says(&["one and two are one model"])
        .out;
    assert_eq!(
        report
            .split("## Pack")
            .next()
            .unwrap()
            .matches("| real.gguf")
            .count(),
        1,
        "{report}"
    );

    place
        .ok(&format!("run p -m {url} --out unnamed"))
        .says(&["| real.gguf (endpoint)"]);
    assert_eq!(server.requests().last().unwrap().body["model"], FILE);

    place.ok(&format!("run p -m {url}#{FILE} --out by-path"));
    place
        .dyno("run p -m http://localhost:1/v1#m --out down")
        .exits(2);

    for command in [
        "report by-path unnamed down",
        "report by-path -o html",
        "report by-path down -o junit",
        "diff by-path unnamed",
        "show down",
    ] {
        let out = place.dyno(command).out;
        assert!(
            !out.is_empty()
                && ["/ann", "127.0.0.1", "localhost"]
                    .iter()
                    .all(|private| !out.contains(private)),
            "{out}"
        );
    }
}

#[test]
fn effort_off_needs_no_table_and_never_passes_for_thinking() {
    let switches: [fn(&Value) -> bool; 3] = [
        |body| body["chat_template_kwargs"]["enable_thinking"] == false,
        |body| body["reasoning_effort"] == "none",
        |_| false,
    ];

    let outcomes = switches.map(|is_off| {
        let server = Server::start(move |request, _| {
            choice(
                json!({"content": "yes", "reasoning": (!is_off(&request.body)).then_some("hm")}),
                json!("stop"),
            )
        });

        let row = place_for(&server, &["a"])
            .dyno("run p -m remote --effort off -o jsonl")
            .rows()
            .remove(0);
        json!([row["outcome"], row["thinking"]])
    });

    assert_eq!(
        outcomes,
        [
            json!(["pass", null]),
            json!(["pass", null]),
            json!(["error", null])
        ]
    );
}

#[test]
fn a_tool_turn_goes_back_with_its_reasoning_and_its_signature() {
    let server = Server::start(|request, _| {
        match request.body["messages"].as_array().unwrap().len() {
            1 => {
                let function = json!({"name": "search", "arguments": "{\"query\": \"a\"}"});
                let call = json!({"id": "c1", "type": "function", "function": function, "extra_content": {"signature": "s"}});
                let details = json!([{"type": "reasoning.encrypted", "data": "d"}]);
                choice(
                    json!({"content": null, "reasoning_content": "hm", "reasoning_details": details, "tool_calls": [call]}),
                    json!("tool_calls"),
                )
            }
            _ => chat_reply("yes", 1),
        }
    });

    let place = place_for(&server, &["a"]);
    place.write("p/reference/page.md", "# A page");
    assert_eq!(
        place.rows("run p -m remote --reference tools")[0]["outcome"],
        "pass"
    );

    let turn = server.requests().last().unwrap().body["messages"][1].clone();
    let kept = json!([
        turn["reasoning_content"],
        turn["reasoning_details"][0]["data"],
        turn["tool_calls"][0]["extra_content"]
    ]);
    assert_eq!(kept, json!(["hm", "d", {"signature": "s"}]));
}

#[test]
fn a_key_that_comes_back_escaped_is_not_written_down() {
    let server = Server::start(|_, _| {
        response(
            400,
            "",
            r#"{"error": "s3cret\/value, s3cret%2Fvalue at s3cret.lan:8000"}"#,
        )
    });
    let mut place = place_for(&server, &["a"]);
    place.write("more.toml", "[models.remote]\napi_key_env = 'MY_KEY'\n");
    place.environment.push(("MY_KEY", "s3cret/value".into()));

    let ran = place
        .dyno("run p -m remote --models more.toml --out run")
        .exits(3)
        .says(&["[key]"]);
    assert!(
        ![
            place.read("run/journal.jsonl"),
            place.read("run/RESULTS.md"),
            ran.err
        ]
        .concat()
        .contains("s3cret")
    );
}
