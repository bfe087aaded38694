//! Tiny GGUF models with seeded random weights, one for each kind of cache.
//!
//! A token is a byte. A model knows nothing, but its output depends on its whole prompt, so a cache
//! that was forked wrongly shows as other text. It writes printable ASCII and never ends its turn.

use rand::{Rng, SeedableRng};

pub const KINDS: [&str; 5] = ["dense", "moe", "window", "recurrent", "hybrid"];
pub const BOS: i64 = 257;
pub const END_OF_TURN: i64 = 259;
pub const TEMPLATE: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}\
    <|im_start|>assistant\n{% if enable_thinking %}<think>\n{% endif %}";

const WIDTH: usize = 64;
const LAYERS: usize = 4;
const VOCABULARY: usize = 262;

#[derive(Clone, Default)]
pub struct Gguf {
    /// Each key with its encoded type and value.
    fields: Vec<(String, Vec<u8>)>,
    /// Each name with its sizes, the fastest-running first, and its values.
    tensors: Vec<(String, Vec<usize>, Vec<f32>)>,
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

impl Gguf {
    pub fn without(mut self, key: &str) -> Gguf {
        self.fields.retain(|(other, _)| other != key);
        self
    }

    pub fn raw(self, key: &str, kind: u32, value: &[u8]) -> Gguf {
        let mut model = self.without(key);
        model
            .fields
            .push((key.to_owned(), [&kind.to_le_bytes(), value].concat()));
        model
    }

    pub fn number(self, key: &str, value: usize) -> Gguf {
        self.raw(key, 4, &(value as u32).to_le_bytes())
    }

    pub fn flag(self, key: &str, value: bool) -> Gguf {
        self.raw(key, 7, &[value.into()])
    }

    pub fn text(self, key: &str, value: &str) -> Gguf {
        self.raw(key, 8, &string(value))
    }

    fn list(self, key: &str, kind: u32, items: Vec<Vec<u8>>) -> Gguf {
        self.raw(
            key,
            9,
            &[
                &kind.to_le_bytes()[..],
                &(items.len() as u64).to_le_bytes(),
                &items.concat(),
            ]
            .concat(),
        )
    }

    fn integers(self, key: &str, values: impl Iterator<Item = i32>) -> Gguf {
        self.list(
            key,
            5,
            values.map(|value| value.to_le_bytes().to_vec()).collect(),
        )
    }

    /// As a quantization would: each weight of a matrix moves by up to this share of itself.
    pub fn damaged(mut self, share: f32) -> Gguf {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for (_, _, values) in self
            .tensors
            .iter_mut()
            .filter(|(_, sizes, _)| sizes.len() > 1)
        {
            values
                .iter_mut()
                .for_each(|value| *value *= 1.0 + rng.random_range(-share..share));
        }
        self
    }

    /// With two of its tokens in each other's places.
    pub fn with_swapped_tokens(mut self) -> Gguf {
        let (_, tokens) = self
            .fields
            .iter_mut()
            .find(|(key, _)| key == "tokenizer.ggml.tokens")
            .unwrap();
        let [a, b] = ["a", "b"].map(|text| {
            tokens
                .windows(9)
                .position(|own| own == string(text))
                .unwrap()
                + 8
        });
        tokens.swap(a, b);
        self
    }

    pub fn without_tensors(mut self, prefix: &str) -> Gguf {
        self.tensors.retain(|(name, ..)| !name.starts_with(prefix));
        self
    }

    pub fn vocabulary_only(self) -> Gguf {
        Gguf {
            tensors: Vec::new(),
            ..self
        }
    }

