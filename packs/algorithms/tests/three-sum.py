import contextlib
import itertools
import random
import signal
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

from solution import three_sum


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


def triples(numbers):
    with cpu_limit():
        found = three_sum(list(numbers))
    if not isinstance(found, list) or not all(isinstance(triple, (list, tuple)) for triple in found):
        raise AssertionError(f"the result is not a list of lists or tuples: {found!r}")
    return sorted(tuple(sorted(triple)) for triple in found)


class ThreeSum(unittest.TestCase):
    def test_several_triples(self):
        self.assertEqual(triples([9, -11, 3, -6, 8, -3]), [(-11, 3, 8), (-6, -3, 9)])
        self.assertEqual(triples([4, 1, -10, 7, 3, 9, 6]), [(-10, 1, 9), (-10, 3, 7), (-10, 4, 6)])

    def test_each_triple_is_listed_once(self):
        self.assertEqual(triples([-8, 3, 5, 3, 5, -8, 5, 3]), [(-8, 3, 5)])
        self.assertEqual(triples([0] * 7), [(0, 0, 0)])

    def test_a_value_is_used_only_as_often_as_it_occurs(self):
        self.assertEqual(triples([-6, 3, 20]), [])
        self.assertEqual(triples([-6, 3, 3]), [(-6, 3, 3)])
        self.assertEqual(triples([-5, 10, -5]), [(-5, -5, 10)])
        self.assertEqual(triples([0, 0, 7, -7]), [(-7, 0, 7)])

    def test_short_lists_and_lists_of_one_sign(self):
        self.assertEqual(triples([]), [])
        self.assertEqual(triples([4, -4]), [])
        self.assertEqual(triples([2, 5, 7, 9]), [])
        self.assertEqual(triples([-2, -5, -7]), [])
        self.assertEqual(triples([-2, -5, 7]), [(-5, -2, 7)])

    def test_random_lists(self):
        rng = random.Random(3)
        for _ in range(150):
            numbers = [rng.randint(-6, 6) for _ in range(rng.randint(3, 11))]
            expected = {triple for triple in itertools.combinations(sorted(numbers), 3) if sum(triple) == 0}
            self.assertEqual(triples(numbers), sorted(expected), numbers)

    def test_the_largest_size(self):
        # Three values that each leave 1 when divided by 10 never add up to zero, nor do they with the last three.
        numbers = [10 * i + 1 for i in range(-598, 599)] + [-50_000, 20_000, 30_000]
        random.Random(4).shuffle(numbers)
        self.assertEqual(triples(numbers), [(-50_000, 20_000, 30_000)])
        self.assertEqual(triples([0] * 1200), [(0, 0, 0)])
        expected = [(a, b, -a - b) for a in range(-200, 1) for b in range(a, 200) if b <= -a - b < 200]
        self.assertTrue(triples([*range(-200, 200)] * 3) == expected, "the triples are wrong")
