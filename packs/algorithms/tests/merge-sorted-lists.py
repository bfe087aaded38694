import contextlib
import itertools
import random
import signal
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

from solution import merge_sorted_lists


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


class Link:
    def __init__(self, val=0, next=None):
        self.val = val
        self.next = next


def chain(values):
    head = None
    for value in reversed(values):
        head = Link(value, head)
    return head


def read(node, most):
    """The values from this node on. It stops after one too many, in case the links form a loop."""
    values = []
    while node is not None and len(values) <= most:
        values.append(node.val)
        node = node.next
    return values


class MergeSortedLists(unittest.TestCase):
    def check(self, *lists):
        expected = sorted(itertools.chain(*lists))
        head = merge_sorted_lists([chain(values) for values in lists])
        self.assertEqual(read(head, len(expected)), expected, lists)

    def test_interleaved_lists(self):
        self.check([3, 12, 40], [5, 6, 50, 51], [1, 30])
        self.check([70, 80], [50, 60], [30, 40], [10, 20])

    def test_equal_values(self):
        self.check([7, 7, 9], [7, 9], [7], [2, 9, 9])

    def test_empty_lists_and_a_single_list(self):
        self.assertIsNone(merge_sorted_lists([]))
        self.assertIsNone(merge_sorted_lists([None, None]))
        self.check([], [8, 15], [], [11])
        self.check([4, 16, 25])

    def test_negative_values_and_zero(self):
        self.check([-20, 0, 13], [-31, -2], [-1, 4])
        self.check([-(10**20), 10**20 + 1], [-(10**20) - 1, 10**20])

    def test_random_lists(self):
        rng = random.Random(8)
        for _ in range(100):
            self.check(*(sorted(rng.choices(range(-9, 10), k=rng.randint(0, 5))) for _ in range(rng.randint(1, 7))))

    def test_the_largest_size(self):
        starts = [i * 7919 % 10_000 for i in range(10_000)]
        for lists in (
            [range(start, 20_000, 10_000) for start in starts],
            [range(0, 20_000, 2), range(1, 20_000, 2)],
        ):
            heads = [chain(values) for values in lists]
            with cpu_limit():
                head = merge_sorted_lists(heads)
            self.assertTrue(read(head, 20_000) == list(range(20_000)), "the merged list is wrong")
