import contextlib
import itertools
import random
import signal
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

from solution import most_water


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


def by_trying_all(heights):
    return max((j - i) * min(a, b) for (i, a), (j, b) in itertools.combinations(enumerate(heights), 2))


class MostWater(unittest.TestCase):
    def test_two_walls_or_fewer(self):
        self.assertEqual(most_water([]), 0)
        self.assertEqual(most_water([12]), 0)
        self.assertEqual(most_water([12, 7]), 7)
        self.assertEqual(most_water([0, 7]), 0)

    def test_wide_beats_tall(self):
        self.assertEqual(most_water([5, 1, 11, 12, 1, 5]), 25)
        self.assertEqual(most_water([6, 0, 0, 0, 9]), 24)
        self.assertIsInstance(most_water([6, 0, 9]), int)

    def test_tall_beats_wide(self):
        self.assertEqual(most_water([2, 3, 40, 41, 3, 2]), 40)
        self.assertEqual(most_water([1, 20, 2, 20, 3, 2, 1]), 40)

    def test_level_rising_and_falling_rows(self):
        self.assertEqual(most_water([7, 7, 7, 7]), 21)
        self.assertEqual(most_water([2, 4, 6, 8, 10, 12]), 18)
        self.assertEqual(most_water([12, 10, 8, 6, 4, 2]), 18)

    def test_random_rows(self):
        rng = random.Random(5)
        for _ in range(200):
            heights = [rng.randint(0, 15) for _ in range(rng.randint(2, 12))]
            self.assertEqual(most_water(list(heights)), by_trying_all(heights), heights)

    def test_the_largest_size(self):
        for heights, most in (
            ([*range(1, 50_001), *range(50_000, 0, -1)], 25_000 * 50_001),
            (list(range(100_000)), 50_000 * 49_999),
            (list(range(99_999, -1, -1)), 50_000 * 49_999),
            ([10**9] * 100_000, 99_999 * 10**9),
        ):
            with cpu_limit():
                self.assertEqual(most_water(heights), most)
