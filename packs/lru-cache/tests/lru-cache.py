import random
import sys
import threading
import time
import unittest

# Only the standard library may be imported, whatever else this machine has.
sys.path[:] = [folder for folder in sys.path if "-packages" not in folder]

import solution

# Seconds after which a thread counts as deadlocked.
PATIENCE = 30


class Clock:
    def __init__(self, now=1000.0):
        self.now = now

    def __call__(self):
        return self.now


def filled(capacity, keys, **options):
    """A cache in which each of the keys, put in order, holds its own upper case."""
    cache = solution.LRUCache(capacity, **options)
    for key in keys:
        cache.put(key, key.upper())
    return cache


def held(cache, keys):
    """The values of those keys that are present, joined."""
    return "".join(cache.get(key) or "" for key in keys)


def compare_with_a_list(test, seed):
    """Makes random calls on a cache and on a plain list of (key, value, deadline), least recently used first."""
    rng = random.Random(seed)
    capacity, usual, clock = rng.randint(1, 4), rng.choice([None, 3]), Clock(-4.0)
    cache = solution.LRUCache(capacity, usual, clock)
    rows = []
    for step in range(150):
        clock.now += rng.choice([0, 0, 0, 0.5, 1])
        rows = [row for row in rows if clock.now < row[2]]
        (call,) = rng.choices(["put", "get", "delete", "size", "clear"], [20, 15, 4, 4, 1])
        key = rng.choice("abcde")
        found, others = [row for row in rows if row[0] == key], [row for row in rows if row[0] != key]
        where = f"{call} at step {step} of random sequence {seed}"
        if call == "put":
            ttl = rng.choice([None, None, 0.5, 2, 8])
            cache.put(key, step, ttl)
            rows = [*others, (key, step, clock.now + (ttl or usual or float("inf")))][-capacity:]
        elif call == "get":
            test.assertEqual(cache.get(key, "gone"), found[0][1] if found else "gone", where)
            rows = others + found
        elif call == "delete":
            test.assertIs(cache.delete(key), bool(found), where)
            rows = others
        elif call == "size":
            test.assertEqual(cache.size(), len(rows), where)
        else:
            cache.clear()
            rows = []


class Basics(unittest.TestCase):
    def test_get_finds_what_was_put(self):
        cache = filled(3, "ab")
        self.assertEqual([cache.get("a"), cache.get("b"), cache.get("a")], ["A", "B", "A"])
        self.assertEqual(cache.size(), 2)
        value = ["kept as it is"]
        cache = solution.LRUCache(capacity=3)
        cache.put(key="c", value=value)
        self.assertIs(cache.get(key="c"), value)
        self.assertIs(cache.delete(key="c"), True)

    def test_a_miss_gives_the_default_and_stores_nothing(self):
        cache = filled(3, "a")
        self.assertIsNone(cache.get("b"))
        self.assertEqual(cache.get("b", 7), 7)
        self.assertEqual(cache.get("b", default=8), 8)
        self.assertEqual(cache.size(), 1)

    def test_delete_reports_presence_and_frees_room(self):
        cache = filled(2, "ab")
        self.assertIs(cache.delete("b"), True)
        self.assertIs(cache.delete("b"), False)
        self.assertEqual(cache.size(), 1)
        cache.put("c", "C")
        self.assertEqual(held(cache, "abc"), "AC")

    def test_clear_leaves_an_empty_working_cache(self):
        clock = Clock()
        cache = filled(2, "ab", ttl=10, clock=clock)
        cache.clear()
        self.assertEqual((cache.size(), held(cache, "ab")), (0, ""))
        clock.now += 5
        for key in "cda":
            cache.put(key, key.upper())
        clock.now += 6
        self.assertEqual((cache.size(), held(cache, "abcd")), (2, "AD"))


class Eviction(unittest.TestCase):
    def test_the_least_recently_used_goes_first(self):
        cache = filled(3, "abcde", clock=Clock())
        self.assertEqual((cache.size(), held(cache, "abcde")), (3, "CDE"))
        cache = filled(2, "ab", clock=Clock())
        self.assertEqual((cache.size(), cache.get("x"), cache.delete("x")), (2, None, False))
        cache.put("c", "C")
        self.assertEqual(held(cache, "abc"), "BC")

    def test_get_counts_as_a_use(self):
        cache = filled(3, "abc", clock=Clock())
        for key in "bbba":
            cache.get(key)
        cache.put("d", "D")
        self.assertIsNone(cache.get("c"))
        cache.put("e", "E")
        self.assertEqual(held(cache, "abcde"), "ADE")

    def test_replacing_counts_as_a_use(self):
        cache = filled(3, "abc", clock=Clock())
        cache.put("a", "Z")
        cache.put("d", "D")
        self.assertEqual(held(cache, "abcd"), "ZCD")

    def test_replacing_in_a_full_cache_evicts_nothing(self):
        cache = filled(3, "abc")
        cache.put("b", "Z")
        self.assertEqual((cache.size(), held(cache, "abc")), (3, "AZC"))


