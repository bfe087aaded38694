"""Checks on material from outside the project. Run it through scripts/check-outside."""

import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import scorers
import servers
import thinking
import tool_calls
from command import DYNO, Row, dyno, run
from vocabulary import Vocabulary

MODELS = Path(sys.argv[2]).resolve()


def templates(oracle: Path) -> None:
    def differs(number: int, case: Row) -> bool:
        Path(f"messages-{number}.json").write_text(json.dumps(case["messages"]))
        variables = [f"--var={name}={json.dumps(value)}" for name, value in case["vars"].items()]
        files = ["--template", MODELS / "templates" / case["template"], "--messages", f"messages-{number}.json"]
        done = run(DYNO, "prompt", "-m", MODELS / "ggml-vocab-llama-spm.gguf", *files, *variables, "-o", "json")
        return bool((json.loads(done.stdout)["text"] if done.returncode == 0 else None) != case.get("text"))

    cases = [json.loads(line) for line in run(sys.executable, oracle, MODELS / "templates").stdout.splitlines()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(differs, range(len(cases)), cases))
    wrong = [(case["template"], case["name"]) for case, bad in zip(cases, verdicts, strict=True) if bad]
    assert len(cases) > 400 and not wrong, wrong
    print(f"templates: {len(cases)} renderings match Jinja byte for byte, or fail where it fails")


def check_needle(row: Row, vocabulary: Vocabulary) -> None:
    ids, offset, size = row["token_ids"], row["needle_offset"], row["needle_tokens"]
    text = vocabulary.spell(ids)
    assert len(ids) == row["length"] and vocabulary.bos not in ids[1:]
    assert text.count(row["needle"]) == 1 and text.endswith(f"{row['question']}\nassistant:")
    assert vocabulary.spell(ids[offset : offset + size]).strip() == row["needle"]
    assert vocabulary.spell(ids[: offset + size]).removesuffix(row["needle"]).rstrip()[-1] in ".:。"
    asked = row["haystack_offset"] + row["depth"] / 100 * row["haystack_tokens"]
    assert abs(offset - asked) <= max(48, row["length"] / 100)


def needles(path: Path) -> None:
    vocabulary = Vocabulary(path)
    sweep = ["needle", "-m", path, "--template", "plain.jinja", "--dry-run", "--no-confirm"]
    for flags in [
        ["--lengths", "1k,256k", "--depths", "0,50,100"],
        ["--lengths", "256k", "--depths", "70", "--layout", "isolated"],
        ["--lengths", "2047,2048", "--layout", "isolated", "--haystack", "japanese.txt"],
    ]:
        for row in dyno(*sweep, *flags):
            try:
                check_needle(row, vocabulary)
            except AssertionError as error:
                raise AssertionError(f"{path.name} {flags}: {row | {'token_ids': None}}") from error


def vocabularies() -> None:
    Path("plain.jinja").write_text("user: {{ messages[0].content }}\nassistant:")
    Path("japanese.txt").write_text("朝の港は静かだった。船が三隻、霧の中から戻ってきた🙂。" * 400)
    # BERT's vocabularies belong to encoders, which generate nothing.
    paths = [path for path in sorted(MODELS.glob("ggml-vocab-*.gguf")) if "bert" not in path.name]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert len(list(pool.map(needles, paths))) > 15
    print(f"needles: exact up to 262,144 tokens on {len(paths)} vocabularies")


def main() -> None:
    data = Path(sys.argv[4]).resolve() if len(sys.argv) > 4 else None
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for check, name in [
            (templates, "tools/template_oracle.py"),
            (scorers.gsm8k, "public/gsm8k/graded.jsonl"),
            (scorers.mmlu_pro, "public/mmlu-pro/graded.jsonl"),
            (scorers.math, "public/math/graded.jsonl"),
            (scorers.ifeval, "public/ifeval/graded.jsonl"),
            (scorers.bfcl, "public/bfcl"),
            (scorers.humaneval, "public/humaneval/problems.jsonl"),
            (scorers.sql, "public/sql/questions.jsonl"),
            (scorers.lisp, "public/lisp/examples.jsonl"),
        ]:
            if data and (data / name).exists():
                check(data / name)
            else:
                print(f"NOT CHECKED: {check.__name__}, since no folder with {name} was given")
        servers.llama_tools()
        servers.thinking_server()
        servers.chosen_command()
        servers.needles()
        thinking.marks(MODELS)
        tool_calls.calls(MODELS)
        vocabularies()


if __name__ == "__main__":
    main()
