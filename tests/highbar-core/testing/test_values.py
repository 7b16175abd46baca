import datetime
import enum
import re
import uuid
from decimal import Decimal
from unittest.mock import ANY

import pytest

from highbar.testing import call
from support.handmade import tool


class Size(enum.Enum):
    LARGE = "L"


@pytest.mark.parametrize(
    ("expected", "recorded", "matches"),
    [
        (1, 1.0, True),
        (True, 1, False),
        (0, False, False),
        (42, "42", False),
        (None, None, True),
        (ANY, None, True),
        (pytest.approx(0.3), 0.1 + 0.2, True),
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}, "d": 3}, True),
        ({"a": ANY}, {}, False),
        ({1: "x"}, {"1": "x"}, True),
        ([1], [1, 2], False),
        ([True], [1], False),
        ((1, {"a": 1}), [1, {"a": 1, "b": 2}], True),
        ({1, 2}, [2, 1], True),
        (re.compile("ug"), "mugs", True),
        (re.compile("4"), 42, False),
        (lambda amount: amount <= 25, 25, True),
        (lambda amount: amount <= 25, 26, False),
        (str, "a", True),
        (Decimal("1.50"), "1.5", True),
        (Decimal("1.50"), 1.5, True),
        (Decimal("1.50"), "1.51", False),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001", True),
        (datetime.date(2026, 1, 2), "2026-01-02", True),
        (datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC), "2026-01-02T01:00:00+01:00", True),
        (Size.LARGE, "L", True),
    ],
)
def test_value(trace_of, verdict, expected, recorded, matches):
    trace = trace_of(tool("f", {"x": recorded}, result=recorded))
    for expectation in (call("f", x=expected), call("f").returning(expected)):
        outcome = verdict(trace.assert_called, expectation)
        assert outcome.startswith("pass" if matches else "AssertionError")


@pytest.mark.parametrize(
    ("expected", "recorded"),
    [(42, "42"), ("42", 42), ({"a": [1]}, {"a": ["1"]}), (re.compile("^4"), 42), (True, "true")],
)
def test_a_guardrail_errs_wide(trace_of, verdict, expected, recorded):
    trace = trace_of(tool("f", {"x": recorded}))
    assert "must not be called" in verdict(trace.assert_not_called, call("f", x=expected))
    trace.assert_not_called(call("f", x={"a": [43]} if type(recorded) is dict else 43))
