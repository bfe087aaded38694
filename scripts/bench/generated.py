"""Writes GGUF models of any size with random weights, for timing where nothing can be downloaded.

They have the shapes of real models and know nothing. A token is a byte, and they write only printable ASCII.
"""

import random
import struct
from dataclasses import dataclass
from math import prod, sqrt
from pathlib import Path
from typing import BinaryIO

F32, Q4_0 = 0, 2
BLOCK_WEIGHTS, BLOCK_BYTES = 32, 18
# An odd number of blocks, so that rows cut from the pool do not repeat in step with it.
POOL_BLOCKS = 262_147
START, END = 257, 258
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n{% if enable_thinking %}<think>\n{% endif %}"
)


@dataclass(frozen=True)
class Design:
    layers: int
    width: int
    heads: int
    cached_heads: int
    head_size: int
    hidden: int
    vocabulary: int
    experts: int = 0
    experts_used: int = 0


# Like Qwen3-4B, and like a quarter of Qwen3-30B-A3B: 2.3 and 4.3 GiB.
DENSE = Design(36, 2560, 32, 8, 128, 9728, 151_936)
MIXTURE = Design(12, 2048, 32, 4, 128, 768, 151_936, experts=128, experts_used=8)
# For a software device, and for trying many shapes on a CPU.
TINY_DENSE = Design(2, 128, 2, 1, 64, 256, 512)
TINY_MIXTURE = Design(8, 128, 2, 1, 64, 256, 512, experts=16, experts_used=2)
SMALL_DENSE = Design(4, 384, 6, 2, 64, 1024, 4096)


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value.encode())) + value.encode()


def field(key: str, value: object) -> bytes:
    if isinstance(value, str):
        return text(key) + struct.pack("<I", 8) + text(value)
    if isinstance(value, float):
        return text(key) + struct.pack("<If", 6, value)
    if isinstance(value, list) and isinstance(value[0], str):
        return text(key) + struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(text, value))
    if isinstance(value, list):
        return text(key) + struct.pack(f"<IIQ{len(value)}i", 9, 5, len(value), *value)
    return text(key) + struct.pack("<II", 4, value)


def fields(design: Design) -> dict[str, object]:
    spare = iter(range(256, 512))
    # Byte-level BPE spells the bytes that are not visible with the characters after 255.
    spellings = [
        chr(byte if 33 <= byte <= 126 or (byte >= 161 and byte != 173) else next(spare)) for byte in range(256)
    ]
    tokens = [*spellings, "\u0100\u0100", "<|im_start|>", "<|im_end|>", "<think>", "</think>"]
    kinds = [1] * 257 + [3, 3, 4, 4]
    unused = range(len(tokens), design.vocabulary)

    architecture = "qwen3moe" if design.experts else "qwen3"
    own: dict[str, object] = {
        "context_length": 65_536,
        "embedding_length": design.width,
        "feed_forward_length": design.hidden,
        "block_count": design.layers,
        "attention.head_count": design.heads,
        "attention.head_count_kv": design.cached_heads,
        "attention.key_length": design.head_size,
        "attention.value_length": design.head_size,
        "attention.layer_norm_rms_epsilon": 1e-6,
    }
    if design.experts:
        own["expert_count"] = design.experts
        own["expert_used_count"] = design.experts_used
        own["expert_feed_forward_length"] = design.hidden
    return {
        "general.architecture": architecture,
        **{f"{architecture}.{key}": value for key, value in own.items()},
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokens + [f"[unused{number}]" for number in unused],
        "tokenizer.ggml.token_type": kinds + [5] * len(unused),
        "tokenizer.ggml.merges": ["\u0100 \u0100"],
        "tokenizer.ggml.bos_token_id": START,
        "tokenizer.ggml.eos_token_id": END,
        "tokenizer.chat_template": TEMPLATE,
    }


