"""Compares the log-probabilities of `dyno run --likelihood` with those of transformers, both at F32."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import torch
import transformers
from command import DYNO, dyno

MODEL = "smollm2-135m:f32"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
TOLERANCE = 0.02
QUESTIONS = [
    ("Which gas do plants take in to make sugar?", ["carbon dioxide", "helium", "mostly nitrogen from the air"]),
    ("What happens to water at 0 °C?", ["It freezes.", "It boils away at once, leaving salt.", "Nothing"]),
    ("Which is the largest?", ["3/4", "0.71", "70%", "two thirds"]),
    ("Why do geese fly south in autumn?", ["to find food", "because the moon pulls them", "they do not"]),
]


def write_pack() -> None:
    rows = [{"question": question, "choices": options, "answer": "A"} for question, options in QUESTIONS]
    Path("quiz.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    subprocess.run([DYNO, "pack", "import", "quiz.jsonl", "--out", "quiz"], check=True, capture_output=True)


def main() -> None:
    write_pack()
    rows = dyno("run", "quiz", "-m", MODEL, "-ctk", "f32", "-ctv", "f32", "--likelihood=continuations,letters")
    usual = dyno("run", "quiz", "-m", MODEL, "--likelihood=continuations,letters")

    tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY, revision=REVISION)
    model = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY, revision=REVISION, dtype=torch.float32)

    def log_probability(context: str, ending: str) -> float:
        start = len(tokenizer.encode(context))
        tokens = tokenizer.encode(f"{context} {ending}")
        predictions = model(torch.tensor([tokens])).logits[0].detach().log_softmax(-1)
        return sum(float(predictions[at - 1, tokens[at]]) for at in range(start, len(tokens)))

    expected = [[log_probability(f"{text}\nAnswer:", own) for own in options] for text, options in QUESTIONS]
    for row, (_, options) in zip(rows, QUESTIONS, strict=False):
        messages = dyno("prompt", "--pack", "quiz", "--case", row["case"])[0]["messages"]
        prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        expected.append([log_probability(f"{prompt}Answer:", letter) for letter in "ABCD"[: len(options)]])

    for name, found in [("an F32 cache", rows), ("the usual cache", usual)]:
        pairs = zip(found, expected, strict=True)
        gaps = [abs(a - b) for row, own in pairs for a, b in zip(row["option_logprobs"], own, strict=True)]
        print(f"likelihood, with {name}: {len(gaps)} options differ by at most {max(gaps):.4f} nats")
        assert max(gaps) < TOLERANCE


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