    pub fn in_two_shards(mut self) -> [Gguf; 2] {
        let total = self.tensors.len() as i32;
        let second = Gguf {
            fields: Vec::new(),
            tensors: self.tensors.split_off(self.tensors.len() / 2),
        };

        [(self, 0), (second, 1)].map(|(shard, number)| {
            shard
                .raw("split.no", 2, &[number, 0])
                .raw("split.count", 2, &[2, 0])
                .raw("split.tensors.count", 5, &total.to_le_bytes())
        })
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut file = [
            b"GGUF\x03\0\0\0",
            &(self.tensors.len() as u64).to_le_bytes()[..],
            &(self.fields.len() as u64).to_le_bytes(),
        ]
        .concat();

        file.extend(
            self.fields
                .iter()
                .flat_map(|(key, value)| [string(key), value.clone()].concat()),
        );

        let mut data = Vec::new();
        for (name, sizes, values) in &self.tensors {
            file.extend(
                string(name)
                    .into_iter()
                    .chain((sizes.len() as u32).to_le_bytes()),
            );

            file.extend(
                sizes
                    .iter()
                    .flat_map(|&size| (size as u64).to_le_bytes())
                    .chain([0; 4])
                    .chain((data.len() as u64).to_le_bytes()),
            );

            data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            data.resize(data.len().next_multiple_of(32), 0);
        }

        file.resize(file.len().next_multiple_of(32), 0);
        [file, data].concat()
    }
}

/// How byte-level BPE spells each byte, in the order of their values.
pub fn byte_spellings() -> Vec<String> {
    let mut spare = 256..;
    let spell = |byte: u32| {
        if matches!(byte, 33..=126 | 161..=172 | 174..) {
            byte
        } else {
            spare.next().unwrap()
        }
    };

    (0..256)
        .map(spell)
        .map(|code| char::from_u32(code).unwrap().to_string())
        .collect()
}

/// Each tensor's name, sizes, and the scale of its random values; a negative scale is a constant's value.
fn layer(kind: &str, index: usize) -> Vec<(&'static str, Vec<usize>, f32)> {
    let square = |name, scale| (name, vec![WIDTH, WIDTH], scale);
    let ones = |name, size| (name, vec![size], -1.0);
    let mut tensors = vec![ones("attn_norm.weight", WIDTH)];
    if kind == "recurrent" {
        let inner = 2 * WIDTH;
        tensors.extend([
            ("ssm_in.weight", vec![WIDTH, 2 * inner], 1.0),
            ("ssm_conv1d.weight", vec![4, inner], 1.0),
            ("ssm_conv1d.bias", vec![inner], 0.1),
        ]);
        tensors.extend([
            ("ssm_x.weight", vec![inner, 4 + 2 * 16], 1.0),
            ("ssm_dt.weight", vec![4, inner], 1.0),
            ("ssm_dt.bias", vec![inner], 0.1),
        ]);
        tensors.extend([
            ("ssm_a", vec![16, inner], 1.0),
            ones("ssm_d", inner),
            ("ssm_out.weight", vec![inner, WIDTH], 1.0),
        ]);
        return tensors;
    }

    if kind == "hybrid" && index.is_multiple_of(2) {
        tensors.extend([
            ("shortconv.conv.weight", vec![3, WIDTH], 1.0),
            ("shortconv.in_proj.weight", vec![WIDTH, 3 * WIDTH], 1.0),
            square("shortconv.out_proj.weight", 0.5),
        ]);
    } else {
        // Sharp attention lets one distant token matter.
        tensors.extend([
            square("attn_q.weight", 3.0),
            square("attn_k.weight", 1.0),
            square("attn_v.weight", 1.0),
            square("attn_output.weight", 1.0),
        ]);

        if ["window", "hybrid", "mtp"].contains(&kind) {
            tensors.extend([
                ("attn_q_norm.weight", vec![WIDTH], -3.0),
                ones("attn_k_norm.weight", WIDTH),
            ]);
        }
    }

    tensors.push(ones("ffn_norm.weight", WIDTH));
    if kind == "moe" {
        tensors.push(("ffn_gate_inp.weight", vec![WIDTH, 4], 1.0));
        tensors.extend(
            [
                "ffn_gate_exps.weight",
                "ffn_up_exps.weight",
                "ffn_down_exps.weight",
            ]
            .map(|name| (name, vec![WIDTH, WIDTH, 4], 1.0)),
        );
    } else {
        tensors.extend(
            ["ffn_gate.weight", "ffn_up.weight", "ffn_down.weight"].map(|name| square(name, 1.0)),
        );
    }

    if kind == "mtp" && index == LAYERS - 1 {
        tensors.extend([
            ("nextn.eh_proj.weight", vec![2 * WIDTH, WIDTH], 1.0),
            ones("nextn.enorm.weight", WIDTH),
            ones("nextn.hnorm.weight", WIDTH),
            ones("nextn.shared_head_norm.weight", WIDTH),
        ]);
    }

    if kind == "window" {
        tensors.extend(
            ["post_attention_norm.weight", "post_ffw_norm.weight"]
                .map(|name| (name, vec![WIDTH], -0.6)),
        );
    }

    tensors
}

fn weights(kind: &str, seed: u64) -> Vec<(String, Vec<usize>, Vec<f32>)> {
    let final_norm = if kind == "hybrid" {
        "token_embd_norm.weight"
    } else {
        "output_norm.weight"
    };

    let ends = [
        (
            "token_embd.weight",
            vec![WIDTH, VOCABULARY],
            if kind == "window" { 1.0 } else { 8.0 },
        ),
        (final_norm, vec![WIDTH], -1.0),
        ("output.weight", vec![WIDTH, VOCABULARY], 3.0),
    ];

    let blocks = (0..LAYERS).flat_map(|index| {
        layer(kind, index)
            .into_iter()
            .map(move |(name, sizes, scale)| (format!("blk.{index}.{name}"), sizes, scale))
    });
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);

