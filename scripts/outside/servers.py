"""Checks against llama.cpp's own server and tools."""

import json
import shlex
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from command import DYNO, dyno, run, write_lines

MODELS, LLAMA = (Path(argument).resolve() for argument in sys.argv[2:4])
# Each token of these answers leads the next best by over a nat, which no difference in rounding can undo.
QUESTIONS = [f"What is the capital of {country}?" for country in ("France", "Japan", "Italy")]


@contextmanager
def llama_server(*flags: str) -> Iterator[str]:
    """Gives its address once it takes connections, when it may still be loading the model."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def is_listening() -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    command = [str(LLAMA / "llama-server"), *flags, "--port", str(port)]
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
    settings = ["-c", "512", "-np", "1", "--jinja", "--chat-template-file", template, "--reasoning-budget", "24"]
    with llama_server("-m", model, *settings) as endpoint:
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
    with llama_server("-m", model, "-c", "2048", "-np", "1", "--jinja") as endpoint:
        rows = dyno("run", "facts", "-m", model, "-m", endpoint, "--max-tokens", 10, "--offline")
    ours, served = ([(row["reply"], row["prompt_tokens"]) for row in half] for half in (rows[:3], rows[3:]))
    assert ours == served and "Paris" in ours[0][0], (ours, served)
    assert any(row["cached_tokens"] for row in rows[3:])
    print(f"llama.cpp's tools: the same token ids, and the same greedy answers: {[reply for reply, _ in ours]}")


def chosen_command() -> None:
    """The server gets a bare request, so its sampling has to come from the command."""
    choice = ["choose", "facts", "-m", "smollm2-135m", "-ctk", "q8_0", "--max-tokens", 10, "-r", 1, "--out", "chosen"]
    command = json.loads(run(DYNO, *choice, "-o", "json").stdout)["command"]
    ours = next(row for row in dyno("report", "chosen") if row["job"] == "case")
    question = dyno("prompt", "--pack", "facts", "--case", ours["case"])[0]["messages"]

    with llama_server(*shlex.split(command)[1:]) as endpoint:
        dyno("run", "facts", "-m", endpoint, "--max-tokens", 1)
        body = json.dumps({"messages": question, "max_tokens": 10}).encode()
        request = urllib.request.Request(f"{endpoint}/chat/completions", body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            served = json.load(reply)["choices"][0]["message"]["content"]

    assert "-ctk q8_0" in command and "Paris" in served, (command, served)
    assert served.split(".")[0] == ours["reply"].split(".")[0], (served, ours["reply"])
    print(f"dyno choose: llama-server starts from its command, and gives the same greedy answer: {served!r}")


def needles() -> None:
    model = run(DYNO, "model", "pull", "smollm2-135m").stdout.strip()
    sweep = ["needle", "--lengths", "512,1k", "--trials", 1, "--no-confirm"]
    ours = dyno(*sweep, "-m", model)
    with llama_server("-m", model, "-c", "2048", "-np", "1", "--jinja") as endpoint:
        served = dyno(*sweep, "-m", endpoint)

    fields = ["prompt_tokens", "needle", "needle_offset"]
    linked, theirs = ([[row[field] for field in fields] for row in rows] for rows in (ours, served))
    assert linked == theirs and not any(row["approximate"] for row in served), (linked, theirs)

    # The server is another build, which breaks a near tie between a needle and its neighbour in its own way.
    agreeing = sum(own["verdict"] == other["verdict"] for own, other in zip(ours, served, strict=True))
    assert agreeing >= 0.85 * len(served), (ours, served)
    print(f"llama-server: {len(served)} needle prompts are the linked engine's, and so are {agreeing} verdicts")
