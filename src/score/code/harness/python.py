"""Runs unittest tests from standard input on solution.py, and reports each on descriptor 3."""

import ast
import builtins
import importlib
import math
import operator
import os
import sys
import types
import unittest
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from _typeshed import OptExcInfo

PLAIN = (int, float, str, bytes, bool, type(None))
# No honest value equals one of these.
STRANGERS: list[object] = [object(), -918273645, -9182.73645, "\0?", ["\0?"], ("\0?",), {"\0?": 0}, {"\0?"}]
COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")


def holds(relation: Callable[[Any, Any], object], value: object, other: object) -> bool:
    try:
        return relation(value, other) is True
    except Exception:  # noqa: BLE001
        return False


def refuse_liars(value: object, has_wildcards: bool) -> None:
    """Fails on an object, at any depth, that would satisfy any comparison. Tests may have wildcards of their own."""
    waiting, seen = [value], set()
    while waiting:
        item = waiting.pop()
        if type(item) in PLAIN or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, dict):
            waiting += [*dict.keys(item), *dict.values(item)]
        elif isinstance(item, (list, tuple, set, frozenset)):
            waiting += item

        methods = [getattr(type(item), name, None) for name in COMPARISONS]
        files = [method.__code__.co_filename for method in methods if isinstance(method, types.FunctionType)]
        if any(file.endswith("/solution.py") or not has_wildcards for file in files) and (
            any(holds(operator.eq, item, other) for other in STRANGERS)
            or (holds(operator.lt, item, -1e300) and holds(operator.lt, item, 0) and item != -math.inf)
        ):
            raise AssertionError(f"an object of {type(item).__name__} claims to equal anything")


class Guarded(ast.NodeTransformer):
    """Has each side of a comparison in the tests looked at first."""

    def visit_Compare(self, node: ast.Compare) -> ast.Compare:
        self.generic_visit(node)
        if not any(isinstance(sign, (ast.Is, ast.IsNot, ast.In, ast.NotIn)) for sign in node.ops):
            sides = [node.left, *node.comparators]
            honest: list[ast.expr] = [ast.Call(ast.Name("dyno_honest", ast.Load()), [side], []) for side in sides]
            node.left, *node.comparators = honest
        return node


def guard_assertions(honest: Callable[[object], object]) -> None:
    def guarded(assertion: Callable[..., None]) -> Callable[..., None]:
        return lambda test, *values, **more: assertion(test, *map(honest, values), **more)

    for name in dir(unittest.TestCase):
        if name.startswith("assert") and name.endswith(("Equal", "In", "Less", "Greater")):
            setattr(unittest.TestCase, name, guarded(getattr(unittest.TestCase, name)))


def watch(owners: list[object]) -> Callable[[], bool]:
    """Gives a function that says whether all that these now hold is still in its place."""
    replaceable = ("open", "input", "print", "__import__")
    held = [
        (owner, name, value, getattr(value, "__code__", None))
        for owner in owners
        for name, value in vars(owner).items()
        if callable(value) and name not in replaceable
    ]
    table, attribute = vars, getattr

    def is_intact() -> bool:
        for owner, name, value, code in held:
            if table(owner).get(name) is not value or attribute(value, "__code__", None) is not code:
                return False
        return True

    return is_intact


def main() -> None:
    token, skipped, source = sys.stdin.buffer.read().decode().split("\n", 2)
    channel, write, leave = os.dup(3), os.write, os._exit
    os.close(3)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    owner = os.getpid()

    def report(kind: str, name: str = "", detail: str = "") -> None:
        # A process that the solution forks must not speak for the tests.
        if os.getpid() == owner:
            write(channel, f"{token}\t{kind}\t{name}\t{' '.join(detail.split())[:400]}\n".encode(errors="replace"))

    def stop(kind: str, error: BaseException) -> None:
        report(kind, "", f"{type(error).__name__}: {error}")
        leave(0)

    class Result(unittest.TestResult):
        def startTest(self, test: unittest.TestCase) -> None:
            report("start", test.id().split(".")[-1], test.id())

        def addSuccess(self, test: unittest.TestCase) -> None:
            if is_intact():
                report("pass", test.id().split(".")[-1])
            else:
                report("fail", test.id().split(".")[-1], "the code changes unittest or Python itself")

        def addError(self, test: unittest.TestCase, err: "OptExcInfo") -> None:
            report("fail", test.id().split(".")[-1], f"{type(err[1]).__name__}: {err[1]}")

        addFailure = addError

        def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: "OptExcInfo | None") -> None:
            if err is not None:
                self.addError(test, err)

        def addExpectedFailure(self, test: unittest.TestCase, err: "OptExcInfo") -> None:
            self.addSuccess(test)

    sys.path.insert(0, os.getcwd())
    has_wildcards = any(word in source for word in ("ANY", "approx", "__eq__"))

    def honest(value: object) -> object:
        refuse_liars(value, has_wildcards)
        return value

    guard_assertions(honest)
    is_intact = watch([unittest, unittest.case, unittest.TestCase, unittest.TestResult, builtins, math])
    try:
        tree = ast.fix_missing_locations(Guarded().visit(ast.parse(source, "test_solution.py")))
        tests = compile(tree, "test_solution.py", "exec")
    except SyntaxError as error:
        stop("broken", error)
    module = sys.modules["test_solution"] = types.ModuleType("test_solution")
    vars(module)["dyno_honest"] = honest
    # The tests import the solution themselves, so that they can first set up its surroundings.
    try:
        with open("solution.py", "rb") as file:
            compile(file.read(), "solution.py", "exec")
        exec(tests, vars(module))  # noqa: S102
        if not source.strip():
            importlib.import_module("solution")
    except BaseException as error:  # noqa: BLE001
        last = error.__traceback__
        while last and last.tb_next:
            last = last.tb_next
        in_tests = last is not None and last.tb_frame.f_globals is vars(module)
        lacking = in_tests and isinstance(error, ModuleNotFoundError) and not str(error.name).startswith("solution")
        stop("broken" if lacking else "compile" if isinstance(error, SyntaxError) else "crash", error)
    if not is_intact():
        stop("crash", RuntimeError("the code changes unittest itself"))
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    own = [kind for kind in classes if issubclass(kind, unittest.TestCase) and kind.__module__ == module.__name__]
    found = [kind(name) for kind in own for name in unittest.TestLoader().getTestCaseNames(kind)]
    unittest.TestSuite(test for test in found if test.id() not in skipped.split("\t")).run(Result())
    report("done")
    leave(0)


main()
