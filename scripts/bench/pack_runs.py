"""Measures packs: against llama-server, against dyno's own other settings, and beside a busy process."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from generated import SMALL_DENSE, write_model
from shapes import SHAPES, Shape, Writer, at_random, preamble
from tools import Bench, Conversation, Run, Server, ratios, report


def chosen_shapes(bench: Bench) -> Iterator[Shape]:
    return (SHAPES[name](Writer(bench, seed=1)) for name in bench.shapes or SHAPES)


def settings_of(run: Run) -> str:
    def one(used: dict[str, object]) -> str:
        return f"{used['parallel']} {used['cache_layout']}, flash {'on' if used['flash_attn'] else 'off'}"

    return "; ".join(dict.fromkeys(one(call["settings"]) for call in run.engine))


def best_server(bench: Bench, conversations: list[Conversation]) -> Server:
    """Changes one setting at a time, and keeps what is faster. A try is ended once it has lost."""
    best = Server(min(16, len(conversations)), "separate", "on")
    least = bench.converse(conversations, best).seconds
    tried = [f"{best}: {least:.1f}"]

    def is_better(other: Server) -> bool:
        nonlocal best, least
        seconds = bench.converse(conversations, other, limit=least).seconds
        tried.append(f"{other}: {seconds:.1f}" if seconds < least else f"{other}: slower")
        if seconds < least:
            best, least = other, seconds
        return best == other

    is_better(replace(best, flash="off"))
    while best.slots > 1 and is_better(replace(best, slots=best.slots // 2)):
        pass
    is_better(replace(best, layout="unified"))
    report("llama-server's seconds", "; ".join(tried))
    return best


def server(bench: Bench) -> None:
    for shape in chosen_shapes(bench):
        ours = bench.dyno("run", shape.pack)
        requests = shape.requests(ours)
        best = bench.server_settings or best_server(bench, requests)
        rounds: list[tuple[Run, Run]] = []
        for number in range(bench.rounds):
            # After a search the host's speed may have wandered, so the first run stands only without one.
            if number > 0 or bench.server_settings is None:
                ours = bench.dyno("run", shape.pack)
            rounds.append((ours, bench.converse(shape.requests(ours), best)))

        seconds = [median(sides[side].seconds for sides in rounds) for side in (0, 1)]
        tokens = [side.total("evaluated_tokens") for side in rounds[0]]
        sides = f"{seconds[0]:.1f} s, {tokens[0]} tokens ({settings_of(rounds[0][0])})"
        sides += f" and {seconds[1]:.1f} s, {tokens[1]} tokens ({best})"
        faster = ratios([theirs.seconds / ours.seconds for ours, theirs in rounds])
        report(f"{shape.name}: times faster", f"{faster}; {sides}", str(shape.bar))


def over_own_best(bench: Bench, shape: Shape) -> float:
    """The defaults' time over that of the fastest other settings. A single run would win by luck, so the
    winner is timed again, in turn with the defaults."""
    usual = bench.dyno("run", shape.pack)
    streams = sorted({min(count, len(usual.rows)) for count in (1, 4, 8, 16, 32)})
    others = [
        ("--cache-layout", layout, "-fa", flash, "--parallel", count)
        for layout in ("unified", "separate")
        for flash in ("on", "off")
        for count in streams
    ]
    limit = 1.2 * usual.seconds
    best = min(others, key=lambda flags: bench.dyno("run", shape.pack, *flags, limit=limit).seconds)

    rounds = [(bench.dyno("run", shape.pack), bench.dyno("run", shape.pack, *best)) for _ in range(bench.rounds)]
    shares = [ours.seconds / other.seconds for ours, other in rounds]
    figure = f"{ratios(shares)}; {settings_of(usual)} against {settings_of(rounds[0][1])}"
    report(f"{shape.name}: over dyno's best", figure, "1.1")
    return median(shares)


def own(bench: Bench) -> None:
    """The six shapes and eight random ones, on a generated model with the starter's proportions."""
    small = replace(bench, model=write_model(bench.scratch / "small.gguf", SMALL_DENSE))
    random_shapes = (at_random(Writer(small, seed)) for seed in range(8))
    shares = [over_own_best(small, shape) for shape in [*chosen_shapes(small), *random_shapes]]
    report("the worst of these", f"{max(shares):.2f}", "1.1")


def sharing(bench: Bench) -> None:
    shape = preamble(Writer(bench, seed=1))
    run = bench.dyno("run", shape.pack)
    prompts = [conversation.prompt for conversation in shape.requests(run)]
    tree = len({tuple(ids[:end]) for ids in prompts for end in range(1, len(ids) + 1)})
    # The last token of a reply is sampled but never evaluated.
    evaluated = run.total("evaluated_tokens") - run.total("output_tokens") + len(run.rows)
    report("prompt tokens evaluated, over the prefix tree", f"{evaluated} / {tree}", "1.02")

    decoding = sum(call["decode_ns"] for call in run.engine)
    inside = 100 - 100 * decoding / sum(call["wall_ns"] for call in run.engine)
    report("percent of time outside decode, first batch to last", f"{inside:.2f}", "3")
    report("the same over the whole process, loading included", f"{100 - decoding / 1e7 / run.seconds:.2f}")


def busy(bench: Bench) -> None:
    def beside(processes: int) -> float:
        others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(processes)]
        try:
            return bench.dyno("run", "starter").seconds
        finally:
            for other in others:
                other.kill()
                other.wait()

    rounds = [(beside(0), beside(1), beside(4)) for _ in range(bench.rounds)]
    report("`starter` beside one busy process, times as long", ratios([one / quiet for quiet, one, _ in rounds]), "2.2")
    report("the same beside four", ratios([four / quiet for quiet, _, four in rounds]))
