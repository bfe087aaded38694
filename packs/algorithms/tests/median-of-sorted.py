import random
import statistics
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

from solution import median_of_sorted


class MedianOfSorted(unittest.TestCase):
    def test_an_odd_number_of_values(self):
        self.assertEqual(median_of_sorted([4, 19, 33], [7, 25]), 19)
        self.assertEqual(median_of_sorted([50], [2, 6, 9, 14]), 9)
        self.assertIsInstance(median_of_sorted([1, 2], [3]), (int, float))
        self.assertEqual(median_of_sorted([10**12], [10**13, 10**14]), 10**13)
        self.assertEqual(median_of_sorted([-(10**14), -(10**13)], [-(10**12)]), -(10**13))

    def test_an_even_number_of_values(self):
        self.assertEqual(median_of_sorted([5, 12], [9, 40]), 10.5)
        self.assertEqual(median_of_sorted([30, 31, 32, 33, 90], [6]), 31.5)
        self.assertEqual(median_of_sorted([-9, -4], [-7, 15]), -5.5)
        self.assertIsInstance(median_of_sorted([1], [2]), float)
        self.assertEqual(median_of_sorted([10**12], [10**12 + 1]), 10**12 + 0.5)
        self.assertEqual(median_of_sorted([-(10**12) - 1], [-(10**12)]), -(10**12) - 0.5)

    def test_one_list_is_empty(self):
        self.assertEqual(median_of_sorted([], [17]), 17)
        self.assertEqual(median_of_sorted([6, 11, 14, 80], []), 12.5)
        self.assertEqual(median_of_sorted([], [-8, -3]), -5.5)

    def test_repeats_count(self):
        self.assertEqual(median_of_sorted([5, 5, 5], [5, 21, 22]), 5)
        self.assertEqual(median_of_sorted([1, 8, 8], [8, 8]), 8)

    def test_random_lists(self):
        rng = random.Random(10)
        for _ in range(300):
            lists = [sorted(rng.choices(range(-20, 21), k=rng.randint(least, 9))) for least in (0, 1)]
            rng.shuffle(lists)
            first, second = lists
            self.assertEqual(median_of_sorted(list(first), list(second)), statistics.median(first + second), lists)
