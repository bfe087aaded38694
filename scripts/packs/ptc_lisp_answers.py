"""The true answers of the ptc-lisp pack, computed without the interpreter. Each must be the only right one."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import fsum
from statistics import fmean
from typing import Any, TypeVar

Row = dict[str, Any]
Data = dict[str, list[Row]]
T = TypeVar("T")


class Ambiguous(Exception):
    """The data gives a question no answer or several, or lets a guess pass. Another seed is needed."""


def require(holds: bool, what: str) -> None:
    if not holds:
        raise Ambiguous(what)


def only(items: Iterable[T]) -> T:
    found = list(items)
    require(len(found) == 1, f"one match is needed among {found}")
    return found[0]


def top(scores: Mapping[T, float], count: int = 1) -> list[T]:
    ranked = sorted(scores, key=lambda key: -scores[key])
    require(all(scores[a] > scores[b] for a, b in pairwise(ranked[: count + 1])), f"a tie among {ranked[: count + 1]}")
    return ranked[:count]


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


def expense_ranking(expenses: list[Row]) -> Row:
    groups = grouped(expenses, "category")
    ranked = top({name: total(rows, "amount") for name, rows in groups.items()}, len(groups))
    breakdown = [
        {"category": c, "total": total(groups[c], "amount"), "count": len(groups[c]), "mean": mean(groups[c], "amount")}
        for c in ranked
    ]
    return {"highest": ranked[0], "breakdown": breakdown}


def fastest_growth(orders: list[Row]) -> Row:
    counts = Counter(order["created_at"][:7] for order in orders)
    growth = {(before, month): counts[month] / counts[before] - 1 for before, month in pairwise(sorted(counts))}
    before, month = top(growth)[0]
    order_counts = {"previous": counts[before], "current": counts[month]}
    return {"month": month, "growth_rate": cents(growth[before, month]), "order_counts": order_counts}


def restock(products: list[Row]) -> Row:
    chosen: list[Row] = []
    for product in sorted(products, key=lambda product: (-product["stock"], product["id"])):
        cost = total([*chosen, product], "price")
        require(cost != 50_000, "a cost on the budget's edge")
        if cost < 50_000:
            chosen.append(product)
    return {
        "product_ids": sorted(product["id"] for product in chosen),
        "total_cost": total(chosen, "price"),
        "expected_revenue": cents(fsum(product["price"] * product["stock"] for product in chosen)),
    }


def spending_tiers(orders: list[Row]) -> Row:
    spent = [total(rows, "total") for rows in grouped(orders, "customer_id").values()]
    require(not {1000, 5000} & set(spent), "a customer on a tier's edge")
    tiers = Counter("bronze" if amount < 1000 else "silver" if amount < 5000 else "gold" for amount in spent)
    require(len(tiers) == 3, "an empty tier")
    return {name: tiers[name] for name in ("bronze", "silver", "gold")}


def quarters(orders: list[Row]) -> Row:
    first, second = (total([o for o in orders if (int(o["created_at"][5:7]) - 1) // 3 == q], "total") for q in (0, 1))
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
    return result


def well_paid(employees: list[Row]) -> Row:
    staff = having(having(employees, "remote", True), "level", "senior", "lead", "manager", "director")
    details = {
        name: {"headcount": len(rows), "avg_salary": mean(rows, "salary")}
        for name, rows in grouped(staff, "department").items()
        if mean(rows, "salary") > 120_000
    }
    require(2 <= len(details) <= 4, "a threshold that parts too few departments")
    return {"qualifying_departments": list(details), "department_details": details}


def answers(data: Data, documents: list[Row]) -> dict[str, object]:
    products, orders, employees = data["products"], data["orders"], data["employees"]
    expenses = joined(data["expenses"], "employee_id", employees, "department", "remote")
    rejected = having(expenses, "status", "rejected")
    by_department = Counter(expense["department"] for expense in rejected)
    worst = top(by_department)[0]
    remote, office = (mean(having(expenses, "remote", flag), "amount") for flag in (True, False))
    security, compliance = ({d["department"] for d in search(documents, word)} for word in ("security", "compliance"))
    truths: dict[str, object] = {
        "01-count-products": len(products),
        "02-delivered-orders": len(having(orders, "status", "delivered")),
        "03-order-revenue": total(orders, "total"),
        "04-mean-rating": mean(products, "rating"),
        "05-remote-employees": len(having(employees, "remote", True)),
        "06-dear-products": sum(product["price"] > 500 for product in products),
        "07-large-card-orders": sum(o["total"] > 1000 for o in having(orders, "payment_method", "credit_card")),
        "08-cheapest-product": top({product["name"]: -product["price"] for product in products})[0],
        "09-dearest-three": top({product["name"]: product["price"] for product in products}, 3),
        "10-lost-orders": len(having(orders, "status", "cancelled", "refunded")),
        "11-senior-salary": mean(having(employees, "level", "senior"), "salary"),
        "12-distinct-products": len({order["product_id"] for order in orders}),
        "13-engineering-expenses": total(having(expenses, "department", "engineering"), "amount"),
        "14-expense-ranking": expense_ranking(expenses),
        "15-most-rejected-employee": top(Counter(expense["employee_id"] for expense in rejected))[0],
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
        "24-most-rejected-department": {"department": worst, "count": by_department[worst]},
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
