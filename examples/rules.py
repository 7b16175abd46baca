"""The shop's policy, for its tests, `hb.enforce` and `highbar-trace check rules.py trace.jsonl`."""

from highbar.testing import Trace, call

DELIVERED = call("get_order").returning({"status": "delivered"})


def rule_refund_only_delivered_orders(trace: Trace) -> None:
    """Refund an order only once it is delivered."""
    trace.forbid(call("refund").unless_preceded_by(DELIVERED, same="order_id"))


def rule_refund_once(trace: Trace) -> None:
    """Refund an order only once."""
    trace.forbid(call("refund").preceded_by("refund", same="order_id"))