class Expiry(unittest.TestCase):
    def test_an_entry_expires_exactly_at_its_deadline(self):
        clock = Clock(0.0)
        cache = filled(2, "a", ttl=2.5, clock=clock)
        clock.now = 2.25
        self.assertEqual(cache.get("a"), "A")
        cache = filled(2, "a", ttl=2.5, clock=clock)
        clock.now = 4.75
        self.assertEqual(cache.get("a", "gone"), "gone")
        # The second deadline is 0, which is a time like any other.
        for start in (0.0, -2.5):
            clock = Clock(start)
            read, counted, deleted = (filled(2, "a", ttl=2.5, clock=clock) for _ in range(3))
            clock.now += 2.5
            self.assertEqual((read.get("a"), counted.size(), deleted.delete("a")), (None, 0, False))

    def test_a_put_may_set_its_own_lifetime(self):
        clock = Clock()
        cache = filled(3, "a", ttl=10, clock=clock)
        cache.put("b", "B", ttl=2)
        cache.put("c", "C", ttl=50)
        clock.now += 3
        self.assertEqual(held(cache, "abc"), "AC")
        clock.now += 20
        self.assertEqual(held(cache, "abc"), "C")
        cache.put("c", "Z")
        clock.now += 10
        self.assertEqual(held(cache, "abc"), "")
        # With no clock given, time is real. A busy machine can only make the wait longer.
        threads = set(threading.enumerate())
        cache = filled(2, "a", ttl=3600)
        cache.put("b", "B", ttl=0.001)
        time.sleep(0.05)
        self.assertEqual(held(cache, "ab"), "A")
        self.assertFalse(set(threading.enumerate()) - threads, "the cache started a thread or a timer")

    def test_an_entry_with_no_lifetime_stays(self):
        clock = Clock()
        cache = filled(3, "a", clock=clock)
        cache.put("b", "B", ttl=5)
        cache.put("c", "C", ttl=5)
        cache.put("c", "Z")
        clock.now += 10**9
        self.assertEqual(held(cache, "abc"), "AZ")

    def test_put_renews_a_lifetime_and_get_does_not(self):
        clock = Clock()
        cache = filled(2, "ab", ttl=10, clock=clock)
        clock.now += 6
        cache.get("a")
        cache.put("b", "Z")
        clock.now += 6
        self.assertEqual(held(cache, "ab"), "Z")
        clock.now += 6
        self.assertEqual(held(cache, "ab"), "")

    def test_size_and_delete_do_not_see_the_expired(self):
        clock = Clock()
        counted, deleted = filled(3, "a", clock=clock), filled(3, "a", clock=clock)
        counted.put("b", "B", ttl=1)
        deleted.put("b", "B", ttl=1)
        clock.now += 2
        self.assertEqual(counted.size(), 1)
        self.assertIs(deleted.delete("b"), False)

    def test_the_expired_make_room_before_the_living(self):
        clock = Clock()
        cache = filled(3, "a", ttl=100, clock=clock)
        cache.put("b", "B", ttl=1)
        cache.put("c", "C")
        clock.now += 2
        cache.put("d", "D")
        self.assertEqual(held(cache, "abcd"), "ACD")
        for seed in range(40):
            compare_with_a_list(self, seed)


class Edges(unittest.TestCase):
    def test_none_and_other_false_keys_and_values(self):
        pairs = [(None, 1), (0, None), ("", 0), ((), []), ("0", False)]
        cache = solution.LRUCache(5, ttl=10, clock=Clock())
        for key, value in pairs:
            cache.put(key, value)
        self.assertEqual([(key, cache.get(key, "gone")) for key, _ in pairs], pairs)
        cache.put("extra", 2)
        self.assertEqual(cache.get(None, "gone"), "gone")
        self.assertIs(cache.delete(0), True)
        # -1 and -2 have one hash, and 2 and 2.0 are one key.
        cache = solution.LRUCache(3)
        for key, value in ((-1, None), (-2, "B"), (2, "C"), (2.0, "Z")):
            cache.put(key, value)
        self.assertEqual([cache.get(key, "gone") for key in (-2, 2, -1)], ["B", "Z", None])
        cache.put(None, "D")
        self.assertEqual([cache.get(key, "gone") for key in (-2, 2, -1)], ["gone", "Z", None])
        cache.put("e", "E")
        self.assertEqual((cache.size(), cache.get(None, "gone")), (3, "gone"))

    def test_caches_of_one_entry_share_nothing(self):
        first, second = filled(1, "ab"), filled(1, "c")
        self.assertEqual((held(first, "abc"), held(second, "abc")), ("B", "C"))
        first.clear()
        self.assertEqual((first.size(), second.size()), (0, 1))
        clock = Clock()
        brief, lasting = filled(1, "a", ttl=1, clock=clock), filled(2, "ab", ttl=9, clock=Clock())
        brief.put("b", "B")
        self.assertEqual(held(brief, "ab"), "B")
        clock.now += 1
        self.assertEqual((held(brief, "ab"), held(lasting, "ab")), ("", "AB"))

    def test_bad_arguments_raise_and_change_nothing(self):
        cache = filled(2, "ab")
        for bad in (0, -1):
            self.assertRaises(ValueError, solution.LRUCache, bad)
        for bad in (0, 0.0, -0.5, -1):
            self.assertRaises(ValueError, solution.LRUCache, 2, ttl=bad)
            self.assertRaises(ValueError, cache.put, "a", "Z", ttl=bad)
            self.assertRaises(ValueError, cache.put, "c", "C", ttl=bad)
        self.assertEqual(held(cache, "abc"), "AB")
        self.assertRaises(ValueError, cache.put, "a", "Z", ttl=0)
        cache.put("c", "C")
        self.assertEqual(held(cache, "abc"), "BC")


