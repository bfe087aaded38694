"""Checks dyno on a GPU, with generated models. Run it through scripts/check-gpu."""

import argparse
import json
import lzma
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import generated
from pack_runs import settings_of
from shapes import SHAPES, Writer, fixed
from tools import Bench, Row, Run, output, report

MEBIBYTE = 1 << 20


@dataclass
class Check:
    dense: Bench
    mixture: Bench
    device: Row
    # A software device is a thousand times slower, so it gets a sliver of each job.
    software: bool

    def models(self) -> list[tuple[str, Bench]]:
        return [("dense", self.dense), ("MoE", self.mixture)]

    def leaving(self, mebibytes: float) -> list[object]:
        """Flags that leave dyno only this much of the device."""
        return ["-fitt", round(self.device["free_bytes"] / MEBIBYTE - mebibytes)]


def insist(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(what)


def engine_seconds(run: Run) -> float:
    return float(sum(call["wall_ns"] for call in run.engine) / 1e9)


def ran_on_gpu(check: Check, run: Run) -> Run:
    places = [call["settings"] for call in run.engine] or run.rows
    insist(all(check.device["name"] in place["device"] for place in places), f"it did not run on the GPU: {places}")
    return run


def report_speed(name: str, run: Run) -> None:
    for row in run.rows:
        marks = "".join(f" {mark}" for mark in ("noisy", "contended") if row[mark])
        report(f"{name} {row['test']}, tokens a second", f"{row['avg_ts']:.0f}{marks}")
    first = run.rows[0]
    report(f"{name}: KL from the CPU, and the CPU's own", f"{first['logits_kl']:.5f}, {first['logits_noise']:.5f}")
    insist(first["diverges"] is False, f"{name}: the device's logits differ from the CPU's")


def speed(check: Check) -> None:
    tests = ["-p", 64, "-n", 4, "-d", "0,128", "-r", 2] if check.software else ["-d", "0,8k"]
    for name, bench in check.models():
        run = ran_on_gpu(check, bench.dyno("speed", *tests))
        report_speed(name, run)
        insist(all(row["layers_offloaded"] == row["layers_total"] for row in run.rows), "layers stayed on the CPU")

        forecasts = bench.dyno("speed", *tests, "--dry-run").rows
        shares = [dry["vram_bytes"] / row["peak_vram_bytes"] for dry, row in zip(forecasts, run.rows, strict=True)]
        report(f"{name}: a dry run's GPU memory over the real one's", f"{min(shares):.2f} to {max(shares):.2f}", "0.9")
        insist(all(0.9 <= share <= 1.1 for share in shares), "an estimate is more than a tenth out")


def shapes(check: Check) -> None:
    sliver = ["--case", "00000,00001,00002", "--max-tokens", 4] if check.software else []
    for name, bench in check.models()[check.software :]:
        for make in SHAPES.values():
            shape = make(Writer(bench, seed=1))
            layouts = ran_on_gpu(check, bench.dyno("run", shape.pack, *sliver, "--cache-layout", "unified,separate"))
            usual = ran_on_gpu(check, bench.dyno("run", shape.pack, *sliver))

            figures = [f"{engine_seconds(usual):.2f} ({settings_of(usual)})"]
            for layout in ("unified", "separate"):
                forced = replace(layouts, engine=[c for c in layouts.engine if c["settings"]["cache_layout"] == layout])
                figures.append(f"{engine_seconds(forced):.2f} ({settings_of(forced)})")
            report(f"{name}, {shape.name}: seconds by default, and in each layout", "; ".join(figures))


def thinking(check: Check) -> None:
    """Long thinking must grow its cache where there is room, and be set aside where there is not."""
    bench = check.mixture
    cases, length = (2, 2600) if check.software else (16, 3000)
    if check.software:
        bench = check.dense
    writer = Writer(bench, seed=1)
    pack = writer.pack(writer.prompts(cases, 0, 80), fixed(8))
    flags = ["--effort", length, "-fitc", 0]

    start = bench.dyno("run", pack, *flags, "--dry-run").rows[0]
    scarce = check.leaving((start["vram_bytes"] + 0.8 * start["cache_bytes"]) / MEBIBYTE)
    for name, more, needed in [("ample", [], "growths"), ("scarce", scarce, "set_aside")][: 1 if check.software else 2]:
        run = ran_on_gpu(check, bench.dyno("run", pack, *flags, *more))
        counts = {key: sum(call[key] for call in run.engine) for key in ("growths", "set_aside")}
        figure = f"{engine_seconds(run):.1f} ({settings_of(run)}); {counts['growths']} growths, {counts['set_aside']} set aside"
        report(f"{cases} replies that think for {length} tokens, in {name} memory: seconds", figure)
        insist(counts[needed], f"in {name} memory there were no {needed}")
        insist(all(row["thinking_tokens"] == length for row in run.rows), "a reply lost some of its thinking")


def needles(check: Check) -> None:
    lengths = [1024] if check.software else [4096, 32_768]
    grid = ["--lengths", ",".join(map(str, lengths)), "--depths", "0,50,100", "--no-confirm", "--max-tokens", 8]
    for name, bench in check.models():
        run = ran_on_gpu(check, bench.dyno("needle", *grid))
        insist({row["prompt_tokens"] for row in run.rows} == set(lengths), "a prompt had the wrong length")
        insist(all(row["output_tokens"] for row in run.rows), "a needle got no reply")
        report(
            f"{name}: seconds for needles to {lengths[-1]} tokens", f"{engine_seconds(run):.1f} ({settings_of(run)})"
        )


def fitted(check: Check) -> None:
    """The device is made too small for the model by asking for most of it to be kept free."""
    tests = ["-p", 64, "-n", 4, "-r", 1, "-fitc", 256] if check.software else ["-n", 32, "-r", 3]
    for name, bench in check.models()[check.software :]:
        whole = bench.dyno("speed", *tests, "--fit", "off", "--dry-run").rows[0]["vram_bytes"]
        allowed = (whole - 0.3 * bench.model.stat().st_size) / MEBIBYTE
        small = check.leaving(allowed)

        timed = ran_on_gpu(check, bench.dyno("speed", *tests, *small))
        report_speed(f"{name}, fitted,", timed)
        insist(all(row["peak_vram_bytes"] <= (allowed + 1) * MEBIBYTE for row in timed.rows), "the margin was not kept")

        run = bench.dyno("run", "starter", "--max-tokens", 4 if check.software else 32, "-fitc", 256, *small)
        where = [note for note in ran_on_gpu(check, run).notes if "fitted" in note]
        insist(where, "the run does not say where the model went")
        report(f"{name}, fitted, on a pack", f"{where[0]}; {settings_of(run)}")


def rates(check: Check) -> None:
    """The times that the cost model's rates for a GPU are fitted to."""
    for name, bench in check.models():
        grid = ["-np", "1,8,16,32,64", "-fa", "on,off", "--cache-layout", "unified,separate"]
        rows = bench.dyno("speed", "-p", 0, "-n", 8, "-d", "0,2000", "-r", 3, "--no-verify", *grid).rows
        for first in range(0, len(rows), 5):
            row = rows[first]
            times = ", ".join(f"{min(own['samples_ns']) / 8e6:.1f}" for own in rows[first : first + 5])
            report(
                f"{name} {row['axes']['cache_layout']}, flash {row['flash_attn']}, depth {row['n_depth']}: ms", times
            )


USUAL: list[Callable[[Check], None]] = [speed, shapes, thinking, needles, fitted]
PARTS = {part.__name__: part for part in [*USUAL, rates]}


def unpacked(build: Path, scratch: Path) -> Path:
    if build.suffix != ".xz":
        return build.absolute()
    binary = scratch / "dyno"
    binary.write_bytes(lzma.decompress(build.read_bytes()))
    binary.chmod(0o755)
    return binary


def prepare(build: Path, software: bool, scratch: Path) -> Check:
    binary = unpacked(build, scratch)
    doctor = json.loads(output([binary, "doctor", "-o", "jsonl"]))
    gpus = [device for device in doctor["devices"] if device["kind"] != "cpu"]
    insist(gpus, "this build finds no GPU; see `dyno doctor`, or give --software")
    insist(len(gpus) == 1, "there are several GPUs; choose one with GGML_VK_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES")
    print(f"{gpus[0]['description']}, {gpus[0]['driver']} {gpus[0]['driver_version']}; {doctor['machine']['cpu']}")
    print(f"llama.cpp {doctor['build']['llama_cpp']}; glslc {doctor['build']['glslc']}\n")

    def bench(name: str, design: generated.Design) -> Bench:
        model = generated.write_model(scratch / f"{name}.gguf", design)
        return Bench(binary, scratch, model, doctor["machine"]["cores"], 1, scratch)

    dense = bench("dense", generated.TINY_DENSE if software else generated.DENSE)
    mixture = bench("moe", generated.TINY_MIXTURE if software else generated.MIXTURE)
    return Check(dense, mixture, gpus[0], software)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/check-gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all but rates)")
    parser.add_argument("--software", action="store_true", help="use tiny models on Mesa's software device")
    parser.add_argument("--dyno", type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if any(part not in PARTS for part in args.parts):
        parser.error(f"the parts are {', '.join(PARTS)}")

    begun, failed = time.perf_counter(), []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DYNO_HOME"] = scratch
        check = prepare(args.dyno, args.software, Path(scratch))
        print("| measure | figure | bar |\n|---|---|---|")
        for part in [PARTS[name] for name in args.parts] or USUAL:
            print(f"after {time.perf_counter() - begun:.0f} s: {part.__name__}", file=sys.stderr)
            try:
                part(check)
            except SystemExit as failure:
                failed.append(part.__name__)
                print(f"FAILED, {part.__name__}: {failure}", flush=True)

    print(f"\nThe check took {time.perf_counter() - begun:.0f} s.")
    insist(not failed, f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
