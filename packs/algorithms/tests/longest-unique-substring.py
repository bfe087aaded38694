import contextlib
import random
import signal
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

from solution import longest_unique_substring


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
    stretches = (text[start:end] for end in range(len(text) + 1) for start in range(end + 1))
    return max(len(stretch) for stretch in stretches if len(set(stretch)) == len(stretch))


class LongestUniqueSubstring(unittest.TestCase):
    def test_empty_single_and_uniform_texts(self):
        self.assertEqual(longest_unique_substring(""), 0)
        self.assertEqual(longest_unique_substring("q"), 1)
        self.assertEqual(longest_unique_substring("zzzzzz"), 1)

    def test_the_stretch_may_be_anywhere(self):
        self.assertEqual(longest_unique_substring("planetttt"), 6)
        self.assertEqual(longest_unique_substring("oooorbit"), 5)
        self.assertEqual(longest_unique_substring("mmcometoo"), 5)
        self.assertEqual(longest_unique_substring("harvest"), 7)
        self.assertIsInstance(longest_unique_substring("harvest"), int)

    def test_repeats_inside_and_behind_the_stretch(self):
        self.assertEqual(longest_unique_substring("noon"), 2)
        self.assertEqual(longest_unique_substring("rotors"), 4)
        self.assertEqual(longest_unique_substring("kayking"), 6)

    def test_case_spaces_and_unicode(self):
        self.assertEqual(longest_unique_substring("aA bB"), 5)
        self.assertEqual(longest_unique_substring(" !? "), 3)
        self.assertEqual(longest_unique_substring("\u65e5\u672c\U0001f642e\u00e9\u65e5"), 5)
        self.assertEqual(longest_unique_substring("e\u0301\u00e9\n\t\0"), 6)
        self.assertEqual(longest_unique_substring("\U0001f642\U0001f643\uf642\u0142B"), 5)

    def test_random_texts(self):
        rng = random.Random(2)
        for _ in range(200):
            text = "".join(rng.choices("uvwxyz", k=rng.randint(1, 14)))
            self.assertEqual(longest_unique_substring(text), by_trying_all(text), text)

    def test_the_largest_size(self):
        text = "".join(chr(0x4E00 + i) for i in range(20_000)) * 5
        with cpu_limit():
            self.assertEqual(longest_unique_substring(text), 20_000)
        with cpu_limit():
            self.assertEqual(longest_unique_substring(text[:10_000] * 8 + text[:20_000]), 20_000)
