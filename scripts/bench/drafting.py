"""Speculative decoding against llama-server's, and a served rate against the server's own."""

import json
import tomllib
import urllib.request
from dataclasses import replace
from pathlib import Path

from tools import HTTP, Bench, Row, Server, output, ratios, report, write_pack

PROMPTS = Path(__file__).parents[2] / "src/jobs/speed/real/prompts.toml"
REPLY = 128
SETTINGS = Server(1, "separate", "on")


def ask(url: str, prompt: str) -> Row:
    body = {"messages": [{"role": "user", "content": prompt}], "max_tokens": REPLY, "temperature": 0}
    data = json.dumps(body | {"cache_prompt": False}).encode()
    with HTTP.open(
        urllib.request.Request(f"{url}/v1/chat/completions", data, {"Content-Type": "application/json"})
    ) as reply:
        timings: Row = json.load(reply)["timings"]
    return timings


def compare(bench: Bench, name: str, prompts: list[str], flags: list[object]) -> None:
    pack = write_pack(bench.scratch / name.replace(" ", "-"), prompts, f"max_tokens = {REPLY}")
    shares, speedups = [], []

    for _ in range(bench.rounds):
        plain, ours = bench.dyno("speed", "--prompts", pack, "-fa", "on", *flags).rows
        with bench.server(SETTINGS, 1024, extra=flags) as url:
            theirs = [ask(url, prompt) for prompt in prompts]

        rate = sum(row["predicted_n"] - 1 for row in theirs) / sum(row["predicted_ms"] / 1000 for row in theirs)
        shares.append(ours["avg_ts"] / rate)
        speedups.append(ours["speedup"])

    accepted = sum(row.get("draft_n_accepted", 0) for row in theirs) / sum(row.get("draft_n", 0) for row in theirs)
    rates = f"{ours['avg_ts']:.1f} and {rate:.1f} t/s"
    report(f"{name}: rate over llama-server's", f"{ratios(shares)}; {rates}", "0.97")
    report(f"{name}: accepted", f"{ours['accepted_tokens'] / ours['draft_tokens']:.1%} and {accepted:.1%}", "3 points")
    changed = f"{ours['changed_replies']} of {len(prompts)} replies changed"
    report(f"{name}: times the rate with no drafts", f"{ratios(speedups)}; {plain['avg_ts']:.1f} t/s; {changed}")


def drafting(bench: Bench) -> None:
    kinds = tomllib.loads(PROMPTS.read_text())
    large = replace(bench, model=Path(output([bench.binary, "model", "pull", "smollm2-1.7b"]).strip()))
    one_of_each = [prompts[0] for prompts in kinds.values()]

    compare(large, "a draft model", one_of_each, ["--spec-type", "draft-simple", "-md", bench.model])
    compare(large, "n-grams on editing", kinds["editing"], ["--spec-type", "ngram-simple"])


def served(bench: Bench) -> None:
    with bench.server(SETTINGS, 4096) as url:
        command = [bench.binary, "speed", "-m", f"{url}/v1", "-d", "0,2048", "-r", 3, "-o", "jsonl"]
        lines = output([*command, "--out", bench.scratch / "served"]).splitlines()

    for row in map(json.loads, lines):
        report(f"served {row['test']} over the server's own timing", f"{row['avg_ts'] / row['server_ts']:.3f}", "0.95")