CALLS = {
    "get": lambda cache: cache.get("a"),
    "get of an expired key": lambda cache: cache.get("x"),
    "put of a new key": lambda cache: cache.put("d", "D"),
    "put of a held key": lambda cache: cache.put("a", "Z"),
    "delete": lambda cache: cache.delete("a"),
    "clear": lambda cache: cache.clear(),
    "size": lambda cache: cache.size(),
}


def arena(names):
    """A full cache. Its last entry is x, and has expired, if one of the named calls asks for that."""
    clock = Clock()
    cache = filled(3, "ab", ttl=100, clock=clock)
    if "get of an expired key" in names:
        cache.put("x", "X", ttl=1)
    else:
        cache.put("c", "C")
    clock.now += 2
    return cache


def attempt(name, cache):
    try:
        result = CALLS[name](cache)
    except Exception as error:  # noqa: BLE001
        return f"raised {error!r}"
    # The prompt does not say what put and clear return.
    return None if name.startswith(("put", "clear")) else result


def aftermath(cache):
    """The size, and what is left after one more put, which shows the order of use."""
    size = cache.size()
    cache.put("e", "E")
    return size, held(cache, "abcdex")


def serial_outcomes(first, second):
    cache = arena((first, second))
    forward = (attempt(first, cache), attempt(second, cache), aftermath(cache))
    cache = arena((first, second))
    early = attempt(second, cache)
    return [forward, (attempt(first, cache), early, aftermath(cache))]


def interrupted_outcome(first, second, step):
    """Stops the first call before its step-th line, while another thread makes the second call.

    Returns None if the first call has fewer lines than that.
    """
    cache = arena((first, second))
    results = []
    rival = threading.Thread(target=lambda: results.append(attempt(second, cache)), daemon=True)
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        if frame.f_globals is not vars(solution):
            return None
        if event == "line":
            lines += 1
            if lines == step:
                # With a long switch interval, this returns when the rival has ended or is waiting for a lock.
                rival.start()
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        result = attempt(first, cache)
    finally:
        sys.settrace(previous)
    if lines < step:
        return None
    rival.join(PATIENCE)
    if not results:
        raise AssertionError(f"{second} never returned after it interrupted {first}")
    return result, results[0], aftermath(cache)


class Threads(unittest.TestCase):
    def setUp(self):
        # Threads then change places only where one of them blocks, so a race is found on every run.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1.0)

    def assert_atomic(self, *names):
        self.assertEqual(held(arena(()), "abc"), "ABC")
        for first in names:
            for second in CALLS:
                allowed = serial_outcomes(first, second)
                for step in range(1, 61):
                    outcome = interrupted_outcome(first, second, step)
                    if outcome is None:
                        break
                    self.assertIn(outcome, allowed, f"{first}, interrupted at step {step} by {second}")

    def test_threads_share_one_cache(self):
        cache = solution.LRUCache(80)
        barrier = threading.Barrier(8)
        seen = {}

        def work(me):
            try:
                for item in range(10):
                    cache.put((me, item), me * 10 + item)
            finally:
                barrier.wait(PATIENCE)
            seen[me] = [cache.get(((me + 1) % 8, item)) for item in range(10)]

        threads = [threading.Thread(target=work, args=(me,), daemon=True) for me in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(PATIENCE)
        self.assertEqual(seen, {me: [(me + 1) % 8 * 10 + item for item in range(10)] for me in range(8)})
        self.assertEqual(cache.size(), 80)

    def test_get_is_atomic(self):
        self.assert_atomic("get", "get of an expired key")

    def test_put_is_atomic(self):
        self.assert_atomic("put of a new key", "put of a held key")

    def test_delete_clear_and_size_are_atomic(self):
        self.assert_atomic("delete", "clear", "size")
