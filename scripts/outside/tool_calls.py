"""Checks that a tool call, as each real chat template writes it, is read back as that call."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from command import DYNO, Row, run

ARGUMENTS = {"city": 'Oslo "sentrum"', "days": 3}
TOOL = {
    "name": "get_weather",
    "description": "Gives the forecast.",
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "The place"},
            "days": {"type": "integer", "description": "How far ahead"},
        },
        "required": ["city", "days"],
    },
}
QUESTION = {"role": "user", "content": "Will it rain?"}
FAMILIES = ["gemma-4", "GLM", "MiniMax", "Ministral", "LFM", "Qwen3", "gpt-oss", "Llama-3.1", "DeepSeek", "Kimi"]
# The parser that llama.cpp derives from each of these does not take a call as the template writes it.
MISREAD_BY_LLAMA_CPP = [
    "Apriel-1.6-15b-Thinker-fixed",
    "CohereForAI-c4ai-command-r-plus-tool_use",
    "Mistral-Small-3.2-24B-Instruct-2506",
    "unsloth-Apriel-1.5",
    "upstage-Solar-Open-100B",
]


def prompt(models: Path, template: Path, messages: list[Row], *flags: str) -> Row | str:
    """The output, or else the error."""
    conversation = Path(f"{template.stem}.json")
    conversation.write_text(json.dumps({"messages": messages, "tools": [TOOL]}))
    model = models / "ggml-vocab-llama-spm.gguf"
    done = run(DYNO, "prompt", "-m", model, "--template", template, "--messages", conversation, *flags, "-o", "json")
    return dict(json.loads(done.stdout)) if done.returncode == 0 else done.stderr


def written_turn(models: Path, template: Path, before: str) -> str | None:
    """All that follows the prompt, when the template writes out a call and its answer."""
    answer = {"role": "tool", "tool_call_id": "call00000", "name": TOOL["name"], "content": "THE-ANSWER"}
    for arguments in [ARGUMENTS, json.dumps(ARGUMENTS)]:
        call = {"id": "call00000", "type": "function", "function": {"name": TOOL["name"], "arguments": arguments}}
        whole = prompt(models, template, [QUESTION, {"role": "assistant", "content": "", "tool_calls": [call]}, answer])
        if isinstance(whole, dict) and "sentrum" in whole["text"]:
            asked = before.partition(QUESTION["content"])[2]
            after: str = whole["text"].partition(QUESTION["content"])[2].partition("THE-ANSWER")[0]
            shared = os.path.commonprefix([asked, after])
            # The two may part within a tag.
            return after[len(re.sub(r"[<\[][^<>\[\]\s]*$", "", shared)) :]
    return None


def outcome(models: Path, template: Path) -> str:
    before = prompt(models, template, [QUESTION])
    if isinstance(before, str) or str(TOOL["name"]) not in before["text"]:
        return "offers no tools"
    turn = written_turn(models, template, before["text"])
    if turn is None:
        return "writes no call"

    # A model stops at its end token, which this vocabulary does not know, so each likely end is tried.
    last_value = turn.rindex("3")
    ends = [found.start() for found in re.finditer(r"[<\[]|\n|$", turn) if found.start() > last_value]
    reply = Path(f"{template.stem}.txt")
    for closed in ["", "</think>"]:
        for end in ends:
            reply.write_text(closed + turn[:end])
            read = prompt(models, template, [QUESTION], "--read-reply", str(reply))
            if isinstance(read, str):
                return "has no parser"
            if read["tool_calls"] == [{"name": TOOL["name"], "arguments": ARGUMENTS}]:
                return "reads back"
    return "is misread"


def calls(models: Path) -> None:
    templates = sorted((models / "templates").glob("*.jinja"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = dict(zip(templates, pool.map(lambda path: outcome(models, path), templates), strict=True))

    def named(wanted: str) -> list[str]:
        return [path.stem for path, found in outcomes.items() if found == wanted]

    read_back = named("reads back")
    print(f"tools: a call is read back in {len(read_back)} real templates")
    for other in ["writes no call", "has no parser", "is misread"]:
        print(f"  {other}: {named(other)}")
    assert all(any(family in name for name in read_back) for family in FAMILIES)
    assert named("is misread") == MISREAD_BY_LLAMA_CPP and not named("has no parser")
