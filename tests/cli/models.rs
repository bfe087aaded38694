//! Naming, finding, downloading and importing models.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::server::{Request, Server, response};
use crate::support::{Place, column, tiny};

#[test]
fn a_split_model_is_one_model_and_a_missing_shard_is_named() {
    let place = Place::new();
    let shards = tiny::model("dense", 0)
        .in_two_shards()
        .map(|shard| shard.bytes());
    let folder = ".lmstudio/models/owner/repo";
    let [first, second] = [1, 2].map(|number| format!("{folder}/m-0000{number}-of-00002.gguf"));
    place.write(&first, &shards[0]);
    place.write(&second, &shards[1]);
    place.write(&format!("{folder}/mmproj-F16.gguf"), "x");

    let listed: Vec<Value> = place
        .rows("model list")
        .into_iter()
        .filter(|row| row["origin"] == "LM Studio")
        .collect();
    assert_eq!(
        [column(&listed, "name"), column(&listed, "size_bytes")],
        [json!(["m"]), json!([shards[0].len() + shards[1].len()])]
    );

    let replies = |model: &str| {
        column(
            &place.rows(&format!("run starter --max-tokens 6 -m {model}")),
            "reply",
        )
    };
    assert_eq!(replies(&second), replies("tiny.gguf"));

    let hash = || place.rows(&format!("model show {first}"))[0]["weights_hash"].clone();
    let before = hash();
    place.write(&second, tiny::model("dense", 1).in_two_shards()[1].bytes());
    assert_ne!(hash(), before);

    std::fs::remove_file(place.path(&second)).unwrap();
    place.refuses(
        &format!("speed -m {first}"),
        &["m-00002-of-00002.gguf", "missing"],
    );
}

#[test]
fn the_list_finds_what_other_tools_have_downloaded() {
    let mut place = Place::new();
    place
        .environment
        .push(("LLAMA_CACHE", place.path("llama").display().to_string()));
    place.write(
        ".cache/huggingface/hub/models--a--b/snapshots/1/from-hub.gguf",
        "x",
    );
    place.write("llama/from-llama.gguf", "x");
    place.write(".ollama/models/blobs/sha256-ab", "x");
    place.write(
        ".ollama/models/manifests/registry/library/small/1b",
        json!({"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:ab"}]}).to_string(),
    );

    place.ok("model list").says(&[
        "smollm2-135m",
        "smollm2-360m",
        "smollm2-1.7b",
        "smollm3-3b",
        "from-hub",
        "from-llama",
        "small:1b",
        "blobs/sha256-ab",
    ]);
}

#[test]
fn a_users_models_toml_adds_names_and_its_mistakes_are_placed() {
    let place = Place::new();
    place.write("t.jinja", "{{ greeting }}");
    place.write(
        "data/models.toml",
        "[models.mine]\nsource = '../tiny.gguf'\ntemplate = '../t.jinja'\nvars = { greeting = 'hello' }\n",
    );
    assert_eq!(place.ok("prompt -m mine").out, "hello");

    place.refuses("prompt -m mien", &["did you mean `mine`?"]);
    place.write(
        "models.toml",
        "[models.mine]\n[models.mine.engine]\nthraeds = 2\n",
    );
    place.refuses(
        "prompt -m mine",
        &["models.toml:3:", "did you mean `threads`?"],
    );
}

/// A hub with one GGUF, which `send` serves; it is told the offset asked for and the attempt's number.
fn hub(
    place: &mut Place,
    send: impl Fn(&[u8], usize, usize) -> Vec<u8> + Send + Sync + 'static,
) -> Server {
    let file = tiny::model("dense", 0).bytes();
    let listing = json!([{"type": "file", "path": "m-Q4_0.gguf", "size": file.len(), "lfs": {"oid": format!("{:x}", Sha256::digest(&file))}}]);
    let server = Server::start(
        move |request: &Request, earlier| match request.path.as_str() {
            "/api/models/o/r/revision/main" => {
                response(200, "", json!({"sha": "1".repeat(40)}).to_string())
            }
            "/api/models/o/r/tree/main?recursive=true" => response(200, "", listing.to_string()),
            "/o/r/resolve/main/m-Q4_0.gguf" => send(
                &file,
                request
                    .headers
                    .split_once("range: bytes=")
                    .map_or(0, |(_, rest)| {
                        rest.split('-').next().unwrap().parse().unwrap()
                    }),
                earlier,
            ),
            _ => response(404, "", "no"),
        },
    );

    place.environment = vec![("HF_ENDPOINT", server.url.clone())];
    server
}

