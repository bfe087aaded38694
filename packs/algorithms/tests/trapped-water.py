import contextlib
import random
import signal
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

from solution import trapped_water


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


def column_by_column(heights):
    return sum(min(max(heights[: i + 1]), max(heights[i:])) - height for i, height in enumerate(heights))


class TrappedWater(unittest.TestCase):
    def test_rows_too_short_or_steep_to_hold_water(self):
        self.assertEqual(trapped_water([]), 0)
        self.assertEqual(trapped_water([6]), 0)
        self.assertEqual(trapped_water([6, 8]), 0)
        self.assertEqual(trapped_water([1, 4, 9, 5, 2]), 0)
        self.assertEqual(trapped_water([6, 5, 8]), 1)

    def test_the_lower_rim_sets_the_level(self):
        self.assertEqual(trapped_water([9, 2, 0, 5]), 8)
        self.assertEqual(trapped_water([5, 0, 2, 9]), 8)
        self.assertIsInstance(trapped_water([5, 0, 9]), int)

    def test_several_hollows(self):
        self.assertEqual(trapped_water([0, 4, 1, 7, 2, 2, 5, 0, 3, 1]), 12)
        self.assertEqual(trapped_water([6, 0, 6, 6, 1, 6]), 11)

    def test_submerged_peaks(self):
        self.assertEqual(trapped_water([8, 1, 4, 2, 5, 0, 8]), 28)
        self.assertEqual(trapped_water([10, 0, 3, 0, 7]), 18)

    def test_random_rows(self):
        rng = random.Random(7)
        for _ in range(200):
            heights = [rng.randint(0, 9) for _ in range(rng.randint(3, 14))]
            self.assertEqual(trapped_water(list(heights)), column_by_column(heights), heights)

    def test_the_largest_size(self):
        heights = [10**9, *range(99_998), 10**9 - 1]
        with cpu_limit():
            self.assertEqual(trapped_water(heights), 99_998 * (10**9 - 1) - sum(range(99_998)))
        for slope in (list(range(100_000)), list(range(100_000, 0, -1))):
            with cpu_limit():
                self.assertEqual(trapped_water(slope), 0)
        with cpu_limit():
            self.assertEqual(trapped_water([10**9, 0] * 50_000), 49_999 * 10**9)
