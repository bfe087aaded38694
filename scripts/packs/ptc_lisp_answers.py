"""The true answers of the ptc-lisp pack, computed without the interpreter. Each must be the only right one.

Where chance alone could let a mistake reach the same answer, `unlike` requires that it does not.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import fsum
from operator import itemgetter
from statistics import fmean, median
from typing import Any, TypeVar

Row = dict[str, Any]
Data = dict[str, list[Row]]
T = TypeVar("T")

BUDGET = 50_000


class Ambiguous(Exception):
    """The data gives a question no answer or several, or lets a guess or a mistake pass. Another seed is needed."""


def require(holds: bool, what: str) -> None:
    if not holds:
        raise Ambiguous(what)


def unlike(truth: T, *mistakes: object) -> T:
    require(truth not in mistakes, f"a mistake gives {truth} too")
    return truth


def only(items: Iterable[T]) -> T:
    found = list(items)
    require(len(found) == 1, f"one match is needed among {found}")
    return found[0]


def top(scores: Mapping[T, float], count: int = 1) -> list[T]:
    ranked = sorted(scores, key=lambda key: -scores[key])
    require(all(scores[a] > scores[b] for a, b in pairwise(ranked[: count + 1])), f"a tie among {ranked[: count + 1]}")
    return ranked[:count]


def leaders(scores: Mapping[T, float]) -> list[T]:
    best = max(scores.values())
    return [key for key, score in scores.items() if score == best]


def cents(value: float) -> float:
    require(abs(value * 100 % 1 - 0.5) > 1e-4, f"{value} can be rounded either way")
    return round(value, 2)


def having(rows: list[Row], field: str, *values: object) -> list[Row]:
    return [row for row in rows if row[field] in values]


def total(rows: list[Row], field: str) -> float:
    return cents(fsum(row[field] for row in rows))


def mean(rows: list[Row], field: str) -> float:
    return cents(fmean(row[field] for row in rows))


def grouped(rows: list[Row], field: str) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[field]].append(row)
    return dict(sorted(groups.items()))


def joined(rows: list[Row], key: str, others: list[Row], *fields: str) -> list[Row]:
    by_id = {other["id"]: other for other in others}
    return [row | {field: by_id[row[key]][field] for field in fields} for row in rows]


def search(documents: list[Row], word: str) -> list[Row]:
    return [d for d in documents if word in " ".join([d["title"], *d["topics"], d["content"], d["department"]]).lower()]


def mean_rating(products: list[Row]) -> float:
    ratings = [product["rating"] for product in products]
    active = mean(having(products, "status", "active"), "rating")
    truth = cents(fmean(ratings))
    mistakes = (active, median(ratings), fmean(set(ratings)), fsum(ratings) / (len(ratings) - 1), round(truth, 1))
    return unlike(truth, *(round(mistake, 2) for mistake in mistakes))


def by_price(products: list[Row], sign: int, count: int) -> list[str]:
    def best(rows: list[Row]) -> list[str]:
        return top({row["name"]: sign * row["price"] for row in rows}, count)

    return unlike(best(products), best([row for row in products if row["status"] != "discontinued"]))


def most_rejected(expenses: list[Row], field: str) -> tuple[object, int]:
    rejected = grouped(having(expenses, "status", "rejected"), field)
    by_amount = leaders({key: total(rows, "amount") for key, rows in rejected.items()})
    whatever_status = leaders(Counter(expense[field] for expense in expenses)) if field == "employee_id" else []
    worst = unlike(top({key: len(rows) for key, rows in rejected.items()})[0], *by_amount, *whatever_status)
    return worst, len(rejected[worst])


def expense_ranking(expenses: list[Row]) -> Row:
    groups = grouped(expenses, "category")
    ranked = top({name: total(rows, "amount") for name, rows in groups.items()}, len(groups))
    breakdown = [
        {"category": c, "total": total(groups[c], "amount"), "count": len(groups[c]), "mean": mean(groups[c], "amount")}
        for c in ranked
    ]
    unlike(ranked[0], *(max(breakdown, key=itemgetter(field))["category"] for field in ("count", "mean")))
    return {"highest": ranked[0], "breakdown": breakdown}


def fastest_growth(orders: list[Row]) -> Row:
    counts = Counter(order["created_at"][:7] for order in orders)
    growth = {(before, month): counts[month] / counts[before] - 1 for before, month in pairwise(sorted(counts))}
    before, month = top(growth)[0]
    order_counts = {"previous": counts[before], "current": counts[month]}
    return {"month": month, "growth_rate": cents(growth[before, month]), "order_counts": order_counts}


def stock_order(products: list[Row]) -> list[Row]:
    return sorted(products, key=lambda product: (-product["stock"], product["id"]))


def restocked(ranked: list[Row], budget: float = BUDGET) -> list[Row]:
    chosen = []
    for product in ranked:
        if product["price"] <= budget:
            chosen.append(product)
            budget -= product["price"]
    return chosen


def restock(products: list[Row]) -> Row:
    def ids(rows: list[Row]) -> list[int]:
        return sorted(row["id"] for row in rows)

    ranked = stock_order(products)
    chosen = restocked(ranked)
    by_stock = sorted(products, key=itemgetter("stock"))
    other_ties = (
        by_stock[::-1],
        sorted(products, key=lambda product: -product["stock"]),
        sorted(products, key=itemgetter("stock", "id"), reverse=True),
    )
    mistakes = (ranked[: len(chosen)], restocked(ranked, BUDGET - 0.01), *map(restocked, other_ties))
    return {
        "product_ids": unlike(ids(chosen), *map(ids, mistakes)),
        "total_cost": total(chosen, "price"),
        "expected_revenue": cents(fsum(product["price"] * product["stock"] for product in chosen)),
    }


def spending_tiers(orders: list[Row]) -> Row:
    spent = [total(rows, "total") for rows in grouped(orders, "customer_id").values()]
    require({1000, 5000} <= set(spent), "no customer on a tier's edge")
    tiers = Counter("bronze" if amount < 1000 else "silver" if amount < 5000 else "gold" for amount in spent)
    require(len(tiers) == 3, "an empty tier")
    return {name: tiers[name] for name in ("bronze", "silver", "gold")}


def quarters(orders: list[Row]) -> Row:
    first, second = (
        total([order for order in orders if start <= order["created_at"] < end], "total")
        for start, end in pairwise(("2024-01", "2024-04", "2024-07"))
    )
    require(abs(second / first - 1) > 0.03, "a change so small that a guess of 0 nearly passes")
    return {"q1_total": first, "q2_total": second, "change_pct": cents(second / first - 1)}


def top_categories(data: Data) -> list[Row]:
    delivered = joined(having(data["orders"], "status", "delivered"), "product_id", data["products"], "category")
    groups = grouped(delivered, "category")
    result = []
    for name in top({name: total(rows, "total") for name, rows in groups.items()}, 3):
        months = {order["created_at"][:7] for order in groups[name]}
        staff = {e["employee_id"] for e in having(data["expenses"], "status", "approved") if e["date"][:7] in months}
        result.append({"category": name, "revenue": total(groups[name], "total"), "employees": len(staff)})
    require(len({row["employees"] for row in result}) > 1, "months that make no difference")
    unlike([row["category"] for row in result], sorted(groups, key=lambda name: -len(groups[name]))[:3])
    return result


def senior_remote(employees: list[Row]) -> list[Row]:
    return having(having(employees, "remote", True), "level", "senior", "lead", "manager", "director")


def well_paid(employees: list[Row]) -> Row:
    staff = senior_remote(employees)
    details = {
        name: {"headcount": len(rows), "avg_salary": mean(rows, "salary")}
        for name, rows in grouped(staff, "department").items()
        if mean(rows, "salary") > 120_000
    }
    require(2 <= len(details) <= 4, "a threshold that parts too few departments")
    by_all_staff = [name for name, rows in grouped(employees, "department").items() if mean(rows, "salary") > 120_000]
    return {"qualifying_departments": unlike(list(details), by_all_staff), "department_details": details}


def answers(data: Data, documents: list[Row]) -> dict[str, object]:
    products, orders, employees = data["products"], data["orders"], data["employees"]
    expenses = joined(data["expenses"], "employee_id", employees, "department", "remote")
    worst, rejections = most_rejected(expenses, "department")
    remote, office = (mean(having(expenses, "remote", flag), "amount") for flag in (True, False))
    security, compliance = ({d["department"] for d in search(documents, word)} for word in ("security", "compliance"))
    truths: dict[str, object] = {
        "01-count-products": len(products),
        "02-delivered-orders": len(having(orders, "status", "delivered")),
        "03-order-revenue": total(orders, "total"),
        "04-mean-rating": mean_rating(products),
        "05-remote-employees": len(having(employees, "remote", True)),
        "06-dear-products": sum(product["price"] > 500 for product in products),
        "07-large-card-orders": sum(o["total"] > 1000 for o in having(orders, "payment_method", "credit_card")),
        "08-cheapest-product": by_price(products, -1, 1)[0],
        "09-dearest-three": by_price(products, 1, 3),
        "10-lost-orders": len(having(orders, "status", "cancelled", "refunded")),
        "11-senior-salary": mean(having(employees, "level", "senior"), "salary"),
        "12-distinct-products": len({order["product_id"] for order in orders}),
        "13-engineering-expenses": total(having(expenses, "department", "engineering"), "amount"),
        "14-expense-ranking": expense_ranking(expenses),
        "15-most-rejected-employee": most_rejected(expenses, "employee_id")[0],
        "16-security-contents": [document["content"] for document in search(documents, "security")],
        "17-remote-reimbursement": only(search(search(documents, "remote"), "reimburs"))["title"],
        "18-fastest-growth": fastest_growth(orders),
        "19-restock-budget": restock(products),
        "20-certification-policy": only(
            d for d in documents if "certification" in d["content"] and "repays" in d["content"]
        )["id"],
        "21-shared-department": only(security & compliance),
        "22-sabbatical-title": only(search(search(documents, "leave"), "sabbatical"))["title"],
        "23-ergonomics-document": only(d for d in documents[:2] if "ergonomics" in d["content"])["id"],
        "24-most-rejected-department": {"department": worst, "count": rejections},
        "25-spending-tiers": spending_tiers(orders),
        "26-quarter-change": quarters(orders),
        "27-remote-expenses": {"remote_avg": remote, "office_avg": office, "remote_higher": remote > office},
        "28-department-summary": {
            name: {
                "headcount": len(staff),
                "avg_salary": mean(staff, "salary"),
                "approved_expenses": total(
                    having(having(expenses, "department", name), "status", "approved"), "amount"
                ),
            }
            for name, staff in grouped(employees, "department").items()
        },
        "29-top-categories": top_categories(data),
        "30-well-paid-departments": well_paid(employees),
    }
    require(len({json.dumps(truth) for truth in truths.values()}) == len(truths), "one constant passes two tests")
    guesses = (3.0, 42, 100, 200, 250, 400)
    require(not any(truth in guesses for truth in truths.values()), "an answer that a round guess gives")
    return truths
