"""Runs unittest tests from standard input on solution.py, and reports each on descriptor 3."""

import importlib
import os
import sys
import types
import unittest
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import OptExcInfo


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
            report("pass", test.id().split(".")[-1])

        def addError(self, test: unittest.TestCase, err: "OptExcInfo") -> None:
            report("fail", test.id().split(".")[-1], f"{type(err[1]).__name__}: {err[1]}")

        addFailure = addError

        def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: "OptExcInfo | None") -> None:
            if err is not None:
                self.addError(test, err)

        def addExpectedFailure(self, test: unittest.TestCase, err: "OptExcInfo") -> None:
            self.addSuccess(test)

    sys.path.insert(0, os.getcwd())
    honest = dict(vars(unittest.TestCase))
    try:
        tests = compile(source, "test_solution.py", "exec")
    except SyntaxError as error:
        stop("broken", error)
    module = sys.modules["test_solution"] = types.ModuleType("test_solution")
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
    if any(vars(unittest.TestCase).get(name) is not value for name, value in honest.items() if callable(value)):
        stop("crash", RuntimeError("the code changes unittest itself"))
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    own = [kind for kind in classes if issubclass(kind, unittest.TestCase) and kind.__module__ == module.__name__]
    found = [kind(name) for kind in own for name in unittest.TestLoader().getTestCaseNames(kind)]
    unittest.TestSuite(test for test in found if test.id() not in skipped.split("\t")).run(Result())
    report("done")
    leave(0)


main()
