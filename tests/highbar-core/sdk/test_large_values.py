"""Linked objects take work in proportion to what is written, and every line can be read."""

import functools
import json
import sys
import types
from typing import Any

import pydantic
import pytest

import highbar
from highbar.testing import load


class Member(pydantic.BaseModel):
    name: str
    teammates: list[Any]


def steps_of(action):
    """Count the calls of functions, which unlike time are the same in every run."""
    steps = []
    sys.setprofile(lambda *event: steps.append(None))
    try:
        action()
    finally:
        sys.setprofile(None)
    return len(steps)


@pytest.mark.parametrize("size", [12, 40])
@pytest.mark.parametrize("make", [dict, types.SimpleNamespace, Member])
def test_a_team_is_written_with_every_member(hb, file, make, size):
    team = [make(name=f"user{n}", teammates=[]) for n in range(size)]
    for member in team:
        mates = member["teammates"] if make is dict else member.teammates
        mates += [other for other in team if other is not member]
    steps = steps_of(lambda: hb.record("look_up", result=team))
    result = file.one()["result"]
    assert [member["name"] for member in result] == [f"user{n}" for n in range(size)]
    assert len(json.dumps(result)) < 100 * size**2
    assert steps < 20 * len(json.dumps(result))


def test_an_object_that_is_only_shared_is_written_each_time(hb, file):
    address = types.SimpleNamespace(city="Oslo", tags={"eu"})
    hb.record("f", result=[{"to": address}] * 3)
    assert file.one()["result"] == [{"to": {"city": "Oslo", "tags": ["eu"]}}] * 3
    assert "degraded" not in file.one()


def test_what_doubles_at_each_level_fills_its_room(file):
    value = functools.reduce(lambda inner, _: [inner, inner], range(40), 0)
    highbar.Highbar(file.path, max_value_bytes=20_000).record("f", result=value)
    assert 5_000 < len(json.dumps(file.one()["result"], separators=",:")) <= 20_000


MB = 1_000_000
TOO_LONG = {
    "one value": lambda hb: hb.record("f", {"n": 1}, result="x" * 70 * MB),
    "two values": lambda hb: hb.record("f", {"n": 1, "a": "x" * 40 * MB}, result="日" * 15 * MB),
    "many arguments": lambda hb: hb.record(
        "f", dict.fromkeys(map(str, range(90)), "x" * MB) | {"n": 1}
    ),
    "many requests": lambda hb: (
        hb.record_llm(requested=[{"fn": "g", "args": {"a": "x" * MB}}] * 70),
        hb.record("f", {"n": 1}),
    ),
}


@pytest.mark.parametrize("case", TOO_LONG)
def test_no_line_is_too_long_for_the_reader(file, case):
    hb = highbar.Highbar(file.path, max_value_bytes=100 * MB)
    with hb.turn():
        TOO_LONG[case](hb)
    hb.declare("other")
    trace = load(file.path)
    trace.assert_not_called("other")  # it cannot verify if a line is damaged
    assert trace.calls[0].args["n"] == 1
    assert b'"degraded"' in file.path.read_bytes()


def test_an_endless_integer_is_described_although_the_host_allows_it(hb, file):
    limit = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    try:
        hb.record("f", result=[1, 10**5000])
    finally:
        sys.set_int_max_str_digits(limit)
    assert file.one()["result"] == [1, "<int of 16610 bits>"]
