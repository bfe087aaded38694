"""Imports a tiny random model of each architecture, and compares its logits with those of transformers."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

SIZES = {"vocab_size": 257, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 5}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}
SPECIAL = {"bos_token_id": 256, "eos_token_id": 256, "pad_token_id": 256}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 10000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CASES: list[tuple[str, str, dict[str, Any]]] = [
    ("Llama", "llama", {}),
    (
        "Llama 3 rope, own head size, tied",
        "llama",
        {"rope_scaling": LLAMA3_ROPE, "head_dim": 32, "tie_word_embeddings": True},
    ),
    ("SmolLM3", "smollm3", {}),
    ("Qwen2", "qwen2", {}),
    ("Qwen3", "qwen3", {"head_dim": 32}),
]
# llama.cpp keeps its cache in half precision. A wrong layout of weights moves logits by whole units.
TOLERANCE = 0.02


def engine_logits(dyno: str, gguf: Path, tokens: list[int]) -> list[float]:
    with subprocess.Popen([dyno, "__worker"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        assert worker.stdin and worker.stdout
        for call in ({"open": str(gguf)}, {"logits": tokens}):
            print(json.dumps(call), file=worker.stdin, flush=True)
            event = json.loads(worker.stdout.readline())
    logits: list[float] = event["done"]["logits"]
    return logits


def largest_difference(dyno: str, kind: str, settings: dict[str, Any], folder: Path) -> tuple[float, float]:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **HEADS, **SPECIAL, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    # As they are initialized, biases of zero and norms of one would hide a mistake.
    for name, weights in model.named_parameters():
        weights.data.normal_(1.0 if "norm" in name else 0.0, 0.15)
    model.save_pretrained(folder, max_shard_size="200KB")
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({text: number for number, text in enumerate([*alphabet, "he"])}, [("h", "e")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    gguf = folder / "model.gguf"
    subprocess.run([dyno, "model", "import", folder, "--quant", "f32", "--out", gguf], check=True, capture_output=True)
    tokens = torch.randint(0, 256, (1, 200))
    expected = model(tokens).logits[0, -1].detach()
    got = torch.tensor(engine_logits(dyno, gguf, tokens[0].tolist()))
    return float((got - expected).abs().max()), float(expected.std())


def main() -> None:
    transformers.logging.disable_progress_bar()
    print(f"transformers {transformers.__version__}")
    for name, kind, settings in CASES:
        with tempfile.TemporaryDirectory() as folder:
            difference, spread = largest_difference(sys.argv[1], kind, settings, Path(folder))
        print(f"{name}: logits differ by at most {difference:.4f}, at a standard deviation of {spread:.2f}")
        assert difference < TOLERANCE, name


if __name__ == "__main__":
    main()
