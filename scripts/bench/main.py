"""Measures dyno against llama.cpp's own tools. Run it through scripts/benchmark."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

from choice import choice
from divergence import divergence, ladder
from drafting import drafting, served
from pack_runs import busy, own, server, sharing
from scoring import code, joined, lisp, page
from shapes import SHAPES
from tools import Bench, Row, Run, Server, output, peak_memory, ratios, report, rows_of, write_pack

NEEDLES = ["needle", "--lengths", "1k,2k,4k", "--trials", "1", "--no-confirm"]


def throughput(bench: Bench) -> None:
    command = [bench.peer / "llama-bench", "-m", bench.model, "-t", bench.threads, "-r", 3, "-o", "jsonl"]
    rounds = [(bench.dyno("speed", "-r", 3).rows, rows_of(output(command))) for _ in range(bench.rounds + 2)]
    for index, test in enumerate(["pp512", "tg128"]):
        ours, theirs = ([sides[side][index]["avg_ts"] for sides in rounds] for side in (0, 1))
        shares = [a / b for a, b in zip(ours, theirs, strict=True)]
        report(
            f"{test} over llama-bench's", f"{ratios(shares)}; {median(ours):.0f} and {median(theirs):.0f} t/s", "0.97"
        )


def archive(bench: Bench) -> None:
    if bench.portable is None:
        print("archive: NOT MEASURED, since --portable names no binary", file=sys.stderr)
        return

    # A host's speed wanders by more than the two differ. Side by side, they share it.
    half = replace(bench, threads=max(1, bench.threads // 2))
    sides = [replace(half, binary=bench.portable), half]

    def rate(side: Bench, flags: list[object]) -> float:
        return float(side.dyno("speed", "-r", 3, "-dev", "none", *flags).rows[0]["avg_ts"])

    tests: dict[str, list[object]] = {"pp512": ["-n", 0], "tg128": ["-p", 0]}
    with ThreadPoolExecutor() as pool:
        for test, flags in tests.items():
            rounds = [list(pool.map(rate, sides, [flags, flags])) for _ in range(bench.rounds + 2)]
            shares = [portable / native for portable, native in rounds]
            report(f"the archive's {test} over the native build's", ratios(shares), "0.97")


def exact(bench: Bench) -> None:
    command = ["run", "starter", "reasoning", "--max-tokens", 48]
    reference = bench.dyno(*command, "--parallel", 1, "--no-reuse")
    for name, flags in [("defaults", []), ("--exact", ["--exact"])]:
        run = bench.dyno(*command, *flags)
        changed = sum(a["reply"] != b["reply"] for a, b in zip(run.rows, reference.rows, strict=True))
        speed = (
            f"{reference.seconds / run.seconds:.2f} times as fast, at {run.engine[0]['settings']['parallel']} streams"
        )
        report(f"greedy replies unlike the reference mode's, {name}", f"{changed} of {len(run.rows)}; {speed}")


def memory(bench: Bench) -> None:
    tiny = bench.scratch / "tiny.gguf"
    output([bench.binary.parent / "examples/tiny_model", tiny])
    peaks = []
    for cases in (1_000, 10_000):
        prompts = [f"What is {number} plus {number % 97}?" for number in range(cases)]
        folder = write_pack(bench.scratch / f"pack-{cases}", prompts, "max_tokens = 8")
        peaks.append(peak_memory([bench.binary, "run", folder, "-m", tiny, "-o", "jsonl", "--out", folder / "run"]))
    report(
        "peak memory, 10,000 cases over 1,000",
        f"{peaks[1] / peaks[0]:.2f} ({peaks[1] >> 10} and {peaks[0] >> 10} MiB)",
        "1.5",
    )


def verdicts(run: Run) -> list[str]:
    return [row["verdict"] for row in run.rows]


def isolated_queue(bench: Bench) -> tuple[list[Row], str]:
    """The isolated prompts as llama-server's requests, and the flash attention that suits it."""
    prompts = bench.dyno(*NEEDLES, "--layout", "isolated", "--dry-run").rows
    # Deepest first, each prompt starts with all that the one before it can offer.
    prompts.sort(key=lambda row: -row["needle_offset"])
    queue = [{"prompt": row["token_ids"], "n_predict": 48, "temperature": 0} for row in prompts]
    return queue, min(("on", "off"), key=lambda flash: bench.serve(queue[:1], flash, 4352).seconds)


