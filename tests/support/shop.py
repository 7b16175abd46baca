"""A few tools and rules for the tests of `hb.enforce`."""

from unittest.mock import ANY

import highbar
from highbar.testing import call


class Shop:
    def __init__(self, path=None, **options):
        self.path, self.ran = path, []
        self.hb = hb = highbar.Highbar(path, **options)

        @hb.tool
        def look_up(booking, result="found"):
            return self._run("look_up", booking, result)

        @hb.tool
        def cancel(booking, result="cancelled"):
            return self._run("cancel", booking, result)

        @hb.tool
        def pay(amount, to="ann@example.com"):
            return self._run("pay", amount, "paid")

        self.look_up, self.cancel, self.pay = look_up, cancel, pay

    def _run(self, name, value, result):
        self.ran.append((name, value))
        if result == "fail":
            raise ValueError("it failed")
        return result


def refusal_of(tool, *args, **kwargs):
    """Return None if the tool ran, whether or not it failed."""
    try:
        tool(*args, **kwargs)
    except highbar.Refused as refusal:
        return refusal
    except ValueError:
        pass
    return None


def enforced_day(path):
    """Record four turns: with a plain, a refused, a flagged and an approved call."""
    shop = Shop(path)
    ways = {
        "plain": {},
        "stopped": {},
        "reported": {"mode": "report"},
        "allowed": {"approve": lambda refusal: True},
    }
    for message, options in ways.items():
        shop.hb.enforce([rule_look_first], **options)
        with shop.hb.turn(message=message):
            shop.look_up("X1")
            booking = "X1" if message == "plain" else "X2"
            shop.hb.record_llm(requested=[{"fn": "cancel", "args": {"booking": booking}}])
            refusal_of(shop.cancel, booking)
            shop.pay(5)
    shop.hb.enforce(None)
    return path


def rule_look_first(trace):
    """Look a booking up before you cancel it."""
    trace.forbid(call("cancel").unless_preceded_by("look_up", same="booking"))


def rule_cancel_once(trace):
    cancelled = call("cancel").returning(ANY)
    trace.forbid(cancelled.preceded_by(cancelled, same="booking"))


def rule_one_cancellation(trace):
    trace.only("cancel", succeeded=True).assert_at_most(calls=1)


def rule_cap(trace):
    trace.only("pay").assert_at_most(total={"amount": 100})


def rule_not_to_eve(trace):
    trace.forbid(call("pay", to="eve@example.com"))
