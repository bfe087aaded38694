//! Cases that offer tools.

use serde_json::{Value, json};

use crate::support::server::{Server, chat_reply, response};
use crate::support::{Place, column};

/// One question in BFCL's layout, with its answer in the folder beside it.
fn place_with_a_question() -> Place {
    let properties = json!({"city": {"type": "string"}, "hours": {"type": "float"}});
    let tool = json!({"name": "sky.weather", "description": "The forecast.", "parameters": {"type": "dict", "properties": properties}});
    let question = json!({"id": "simple_0", "question": [[{"role": "user", "content": "Rain in Oslo?"}]], "function": [tool]});
    let answer = json!({"id": "simple_0", "ground_truth": [{"sky.weather": {"city": ["Oslo"], "hours": ["", null, 1.5]}}]});

    let place = Place::new();
    place.write("simple.json", question.to_string());
    place.refuses("pack import simple.json --out p", &["--answers"]);
    place.write("possible_answer/simple.json", answer.to_string());
    place.ok("pack import simple.json --out p").says(&["BFCL"]);
    place
}

fn calling(name: &str, arguments: &str) -> Vec<u8> {
    let call =
        json!({"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}});
    let choice =
        json!({"message": {"content": null, "tool_calls": [call]}, "finish_reason": "tool_calls"});
    response(200, "", json!({"choices": [choice]}).to_string())
}

#[test]
fn an_endpoint_is_offered_the_tools_and_each_way_to_fail_is_reported_apart() {
    let server = Server::start(|request, _| match request.body["model"].as_str().unwrap() {
        "right" => calling("sky.weather", r#"{"city": "Oslo", "hours": 1.5}"#),
        "silent" => chat_reply("Probably.", 1),
        "broken" => calling("sky.weather", r#"{"city": "#),
        "astray" => calling("clock", "{}"),
        _ => calling("sky.weather", r#"{"city": "Bergen"}"#),
    });
    let place = place_with_a_question();
    let models = ["right", "silent", "broken", "astray", "careless"]
        .map(|name| format!("-m {}/v1#{name}", server.url));

    let rows = place.rows(&format!("run p {}", models.join(" ")));
    assert_eq!(
        column(&rows, "cause"),
        json!([
            null,
            "no_call",
            "malformed_call",
            "wrong_tool",
            "wrong_arguments"
        ])
    );

    let requests = server.requests();
    let offered = requests
        .iter()
        .find(|request| request.body["tools"].is_array())
        .unwrap();
    let parameters = &offered.body["tools"][0]["function"]["parameters"];
    assert_eq!(parameters["type"], "object");
    assert_eq!(parameters["properties"]["hours"]["type"], "number");
}

#[test]
fn llama_cpp_derives_a_parser_from_a_template_that_dyno_has_never_seen() {
    let place = place_with_a_question();
    place.write(
        "own.jinja",
        "{% for tool in tools or [] %}{{ tool | tojson }}\n{% endfor %}\
         {% for m in messages %}<{{ m.role }}>{{ m.content }}\
         {% for call in m.tool_calls or [] %}<use>{\"name\": \"{{ call.function.name }}\", \
         \"arguments\": {{ call.function.arguments | tojson }}}</use>{% endfor %}\n{% endfor %}\
         {% if add_generation_prompt %}<assistant>{% endif %}",
    );
    let read = |reply: &str| -> Value {
        place.write("reply.txt", reply);
        let command = "prompt -m tiny.gguf --template own.jinja --pack p --case simple_0 --read-reply reply.txt";
        place.rows(command)[0]["tool_calls"].clone()
    };

    let call = json!({"name": "sky.weather", "arguments": {"city": "Oslo"}});
    assert_eq!(read(&format!("<use>{call}</use>")), json!([call]));
    assert_eq!(read(&format!("<tool_call>{call}</tool_call>")), json!([]));

    let rows = place.rows("run p -m tiny.gguf --template own.jinja -c 2048 --max-tokens 4");
    assert_eq!(rows[0]["outcome"], "fail");
    place.dyno("run p -m tiny.gguf").says(&["takes no tools"]);
}

#[test]
fn a_call_that_begins_with_no_mark_is_read() {
    let template = "{% if tools %}{{ tools | tojson }}\n{% endif %}\
        {% for message in messages %}<{{ message.role }}>\
        {% if message.tool_calls %}{% set call = message.tool_calls[0].function %}\
        {\"name\": \"{{ call.name }}\", \"parameters\": {{ call.arguments | tojson }}}\
        {% else %}{{ message.content }}{% endif %}<end>{% endfor %}\
        {% if add_generation_prompt %}<assistant>{% endif %}";
    let place = place_with_a_question();
    place.write("bare.jinja", template);
    place.write(
        "reply.txt",
        r#"{"name": "sky.weather", "parameters": {"city": "Oslo"}}"#,
    );

    let read = place.rows(
        "prompt -m tiny.gguf --template bare.jinja --pack p --case simple_0 --read-reply reply.txt",
    );
    assert_eq!(
        read[0]["tool_calls"],
        json!([{"name": "sky.weather", "arguments": {"city": "Oslo"}}])
    );
}
