import contextlib
import random
import signal
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

from solution import min_window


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


def all_shortest(text, wanted):
    for length in range(1, len(text) + 1):
        stretches = (text[start : start + length] for start in range(len(text) - length + 1))
        found = [part for part in stretches if all(part.count(char) >= wanted.count(char) for char in wanted)]
        if found:
            return found
    return [""]


class MinWindow(unittest.TestCase):
    def test_the_shortest_stretch_wins(self):
        self.assertEqual(min_window("kxxxmxxpxkmxxxxp", "mpk"), "pxkm")
        self.assertEqual(min_window("gfxxxgxf", "fg"), "gf")
        self.assertEqual(min_window("gxxfxxxfg", "gf"), "fg")

    def test_repeats_in_wanted_count(self):
        self.assertEqual(min_window("cheesecake", "eee"), "eese")
        self.assertEqual(min_window("rsxxxrxsr", "rrs"), "rxsr")

    def test_the_whole_text_or_nothing(self):
        self.assertEqual(min_window("", "k"), "")
        self.assertEqual(min_window("plum", "pear"), "")
        self.assertEqual(min_window("plum", "pp"), "")
        self.assertEqual(min_window("plum", "mp"), "plum")

    def test_case_matters(self):
        self.assertEqual(min_window("dEfxxexD", "De"), "exD")
        self.assertEqual(min_window("quay", "Q"), "")
        self.assertEqual(min_window("zZaxAzxZ", "ZAz"), "AzxZ")

    def test_random_texts(self):
        rng = random.Random(11)
        for _ in range(200):
            text = "".join(rng.choices("wxyz", k=rng.randint(1, 14)))
            wanted = "".join(rng.choices("wxyz", k=rng.randint(1, 4)))
            self.assertIn(min_window(text, wanted), all_shortest(text, wanted), (text, wanted))

    def test_the_largest_size(self):
        text = "p" * 10_000 + "q" * 10_000 + "r" * 10_000
        with cpu_limit():
            window = min_window(text, "rpqr")
        self.assertTrue(window == "p" + "q" * 10_000 + "rr", "the stretch is wrong")
        with cpu_limit():
            window = min_window(text, "pqs")
        self.assertTrue(window == "", "a stretch was found where there is none")
        with cpu_limit():
            window = min_window("p" * 29_998 + "qr", "rpq")
        self.assertTrue(window == "pqr", "the stretch is wrong")