def tensors(design: Design) -> list[tuple[str, list[int]]]:
    """Each tensor's name and sizes, the fastest-running first."""
    width, hidden = design.width, design.hidden
    queries, keys = design.heads * design.head_size, design.cached_heads * design.head_size
    experts, suffix = ([design.experts], "_exps") if design.experts else ([], "")
    layer = [
        ("attn_norm", [width]),
        ("attn_q", [width, queries]),
        ("attn_k", [width, keys]),
        ("attn_v", [width, keys]),
        ("attn_output", [queries, width]),
        ("attn_q_norm", [design.head_size]),
        ("attn_k_norm", [design.head_size]),
        ("ffn_norm", [width]),
        *([("ffn_gate_inp", [width, design.experts])] if design.experts else []),
        (f"ffn_gate{suffix}", [width, hidden, *experts]),
        (f"ffn_up{suffix}", [width, hidden, *experts]),
        (f"ffn_down{suffix}", [hidden, width, *experts]),
    ]
    ends = [
        ("token_embd", [width, design.vocabulary]),
        ("output_norm", [width]),
        ("output", [width, design.vocabulary]),
    ]
    return ends + [(f"blk.{index}.{name}", sizes) for index in range(design.layers) for name, sizes in layer]


class Blocks:
    """Random Q4_0 blocks. Drawing gigabytes would take minutes, so they are cut from a pool for each scale."""

    def __init__(self) -> None:
        self.rng = random.Random(1)
        self.pools: dict[float, bytes] = {}

    def pool(self, deviation: float) -> bytes:
        if deviation not in self.pools:
            pool = bytearray(self.rng.randbytes(POOL_BLOCKS * BLOCK_BYTES))
            # The sixteen levels have a deviation of 4.6 and a mean of -0.5, which the scale's random sign cancels.
            low, high = struct.pack("<e", deviation / 4.6)
            pool[0::BLOCK_BYTES] = bytes([low]) * POOL_BLOCKS
            pool[1::BLOCK_BYTES] = bytes(high | (byte & 0x80) for byte in pool[1::BLOCK_BYTES])
            self.pools[deviation] = bytes(pool)
        return self.pools[deviation]

    def write(self, file: BinaryIO, weights: int, deviation: float) -> None:
        pool, left = memoryview(self.pool(deviation)), weights // BLOCK_WEIGHTS * BLOCK_BYTES
        while left:
            left -= file.write(pool[self.rng.randrange(POOL_BLOCKS) * BLOCK_BYTES :][:left])


def write_values(file: BinaryIO, blocks: Blocks, name: str, sizes: list[int]) -> None:
    if len(sizes) == 1:
        file.write(struct.pack("<f", 1) * sizes[0])
    elif name == "output":
        # Only printable characters and the end of a turn get a logit other than zero.
        row_bytes = sizes[0] // BLOCK_WEIGHTS * BLOCK_BYTES
        for token in range(sizes[1]):
            if 32 <= token < 127 or token == END:
                blocks.write(file, sizes[0], 4 / sqrt(sizes[0]))
            else:
                file.write(bytes(row_bytes))
    else:
        # Layers that add little to a token keep tokens apart, so that they choose different experts.
        scale = sqrt(sizes[0]) if name == "token_embd" else 0.3 if "output" in name or "down" in name else 1
        blocks.write(file, prod(sizes), scale / sqrt(sizes[0]))


def write_model(path: Path, design: Design) -> Path:
    header, listing = fields(design), tensors(design)
    with path.open("wb") as file:
        file.write(struct.pack("<4sIQQ", b"GGUF", 3, len(listing), len(header)))
        file.write(b"".join(field(key, value) for key, value in header.items()))

        offset = 0
        for name, sizes in listing:
            kind = F32 if len(sizes) == 1 else Q4_0
            file.write(text(f"{name}.weight") + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset))
            offset += 4 * sizes[0] if kind == F32 else prod(sizes) // BLOCK_WEIGHTS * BLOCK_BYTES
            offset += -offset % 32

        blocks = Blocks()
        for name, sizes in listing:
            file.write(bytes(-file.tell() % 32))
            write_values(file, blocks, name, sizes)
        file.write(bytes(-file.tell() % 32))
    return path
