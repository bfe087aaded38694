"""The scorers, against public data that others wrote and labelled."""

import json
import re
from pathlib import Path

from command import DYNO, Row, dyno, read_lines, run, write_lines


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


def ifeval(graded: Path) -> None:
    replies = read_lines(graded)
    assert run(DYNO, "pack", "import", graded.with_name("input_data.jsonl"), "--out", "ifeval").returncode == 0
    write_lines("replies.jsonl", [{"case": own["key"], "reply": own["response"]} for own in replies])
    rows = {row["case"]: row for row in dyno("score", "ifeval", "replies.jsonl")}

    for ours, theirs in [("followed", "strict"), ("followed_loosely", "loose")]:
        pairs = [
            (own["key"], place, found, published)
            for own in replies
            for place, (found, published) in enumerate(zip(rows[str(own["key"])][ours], own[theirs], strict=True))
        ]
        unlike = [(key, place, found) for key, place, found, published in pairs if found != published]
        print(f"ifeval: agrees with {len(pairs) - len(unlike)} of {len(pairs)} {theirs} verdicts; the rest: {unlike}")
        assert len(unlike) <= 0.02 * len(pairs)


def allowed_value(value: object, pick: int) -> object:
    """Within a value, an object lists the allowed values of its own fields."""
    if isinstance(value, dict):
        return allowed_arguments(value, pick)
    return [allowed_value(item, pick) for item in value] if isinstance(value, list) else value


def allowed_arguments(allowed: Row, pick: int) -> Row:
    listed = {name: values if isinstance(values, list) else [values] for name, values in allowed.items()}
    picked = {name: values[pick % len(values)] for name, values in listed.items() if values}
    return {name: allowed_value(value, pick) for name, value in picked.items() if value != ""}


def bfcl_replies(truth: list[Row]) -> list[tuple[list[Row], bool]]:
    """Each is a list of calls, and whether it is right."""
    expected = [next(iter(call.items())) for call in truth]
    right: list[list[Row]] = [
        [{"name": name, "arguments": allowed_arguments(own, pick)} for name, own in expected] for pick in range(6)
    ]
    first, rest = right[0][0], right[0][1:]

    changes = [first["arguments"] | {"unheard_of": 1}]
    for name in [name for name, values in expected[0][1].items() if values and "" not in values]:
        changes.append({key: value for key, value in first["arguments"].items() if key != name})
        changes.append(first["arguments"] | {name: "a wrong value"})
    wrong = [[first | {"arguments": arguments}, *rest] for arguments in changes]
    wrong += [rest, [first, *right[0]], [first | {"name": "another"}, *rest]]
    return [(calls, True) for calls in [*right, right[0][::-1]]] + [(calls, False) for calls in wrong]


def bfcl(folder: Path) -> None:
    verdicts = []
    for path in sorted(folder.glob("BFCL_*.json")):
        imported = run(DYNO, "pack", "import", path, "--out", path.stem)
        assert imported.returncode == 0, imported.stderr
        if "irrelevance" in path.name:
            tried = {
                own["id"]: [([], True), ([{"name": own["function"][0]["name"], "arguments": {}}], False)]
                for own in read_lines(path)
            }
        else:
            answers = read_lines(folder / "possible_answer" / path.name)
            tried = {own["id"]: bfcl_replies(own["ground_truth"]) for own in answers}

        replies = [(case, calls, is_right) for case, own in tried.items() for calls, is_right in own]
        write_lines("replies.jsonl", [{"case": case, "reply": "So.", "tool_calls": own} for case, own, _ in replies])
        rows = {(row["case"], row["trial"]): row for row in dyno("score", path.stem, "replies.jsonl")}
        verdicts += [(rows[case, trial], own) for case in tried for trial, (_, own) in enumerate(tried[case])]

    unlike = [(row["case"], row["calls"], row["reason"]) for row, own in verdicts if (row["outcome"] == "pass") != own]
    assert not unlike, unlike[:10]
    right = sum(is_right for _, is_right in verdicts)
    print(f"bfcl: all {right} allowed replies pass, and all {len(verdicts) - right} changed ones fail")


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
