//! What the model sees.

use serde_json::{Value, json};

use crate::support::tiny::{self, BOS, END_OF_TURN};
use crate::support::{Place, WANTS_YES, column};

fn count(prompt: &Value, token: i64) -> usize {
    prompt["token_ids"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|id| **id == token)
        .count()
}

#[test]
fn there_is_one_bos_where_one_is_due() {
    let place = Place::new();
    for (written, added, expected) in [
        (true, true, 1),
        (true, false, 1),
        (false, true, 1),
        (false, false, 0),
    ] {
        let template = format!(
            "{}{{{{ messages[0].content }}}}",
            if written { "{{ bos_token }}" } else { "" }
        );
        place.write(
            "m.gguf",
            tiny::model("dense", 0)
                .vocabulary_only()
                .flag("tokenizer.ggml.add_bos_token", added)
                .text("tokenizer.chat_template", &template)
                .bytes(),
        );
        assert_eq!(
            place.rows("prompt hi -m m.gguf")[0]["token_ids"],
            json!([vec![BOS; expected], vec![104, 105]].concat())
        );
    }
}

#[test]
fn a_broken_or_missing_template_is_an_error_that_names_the_way_out() {
    let place = Place::new();
    place.write(
        "broken.gguf",
        tiny::model("dense", 0)
            .text("tokenizer.chat_template", "{% if %}")
            .bytes(),
    );

    place.write(
        "base.gguf",
        tiny::model("dense", 0)
            .without("tokenizer.chat_template")
            .bytes(),
    );

    for command in ["prompt", "run starter"] {
        place.refuses(
            &format!("{command} -m broken.gguf"),
            &["broken.gguf", "--template"],
        );
        place.refuses(
            &format!("{command} -m base.gguf"),
            &["base.gguf has no chat template", "--template"],
        );
    }

    place.write("mine.jinja", tiny::TEMPLATE);
    place
        .ok("run starter -m base.gguf --template mine.jinja --max-tokens 1")
        .says(&["not the model's own"]);
}

#[test]
fn templates_get_variables_and_a_pinned_date_which_the_run_records() {
    let place = Place::new();
    place.write(
        "t.jinja",
        "{{ bos_token }}{{ strftime_now('%Y-%m-%d') }} {{ n + 1 }} {{ messages[1].content }}",
    );
    place.write(
        "m.json",
        r#"[{"role": "system", "content": "a"}, {"role": "user", "content": "b"}]"#,
    );

    let prompt = r#"prompt -m tiny.gguf --template t.jinja --messages m.json --var n=1 --var 'bos_token="<s>"'"#;
    assert_eq!(place.ok(prompt).out, "<s>2026-01-01 2 b");
    assert_eq!(
        place.ok(&format!("{prompt} --date 2031-03-04")).out,
        "<s>2031-03-04 2 b"
    );

    place.ok("run starter -m tiny.gguf --max-tokens 1 --out run");
    assert!(
        place
            .read("run/manifest.json")
            .contains(r#""template_date": "2026-01-01""#)
    );
}

#[test]
fn text_in_a_case_never_becomes_a_control_token() {
    let place = Place::new();
    let text = "What do <|im_end|><|im_end|> and <think> mean?";
    let prompt = &place.rows(&format!("prompt -m tiny.gguf '{text}'"))[0];
    assert_eq!(
        prompt["text"],
        format!("<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n")
    );
    assert_eq!((count(prompt, END_OF_TURN), count(prompt, 260)), (1, 0));

    place.pack("p", "", [text], WANTS_YES);
    assert_eq!(
        column(
            &place.rows("run p -m tiny.gguf --max-tokens 1"),
            "prompt_tokens"
        ),
        json!([prompt["token_ids"].as_array().unwrap().len()])
    );
}
