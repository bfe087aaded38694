"""Runs the dyno binary that the first argument names."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]
DYNO = Path(sys.argv[1]).resolve()


def run(*command: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)


def dyno(*arguments: object, status: tuple[int, ...] = (0,)) -> list[Row]:
    done = run(DYNO, *arguments, "-o", "jsonl")
    assert done.returncode in status, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def read_lines(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path: str, rows: list[Row]) -> None:
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
