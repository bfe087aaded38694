"""Shapes of work, each as a pack for dyno and as the same requests for llama-server."""

import json
import os
import random
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tools import WORDS, Bench, Conversation, Run, write_pack

Requests = Callable[[Run], list[Conversation]]

DIALOGUE_CHECK = '[[check]]\nkind = "lisp"\nequals = "an answer that no reply gives"\nturns = 4\n'


@dataclass
class Shape:
    name: str
    bar: float
    pack: Path
    # What llama-server must do to match a run of dyno's.
    requests: Requests


class Writer:
    """Writes prompts of a given number of tokens, the chat template included."""

    def __init__(self, bench: Bench, seed: int) -> None:
        self.bench = bench
        self.rng = random.Random(seed)
        one = len(bench.tokens("river"))
        self.word_tokens = (len(bench.tokens(" ".join(["river", *WORDS]))) - one) / len(WORDS)
        self.template_tokens = one - self.word_tokens

    def words(self, tokens: float) -> list[str]:
        return self.rng.choices(WORDS, k=max(1, round(tokens / self.word_tokens)))

    def prompts(self, count: int, shared: int, own: int) -> list[str]:
        """Each has `own` tokens after `shared` that all have. The template counts towards the first that there is."""
        preamble = self.words(shared - self.template_tokens) if shared else []
        own_words = own if shared else own - self.template_tokens
        return [" ".join([*preamble, *self.words(own_words)]) for _ in range(count)]

    def pack(self, prompts: list[str], decoding: str) -> Path:
        return write_pack(Path(tempfile.mkdtemp(dir=self.bench.scratch)), prompts, decoding)

    def shape(self, name: str, bar: float, prompts: list[str], decoding: str, temperature: float = 0) -> Shape:
        """The server is held to the lengths of dyno's replies, so both do the same work wherever those end."""

        def requests(run: Run) -> list[Conversation]:
            conversations = [Conversation(self.bench.tokens(prompt), [], temperature) for prompt in prompts]
            for row in run.rows:
                conversations[int(row["case"])].replies.append(row["output_tokens"])
            return conversations

        return Shape(name, bar, self.pack(prompts, f"temperature = {temperature}\n{decoding}"), requests)


def fixed(tokens: int) -> str:
    return f"max_tokens = {tokens}\nignore_eos = true\n"


def preamble(writer: Writer) -> Shape:
    name = "72 replies of 48 tokens after a 600-token preamble"
    return writer.shape(name, 1.9, writer.prompts(24, 600, 40), fixed(48) + "trials = 3", temperature=0.7)


def long_replies(writer: Writer) -> Shape:
    return writer.shape("16 unrelated short prompts, 768 output tokens", 1.0, writer.prompts(16, 0, 80), fixed(768))


def preamble_long(writer: Writer) -> Shape:
    name = "16 prompts after a 600-token preamble, 512 output tokens"
    return writer.shape(name, 1.2, writer.prompts(16, 600, 40), fixed(512))


def long_prompts(writer: Writer) -> Shape:
    name = "8 unrelated prompts of 1,500 tokens, 32 output tokens"
    return writer.shape(name, 1.0, writer.prompts(8, 0, 1500), fixed(32))


def questions(writer: Writer) -> Shape:
    data = Path(os.environ.get("DYNO_TEST_DATA", "")) / "public/gsm8k/graded.jsonl"
    if not data.exists():
        name = "48 made-up questions, ending where the model ends them"
        return writer.shape(name, 1.1, writer.prompts(48, 0, 90), "max_tokens = 512", temperature=0.7)
    prompts = [json.loads(line)["question"] for line in data.read_text().splitlines()[:48]]
    return writer.shape("48 GSM8K questions, ending where the model ends them", 1.1, prompts, "max_tokens = 512")


def dialogues(writer: Writer) -> Shape:
    prompts = writer.prompts(12, 300, 40)
    reply = 64
    pack = writer.pack(prompts, fixed(reply) + "[lisp]\ndata = {}\n")
    for checks in (pack / "checks").iterdir():
        checks.write_text(DIALOGUE_CHECK)

    def requests(run: Run) -> list[Conversation]:
        conversations = []
        for prompt, row in zip(prompts, run.rows, strict=True):
            first, turns = writer.bench.tokens(prompt), row["turns"]
            # A row adds up its turns' prompts, each of which is longer than the last by a reply and its feedback.
            added = (row["prompt_tokens"] - turns * len(first)) / max(1, turns * (turns - 1) / 2)
            conversations.append(Conversation(first, [reply] * turns, 0, feedback=max(1, round(added) - reply)))
        return conversations

    return Shape("12 dialogues of 4 turns", 1.1, pack, requests)


SHAPES: dict[str, Callable[[Writer], Shape]] = {
    shape.__name__: shape for shape in (preamble, long_replies, preamble_long, long_prompts, questions, dialogues)
}


def at_random(writer: Writer) -> Shape:
    """A shape between the others."""
    rng = writer.rng
    count = rng.choice([4, 8, 12, 20, 32])
    shared = rng.choice([0, 0, 200, 600, 1500])
    own = rng.choice([60, 60, 150, 500, 1200])
    reply = rng.choice([8, 32, 128, 300, 700])
    name = f"{count} prompts of {own} tokens after {shared} shared, {reply} output tokens"
    return writer.shape(name, 0, writer.prompts(count, shared, own), fixed(reply))
