"""Measures what needs no model and no peer: scoring code, the Lisp interpreter, and a large report."""

import json
import random
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tools import WORDS, Bench, output, ratios, report, rows_of, write_pack

ADD = "def add(a, b):\n    return a + b\n"
TESTS = """import unittest

import solution


class Sums(unittest.TestCase):
    def test_small(self):
        self.assertEqual(solution.add(1, 2), 3)
"""
JOIN = "(count (for [o data/orders e data/expenses :when (= (:id o) (:id e))] o))"


def timed(command: Sequence[object]) -> tuple[float, str]:
    begun = time.perf_counter()
    text = output(command)
    return time.perf_counter() - begun, text


def write_replies(path: Path, replies: list[tuple[int, str]]) -> Path:
    path.write_text("".join(json.dumps({"case": f"{case:05}", "reply": reply}) + "\n" for case, reply in replies))
    return path


def code(bench: Bench) -> None:
    pack = write_pack(bench.scratch / "code", ["Write add(a, b)."], "")
    (pack / "tests.py").write_text(TESTS)
    (pack / "checks/00000.toml").write_text('[[check]]\nkind = "code"\nlanguage = "python"\ntests = "tests.py"\n')

    def seconds(count: int, turn: int) -> float:
        replies = write_replies(pack.with_suffix(".jsonl"), [(0, f"{ADD}# {number}") for number in range(count)])
        score = ["score", pack, replies, "--out", bench.scratch / f"code-{count}-{turn}", "-o", "jsonl"]
        spent, text = timed(["env", "RAYON_NUM_THREADS=1", bench.binary, *score])
        if [row["outcome"] for row in rows_of(text)] != ["pass"] * count:
            sys.exit(f"the replies did not all pass:\n{text}")
        return spent

    # The difference leaves out finding the toolchain, which happens once a run.
    costs = [(seconds(51, turn) - seconds(1, turn)) / 50 * 1000 for turn in range(bench.rounds)]
    report("milliseconds for a Python case with one trivial test, one at a time", ratios(costs), "150")


def lisp(bench: Bench) -> None:
    rounds = [timed([bench.binary, "lisp", "--pack", "ptc-lisp", "--eval", JOIN]) for _ in range(bench.rounds)]
    if any(text.strip() != "800" for _, text in rounds):
        sys.exit(f"the join did not find 800 pairs: {rounds}")
    report("seconds for a nested-loop join of 1,000 by 800 rows", ratios([spent for spent, _ in rounds]), "1")


def page(bench: Bench) -> None:
    rng = random.Random(1)
    pack = write_pack(bench.scratch / "large", [" ".join(rng.choices(WORDS, k=40)) for _ in range(10_000)], "")
    said = [(case, " ".join(rng.choices([*WORDS, "the"], k=20))) for case in range(10_000) for _ in range(10)]
    run = bench.scratch / "large-run"
    output([bench.binary, "score", pack, write_replies(pack.with_suffix(".jsonl"), said), "--out", run])
    for form in ("md", "html", "csv"):
        rounds = [timed([bench.binary, "report", run, "-o", form]) for _ in range(bench.rounds)]
        figure = f"{ratios([spent for spent, _ in rounds])}; {len(rounds[0][1]) / 2**20:.1f} MiB"
        report(f"seconds for a report on 100,000 rows, as {form}", figure, "10")


def joined(bench: Bench) -> None:
    """Reports that join many results of one model, which must grow no faster than their number."""
    run = bench.scratch / "first-run"
    speed = ["speed", "-m", bench.model, "-p", 8, "-n", 2, "-r", 2, "--out", run, "-o", "jsonl"]
    row = rows_of(output([bench.binary, *speed]))[0]

    repeats = bench.scratch / "llama-bench.jsonl"
    fields = {name: value for name, value in row.items() if name not in ("job", "id", "axes")}
    repeats.write_text((json.dumps(fields) + "\n") * 2000)

    runs = []
    for number in range(600):
        copy = Path(shutil.copytree(run, bench.scratch / f"run-{number}"))
        runs.append(copy)

    for name, inputs in [("2,000 repeated llama-bench rows", [repeats]), ("600 runs of one model", runs)]:
        rounds = [timed([bench.binary, "report", *inputs])[0] for _ in range(bench.rounds)]
        report(f"seconds for a report on {name}", ratios(rounds), "2")
