"""What the measurements share: running dyno and its peers, timing them, and printing figures."""

import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

Row = dict[str, Any]
WORDS = [
    "river",
    "stone",
    "bread",
    "market",
    "winter",
    "garden",
    "letter",
    "window",
    "music",
    "bridge",
    "horse",
    "paper",
    "field",
    "night",
    "table",
    "road",
]

# The server is on loopback, so no proxy may come between.
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def report(measure: str, figure: str, bar: str = "") -> None:
    print(f"| {measure} | {figure} | {bar} |", flush=True)


def ratios(values: list[float]) -> str:
    return f"{median(values):.2f} ({', '.join(f'{value:.2f}' for value in values)})"


def write_pack(folder: Path, prompts: list[str], decoding: str) -> Path:
    for part in ("cases", "checks"):
        (folder / part).mkdir(parents=True)
    (folder / "pack.toml").write_text(f'format = 1\nname = "bench"\n[decoding]\n{decoding}\n')
    for number, prompt in enumerate(prompts):
        (folder / f"cases/{number:05}.md").write_text(prompt)
        (folder / f"checks/{number:05}.toml").write_text('[[check]]\nkind = "contains"\nvalues = ["the"]\n')
    return folder


def output(command: Sequence[object]) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def rows_of(text: str) -> list[Row]:
    return [json.loads(line) for line in text.splitlines()]


@dataclass
class Run:
    seconds: float
    rows: list[Row]
    engine: list[Row]

    def total(self, field: str) -> int:
        return sum(row[field] for row in self.rows)


@dataclass
class Bench:
    binary: Path
    peer: Path
    model: Path
    threads: int
    rounds: int
    scratch: Path

    def dyno(self, *arguments: object) -> Run:
        """Times the whole command, from the start of the process to its end."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        command = [self.binary, *arguments, "-m", self.model, "-t", self.threads, "-o", "jsonl", "--out", folder]
        begun = time.perf_counter()
        text = output(command)
        seconds = time.perf_counter() - begun
        journal = folder / "journal.jsonl"
        entries = rows_of(journal.read_text()) if journal.exists() else []
        return Run(seconds, rows_of(text), [entry for entry in entries if entry["entry"] == "engine"])

    def tokens(self, *arguments: object) -> list[int]:
        ids: list[int] = json.loads(output([self.binary, "prompt", "-m", self.model, "-o", "json", *arguments]))[
            "token_ids"
        ]
        return ids

    def peer_version(self) -> str:
        done = subprocess.run([self.peer / "llama-server", "--version"], capture_output=True, text=True, check=True)
        return next(line for line in (done.stdout + done.stderr).splitlines() if "version" in line)

    @contextmanager
    def server(self, slots: int, flash: str, context: int) -> Iterator[str]:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        settings = ["-t", self.threads, "-np", slots, "-fa", flash, "-c", context * slots, "--port", port]
        command = [str(part) for part in [self.peer / "llama-server", "-m", self.model, *settings]]
        url = f"http://127.0.0.1:{port}"
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                while not is_ready(url):
                    if process.poll() is not None:
                        raise SystemExit(f"llama-server did not start: {' '.join(command)}")
                    time.sleep(0.1)
                yield url
            finally:
                process.kill()

    def serve(self, queues: list[list[Row]], slots: int, flash: str, context: int) -> Run:
        """Times requests to a loaded server. Those of one queue go in turn, so that they meet a warm slot."""
        with self.server(slots, flash, context) as url, ThreadPoolExecutor(slots) as pool:
            begun = time.perf_counter()
            replies = list(pool.map(lambda queue: [complete(url, body) for body in queue], queues))
            return Run(time.perf_counter() - begun, [reply for queue in replies for reply in queue], [])


def is_ready(url: str) -> bool:
    try:
        HTTP.open(f"{url}/health").close()
    except OSError:
        return False
    return True


def complete(url: str, body: Row) -> Row:
    data = json.dumps(body | {"cache_prompt": True}).encode()
    with HTTP.open(urllib.request.Request(f"{url}/completion", data, {"Content-Type": "application/json"})) as reply:
        result: Row = json.load(reply)
    return result | {"evaluated_tokens": result["timings"]["prompt_n"] + result["timings"]["predicted_n"]}


def peak_memory(command: Sequence[object]) -> int:
    """The peak resident kibibytes of a process and its children, added up. Linux only."""
    peaks: dict[str, int] = {}
    parts = [str(part) for part in command]
    most = 0
    with subprocess.Popen(parts, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                family = [
                    str(process.pid),
                    *Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split(),
                ]
                for pid in family:
                    peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
                most = max(most, sum(peaks[pid] for pid in family))
            except (OSError, IndexError):
                pass  # The process ended between two reads.
            time.sleep(0.01)
    if process.returncode != os.EX_OK:
        raise SystemExit(f"{' '.join(parts)} failed")
    return most
