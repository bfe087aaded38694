import contextlib
import random
import signal
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

from solution import longest_valid_parentheses


@contextlib.contextmanager
def cpu_limit(seconds=3):
    """Fails the test after that much processor time. Waiting for a busy machine does not count."""

    def stop(*_):
        raise AssertionError(f"used more than {seconds} s of processor time")

    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def by_trying_all(text):
    best = 0
    for start in range(len(text)):
        depth = 0
        for length, char in enumerate(text[start:], 1):
            depth += 1 if char == "(" else -1
            if depth < 0:
                break
            if depth == 0:
                best = max(best, length)
    return best


class LongestValidParentheses(unittest.TestCase):
    def test_one_pair_or_none(self):
        self.assertEqual(longest_valid_parentheses(""), 0)
        self.assertEqual(longest_valid_parentheses("(((("), 0)
        self.assertEqual(longest_valid_parentheses(")))((("), 0)
        self.assertEqual(longest_valid_parentheses(")))()((("), 2)

    def test_nested_and_adjacent_groups_join(self):
        self.assertEqual(longest_valid_parentheses("(((())))"), 8)
        self.assertEqual(longest_valid_parentheses("()((()))()"), 10)
        self.assertIsInstance(longest_valid_parentheses("()"), int)

    def test_a_spare_closer_splits_the_text(self):
        self.assertEqual(longest_valid_parentheses("(()))()()()"), 6)
        self.assertEqual(longest_valid_parentheses("((())))()"), 6)

    def test_a_spare_opener_splits_the_text(self):
        self.assertEqual(longest_valid_parentheses("()()((())"), 4)
        self.assertEqual(longest_valid_parentheses("(((()())"), 6)

    def test_random_texts(self):
        rng = random.Random(9)
        for _ in range(200):
            text = "".join(rng.choices("()", k=rng.randint(1, 18)))
            self.assertEqual(longest_valid_parentheses(text), by_trying_all(text), text)

    def test_the_largest_size(self):
        for text, longest in (
            ("(" * 50_000 + ")" * 30_000 + "()" * 10_000, 80_000),
            ("(" * 50_000 + ")" * 50_000, 100_000),
            ("()" * 50_000, 100_000),
            ("(()" * 33_333, 2),
            ("())" * 33_333, 2),
        ):
            with cpu_limit():
                self.assertEqual(longest_valid_parentheses(text), longest)