#[test]
fn a_dropped_download_goes_on_from_where_it_stopped_or_starts_again_if_it_must() {
    for honours_ranges in [true, false] {
        let mut place = Place::new();
        let server = hub(&mut place, move |file, offset, attempt| match attempt {
            0 => response(200, "", file)
                .split_last_chunk::<512>()
                .unwrap()
                .0
                .to_vec(),
            _ if honours_ranges => response(
                206,
                &format!(
                    "Content-Range: bytes {offset}-{}/{}\r\n",
                    file.len() - 1,
                    file.len()
                ),
                &file[offset..],
            ),
            _ => response(200, "", file),
        });

        let path = place.ok("model pull hf:o/r:q4_0").out;
        let file = tiny::model("dense", 0).bytes();
        assert!(std::fs::read(path.trim()).unwrap() == file);
        assert!(
            server
                .requests()
                .last()
                .unwrap()
                .headers
                .contains(&format!("range: bytes={}-", file.len() - 512))
        );
    }
}

#[test]
fn a_repository_has_the_names_that_llama_cpp_takes() {
    let mut place = Place::new();
    let server = hub(&mut place, |file, _, _| response(200, "", file));
    for name in [
        "o/r:Q4_0",
        "o/r",
        "hf.co/o/r:q4_0",
        "https://huggingface.co/o/r",
        "hf:o/r:m-Q4_0.gguf",
    ] {
        place
            .ok(&format!("model pull {name}"))
            .says(&["/m-Q4_0.gguf"]);
    }

    let download = server
        .requests()
        .into_iter()
        .find(|request| request.path.ends_with(".gguf"))
        .unwrap();
    assert!(download.headers.contains(&format!(
        "range: bytes=0-{}\r",
        tiny::model("dense", 0).bytes().len() - 1
    )));
}

#[test]
fn the_token_follows_a_redirect_only_within_the_hub() {
    let storage = Server::start(|_, _| response(200, "", tiny::model("dense", 0).bytes()));
    let elsewhere = format!("Location: {}/blob\r\n", storage.url);
    let mut place = Place::new();
    let server = hub(&mut place, move |_, _, attempt| match attempt {
        0 => response(401, "X-Error-Code: GatedRepo\r\n", ""),
        1 => response(307, "Location: /o/r/resolve/main/m-Q4_0.gguf\r\n", ""),
        _ => response(302, &elsewhere, ""),
    });
    place.refuses("model pull hf:o/r", &["is gated", "HF_TOKEN"]);

    place.environment.push(("HF_TOKEN", "mine".into()));
    place.ok("model pull hf:o/r");
    let has_token = |server: &Server| {
        server
            .requests()
            .last()
            .unwrap()
            .headers
            .contains("bearer mine")
    };
    assert!(has_token(&server) && !has_token(&storage));
}

#[test]
fn a_flipped_byte_or_an_error_page_never_becomes_a_model() {
    let mut place = Place::new();
    hub(&mut place, |file, _, attempt| {
        if attempt == 0 {
            response(
                200,
                "",
                [&file[..999], &[!file[999]], &file[1000..]].concat(),
            )
        } else {
            response(403, "", "<html>")
        }
    });

    place.refuses("model pull hf:o/r", &["m-Q4_0.gguf", "SHA-256"]);
    place.refuses("model pull hf:o/r", &["403", "HF_TOKEN"]);
    place.refuses("model pull hf:o/r --offline", &["not in the cache"]);
    place.refuses("model pull hf:o/r:q8_0", &["q8_0", "m-q4_0"]);
    place.refuses("model pull hf:o/absent", &["404"]);
}

#[test]
fn offline_makes_no_request_with_a_cold_cache_or_a_warm_one() {
    let mut place = Place::new();
    let server = hub(&mut place, |file, _, _| response(200, "", file));
    place.refuses("prompt -m hf:o/r --offline", &["offline"]);
    assert_eq!(server.requests().len(), 0);

    place.ok("model pull hf:o/r");
    let made = server.requests().len();
    place.ok("prompt -m hf:o/r --offline");
    place.environment.push(("HF_HUB_OFFLINE", "1".into()));
    place.ok("speed -m hf:o/r:Q4_0 -p 4 -n 0 -r 1");
    assert_eq!(server.requests().len(), made);
}

