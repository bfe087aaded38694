"""What the measurements share: running dyno and its peers, timing them, and printing figures."""

import json
import math
import os
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from http.client import HTTPException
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


def output(command: Sequence[object], limit: float | None = None) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False, timeout=limit)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


@cache
def prompt_tokens(binary: Path, model: Path, text: str) -> list[int]:
    ids: list[int] = json.loads(output([binary, "prompt", "-m", model, "-o", "json", text]))["token_ids"]
    return ids


def rows_of(text: str) -> list[Row]:
    return [json.loads(line) for line in text.splitlines()]


@dataclass
class Run:
    seconds: float
    rows: list[Row]
    engine: list[Row]
    notes: list[str] = field(default_factory=list)

    def total(self, field: str) -> int:
        return sum(row[field] for row in self.rows)


@dataclass(frozen=True)
class Server:
    """llama-server's settings."""

    slots: int
    layout: str
    flash: str

    @staticmethod
    def parse(text: str) -> "Server":
        slots, layout, flash = text.split(",")
        return Server(int(slots), layout, flash)

    def __str__(self) -> str:
        return f"{self.slots} {self.layout}, flash {self.flash}"


@dataclass
class Conversation:
    """Requests that go to the server in turn, so that each meets the last one's cache."""

    prompt: list[int]
    # The tokens of each reply.
    replies: list[int]
    temperature: float
    # With feedback, each reply and this many more tokens join the prompt. With none, the replies are trials.
    feedback: int = 0

    def longest(self) -> int:
        turns = sum(self.replies) + self.feedback * len(self.replies)
        return len(self.prompt) + (turns if self.feedback else max(self.replies))

    def play(self, url: str) -> list[Row]:
        prompt, results = self.prompt, []
        for seed, length in enumerate(self.replies):
            body = {"prompt": prompt, "n_predict": length, "temperature": self.temperature, "seed": seed}
            results.append(complete(url, body | {"ignore_eos": True, "return_tokens": True}))
            if self.feedback:
                prompt = prompt + results[-1]["tokens"] + prompt[-self.feedback :]
        return results


@dataclass
class Bench:
    binary: Path
    peer: Path
    model: Path
    threads: int
    rounds: int
    scratch: Path
    shapes: list[str] = field(default_factory=list)
    server_settings: Server | None = None
    portable: Path | None = None

    def dyno(self, *arguments: object, limit: float | None = None) -> Run:
        """Times the whole command, from the start of the process to its end. Past `limit` it takes for ever."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        command = [self.binary, *arguments, "-m", self.model, "-t", self.threads, "-o", "jsonl", "--out", folder]
        begun = time.perf_counter()
        try:
            text = output(command, limit)
        except subprocess.TimeoutExpired:
            return Run(math.inf, [], [])
        seconds = time.perf_counter() - begun

        journal = folder / "journal.jsonl"
        entries = rows_of(journal.read_text()) if journal.exists() else []
        engine = [entry for entry in entries if entry["entry"] == "engine"]
        return Run(seconds, rows_of(text), engine, [entry["text"] for entry in entries if entry["entry"] == "note"])

    def tokens(self, text: str) -> list[int]:
        return prompt_tokens(self.binary, self.model, text)

    def peer_version(self) -> str:
        done = subprocess.run([self.peer / "llama-server", "--version"], capture_output=True, text=True, check=True)
        return next(line for line in (done.stdout + done.stderr).splitlines() if "version" in line)

    @contextmanager
    def server(
        self, settings: Server, context: int, limit: float | None = None, extra: Sequence[object] = ()
    ) -> Iterator[str]:
        """Each slot has `context` tokens. The server is killed `limit` seconds after it is ready."""
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        layout = "--kv-unified" if settings.layout == "unified" else "--no-kv-unified"
        flags = [
            "-t",
            self.threads,
            "-np",
            settings.slots,
            "-fa",
            settings.flash,
            "-c",
            context * settings.slots,
            layout,
            *extra,
        ]
        command = [str(part) for part in [self.peer / "llama-server", "-m", self.model, *flags, "--port", port]]
        url = f"http://127.0.0.1:{port}"
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            timer = threading.Timer(limit or threading.TIMEOUT_MAX, process.kill)
            try:
                while not is_ready(url):
                    if process.poll() is not None:
                        raise SystemExit(f"llama-server did not start: {' '.join(command)}")
                    time.sleep(0.1)
                timer.start()
                yield url
            finally:
                timer.cancel()
                process.kill()

    def serve(self, requests: list[Row], flash: str, context: int) -> Run:
        """Times requests to a loaded server with one slot."""
        with self.server(Server(1, "separate", flash), context) as url:
            begun = time.perf_counter()
            replies = [complete(url, body) for body in requests]
            return Run(time.perf_counter() - begun, replies, [])

    def converse(self, conversations: list[Conversation], settings: Server, limit: float | None = None) -> Run:
        """Times a loaded server, with every slot kept busy. Past `limit` it takes for ever."""
        context = 256 * (max(conversation.longest() for conversation in conversations) // 256 + 1)
        with self.server(settings, context, limit) as url, ThreadPoolExecutor(settings.slots) as pool:
            begun = time.perf_counter()
            try:
                replies = list(pool.map(lambda conversation: conversation.play(url), conversations))
            except (OSError, HTTPException):
                if limit is None or time.perf_counter() - begun < 0.99 * limit:
                    raise
                return Run(math.inf, [], [])
            return Run(time.perf_counter() - begun, [reply for turns in replies for reply in turns], [])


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
