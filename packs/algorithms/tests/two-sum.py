import contextlib
import itertools
import random
import signal
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

from solution import two_sum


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


class TwoSum(unittest.TestCase):
    def check(self, numbers, target):
        pair = two_sum(list(numbers), target)
        self.assertIsInstance(pair, (list, tuple), (numbers, target))
        first, second = sorted(pair)
        self.assertTrue(0 <= first < second < len(numbers), (numbers, target, pair))
        self.assertEqual(numbers[first] + numbers[second], target)

    def test_indices_are_those_of_the_list_as_given(self):
        self.check([31, 4, 18, 9, 25], 13)
        self.check([40, 12, 27, 5], 45)

    def test_a_position_is_not_used_twice(self):
        self.check([8, 5, 11], 16)
        self.check([13, 1, 13], 26)

    def test_negative_values_and_zeros(self):
        self.check([6, -14, 30, -3], -17)
        self.check([19, 50, -45], 5)
        self.check([4, 0, 9, 0], 0)
        self.check([10**18, 3, 10**18 + 1, -(10**18)], 1)

    def test_no_pair_gives_none(self):
        for numbers in ([], [10], [5, 20], [1, 2, 7]):
            self.assertIsNone(two_sum(numbers, 10))
        self.check([1, 9], 10)

    def test_random_lists(self):
        rng = random.Random(1)
        for _ in range(200):
            numbers = [rng.randint(-9, 9) for _ in range(rng.randint(2, 9))]
            target = rng.randint(-12, 12)
            if any(a + b == target for a, b in itertools.combinations(numbers, 2)):
                self.check(numbers, target)
            else:
                self.assertIsNone(two_sum(list(numbers), target), (numbers, target))

    def test_the_largest_size(self):
        numbers = [4 * (i * 7919 % 100_003) for i in range(99_998)] + [200_001, 180_001]
        with cpu_limit():
            pair = two_sum(list(numbers), 380_002)
        self.assertEqual(sorted(pair), [99_998, 99_999])
        for unpaired in (numbers, [6] * 100_000):
            with cpu_limit():
                self.assertIsNone(two_sum(unpaired, 380_003))