/// A one-layer Llama in two shards, with changes to its configuration and its tokenizer.
fn write_safetensors(place: &Place, config: &[(&str, Value)], tokenizer: &[(&str, Value)]) {
    let changed = |mut base: Value, changes: &[(&str, Value)]| {
        changes
            .iter()
            .for_each(|(key, value)| base[*key] = value.clone());
        base.to_string()
    };
    let sizes = json!({"architectures": ["LlamaForCausalLM"], "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 1, "num_hidden_layers": 1, "max_position_embeddings": 512, "vocab_size": 260, "tie_word_embeddings": true});
    place.write("source/config.json", changed(sizes, config));

    let vocabulary: Value = tiny::byte_spellings()
        .into_iter()
        .chain(["he".to_owned()])
        .zip(0..)
        .collect();
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    let end = json!({"id": 257, "content": "<|end|>", "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false});
    place.write("source/tokenizer.json", changed(json!({"added_tokens": [end], "pre_tokenizer": bytes, "model": {"type": "BPE", "vocab": vocabulary, "merges": ["h e"]}}), tokenizer));
    place.write(
        "source/tokenizer_config.json",
        json!({"eos_token": "<|end|>", "chat_template": "{{ messages[0].content + eos_token }}"})
            .to_string(),
    );

    let matrices = [
        "self_attn.q",
        "self_attn.k",
        "self_attn.v",
        "self_attn.o",
        "mlp.gate",
        "mlp.up",
        "mlp.down",
    ]
    .map(|part| (format!("model.layers.0.{part}_proj"), vec![32, 32]));

    let others = [
        ("model.embed_tokens", vec![260, 32]),
        ("model.norm", vec![32]),
        ("model.layers.0.input_layernorm", vec![32]),
        ("model.layers.0.post_attention_layernorm", vec![32]),
    ];

    let data: Vec<u8> = (0..260 * 32)
        .flat_map(|index| half::bf16::from_f32((index as f32).sin()).to_le_bytes())
        .collect();
    for (number, shard) in [
        matrices.to_vec(),
        others
            .map(|(name, shape)| (name.to_owned(), shape))
            .to_vec(),
    ]
    .into_iter()
    .enumerate()
    {
        let view = |shape: Vec<usize>| {
            safetensors::tensor::TensorView::new(
                safetensors::Dtype::BF16,
                shape.clone(),
                &data[..2 * shape.iter().product::<usize>()],
            )
            .unwrap()
        };
        place.write(
            &format!("source/model-{number}.safetensors"),
            safetensors::serialize(
                shard
                    .into_iter()
                    .map(|(name, shape)| (name + ".weight", view(shape))),
                None,
            )
            .unwrap(),
        );
    }
}

#[test]
fn safetensors_are_imported_on_first_use_and_quantizations_are_an_axis() {
    let place = Place::new();
    write_safetensors(&place, &[], &[]);
    place.ok("model import source --quant Q8_0 --out out/m.gguf");
    assert_eq!(
        place.rows("prompt -m out/m.gguf the")[0]["token_ids"],
        json!([116, 256, 257])
    );

    place.refuses("model import source --out out/m.gguf", &["already exists"]);
    let rows = place.rows("speed -m source:f16 -m source:q4_0 -p 4 -n 0 -r 1");
    assert!(
        rows[0]["model_type"].as_str().unwrap().ends_with("F16")
            && rows[1]["model_type"].as_str().unwrap().ends_with("Q4_0")
    );
    assert!(!place.ok("prompt -m source:q4_0").err.contains("converting"));
}

#[test]
fn what_an_import_has_not_been_checked_on_is_refused_by_name() {
    let place = Place::new();
    for (config, tokenizer, named) in [
        (
            vec![("architectures", json!(["MixtralForCausalLM"]))],
            vec![],
            "MixtralForCausalLM",
        ),
        (
            vec![("rope_scaling", json!({"rope_type": "yarn"}))],
            vec![],
            "yarn",
        ),
        (
            vec![("num_hidden_layers", json!(2))],
            vec![],
            "model.layers.1.",
        ),
        (
            vec![],
            vec![("pre_tokenizer", json!({"type": "Metaspace"}))],
            "not byte-level BPE",
        ),
        (
            vec![],
            vec![("normalizer", json!({"type": "Lowercase"}))],
            "otherwise than tokenizer.json",
        ),
    ] {
        write_safetensors(&place, &config, &tokenizer);
        place.refuses("model import source --out out/m.gguf", &[named]);
        assert_eq!(std::fs::read_dir(place.path("out")).unwrap().count(), 0);
    }

    place.refuses("model import source --quant q9", &["q9", "q8_0"]);
}
