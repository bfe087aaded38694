# ruff: noqa: ANN001, ANN201
import unittest

import solution

STAMP = "2031-03-04T09:15:00Z"


def parse(rest):
    return solution.parse_line(f"{STAMP} INFO {rest}")


def record(fields, message, level="INFO"):
    return {"timestamp": STAMP, "level": level, "fields": fields, "message": message}


class LogParserTest(unittest.TestCase):
    def test_line_without_fields(self):
        for level in ("DEBUG", "INFO", "WARN", "ERROR"):
            self.assertEqual(solution.parse_line(f"{STAMP} {level} pump started"), record({}, "pump started", level))

    def test_plain_values_stay_strings(self):
        self.assertEqual(
            parse("[user=ana lee] [port_2=8080] [ok=true] [query=a=b] [note=] done"),
            record({"user": "ana lee", "port_2": "8080", "ok": "true", "query": "a=b", "note": ""}, "done"),
        )

    def test_nested_json(self):
        self.assertEqual(
            parse('[ctx={"a": {"b": [1, {"c": null}], "d": true}}] [grid=[[1, 2], [], [3.5]]] [id=7] saved'),
            record({"ctx": {"a": {"b": [1, {"c": None}], "d": True}}, "grid": [[1, 2], [], [3.5]], "id": "7"}, "saved"),
        )

    def test_brackets_and_escapes_in_json_strings(self):
        self.assertEqual(parse('[ctx={"s": "}] [x={"}] one'), record({"ctx": {"s": "}] [x={"}}, "one"))
        self.assertEqual(parse(r'[said="a \"]\" b"] two'), record({"said": 'a "]" b'}, "two"))
        self.assertEqual(parse(r'[dirs=["C:\\"]] [n=1] three'), record({"dirs": ["C:\\"], "n": "1"}, "three"))

    def test_brackets_in_the_message_are_text(self):
        self.assertEqual(parse("[a=1] saw [b=2] and ["), record({"a": "1"}, "saw [b=2] and ["))
        self.assertEqual(parse("[a=1] [main] [b=2] ready"), record({"a": "1"}, "[main] [b=2] ready"))
        self.assertEqual(parse("[a b=1] ready"), record({}, "[a b=1] ready"))

    def test_spacing_and_missing_message(self):
        self.assertEqual(
            solution.parse_line(f"  {STAMP}   INFO  [a=1]   [b=2]  two  gaps \n"),
            record({"a": "1", "b": "2"}, "two  gaps"),
        )
        self.assertEqual(parse("[a=1]"), record({"a": "1"}, ""))
        self.assertEqual(solution.parse_line(f"{STAMP} INFO"), record({}, ""))

    def test_last_value_of_a_repeated_key_counts(self):
        self.assertEqual(parse("[a=1] [b=2] [a=[3]] again"), record({"a": [3], "b": "2"}, "again"))

    def test_bad_timestamp_or_level(self):
        self.assertEqual(parse("fine"), record({}, "fine"))
        for line in (
            "",
            STAMP,
            "INFO no timestamp",
            "2031-03-04 INFO only a date",
            "2031-03-04T09:15:00 INFO no zone",
            f"{STAMP} NOTICE unknown level",
            f"{STAMP} info lower case",
            f"{STAMP} WARNING longer than WARN",
        ):
            with self.assertRaises(ValueError, msg=line):
                solution.parse_line(line)

    def test_bad_fields(self):
        self.assertEqual(parse("[a={}] fine"), record({"a": {}}, "fine"))
        for rest in ("[a=1 never closed", '[a={"b": }] x', '[a={"b": 1} x', '[a={"b": 1}z] x', '[a="open] x', "[a=[1]"):
            with self.assertRaises(ValueError, msg=rest):
                parse(rest)

    def test_whole_log(self):
        text = f"{STAMP} INFO first\n\nnonsense\n  \n{STAMP} ERROR [a=[1]] second\n{STAMP} INFO [a={{] third\n"
        records, bad = solution.parse_log(text)
        self.assertEqual(records, [record({}, "first"), record({"a": [1]}, "second", "ERROR")])
        self.assertEqual(bad, [3, 6])
        self.assertEqual(tuple(solution.parse_log("")), ([], []))
