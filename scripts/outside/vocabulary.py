"""Spells token ids from a GGUF's vocabulary, with no help from dyno or llama.cpp."""

import re
import struct
from pathlib import Path
from typing import BinaryIO

WIDTHS = [1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8]
STRING, ARRAY = 8, 9
VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
HIDDEN = [byte for byte in range(256) if byte not in VISIBLE]
BYTE_OF = {chr(byte): byte for byte in VISIBLE} | {chr(256 + index): byte for index, byte in enumerate(HIDDEN)}


def read_value(file: BinaryIO, kind: int) -> list[bytes]:
    if kind == ARRAY:
        inner, count = struct.unpack("<IQ", file.read(12))
        return [read_value(file, inner)[0] for _ in range(count)]
    return [file.read(struct.unpack("<Q", file.read(8))[0] if kind == STRING else WIDTHS[kind])]


class Vocabulary:
    def __init__(self, path: Path) -> None:
        fields = {}
        with path.open("rb") as file:
            for _ in range(struct.unpack("<4sIQQ", file.read(24))[3]):
                key = read_value(file, STRING)[0].decode()
                fields[key] = read_value(file, struct.unpack("<I", file.read(4))[0])
        self.tokens = fields["tokenizer.ggml.tokens"]
        self.byte_level = fields["tokenizer.ggml.model"] == [b"gpt2"]
        self.bos = int.from_bytes(fields.get("tokenizer.ggml.bos_token_id", [b"\xff" * 4])[0], "little")

    def piece(self, token: int) -> bytes:
        text = self.tokens[token].decode()
        if self.byte_level:
            return bytes(BYTE_OF[c] for c in text) if all(c in BYTE_OF for c in text) else text.encode()
        byte = re.fullmatch("<0x(..)>", text)
        return bytes.fromhex(byte[1]) if byte else text.replace("▁", " ").encode()

    def spell(self, tokens: list[int]) -> str:
        """Raises an error if a character was cut."""
        pieces = {token: self.piece(token) for token in set(tokens)}
        return b"".join(map(pieces.__getitem__, tokens)).decode()
