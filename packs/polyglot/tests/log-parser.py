# ruff: noqa: ANN001, ANN201
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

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
        self.assertEqual(
            parse('[A= {"b": 1} ] [7=null] [c=x[1] [d=5" {disk] done'),
            record({"A": ' {"b": 1} ', "7": "null", "c": "x[1", "d": '5" {disk'}, "done"),
        )

    def test_nested_json(self):
        self.assertEqual(
            parse('[ctx={"a": {"b": [1, {"c": null}], "d": true}}] [grid=[[1, 2], [], [3.5]]] [id=7] saved'),
            record({"ctx": {"a": {"b": [1, {"c": None}], "d": True}}, "grid": [[1, 2], [], [3.5]], "id": "7"}, "saved"),
        )
        deep = []
        for _ in range(60):
            deep = [deep]
        self.assertEqual(parse(f"[deep={deep}] saved"), record({"deep": deep}, "saved"))

    def test_brackets_and_escapes_in_json_strings(self):
        self.assertEqual(parse('[ctx={"s": "}] [x={"}] one'), record({"ctx": {"s": "}] [x={"}}, "one"))
        self.assertEqual(parse(r'[said="a \"]\" b"] two'), record({"said": 'a "]" b'}, "two"))
        self.assertEqual(parse(r'[dirs=["C:\\"]] [n=1] three'), record({"dirs": ["C:\\"], "n": "1"}, "three"))
        self.assertEqual(parse(r'[said="caf\u00e9\n  two"] [none=""]'), record({"said": "caf\u00e9\n  two", "none": ""}, ""))

    def test_brackets_in_the_message_are_text(self):
        self.assertEqual(parse("[a=1] saw [b=2] and ["), record({"a": "1"}, "saw [b=2] and ["))
        self.assertEqual(parse("[a=1] [main] [b=2] ready"), record({"a": "1"}, "[main] [b=2] ready"))
        self.assertEqual(parse("[a b=1] ready"), record({}, "[a b=1] ready"))
        for message in ("[=1] ready", "[a-b=1] ready", "[caf\u00e9=1] ready", "[main", "saw [a={ and [b=1"):
            self.assertEqual(parse(message), record({}, message))

    def test_spacing_and_missing_message(self):
        self.assertEqual(
            solution.parse_line(f"  {STAMP}   INFO  [a=1]   [b=2]  two  gaps \n"),
            record({"a": "1", "b": "2"}, "two  gaps"),
        )
        self.assertEqual(parse("[a=1]"), record({"a": "1"}, ""))
        self.assertEqual(solution.parse_line(f"{STAMP} INFO"), record({}, ""))
        self.assertEqual(solution.parse_line(f"\t{STAMP} INFO a\ttab\t\r\n"), record({}, "a\ttab"))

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
            f"{STAMP} INFO: with a colon",
            f"{STAMP}INFO no gap",
            f"x{STAMP} INFO text before",
            f"{STAMP}x INFO text after",
            "2031-3-4T9:15:00Z INFO short numbers",
            "2031-03-04T09:15:00.5Z INFO a fraction",
            "2031-03-04T09:15:00+00:00 INFO an offset",
            "yyyy-mm-ddThh:mm:ssZ INFO letters",
        ):
            with self.assertRaises(ValueError, msg=line):
                solution.parse_line(line)

    def test_bad_fields(self):
        self.assertEqual(parse("[a={}] fine"), record({"a": {}}, "fine"))
        for rest in (
            "[a=1 never closed",
            "[a=",
            "[a=1] [b=2",
            '[a={"b": }] x',
            "[a={'b': 1}] x",
            "[a=[1,]] x",
            '[a={"b": 1} x',
            '[a={"b": 1}z] x',
            '[a={"b": 1} ] x',
            '[a="b" "c"] x',
            "[a=[1][2]] x",
            '[a="open] x',
            "[a=[1]",
        ):
            with self.assertRaises(ValueError, msg=rest):
                parse(rest)

    def test_whole_log(self):
        text = f"{STAMP} INFO first\n\nnonsense\n  \n{STAMP} ERROR [a=[1]] second\n{STAMP} INFO [a={{] third\n"
        records, bad = solution.parse_log(text)
        self.assertEqual(records, [record({}, "first"), record({"a": [1]}, "second", "ERROR")])
        self.assertEqual(bad, [3, 6])
        self.assertEqual(solution.parse_log(""), ([], []))
        # Only a line feed ends a line.
        message = "one\rtwo\x0cthree\u2028four"
        parsed = solution.parse_log(f"\n\t\r\n{STAMP} INFO {message}\r\nnonsense\nnonsense")
        self.assertEqual(parsed, ([record({}, message)], [4, 5]))