def needle(bench: Bench) -> None:
    built = bench.dyno("needle", "--dry-run", "--lengths", "256k", "--depths", 50, "--no-confirm", "-c", "257k")
    report("seconds to build and print a 262,144-token prompt", f"{built.seconds:.2f}", "2")
    queue, flash = isolated_queue(bench)
    shared = [bench.dyno(*NEEDLES)]
    peer = bench.serve(queue, flash, 4352)
    shared.append(bench.dyno(*NEEDLES))
    for name, run in [("shared", shared[0]), (f"llama-server, flash attention {flash}", peer)]:
        report(f"needles, {name}", f"{run.seconds:.1f} s, {run.total('evaluated_tokens')} tokens")
    report("shared: tokens over the longest length", f"{shared[0].total('evaluated_tokens') / 4096:.2f}", "1.6")
    report("shared: times faster than llama-server", ratios([peer.seconds / run.seconds for run in shared]), "5")


def isolated(bench: Bench) -> None:
    queue, flash = isolated_queue(bench)
    # The two do the same work, and a host's speed wanders by more than they differ. Side by side, they share it.
    half = replace(bench, threads=max(1, bench.threads // 2))
    with ThreadPoolExecutor() as pool:
        served = pool.submit(half.serve, queue, flash, 4352)
        ours, peer = half.dyno(*NEEDLES, "--layout", "isolated"), served.result()
    for name, run in [("isolated", ours), (f"llama-server, flash attention {flash}", peer)]:
        report(f"side by side, {name}", f"{run.seconds:.1f} s, {run.total('evaluated_tokens')} tokens")
    report("isolated: times faster than llama-server", f"{peer.seconds / ours.seconds:.3f}", "1")
    fresh = half.dyno(*NEEDLES, "--layout", "isolated", "--no-reuse")
    same = sum(a == b for a, b in zip(verdicts(ours), verdicts(fresh), strict=True))
    report("isolated: verdicts that agree with --no-reuse", f"{same} of {len(fresh.rows)}", "95%")


AGAINST_PEER = (throughput, server, needle, isolated, divergence, drafting, served)
ALONE = (archive, choice, own, sharing, busy, exact, memory, ladder, code, lisp, page, joined)
PARTS: dict[str, Callable[[Bench], None]] = {part.__name__: part for part in (*AGAINST_PEER, *ALONE)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("peer", type=Path, help="the folder that holds llama.cpp's tools, if a part needs it")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--dyno", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--portable", type=Path, metavar="DYNO", help="the binary in an unpacked archive")
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shape", action="append", choices=SHAPES, default=[], help="only this shape of work")
    parser.add_argument(
        "--server", type=Server.parse, metavar="SLOTS,LAYOUT,FLASH", help="llama-server's settings, with no search"
    )
    args = parser.parse_args()
    has_peer = (args.peer / "llama-server").exists()
    parts = (args.parts or list(PARTS)) if has_peer else [str(args.peer), *args.parts]
    if any(part not in PARTS or (PARTS[part] in AGAINST_PEER and not has_peer) for part in parts):
        parser.error(f"give a folder with llama.cpp's tools, then any of {', '.join(PARTS)}")
    doctor = json.loads(output([args.dyno, "doctor", "-o", "jsonl"]))
    model = Path(output([args.dyno, "model", "pull", args.model]).strip())
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.dyno, args.peer, model, doctor["machine"]["cores"], args.rounds, Path(scratch))
        bench = replace(bench, shapes=args.shape, server_settings=args.server, portable=args.portable)
        print(f"{model.name}, {bench.threads} threads, {doctor['machine']['cpu']}")
        peer = f"; the peer's {bench.peer_version()}" if has_peer else ""
        print(f"dyno's llama.cpp: {doctor['build']['llama_cpp']}{peer}\n")
        print("| measure | median (each round) | bar |\n|---|---|---|")
        for part in parts:
            print(f"measuring: {part}", file=sys.stderr)
            PARTS[part](bench)


if __name__ == "__main__":
    main()
