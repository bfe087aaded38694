"""`dyno choose` against running every case on every candidate."""

import json
import random
import time
from collections import defaultdict
from statistics import mean

from tools import Bench, output, report, rows_of

CANDIDATES = [f"smollm2-{size}:{quant}" for size in ("135m", "360m") for quant in ("q8_0", "q5_0", "q4_0")]
CASES = 300
PEOPLE = ["Ana", "Bo", "Chen", "Dev", "Eve", "Finn", "Gus", "Hana"]
THINGS = ["lamp", "kettle", "chair", "radio", "clock", "fan", "desk", "rug"]


def lookup(draw: random.Random) -> dict[str, object]:
    """A question on one of three short facts."""
    facts = list(zip(draw.sample(PEOPLE, 3), draw.sample(THINGS, 3), strict=True))
    person, thing = draw.choice(facts)
    told = " ".join(f"{who} has the {what}." for who, what in facts)
    return {"prompt": f"{told} Who has the {thing}?", "expected": person}


def choice(bench: Bench) -> None:
    draw = random.Random(1)
    table = bench.scratch / "lookups.jsonl"
    table.write_text("".join(json.dumps(lookup(draw)) + "\n" for _ in range(CASES)))
    pack = bench.scratch / "lookups"
    output([bench.binary, "pack", "import", table, "--out", pack])
    output([bench.binary, "model", "pull", *CANDIDATES])

    def timed(command: str, form: str) -> tuple[str, float]:
        models = [part for name in CANDIDATES for part in ("-m", name)]
        begun = time.perf_counter()
        flags = ["--max-tokens", 12, "-o", form, "--out", bench.scratch / command]
        return output([bench.binary, command, pack, *models, *flags]), time.perf_counter() - begun

    text, choosing = timed("choose", "json")
    chosen = json.loads(text)
    text, sweeping = timed("run", "jsonl")

    scores = defaultdict(list)
    for row in rows_of(text):
        scores[row["model"]].append(row["score"])
    report("every case on every candidate", ", ".join(f"{name} {mean(own):.0%}" for name, own in scores.items()))
    report("the choice", f"{chosen['choice']}; ties: {chosen['ties']}; {chosen['why']} {chosen['how_sure']}")
    report("replies", f"{chosen['replies']} of {chosen['replies_if_exhaustive']}")
    report("seconds", f"{choosing:.0f} and {sweeping:.0f}")
