"""A failure says which rule it is and what differs, and a rule can reach into an argument."""

import dataclasses
import json

import pytest

import highbar
from highbar.testing import CannotVerify, Verdict, call, load


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.jsonl"


def recorded(path, *calls):
    hb = highbar.Highbar(path)
    for fn, args, *result in calls:
        hb.record(fn, args, result=result[0] if result else "ok")
    return load(path)


def rule_own_orders(trace):
    is_big, is_theirs = lambda c: c.args["sum"] > 5, lambda c: c.args["owner"] != "me"
    trace.forbid(call("refund").where(is_theirs).where(is_big))


def test_a_rule_is_named_and_its_predicates_are_shown(path):
    with pytest.raises(AssertionError) as failure:
        rule_own_orders(recorded(path, ("refund", {"owner": "you", "sum": 9})))
    line = rule_own_orders.__code__.co_firstlineno + 2
    place = Verdict.of(failure.value).place
    assert place.startswith("rule_own_orders (") and place.endswith(f"named_rules.py:{line})")
    assert place in str(failure.value)
    shown = 'where lambda c: c.args["owner"] != "me", where lambda c: c.args["sum"] > 5'
    assert shown in str(failure.value)


@pytest.mark.parametrize(
    ("args", "name"),
    [
        ({"patient": {"id": 7}}, "patient.id"),
        ({"patient.id": 7, "patient": {"id": 8}}, "patient.id"),
        ({"a": {"b.c": {"d": 7}}}, "a.b.c.d"),
        ({"items": [{"id": 7}]}, "items.0.id"),
        ({"patient": '{"id": 7}'}, "patient.id"),
    ],
)
def test_a_dotted_path(path, args, name):
    trace = recorded(path, ("look", {"id": 7}), ("book", args))
    trace.assert_called(call("book", **{name: 7}))
    trace.assert_not_called(call("book", **{name: 9}))
    trace.assert_not_called(call("book").unless_preceded_by("look", same={name: "id"}))


@pytest.mark.parametrize("name", ["patient.name", "patient.id.x", "doctor.id"])
def test_a_path_that_leads_nowhere_cannot_verify(path, name):
    trace = recorded(path, ("look", {"patient": {"id": 7}}), ("book", {"patient": {"id": 7}}))
    with pytest.raises(CannotVerify):
        trace.assert_not_called(call("book").unless_preceded_by("look", same=name))


def test_a_guardrails_path_sees_lists_and_misspellings(path):
    trace = recorded(path, ("book", {"items": [{"sku": 1}, {"sku": 2}], "to": {"email": "a"}}))
    with pytest.raises(AssertionError, match="must not be called"):
        trace.assert_not_called(call("book", **{"items.sku": 2}))
    with pytest.raises(CannotVerify, match="'email' is"):
        trace.assert_not_called(call("book", **{"to.emial": "a"}))


@dataclasses.dataclass
class Patient:
    id: int
    ssn: str


@pytest.mark.parametrize(
    "make",
    [Patient, dict, lambda **x: [dict(x)], lambda **x: json.dumps(x)],
    ids=["dataclass", "dict", "list", "text"],
)
def test_omit_takes_a_path(path, make):
    patient = make(id=7, ssn="078-05-1120")

    @highbar.Highbar(path).tool(omit=["patient.ssn"])
    def book(patient):
        raise ValueError(f"no slot for {patient}")

    with pytest.raises(ValueError, match="078-05-1120"):
        book(patient)
    assert "078-05" not in path.read_text()
    with pytest.raises(AssertionError, match="must not be called"):
        load(path).assert_not_called(call("book", **{"patient.id": 7}))
    with pytest.raises(CannotVerify, match="degraded"):
        load(path).assert_not_called(call("book", **{"patient.ssn": "1"}))


@pytest.mark.parametrize(
    ("look", "says"),
    [(({"n": 2}, "yes"), "its n differs"), (({"n": 1}, "no"), 'expected "yes", got "no"')],
)
def test_a_near_miss_names_values_before_timing(path, look, says):
    trace = recorded(path, ("cancel", {"n": 1}), ("look", *look))
    with pytest.raises(AssertionError, match=says):
        trace.forbid(call("cancel").unless_preceded_by(call("look").returning("yes"), same="n"))


@pytest.mark.parametrize("name", ["to.email", "to.*.email", "to.-1.email", "to[0].email"])
def test_a_path_into_a_list(path, name):
    hb = highbar.Highbar(path)
    hb.tool(lambda to: "sent", name="send")([{"email": "eve@x.co"}])
    hb.tool(lambda to: "sent", name="hidden", omit=[name])([{"email": "bob@x.co"}])
    assert "bob@" not in path.read_text()
    for expected in (
        call("send", **{name: "eve@x.co"}),
        call("send").unless_taken_from("hidden", arg=name),
    ):
        with pytest.raises(AssertionError) as failure:
            load(path).forbid(expected)
        assert Verdict.of(failure.value).status == "broken"


@pytest.mark.parametrize("name", ["mail.To", "mail.subjcet", "mail.to.address"])
def test_a_misspelt_path_has_no_source(path, name):
    trace = recorded(path, ("look", {}), ("send", {"mail": {"to": "eve", "subject": "hi"}}))
    with pytest.raises(CannotVerify):
        trace.forbid(call("send").unless_taken_from("look", arg=name))
