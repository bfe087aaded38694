//! Reference material as an axis.

use serde_json::{Value, json};

use crate::support::server::{Server, chat_reply, response};
use crate::support::{Place, column};

fn place_with(folder: &str) -> Place {
    let place = Place::new();
    place.pack(
        "p",
        "",
        ["Which port does the gateway use?"],
        "[[check]]\nkind = 'json'\nequals = 7421\n",
    );

    place.write(
        &format!("{folder}/gateway.md"),
        "# Gateway\n\nThe gateway listens on port 7421.",
    );
    place.write(
        &format!("{folder}/backups.md"),
        "# Backups\n\nSnapshots run nightly.",
    );
    place
}

fn call(name: &str, arguments: Value) -> Vec<u8> {
    let call = json!({"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    response(
        200,
        "",
        json!({"choices": [{"message": {"content": null, "tool_calls": [call]}, "finish_reason": "tool_calls"}]})
            .to_string(),
    )
}

#[test]
fn the_four_ways_to_help_are_compared() {
    // It looks things up only when it must, and gets wordy once it has read the page.
    let server = Server::start(|request, _| {
        let seen = request.body["messages"].to_string();
        let messages = request.body["messages"].as_array().unwrap();
        match messages.last().unwrap() {
            last if last["name"] == "search" => call(
                "read",
                json!({"page": last["content"].as_str().unwrap().split(':').next()}),
            ),
            last if last["name"] == "read" && seen.contains("7421") => {
                chat_reply("The page says 7421.", 1)
            }
            _ if seen.contains("does not count yet") => {
                call("search", json!({"query": "gateway ports"}))
            }
            _ => chat_reply(
                if seen.contains("7421") && !seen.contains("nightly") {
                    "7421"
                } else {
                    "80"
                },
                1,
            ),
        }
    });

    let place = place_with("p/reference");
    let rows = place.rows(&format!(
        "run p -m {}/v1#m --reference none,tools,forced,prepend --out run",
        server.url
    ));
    assert_eq!(
        column(&rows, "reference"),
        json!(["none", "tools", "forced", "prepend"])
    );
    assert_eq!(
        (column(&rows, "cause"), column(&rows, "tool_calls")),
        (
            json!(["wrong", "wrong", "parse", null]),
            json!([0, 0, 2, 0])
        )
    );
    assert_eq!(
        server
            .requests()
            .iter()
            .filter(|request| request.body["tools"].is_array())
            .count(),
        5
    );

    place
        .ok("report run")
        .says(&["used tools", "broke the answer's format", "+100 points"]);
    place
        .ok("show run c000")
        .says(&["Turn 2, calls", "<page name=\"gateway\">"]);
}

#[test]
fn a_model_that_never_looks_up_or_never_stops_looking_fails() {
    let server = Server::start(|request, _| match request.body["model"] == "lazy" {
        true => chat_reply("7421", 1),
        false => call("search", json!({"query": "port"})),
    });
    let place = place_with("docs");
    let run = format!(
        "run p -m {0}/v1#lazy -m {0}/v1#busy --reference forced",
        server.url
    );
    place.refuses(&run, &["--reference-dir"]);

    let rows = place.rows(&format!("{run} --reference-dir docs --out run"));
    assert_eq!(
        (column(&rows, "cause"), column(&rows, "turns")),
        (json!(["no_look_up", "parse"]), json!([2, 9]))
    );

    place.write("docs/gateway.md", "changed");
    place.refuses("resume run", &["the documentation has changed"]);
}

#[test]
fn tools_go_through_the_models_own_template_and_another_form_is_unsupported() {
    let place = place_with("p/reference");
    let template = |how: &str| {
        format!(
            "{{{{ tools | tojson }}}} {how} {{% for m in messages %}}{{{{ m.content }}}}{{% endfor %}}"
        )
    };
    place.write(
        "tags.jinja",
        template(r#"<tool_call>{"name": ..., "arguments": ...}</tool_call>"#),
    );
    place.write("other.jinja", template("[TOOL_CALLS]"));

    let run = "run p -m tiny.gguf -c 4096 --max-tokens 2 --reference none,tools -o jsonl";
    let rows = place.ok(&format!("{run} --template tags.jinja")).rows();
    assert!(
        rows[1]["prompt_tokens"].as_u64().unwrap()
            > rows[0]["prompt_tokens"].as_u64().unwrap() + 200
    );

    let rows = place
        .dyno(&format!("{run} --template other.jinja"))
        .exits(3)
        .says(&["reference `tools` is unsupported", "no form of call"])
        .rows();
    assert_eq!(column(&rows, "outcome"), json!(["fail", "error"]));

    place.dyno(run).exits(3).says(&["takes no tools"]);
}
