#!/usr/bin/env python3
"""Writes the ptc-lisp pack's seeded data, and fails if a checks file disagrees with the answer computed here.

With --check it writes nothing, and fails if a data file differs too.
"""

import argparse
import json
import random
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from ptc_lisp_answers import Data, Row, answers

PACK = Path(__file__).resolve().parents[2] / "packs" / "ptc-lisp"
# The first seed that leaves no tie and no answer that a round guess gives.
SEED = 22

T = TypeVar("T")


class Dice:
    """Draws from `random()` alone, the one method whose sequence Python promises to keep."""

    def __init__(self, seed: int) -> None:
        self.source = random.Random(seed)

    def whole(self, low: int, high: int) -> int:
        return low + int(self.source.random() * (high - low + 1))

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.whole(0, len(choices) - 1)]

    def money(self, dollars: int) -> float:
        return self.whole(101, 100 * (dollars + 1)) / 100

    def date(self, *years: int) -> str:
        return f"{self.pick(years)}-{self.whole(1, 12):02}-{self.whole(1, 28):02}"


def product(dice: Dice, number: int) -> Row:
    return {
        "id": number,
        "name": f"Product {number}",
        "category": dice.pick(["electronics", "clothing", "food", "books", "sports", "home", "toys"]),
        "price": dice.money(1000),
        "stock": dice.whole(1, 500),
        "rating": dice.whole(10, 50) / 10,
        "status": dice.pick(["active", "discontinued", "out_of_stock"]),
        "created_at": dice.date(2023, 2024),
    }


def order(dice: Dice, number: int) -> Row:
    return {
        "id": number,
        "customer_id": dice.whole(1, 200),
        "product_id": dice.whole(1, 500),
        "quantity": dice.whole(1, 10),
        "total": dice.money(5000),
        "status": dice.pick(["pending", "shipped", "delivered", "cancelled", "refunded"]),
        "payment_method": dice.pick(["credit_card", "paypal", "bank_transfer", "crypto"]),
        "created_at": dice.date(2024),
    }


def employee(dice: Dice, number: int) -> Row:
    salary = dice.whole(50_001, 200_000)
    return {
        "id": number,
        "name": f"Employee {number}",
        "department": dice.pick(["engineering", "sales", "marketing", "support", "hr", "finance"]),
        "level": dice.pick(["junior", "mid", "senior", "lead", "manager", "director"]),
        "salary": salary,
        "bonus": dice.whole(0, salary // 5),
        "years_employed": dice.whole(1, 15),
        "remote": dice.pick([True, False]),
    }


def expense(dice: Dice, number: int) -> Row:
    return {
        "id": number,
        "employee_id": dice.whole(1, 200),
        "category": dice.pick(["travel", "equipment", "software", "meals", "office", "training"]),
        "amount": dice.money(2000),
        "description": f"Claim {number}",
        "status": dice.pick(["pending", "approved", "rejected", "reimbursed"]),
        "date": dice.date(2024),
    }


def generate(seed: int) -> Data:
    dice = Dice(seed)
    tables = [
        ("products", product, 500),
        ("orders", order, 1000),
        ("employees", employee, 200),
        ("expenses", expense, 800),
    ]
    return {name: [row(dice, number) for number in range(1, count + 1)] for name, row, count in tables}


def as_text(rows: list[Row]) -> str:
    return "[\n" + ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows) + "\n]\n"


def declared(case: str) -> object:
    equals = tomllib.loads((PACK / "checks" / f"{case}.toml").read_text())["check"][0]["equals"]
    return json.loads(equals) if isinstance(equals, str) and equals.startswith(("{", "[")) else equals


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare the data files and write nothing")
    check_only = parser.parse_args().check
    data = generate(SEED)
    faults = []
    for name, rows in data.items():
        path = PACK / "data" / f"{name}.json"
        if not check_only:
            path.write_text(as_text(rows))
        elif path.read_text() != as_text(rows):
            faults.append(f"data/{name}.json is not what the seed gives; run this script without --check")
    truths = answers(data, json.loads((PACK / "data" / "documents.json").read_text()))
    for case in sorted(truths.keys() ^ {path.stem for path in (PACK / "checks").glob("*.toml")}):
        faults.append(f"{case} needs both a checks file and a computed answer")
        truths.pop(case, None)
    for case, truth in truths.items():
        if declared(case) != truth:
            faults.append(f"checks/{case}.toml: equals must be {json.dumps(truth)}")
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
