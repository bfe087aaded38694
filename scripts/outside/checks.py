"""Checks on material from outside the project. Run it through scripts/check-outside."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import scorers
import thinking
import tools
from command import DYNO, Row, dyno, run, write_lines
from vocabulary import Vocabulary

MODELS, LLAMA = (Path(argument).resolve() for argument in sys.argv[2:4])
QUESTIONS = ["What is the capital of France?", "What is 2 + 2?", "Which planet is closest to the Sun?"]


def templates(oracle: Path) -> None:
    def differs(number: int, case: Row) -> bool:
        Path(f"messages-{number}.json").write_text(json.dumps(case["messages"]))
        variables = [f"--var={name}={json.dumps(value)}" for name, value in case["vars"].items()]
        files = ["--template", MODELS / "templates" / case["template"], "--messages", f"messages-{number}.json"]
        done = run(DYNO, "prompt", "-m", MODELS / "ggml-vocab-llama-spm.gguf", *files, *variables, "-o", "json")
        return bool((json.loads(done.stdout)["text"] if done.returncode == 0 else None) != case.get("text"))

    cases = [json.loads(line) for line in run(sys.executable, oracle, MODELS / "templates").stdout.splitlines()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(differs, range(len(cases)), cases))
    wrong = [(case["template"], case["name"]) for case, bad in zip(cases, verdicts, strict=True) if bad]
    assert len(cases) > 400 and not wrong, wrong
    print(f"templates: {len(cases)} renderings match Jinja byte for byte, or fail where it fails")


def check_needle(row: Row, vocabulary: Vocabulary) -> None:
    ids, offset, size = row["token_ids"], row["needle_offset"], row["needle_tokens"]
    text = vocabulary.spell(ids)
    assert len(ids) == row["length"] and vocabulary.bos not in ids[1:]
    assert text.count(row["needle"]) == 1 and text.endswith(f"{row['question']}\nassistant:")
    assert vocabulary.spell(ids[offset : offset + size]).strip() == row["needle"]
    assert vocabulary.spell(ids[: offset + size]).removesuffix(row["needle"]).rstrip()[-1] in ".:。"
    asked = row["haystack_offset"] + row["depth"] / 100 * row["haystack_tokens"]
    assert abs(offset - asked) <= max(48, row["length"] / 100)


def needles(path: Path) -> None:
    vocabulary = Vocabulary(path)
    sweep = ["needle", "-m", path, "--template", "plain.jinja", "--dry-run", "--no-confirm"]
    for flags in [
        ["--lengths", "1k,256k", "--depths", "0,50,100"],
        ["--lengths", "256k", "--depths", "70", "--layout", "isolated"],
        ["--lengths", "2047,2048", "--layout", "isolated", "--haystack", "japanese.txt"],
    ]:
        for row in dyno(*sweep, *flags):
            try:
                check_needle(row, vocabulary)
            except AssertionError as error:
                raise AssertionError(f"{path.name} {flags}: {row | {'token_ids': None}}") from error


def vocabularies() -> None:
    Path("plain.jinja").write_text("user: {{ messages[0].content }}\nassistant:")
    Path("japanese.txt").write_text("朝の港は静かだった。船が三隻、霧の中から戻ってきた🙂。" * 400)
    # BERT's vocabularies belong to encoders, which generate nothing.
    paths = [path for path in sorted(MODELS.glob("ggml-vocab-*.gguf")) if "bert" not in path.name]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert len(list(pool.map(needles, paths))) > 15
    print(f"needles: exact up to 262,144 tokens on {len(paths)} vocabularies")


@contextmanager
def llama_server(model: str, *flags: str) -> Iterator[str]:
    """Gives its address once it takes connections, when it may still be loading the model."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def is_listening() -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    command = [str(LLAMA / "llama-server"), "-m", model, "--port", str(port), "--jinja", "-np", "1", *flags]
    with Path("server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while not is_listening():
                assert server.poll() is None, Path("server.log").read_text()
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def thinking_server() -> None:
    """This template opens the thinking, and the server closes it, so the starter model thinks by default."""
    model = run(DYNO, "model", "pull", "smollm2-135m").stdout.strip()
    template = str(MODELS / "templates/Qwen3.5-4B.jinja")
    with llama_server(model, "-c", "512", "--chat-template-file", template, "--reasoning-budget", "24") as endpoint:
        flags = ["-m", endpoint, "--max-tokens", 8, "--max-thinking", 64]
        usual = dyno("run", "facts", *flags)
        off = dyno("run", "facts", *flags, "--effort", "off")
        write_lines("long.jsonl", [{"prompt": "river stone " * 600, "expected": "unused"}])
        assert run(DYNO, "pack", "import", "long.jsonl", "--out", "long").returncode == 0
        long = dyno("run", "long", *flags)

    assert any(row["thinking"] and row["output_tokens"] > 8 for row in usual), usual
    assert all(row["sampling"]["temperature"] is None for row in usual if row["thinking"]), usual
    assert all(row["reply"] and not row["thinking"] and row["sampling"]["temperature"] == 0 for row in off), off
    assert usual[0]["served_model"] == Path(model).name and long[0]["outcome"] == "too_long", (usual, long)
    print("llama-server: a model that thinks gets room and the server's sampling, and --effort off stops it")


def llama_tools() -> None:
    model = run(DYNO, "model", "pull", "smollm2-135m").stdout.strip()
    prompt = dyno("prompt", "Is 1234 naïve, or  日本語?\n")[0]
    theirs = run(LLAMA / "llama-tokenize", "-m", model, "-p", prompt["text"], "--ids", "--log-disable").stdout
    assert json.loads(theirs) == prompt["token_ids"]

    write_lines("facts.jsonl", [{"prompt": question, "expected": "unused"} for question in QUESTIONS])
    assert run(DYNO, "pack", "import", "facts.jsonl", "--out", "facts").returncode == 0
    with llama_server(model, "-c", "2048") as endpoint:
        rows = dyno("run", "facts", "-m", model, "-m", endpoint, "--max-tokens", 10, "--offline")
    # An answer is the first sentence. Whether the model then stops is a near tie, which builds break differently.
    ours, served = (
        [(row["reply"].split(".")[0], row["prompt_tokens"]) for row in half] for half in (rows[:3], rows[3:])
    )
    assert ours == served and "Paris" in ours[0][0], (ours, served)
    assert any(row["cached_tokens"] for row in rows[3:])
    print(f"llama.cpp's tools: the same token ids, and the same greedy answers: {[reply for reply, _ in ours]}")


def main() -> None:
    data = Path(sys.argv[4]).resolve() if len(sys.argv) > 4 else None
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for check, name in [
            (templates, "tools/template_oracle.py"),
            (scorers.gsm8k, "public/gsm8k/graded.jsonl"),
            (scorers.mmlu_pro, "public/mmlu-pro/graded.jsonl"),
            (scorers.math, "public/math/graded.jsonl"),
            (scorers.ifeval, "public/ifeval/graded.jsonl"),
            (scorers.bfcl, "public/bfcl"),
            (scorers.humaneval, "public/humaneval/problems.jsonl"),
            (scorers.sql, "public/sql/questions.jsonl"),
            (scorers.lisp, "public/lisp/examples.jsonl"),
        ]:
            if data and (data / name).exists():
                check(data / name)
            else:
                print(f"NOT CHECKED: {check.__name__}, since no folder with {name} was given")
        llama_tools()
        thinking_server()
        thinking.marks(MODELS)
        tools.calls(MODELS)
        vocabularies()


if __name__ == "__main__":
    main()
