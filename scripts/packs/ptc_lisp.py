#!/usr/bin/env python3
"""Writes the ptc-lisp pack's seeded data, and fails if a checks file disagrees with the answer computed here.

With --check it writes nothing, and fails if a data file differs too.
"""

import argparse
import calendar
import json
import random
import sys
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from ptc_lisp_answers import BUDGET, Data, Row, answers, grouped, having, restocked, senior_remote, stock_order

PACK = Path(__file__).resolve().parents[2] / "packs" / "ptc-lisp"
# The first seed that meets every requirement in ptc_lisp_answers.py.
SEED = 104

# Orders in each month from November 2023. The best rate of growth crosses a new year, and it is neither the
# largest rise in number nor the largest change in size.
MONTHLY_ORDERS = (55, 70, 52, 58, 66, 72, 100, 84, 95, 33, 44, 57, 49, 37, 58, 70)
MONTHS = [(2023 + (10 + n) // 12, 1 + (10 + n) % 12) for n in range(len(MONTHLY_ORDERS))]
ORDER_STATUSES = {"pending": 214, "shipped": 183, "delivered": 196, "cancelled": 221, "refunded": 186}
# The number of claims and the largest one, so that ranking by total, by count and by mean all differ.
CLAIMS = {
    "meals": (230, 300),
    "office": (160, 700),
    "travel": (140, 2400),
    "software": (120, 1500),
    "training": (95, 1300),
    "equipment": (55, 4000),
}
# The order totals of customers on and beside the tiers' edges. Quarters add up exactly as floats, in any order.
EDGE_CUSTOMERS = ((400.25, 599.75), (999.75,), (1250.5, 3749.5), (5000.0,), (2000.0, 2999.75))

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

    def date(self, year: int, month: int) -> str:
        return f"{year}-{month:02}-{self.whole(1, calendar.monthrange(year, month)[1]):02}"

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return sorted(items, key=lambda _: self.source.random())

    def dealt(self, counts: Mapping[T, int]) -> list[T]:
        return self.shuffled([item for item, count in counts.items() for _ in range(count)])


def product(dice: Dice, number: int) -> Row:
    return {
        "id": number,
        "name": f"Product {number}",
        "category": dice.pick(["electronics", "clothing", "food", "books", "sports", "home", "toys"]),
        # In quarters, so that a sum can meet the budget exactly.
        "price": dice.whole(5, 4000) / 4,
        # Few levels, so that ties decide what is restocked.
        "stock": 20 * dice.whole(1, 25),
        "rating": max(dice.whole(10, 50), dice.whole(10, 50)) / 10,
        "status": dice.pick(["active", "discontinued", "out_of_stock"]),
        "created_at": dice.date(dice.pick([2022, 2023]), dice.whole(1, 10)),
    }


def products(dice: Dice) -> list[Row]:
    # The ids have gaps, so that the highest is not the count.
    rows = [product(dice, number) for number in dice.shuffled(range(1, 561))[:500]]
    for row, price in zip(rows, (500.0, 500.0, 500.0, 500.25, 499.75), strict=False):
        row["price"] = price
    chosen = restocked(stock_order(rows))
    chosen[-1]["price"] += BUDGET - sum(row["price"] for row in chosen)
    return rows


def order_dates(dice: Dice) -> list[str]:
    dates = []
    for (year, month), count in zip(MONTHS, MONTHLY_ORDERS, strict=True):
        dates += [f"{year}-{month:02}-{day:02}" for day in (1, calendar.monthrange(year, month)[1])]
        dates += [dice.date(year, month) for _ in range(count - 2)]
    return dice.shuffled(dates)


def orders(dice: Dice, catalogue: list[Row]) -> list[Row]:
    rows: list[Row] = [
        {
            "id": number,
            "customer_id": dice.whole(1, 260),
            "product_id": dice.pick(catalogue)["id"],
            "quantity": dice.whole(1, 10),
            "total": dice.money(5000),
            "status": status,
            "payment_method": dice.pick(["credit_card", "paypal", "bank_transfer", "crypto"]),
            "created_at": date,
        }
        for number, (status, date) in enumerate(zip(dice.dealt(ORDER_STATUSES), order_dates(dice), strict=True), 1)
    ]
    spare = iter(dice.shuffled(rows))
    for amount in (1000.0, 1000.0, 1000.0, 1000.01, 999.99):
        next(spare).update(total=amount, payment_method="credit_card")
    for customer, amounts in enumerate(EDGE_CUSTOMERS, 261):
        for amount in amounts:
            next(spare).update(total=amount, customer_id=customer)
    return rows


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


def employees(dice: Dice) -> list[Row]:
    rows = [employee(dice, number) for number in range(1, 201)]
    # One department's mean lies exactly on the threshold of case 30.
    groups = grouped(senior_remote(rows), "department").values()
    staff = min(groups, key=lambda group: abs(fmean(row["salary"] for row in group) - 120_000))
    each, rest = divmod(120_000 * len(staff) - sum(row["salary"] for row in staff), len(staff))
    for index, row in enumerate(staff):
        row["salary"] += each + (index < rest)
    return rows


def expenses(dice: Dice) -> list[Row]:
    rows: list[Row] = [
        {
            "id": number,
            "employee_id": dice.whole(1, 200),
            "category": category,
            "amount": dice.money(CLAIMS[category][1]),
            "description": f"Claim {number}",
            "status": dice.pick(["pending", "approved", "rejected", "reimbursed"]),
            "date": dice.date(*dice.pick(MONTHS)),
        }
        for number, category in enumerate(dice.dealt({name: count for name, (count, _) in CLAIMS.items()}), 1)
    ]
    # One employee has many small claims rejected, and so leads by count but not by amount.
    claimant = dice.whole(1, 200)
    for row in having(having(rows, "status", "rejected"), "category", "meals")[:5]:
        row["employee_id"] = claimant
    return rows


def generate(seed: int) -> Data:
    dice = Dice(seed)
    catalogue = products(dice)
    data = {
        "products": catalogue,
        "orders": orders(dice, catalogue),
        "employees": employees(dice),
        "expenses": expenses(dice),
    }
    return {name: dice.shuffled(rows) for name, rows in data.items()}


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
