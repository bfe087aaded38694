"""Measures `dyno kld` against llama-perplexity, and how well it tells quantizations apart."""

import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tools import Bench, Row, output, ratios, report, rows_of

MODEL = "smollm2-135m"
BARS = {"q8_0": "10%", "q4_0": "3%"}
LADDER = ["q8_0", "q5_1", "q5_0", "q4_1", "q4_0"]
CHUNKS = 8


@dataclass
class Measured:
    seconds: float
    disk_bytes: int
    # By quantization.
    perplexities: dict[str, float]
    divergences: dict[str, float]


def gguf(bench: Bench, quant: str) -> str:
    return output([bench.binary, "model", "pull", f"{MODEL}:{quant}"]).strip()


def write_text(bench: Bench) -> Path:
    """The manual is prose that no model has seen."""
    pages = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    text = bench.scratch / "text.txt"
    text.write_text("".join(page.read_text() for page in pages)[: CHUNKS * 512 * 6])
    return text


def by_peer(bench: Bench, text: Path) -> Measured:
    logits = bench.scratch / "logits.bin"
    models = {quant: gguf(bench, quant) for quant in ["f16", *BARS]}

    def said(quant: str, *flags: object) -> str:
        command = [bench.peer / "llama-perplexity", "-m", models[quant], "-t", bench.threads, "-c", 512, *flags]
        words = [str(part) for part in [*command, "--kl-divergence-base", logits]]
        return subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True).stdout

    def figure(pattern: str, log: str) -> float:
        return float(re.findall(pattern + r"\s*([0-9.]+)", log)[-1])

    begun = time.perf_counter()
    of_base = said("f16", "-f", text, "--chunks", CHUNKS)
    logs = {quant: said(quant, "--kl-divergence") for quant in BARS}
    seconds = time.perf_counter() - begun

    perplexities = {quant: figure(r"Mean PPL\(Q\)\s*:", log) for quant, log in logs.items()}
    divergences = {quant: figure(r"Mean\s+KLD:", log) for quant, log in logs.items()}
    return Measured(seconds, logits.stat().st_size, perplexities | {"f16": figure("PPL =", of_base)}, divergences)


def kld(bench: Bench, quants: list[str], *flags: object) -> tuple[list[Row], Path]:
    folder = Path(tempfile.mkdtemp(dir=bench.scratch))
    models = ["--base", f"{MODEL}:f16", "-m", f"{MODEL}:{','.join(quants)}"]
    command = [bench.binary, "kld", *models, "-t", bench.threads, *flags, "--out", folder, "-o", "jsonl"]
    return rows_of(output(command)), folder


def by_dyno(bench: Bench, text: Path) -> Measured:
    begun = time.perf_counter()
    rows, folder = kld(bench, list(BARS), "--text", text, "--chunks", CHUNKS)
    seconds = time.perf_counter() - begun

    # The base's second reading is the noise floor, which the peer does not measure.
    readings = [entry for entry in rows_of((folder / "journal.jsonl").read_text()) if entry["entry"] == "engine"]
    by_quant = dict(zip(BARS, rows, strict=True))
    return Measured(
        seconds - readings[1]["wall_ns"] / 1e9,
        sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()),
        {quant: row["ppl"] for quant, row in by_quant.items()} | {"f16": rows[0]["base_ppl"]},
        {quant: row["kld"] for quant, row in by_quant.items()},
    )


def divergence(bench: Bench) -> None:
    text = write_text(bench)
    rounds = [(by_peer(bench, text), by_dyno(bench, text)) for _ in range(bench.rounds)]
    peer, ours = rounds[0]

    def beside(own: float, theirs: float) -> str:
        return f"{own:.6g} and {theirs:.6g}: {100 * (own / theirs - 1):+.2f}%"

    for quant, own in ours.perplexities.items():
        report(f"perplexity of {quant}, and llama-perplexity's", beside(own, peer.perplexities[quant]), "0.5%")
    for quant, own in ours.divergences.items():
        report(f"mean KLD of {quant}, and llama-perplexity's", beside(own, peer.divergences[quant]), BARS[quant])

    report("the run folder over its logits file", f"{100 * ours.disk_bytes / peer.disk_bytes:.2f}%", "1.5%")
    report("times faster for the base and both candidates", ratios([a.seconds / b.seconds for a, b in rounds]), "1")


def ladder(bench: Bench) -> None:
    rows, folder = kld(bench, LADDER)
    report("reply tokens of the built-in prompts", str(rows[0]["tokens"]), "5000")
    for row in rows:
        report(f"KLD of {row['model']}", f"{row['kld']:.4f} ({row['kld_low']:.4f} to {row['kld_high']:.4f})")

    told_apart = (folder / "RESULTS.md").read_text().count("clearly further")
    report("neighbours that are told apart", str(told_apart), str(len(LADDER) - 1))
