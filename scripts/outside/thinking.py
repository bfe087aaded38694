"""Checks the marks around thinking on real chat templates."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from command import DYNO, dyno, run, write_lines

# What a model writes before and after its thinking, by a part of its template's name. These are read off the
# templates and llama.cpp's parsers. Any other template has either `<think>` tags or no thinking.
OWN_MARKS = {
    "Apertus": ("<|inner_prefix|>", "<|inner_suffix|>"),
    "Apriel": ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),
    "Seed-OSS": ("<seed:think>", "</seed:think>"),
    "Cohere2MoE": ("<|START_THINKING|>", "<|END_THINKING|>"),
    "command-r7b": ("<|START_THINKING|>", "<|END_THINKING|>"),
    "Kimi-K3": ("<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>"),
    "MiniMax-M3": ("<mm:think>", "</mm:think>"),
    "gemma-4": ("<|channel>thought\n", "\n<channel|>"),
    "Ministral-3": ("[THINK]", "[/THINK]"),
    "muse": (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>"),
    "gpt-oss": ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    "Hy3": ("<think:opensource>", "</think:opensource>"),
    "Solar": ("<|think|>", "<|end|><|begin|>assistant<|content|>"),
}


def expected_marks(template: Path) -> tuple[str, str] | None:
    usual = ("<think>", "</think>") if "</think>" in template.read_text() else None
    return next((marks for part, marks in OWN_MARKS.items() if part in template.name), usual)


def marks(models: Path) -> None:
    def is_found(template: Path) -> bool:
        flags = ["--template", template, "--var", "tools=[]", "--var", 'functions=""', "--var", 'datetime=""']
        found = dyno("prompt", "-m", models / "ggml-vocab-llama-spm.gguf", *flags)[0]["thinking_marks"]
        expected = expected_marks(template)
        if expected is None or found is None:
            return bool(found == expected)
        return bool(found["open"].strip() == expected[0].strip() and found["close"] in expected[1])

    templates = sorted((models / "templates").glob("*.jinja"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        wrong = [path.name for path, found in zip(templates, pool.map(is_found, templates), strict=True) if not found]
    assert len(templates) >= 70 and not wrong, wrong

    write_lines("capital.jsonl", [{"id": "peru", "prompt": "Capital of Peru?", "expected": "Lima"}])
    assert run(DYNO, "pack", "import", "capital.jsonl", "--out", "capital").returncode == 0
    thinkers = [pair for pair in map(expected_marks, templates) if pair]
    replies = [f"{start}Not Cusco.{close}Lima" for opening, close in thinkers for start in (opening, "")]
    write_lines("thoughts.jsonl", [{"case": "peru", "reply": reply} for reply in replies])
    rows = dyno("score", "capital", "thoughts.jsonl")
    misread = [row for row in rows if (row["thinking"], row["reply"]) != ("Not Cusco.", "Lima")]
    assert len(rows) == len(replies) and not misread, json.dumps(misread)
    print(f"thinking: the marks of {len(thinkers)} of {len(templates)} templates are found, and split saved replies")
