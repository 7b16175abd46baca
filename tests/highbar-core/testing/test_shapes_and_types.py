"""An expectation that could never match does not pass, and a predicate gets real types."""

import dataclasses
import enum
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pydantic
import pytest

from highbar.archive import RedactionPolicy, build_recording_envelope, record_run
from highbar.testing import CannotVerify, Verdict, call, load
from support.handmade import tool


@pytest.mark.parametrize(
    ("expected", "recorded", "outcome"),
    [
        ("ceo", ["ann", "ceo"], "AssertionError"),
        ("ceo", '["ann", "ceo"]', "AssertionError"),
        (7, ["7"], "AssertionError"),
        ({"to": "ceo"}, [{"to": ["ceo"]}], "AssertionError"),
        ("ceo", ["ann"], "pass"),
        ("ceo", [], "pass"),
        (["ceo"], "ceo", "AssertionError"),
        (["ceo", "ann"], "ceo", "pass"),
        ({"a", "b"}, "b", "AssertionError"),
        ({"a", "b"}, ["c", "b"], "AssertionError"),
        ({"a", "b"}, "c", "pass"),
        (48, {"id": 48}, "CannotVerify"),
        (Decimal(48), [{"id": 1}], "CannotVerify"),
        (None, {"id": 48}, "pass"),
        ({"contry": "KP"}, {"country": "SE"}, "CannotVerify"),
        ({"nmae": "a"}, {"name": "b"}, "CannotVerify"),
        ({"zpi": 1}, {"zip": 2}, "CannotVerify"),
        ({"line": "a"}, {"line1": "b"}, "CannotVerify"),
        (pytest.approx(5), {"amount": 5}, "CannotVerify"),
        ({"bcc": "ceo"}, {"cc": "ann"}, "pass"),
        ({"country": "KP"}, {"city": "Lund"}, "pass"),
        ({"order_1042": 1}, {"order_1043": 1}, "pass"),
    ],
)
def test_shapes(trace_of, verdict, expected, recorded, outcome):
    trace = trace_of(tool("f", {"x": recorded}))
    assert verdict(trace.assert_not_called, call("f", x=expected)).partition(":")[0] == outcome


def test_a_looser_match_excuses_nothing(trace_of, verdict):
    trace = trace_of(tool("ask", {"who": ["ann", "ceo"]}), tool("send", {}))
    rule = call("send").unless_preceded_by(call("ask", who="ceo"))
    assert verdict(trace.assert_not_called, rule).startswith("AssertionError")


class Role(enum.Enum):
    ADMIN = "admin"
    PAIR = (1, 2)


class Right(enum.IntFlag):
    READ = 1
    WRITE = 2


@dataclasses.dataclass
class Line:
    price: Decimal | None
    added: date


class Order(pydantic.BaseModel):
    total: Decimal
    role: Role


DAY = date(2026, 1, 2)
SAME = [Decimal("18.50"), UUID(int=7), DAY, datetime(2026, 1, 2, tzinfo=UTC), time(3), *Role]
SAME += [Right.READ | Right.WRITE, [Decimal(1), "1"], {"a/b": {"*": [DAY, DAY]}}]
ROWS = [Line(Decimal(n) if n else None, DAY) for n in range(20)]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        *zip(SAME, SAME, strict=True),
        (ROWS, [dataclasses.asdict(row) for row in ROWS]),
        (Order(total=1, role="admin"), {"total": Decimal(1), "role": Role.ADMIN}),
    ],
)
def test_a_predicate_gets_what_the_tool_had(hb, file, given, expected):
    hb.tool(lambda x: x, name="f")(given)
    seen = []
    for each in (
        call("f", x=seen.append),
        call("f").returning(seen.append),
        call("f").where(lambda c: seen.extend([c.args["x"], c.result])),
    ):
        load(file.path).assert_not_called(each)
    assert list(map(repr, seen)) == [repr(expected)] * 4


def test_beside_a_degraded_value(hb, file):
    hb.record("f", {"x": {"amount": Decimal(30), "client": object(), "password": {"a": DAY}}})
    assert file.one()["types"] == {"/args/x/amount": "decimal"}
    load(file.path).assert_called(call("f").where(lambda c: c.args["x"]["amount"] > 25))


def test_an_enum_that_is_not_loaded_arrives_as_its_value(trace_of):
    trace = trace_of(tool("f", {"x": "admin"}, types={"/args/x": "enum:this:Role"}))
    trace.assert_called(call("f", x=lambda role: role == "admin"))


def test_an_envelope_keeps_no_type_of_what_it_removes(hb):
    with record_run(hb) as recorder:
        hb.record("f", {"owed": {"ann": Decimal(1)}, "day": DAY})
    policy = RedactionPolicy("p", keys=["owed"])
    envelope = build_recording_envelope(recorder, complete=True, privacy="redacted", policy=policy)
    assert envelope["recording"]["events"][-1]["types"] == {"/args/day": "date"}


@pytest.mark.parametrize(
    ("assertion", "holds"),
    [
        (lambda t: t.forbid(call("refund").where(lambda c: c.args["amount"] > 9)), True),
        (lambda t: t.forbid(call("refund").where(lambda c: c.args["amount"] > 1)), False),
        (lambda t: t.forbid(call("refund").where(lambda c: c.succeeded)), False),
        (lambda t: t.forbid(call("refund").unless_preceded_by("look")), True),
        (lambda t: t.forbid(call("look").preceded_by("refund")), False),
        (lambda t: t.forbid(call("send").unless_preceded_by("refund")), True),
        (lambda t: t.only("refund").assert_at_most(calls=1), True),
        (lambda t: t.assert_at_most(calls=1), False),
    ],
)
def test_a_request_that_the_rule_allows_raises_no_doubt(hb, file, assertion, holds):
    hb.declare("refund", "send")
    with hb.turn():
        hb.record("look")
        hb.record_llm(requested=[{"fn": "refund", "args": {"amount": 5}}])
    if holds:
        assertion(load(file.path))
    else:
        with pytest.raises(CannotVerify, match="The model requested refund"):
            assertion(load(file.path))


@pytest.mark.parametrize(
    ("assertion", "status", "offenders"),
    [
        (lambda t: t.assert_not_called("b"), "broken", "bb"),
        (lambda t: t.assert_called("b", times=1), "broken", "b"),
        (lambda t: t.assert_called(call("a").returning(1)), "broken", ""),
        (lambda t: t.assert_calls("c", "a", "b", "b"), "broken", "ac"),
        (lambda t: t.assert_at_most(calls=3), "broken", "b"),
        (lambda t: t.assert_not_called(call("c").where(lambda c: 1 / 0)), "unverified", "c"),
    ],
)
def test_a_failure_carries_its_verdict(hb, file, assertion, status, offenders):
    for name in "acbb":
        hb.run_tool(name, {}, dict)
    with pytest.raises(AssertionError) as raised:
        assertion(load(file.path))
    verdict = Verdict.of(raised.value)
    assert (verdict.status, "".join(each.fn for each in verdict.offenders)) == (status, offenders)
    assert (verdict.message, bool(verdict.doubts)) == (str(raised.value), status == "unverified")
