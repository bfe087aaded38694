# ruff: noqa: ANN001, ANN201
import sys
import unittest
from datetime import datetime

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

import solution


# June 2031 has 30 days, and its first is a Sunday.
def at(month=6, day=2, hour=0, minute=0, second=0):
    return datetime(2031, month, day, hour, minute, second)


def firing(expression, unit, values):
    return [value for value in values if solution.matches(expression, at(**{unit: value}))]


def minutes(expression):
    return firing(expression, "minute", range(60))


def days(expression, last=30):
    return firing(expression, "day", range(1, last + 1))


class CronMatcherTest(unittest.TestCase):
    def test_wildcards_and_spacing(self):
        self.assertEqual(minutes("* * * * *"), list(range(60)))
        self.assertEqual(days("*  *\t* \t *   *"), list(range(1, 31)))
        self.assertTrue(solution.matches("* * * * *", at(12, 31, 23, 59, 59)))

    def test_single_values(self):
        self.assertIs(solution.matches("30 14 9 6 *", at(6, 9, 14, 30)), True)
        self.assertTrue(solution.matches("30 14 9 6 *", at(6, 9, 14, 30, 59)))
        for when in (at(6, 9, 14, 31), at(6, 9, 2, 30), at(6, 10, 14, 30), at(7, 9, 14, 30)):
            self.assertIs(solution.matches("30 14 9 6 *", when), False, when)
        self.assertIs(solution.matches("0 0 31 2 *", at()), False)

    def test_ranges_include_both_ends(self):
        self.assertEqual(minutes("10-13 * * * *"), [10, 11, 12, 13])
        self.assertEqual(minutes("7-7 * * * *"), [7])
        self.assertEqual(firing("* 21-23 * * *", "hour", range(24)), [21, 22, 23])

    def test_wildcard_steps_start_at_the_lowest_value(self):
        self.assertEqual(minutes("*/25 * * * *"), [0, 25, 50])
        self.assertEqual(days("* * */10 * *"), [1, 11, 21])
        self.assertEqual(firing("* * * */3 *", "month", range(1, 13)), [1, 4, 7, 10])
        self.assertEqual(firing("* */7 * * *", "hour", range(24)), [0, 7, 14, 21])
        self.assertEqual(days("* * * * */2", 7), [1, 3, 5, 7])
        self.assertEqual(days("* * * * */3", 7), [1, 4, 7])
        self.assertEqual(minutes("*/90 * * * *"), [0])

    def test_range_steps_and_lists(self):
        self.assertEqual(minutes("7-27/10 * * * *"), [7, 17, 27])
        self.assertEqual(minutes("59,3-5,20-30/4,*/45 * * * *"), [0, 3, 4, 5, 20, 24, 28, 45, 59])
        self.assertEqual(minutes("5-9/20 * * * *"), [5])
        self.assertEqual(minutes("5,*,5 * * * *"), list(range(60)))
        self.assertEqual(days("* * 4-12/3 * *"), [4, 7, 10])
        self.assertEqual(firing("* * * 2-8/3,12 *", "month", range(1, 13)), [2, 5, 8, 12])

    def test_weekday_numbers(self):
        self.assertEqual(days("* * * * 1"), [2, 9, 16, 23, 30])
        self.assertEqual(days("* * * * 0"), [1, 8, 15, 22, 29])
        self.assertEqual(days("* * * * 7"), [1, 8, 15, 22, 29])
        self.assertEqual(days("* * * * 5-7", 7), [1, 6, 7])
        self.assertEqual(days("* * * * 0-7", 7), [1, 2, 3, 4, 5, 6, 7])
        self.assertEqual(days("* * * * 7-7", 7), [1])
        self.assertEqual(days("* * * * 1-7/3", 7), [1, 2, 5])
        self.assertEqual(days("* * * * 2-7/2", 7), [3, 5, 7])

    def test_weekday_names(self):
        self.assertEqual(days("* * * * MON-FRI", 7), [2, 3, 4, 5, 6])
        self.assertEqual(days("* * * * sat,Sun", 7), [1, 7])
        self.assertEqual(days("* * * * SUN-thu/2", 7), [1, 3, 5])
        self.assertEqual(days("* * * * tue-3", 7), [3, 4])
        self.assertEqual(days("* * * * Fri-7", 7), [1, 6, 7])
        for day, name in enumerate(("SUN", "mon", "Tue", "wEd", "THU", "fri", "Sat"), 1):
            self.assertEqual(days(f"* * * * {name}", 7), [day], name)

    def test_either_day_field_is_enough_when_both_are_given(self):
        self.assertEqual(days("* * 10 * FRI"), [6, 10, 13, 20, 27])
        self.assertEqual(days("* * 10 * *"), [10])
        self.assertEqual(days("* * 1-31 * FRI"), list(range(1, 31)))
        self.assertEqual(days("* * 10 7 FRI"), [])
        self.assertEqual(days("1 * 10 * FRI") + days("* 1 10 * FRI"), [])
        # A field that only starts with a star, or that holds every value, is not exactly a star.
        self.assertEqual(days("* * */10 * FRI"), [1, 6, 11, 13, 20, 21, 27])
        self.assertEqual(days("* * 2 * */3", 7), [1, 2, 4, 7])
        for expression in ("* * */1 * FRI", "* * *,5 * FRI", "* * 10 * 0-7", "* * 10 * */1"):
            self.assertEqual(days(expression), list(range(1, 31)), expression)

    def test_values_out_of_range(self):
        self.assertTrue(solution.matches("59 23 31 12 *", at(12, 31, 23, 59)))
        for expression in (
            "60 * * * *",
            "* 24 * * *",
            "* * 0 * *",
            "* * 32 * *",
            "* * * 0 *",
            "* * * 13 *",
            "* * * * 8",
            "50-60 * * * *",
            "0,60 * * * *",
            "1 * * * 8",
            "* * * 1 8",
            "* * 2 * 8",
            "* * 0-5 * *",
            "* * * * 1-8/5",
            "*,60 * * * *",
        ):
            with self.assertRaises(ValueError, msg=expression):
                solution.matches(expression, at())

    def test_bad_syntax(self):
        self.assertTrue(solution.matches("0-5/1,9 * * * MON", at()))
        for expression in (
            "",
            "* * * *",
            "* * * * * *",
            "*/0 * * * *",
            "*/x * * * *",
            "20-10 * * * *",
            "1,,2 * * * *",
            "1- * * * *",
            "1-2-3 * * * *",
            "* MON * * *",
            "* * * * XYZ",
            "* * * * MONDAY",
            "* * * JAN *",
            "* * * * FRI-SUN",
            "* * * * 7-1",
            "* * * * */MON",
            "* * * * MON/2",
            "5/10 * * * *",
            "1-5/0 * * * *",
            "*/-5 * * * *",
            "*/ * * * *",
            "/5 * * * *",
            "*/2/3 * * * *",
            "*-5 * * * *",
            "** * * * *",
            "*, * * * *",
            ",0 * * * *",
            "-1 * * * *",
            "+5 * * * *",
            "1_0 * * * *",
            "1.5 * * * *",
            "* * ? * *",
            "* * L * *",
            "@daily",
        ):
            with self.assertRaises(ValueError, msg=expression):
                solution.matches(expression, at())
