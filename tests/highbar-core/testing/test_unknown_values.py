"""What a record lacks, but the tool may have had, proves nothing."""

import dataclasses

import pydantic
import pytest

from highbar.adapter import Interceptor, ToolSpec
from highbar.testing import CannotVerify, call, load


class Cart(pydantic.BaseModel):
    price: int = 900

    @pydantic.computed_field
    @property
    def total(self) -> int:
        return self.price


class Base(pydantic.BaseModel):
    price: int = 900


class Special(Base):
    total: int = 900


class Excluding(Base):
    total: int = pydantic.Field(900, exclude=True)


class Holder(pydantic.BaseModel):
    item: Base | Cart


@dataclasses.dataclass
class Plain:
    price: int = 900

    @property
    def total(self):
        return self.price


VALUES = [Holder(item=Cart()), Holder(item=Special())]
VALUES += [{"item": each} for each in (Cart(), Excluding(), Plain())]
VALUES += [{"item": Plain(), "more": [Plain()] * 50}, {"item": Cart(), "odd": float("nan")}]


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_a_field_that_is_left_out_cannot_be_verified(hb, file, value):
    hb.tool(lambda order: order, name="buy")(value)
    trace, total = load(file.path), {"item": {"total": 900}}
    for expected in (
        call("buy", order=total),
        call("buy").returning(total),
        call("buy", order={"item": lambda item: item.get("total", 0) > 100}),
        call("buy", order={"item": lambda item: len(item.values()) > 1}),
        call("buy").where(lambda each: "total" in list(each.args["order"]["item"])),
        call("buy").where(lambda each: "total" in each.args["order"]["item"]),
    ):
        with pytest.raises(CannotVerify, match="may have had a value"):
            trace.assert_not_called(expected)
    trace.assert_called(call("buy", order={"item": {"price": 900}}))
    trace.assert_not_called(call("buy", order={"item": lambda item: item["price"] < 5}))


def test_a_whole_value_is_known_to_lack_a_field(hb, file):
    hb.record("buy", {"order": Holder(item=Base())})
    load(file.path).assert_not_called(call("buy", order={"item": {"total": 900}}))


SCHEMA = {
    "properties": {
        "path": {"type": "string"},
        "force": {"default": True},
        "owner": {"type": "string"},
        "labels": {"type": "object"},
        "steps": {"items": {"anyOf": [{"$ref": "#/$defs/Step"}, {"type": "null"}]}},
    },
    "required": ["path"],
    "$defs": {"Step": {"properties": {"dry": {"default": False}, "limit": {}}}},
}


def test_a_schema_gives_what_defaults_it_knows(hb, file):
    spec = ToolSpec.from_schema("delete", SCHEMA)
    Interceptor(hb).intercept(spec, '{"path": "a", "labels": {}, "steps": [{}]}', print)
    assert file.one()["args"] == {
        "path": "a",
        "force": True,
        "labels": {},
        "steps": [{"dry": False}],
    }
    trace = load(file.path)
    trace.assert_not_called(call("delete", labels={"team": "x"}))
    for expected in (call("delete", owner="root"), call("delete", steps=[{"limit": 1}])):
        with pytest.raises(CannotVerify):
            trace.assert_not_called(expected)


def test_with_no_schema_any_argument_that_was_not_sent_is_unknown(hb, file):
    Interceptor(hb).intercept(ToolSpec.from_schema("delete", None), {"path": "a"}, print)
    trace = load(file.path)
    trace.assert_not_called(call("delete", path="b", recursive=True))
    with pytest.raises(CannotVerify):
        trace.assert_not_called(call("delete", recursive=True))
