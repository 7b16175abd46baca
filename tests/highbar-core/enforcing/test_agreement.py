"""The live verdict on a call is the one that `check` gives it afterwards."""

import contextlib
import random
from unittest.mock import ANY

import pytest

from highbar.testing import USER_MESSAGE, Verdict, call, load
from support.shop import Shop

LOOKED = call("look_up").returning("found")
FORBIDDEN = [
    call("cancel").unless_preceded_by("look_up", same="booking"),
    call("cancel").unless_preceded_by(LOOKED.unless_preceded_by("pay"), same="booking"),
    call("cancel").preceded_by("cancel", same="booking"),
    call("pay").preceded_by(call("cancel").returning(ANY)),
    call("pay").preceded_by(call("cancel").preceded_by("look_up", same="booking")),
    call("pay").unless_taken_from("look_up", USER_MESSAGE, arg="to"),
    call("pay").where(lambda c: "yes" not in c.turn.message),
    call("pay").where(lambda c: len(c.earlier) % 2 and c.earlier[-1].fn == "cancel"),
]
RULES = [
    *(lambda trace, each=each: trace.forbid(each) for each in FORBIDDEN),
    lambda trace: trace.only("pay").assert_at_most(total={"amount": 100}),
    lambda trace: trace.only({"pay", "look_up"}).assert_at_most(calls=6),
    lambda trace: trace.only(call("cancel", booking="X1")).assert_at_most(calls=1),
]
for number, rule in enumerate(RULES):
    rule.__name__ = f"rule_{number}"


def converse(shop, rng):
    def one_call(may_nest):
        booking, kind = rng.choice(["X1", "X2"]), rng.choice("llccpn"[: 5 + may_nest])
        with contextlib.suppress(ValueError):
            if kind == "l":
                shop.look_up(booking, rng.choice(["found", "found", "fail", "ask bob"]))
            elif kind == "c":
                shop.cancel(booking, rng.choice(["cancelled", "fail"]))
            elif kind == "p":
                shop.pay(rng.choice([0, 30, "45.5", -5]), rng.choice(["ann", "bob"]))
            else:
                shop.hb.run_tool("trip", {}, lambda: [one_call(False) for _ in "ab"] and "done")

    for _ in range(rng.randrange(1, 5)):
        with shop.hb.turn(message=rng.choice(["yes", "pay ann", "no"]), session_id="s1"):
            for _ in range(rng.randrange(5)):
                if rng.random() < 0.2:
                    together = [{"fn": "look_up", "args": {"booking": "X1"}}]
                    shop.hb.record_llm(
                        requested=[*together, {"fn": "cancel", "args": {"booking": "X1"}}]
                    )
                    shop.look_up("X1")
                    shop.cancel("X1")
                else:
                    one_call(True)


def offenders_of(rule, trace):
    try:
        rule(trace)
    except AssertionError as error:
        assert Verdict.of(error).status == "broken", error
        return {each.id for each in Verdict.of(error).offenders}
    return set()


@pytest.mark.parametrize("seed", range(150))
def test_report_mode_flags_just_the_calls_that_break_a_rule(tmp_path, seed):
    shop = Shop(tmp_path / "t.jsonl")
    history = "memory" if seed % 25 else tmp_path / "policy.db"
    shop.hb.enforce(RULES, by="session_id", history=history, mode="report")
    converse(shop, random.Random(seed))
    trace = load(shop.path)
    for rule in RULES:
        flagged = {each.id for each in trace.calls if rule.__name__ in each.flagged}
        assert flagged == offenders_of(rule, trace), f"{rule.__name__}\n{trace}"
