import contextlib
import itertools
import random
import signal
import sys
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

from solution import group_anagrams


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


def tidy(groups):
    return sorted(sorted(group) for group in groups)


def grouped(words):
    groups = group_anagrams(list(words))
    if not isinstance(groups, list) or not all(isinstance(group, list) for group in groups):
        raise AssertionError(f"the result is not a list of lists: {groups!r}")
    return tidy(groups)


class GroupAnagrams(unittest.TestCase):
    def test_groups_and_single_words(self):
        self.assertEqual(
            grouped(["spare", "night", "pears", "owl", "thing", "reaps"]),
            [["night", "thing"], ["owl"], ["pears", "reaps", "spare"]],
        )

    def test_letter_counts_matter(self):
        self.assertEqual(grouped(["loop", "polo", "lop", "poll"]), [["loop", "polo"], ["lop"], ["poll"]])
        self.assertEqual(grouped(["ad", "bc"]), [["ad"], ["bc"]])
        self.assertEqual(grouped(["a" + "b" * 11, "a" * 11 + "b"]), [["a" * 11 + "b"], ["a" + "b" * 11]])
        mixtures = ["a" * first + "b" * second for first in range(31) for second in range(31 - first)]
        self.assertTrue(grouped(mixtures) == tidy([word] for word in mixtures), "different mixtures of a and b are joined")
        self.assertEqual(grouped(["z" * 29 + "y", "y" + "z" * 29]), [["y" + "z" * 29, "z" * 29 + "y"]])

    def test_repeated_words_are_kept(self):
        self.assertEqual(
            grouped(["dusty", "study", "dusty", "elm", "elm"]), [["dusty", "dusty", "study"], ["elm", "elm"]]
        )

    def test_no_words_and_empty_words(self):
        self.assertEqual(grouped([]), [])
        self.assertEqual(grouped(["", "z", ""]), [["", ""], ["z"]])

    def test_random_words(self):
        rng = random.Random(6)
        for _ in range(60):
            words = ["".join(rng.choices("abcz", k=rng.randint(1, 4))) for _ in range(15)]
            expected = [list(group) for _, group in itertools.groupby(sorted(words, key=sorted), key=sorted)]
            self.assertEqual(grouped(words), tidy(expected), words)

    def test_the_largest_size(self):
        choices = itertools.islice(itertools.combinations("abcdefghijklmnopqrstuvwxyz", 5), 20_000)
        words = ["".join(letters) * (1 + index % 6) for index, letters in enumerate(choices)]
        mirrored = [word[::-1] for word in words]
        with cpu_limit():
            groups = group_anagrams(words + mirrored)
        self.assertTrue(tidy(groups) == tidy(zip(words, mirrored, strict=True)), "the groups are wrong")
