"""The scorers, against public data that others wrote and labelled."""

import json
import re
from pathlib import Path

from command import DYNO, dyno, read_lines, run, write_lines


def gsm8k(graded: Path) -> None:
    problems = [json.loads(line) for line in graded.read_text().splitlines()]
    replies = [(problem["id"], reply) for problem in problems for reply in problem["replies"].values()]
    assert run(DYNO, "pack", "import", graded, "--out", "gsm8k").returncode == 0
    write_lines("replies.jsonl", [{"case": case, "reply": reply["text"]} for case, reply in replies])
    rows = dyno("score", "gsm8k", "replies.jsonl")
    pairs = zip(rows, replies, strict=True)
    unlike = [row for row, (_, reply) in pairs if (row["outcome"] == "pass") != reply["is_correct"]]
    print(f"gsm8k: `number` agrees with {len(rows) - len(unlike)} of {len(rows)} published labels")
    for row in unlike:
        print(f"  {row['case']}: {row['outcome']} for a reply that ends {row['reply'][-60:]!r}")
    assert not unlike


def mmlu_pro(graded: Path) -> None:
    questions = read_lines(graded)
    assert run(DYNO, "pack", "import", graded, "--out", "mmlu-pro").returncode == 0
    write_lines("replies.jsonl", [{"case": own["question_id"], "reply": own["generated_text"]} for own in questions])
    pairs = list(zip(dyno("score", "mmlu-pro", "replies.jsonl"), questions, strict=True))

    # The published script guesses where a reply names no option.
    named = [(row, own) for row, own in pairs if re.search(r"answer is \(?[A-J]\b", own["generated_text"])]
    unlike = [(row, own) for row, own in named if (row["outcome"] == "pass") != (own["pred"] == own["answer"])]
    guessed = [row["case"] for row, own in pairs if row["extracted"] and (row, own) not in named]
    print(f"mmlu-pro: `choice` agrees with {len(named) - len(unlike)} of {len(named)} published verdicts")
    print(f"  it reads an option in {len(guessed)} of the {len(pairs) - len(named)} other replies {guessed}")
    for row, own in unlike:
        print(f"  {row['case']}: {row['outcome']}, against {own['pred']}, for {row['reply'][-100:]!r}")
    assert len(unlike) <= 0.01 * len(named)


def math(graded: Path) -> None:
    problems = read_lines(graded)
    assert run(DYNO, "pack", "import", graded, "--out", "math").returncode == 0
    write_lines("replies.jsonl", [{"case": own["id"], "reply": reply} for own in problems for reply in own["replies"]])
    verdicts = [(own["answer"], verdict) for own in problems for verdict in own["is_correct"]]
    pairs = list(zip(dyno("score", "math", "replies.jsonl"), verdicts, strict=True))

    unlike = [(row, answer) for row, (answer, verdict) in pairs if (row["outcome"] == "pass") != verdict]
    print(f"math: `math` agrees with {len(pairs) - len(unlike)} of {len(pairs)} published verdicts")
    for row, answer in unlike:
        print(f"  {row['case']}: {row['outcome']} for {row['extracted']}, where the answer is {answer}")
    assert len(unlike) <= 0.02 * len(pairs)


def humaneval(path: Path) -> None:
    problems = read_lines(path)
    assert run(DYNO, "pack", "import", path, "--out", "humaneval").returncode == 0
    for name, reply, outcome in [
        ("canonical solutions", "```python\n{prompt}{canonical_solution}\n```", "pass"),
        ("canonical bodies alone", "{canonical_solution}", "pass"),
        ("emptied solutions", "```python\n{prompt}    pass\n```", "fail"),
    ]:
        replies = [{"case": row["task_id"], "reply": reply.format(**row)} for row in problems]
        write_lines("replies.jsonl", replies)
        rows = dyno("score", "humaneval", "replies.jsonl")
        unlike = [(row["case"], row["reason"]) for row in rows if row["outcome"] != outcome]
        assert len(rows) == len(problems) and not unlike, unlike
        print(f"humaneval: all {len(rows)} {name} {outcome}")


def sql(path: Path) -> None:
    questions, rows = read_lines(path), []
    assert run(DYNO, "setup", "postgres").returncode == 0
    for name in sorted({question["db"] for question in questions}):
        own, pack = [question for question in questions if question["db"] == name], Path(f"sql-{name}")
        files = {
            "pack.toml": f'format = 1\nname = "{name}"\n[database]\nengine = "postgres"\nsetup = ["dump.sql"]\n',
            "dump.sql": path.with_name(f"{name}.sql").read_text(),
        }
        for question in own:
            files[f"cases/{question['id']}.md"] = question["question"]
            query = json.dumps(question["query"])
            files[f"checks/{question['id']}.toml"] = f'[[check]]\nkind = "sql_rows"\nquery = {query}\n'
        for file, text in files.items():
            (pack / file).parent.mkdir(parents=True, exist_ok=True)
            (pack / file).write_text(text)
        forms = ["{}", "Here it is:\n```sql\n{}\n```", "This gives the rows:\n\n{}\n\nIt doesn't change them."]
        write_lines(
            "replies.jsonl", [{"case": q["id"], "reply": form.format(q["query"])} for q in own for form in forms]
        )
        rows += dyno("score", pack, "replies.jsonl", status=(0, 3))
    unrunnable = {row["case"]: row["reason"] for row in rows if "the check's own query failed" in str(row["reason"])}
    unlike = [
        (row["case"], row["reason"]) for row in rows if row["outcome"] != "pass" and row["case"] not in unrunnable
    ]
    assert len(rows) == 3 * len(questions) and len(unrunnable) < 5 and not unlike, (unrunnable, unlike)
    print(
        f"sql: {len(questions) - len(unrunnable)} of {len(questions)} gold queries run, and pass bare, fenced and in prose"
    )
    for case, reason in unrunnable.items():
        print(f"  {case}: {reason}")


def lisp(path: Path) -> None:
    def value(program: str) -> str:
        done = run(DYNO, "lisp", "--eval", program)
        return done.stdout.splitlines()[-1] if done.returncode == 0 else done.stderr

    examples, unlike = read_lines(path), []
    for example in examples:
        found = value(example["program"])
        if found != example["expected"] and value(f"(= {found} {example['expected']})") != "true":
            unlike.append((example["id"], found, example["expected"]))
    assert not unlike, unlike
    print(f"lisp: all {len(examples)} examples of the specification give their value")