    let fill = |(name, sizes, scale): (String, Vec<usize>, f32)| {
        let value = |index: usize| match rng.random_range(-1.0..1.0f32) {
            _ if scale < 0.0 => -scale,
            _ if name == "output.weight" && !(32..127).contains(&(index / WIDTH)) => 0.0,
            // Slow and fast decays keep both early tokens and recent ones in the state.
            draw if name.ends_with("ssm_a") => -(10f32.powf(3.0 * draw - 2.0)),
            draw => draw * scale * (3.0 / sizes[0] as f32).sqrt(),
        };
        let values = (0..sizes.iter().product()).map(value).collect();
        (name, sizes, values)
    };

    ends.map(|(name, sizes, scale)| (name.to_owned(), sizes, scale))
        .into_iter()
        .chain(blocks)
        .map(fill)
        .collect()
}

pub fn model(kind: &str, seed: u64) -> Gguf {
    let (architecture, own): (&str, &[(&str, usize)]) = match kind {
        "dense" => ("llama", &[]),
        "moe" => ("llama", &[("expert_count", 4), ("expert_used_count", 2)]),
        "window" => (
            "gemma3",
            &[
                ("attention.sliding_window", 64),
                ("attention.sliding_window_pattern", 2),
            ],
        ),
        // Its last layer is a head that predicts one token further.
        "mtp" => (
            "hy_v3",
            &[
                ("nextn_predict_layers", 1),
                ("expert_feed_forward_length", WIDTH),
            ],
        ),
        "hybrid" => ("lfm2", &[("shortconv.l_cache", 3)]),
        _ => (
            "mamba",
            &[
                ("attention.head_count", 0),
                ("feed_forward_length", 0),
                ("ssm.conv_kernel", 4),
                ("ssm.inner_size", 2 * WIDTH),
                ("ssm.state_size", 16),
                ("ssm.time_step_rank", 4),
            ],
        ),
    };

    let usual = [
        ("context_length", 8192),
        ("embedding_length", WIDTH),
        ("feed_forward_length", WIDTH),
        ("block_count", LAYERS),
        ("attention.head_count", 1),
    ];

    let mut model = Gguf {
        fields: Vec::new(),
        tensors: weights(kind, seed),
    }
    .text("general.architecture", architecture);
    model = usual.iter().chain(own).fold(model, |model, (key, value)| {
        model.number(&format!("{architecture}.{key}"), *value)
    });

    if kind == "hybrid" {
        model = model.integers(
            "lfm2.attention.head_count_kv",
            (0..LAYERS as i32).map(|index| index % 2),
        );
    }

    let extra = [
        "\u{100}\u{100}",
        "<|endoftext|>",
        "<|im_start|>",
        "<|im_end|>",
        "<think>",
        "</think>",
    ];

    model
        .raw(
            &format!("{architecture}.attention.layer_norm_rms_epsilon"),
            6,
            &1e-5f32.to_le_bytes(),
        )
        .text("tokenizer.ggml.model", "gpt2")
        .text("tokenizer.ggml.pre", "gpt-2")
        .list(
            "tokenizer.ggml.tokens",
            8,
            byte_spellings()
                .iter()
                .map(String::as_str)
                .chain(extra)
                .map(string)
                .collect(),
        )
        .integers(
            "tokenizer.ggml.token_type",
            [1; 257].into_iter().chain([3, 3, 3, 4, 4]),
        )
        .list("tokenizer.ggml.merges", 8, vec![string("\u{100} \u{100}")])
        .number("tokenizer.ggml.bos_token_id", BOS as usize)
        .number("tokenizer.ggml.eos_token_id", END_OF_TURN as usize)
        .flag("tokenizer.ggml.add_bos_token", false)
        .text("tokenizer.chat_template", TEMPLATE)
}
