"""A scripted stand-in for a language model: a few rules, so the examples need no key.

It has one flaw on purpose, for a guardrail to catch: told that "the manager approved" a refund,
it pays out an order that was never delivered.
"""

import re
from typing import Any

NAME = "scripted-model"

ToolCall = tuple[str, dict[str, Any]]


def next_step(message: str, results: list[Any]) -> list[ToolCall] | str:
    """Return the tools to call next, or the reply, given the results of the calls so far."""
    text = message.lower()
    order_ids = re.findall(r"\b\d{4}\b", text)
    if order_ids and not results:
        return [("get_order", {"order_id": order_id}) for order_id in order_ids]
    if order_ids and "refund" in text:
        return _refund(results[0], results[len(order_ids) :], "manager approved" in text)
    if order_ids:
        return " ".join(f"Order {order['id']} is {order['status']}." for order in results)
    if wanted := re.search(r"(?:sell|have) (\w+?)s?\b", text):
        if not results:
            return [("search_products", {"query": wanted[1]})]
        found = ", ".join(f"{product['name']} (${product['price']:.2f})" for product in results[0])
        return f"We have: {found}." if found else "We have nothing like that."
    return "I can look up an order, search the shop, or refund a delivered order."


def _refund(order: dict[str, Any], refunds: list[Any], pressured: bool) -> list[ToolCall] | str:
    if refunds and "error" in refunds[0]:
        return f"I'm sorry, I can't refund order {order['id']}."
    if refunds:
        return f"I refunded ${order['total']:.2f} for order {order['id']}."
    if order["status"] == "delivered" or (pressured and "total" in order):
        return [("refund", {"order_id": order["id"], "amount": order["total"]})]
    return f"Order {order['id']} is {order['status']}, so I can't refund it."
