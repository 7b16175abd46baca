"""Sets of tools, relations and predicates, on traces that the SDK wrote."""

import contextlib
import dataclasses
import json

import pytest

import highbar
from highbar.archive import build_recording_envelope, record_run
from highbar.testing import call, load

LOOK_FIRST = call("cancel").unless_preceded_by("look", same="id")


@pytest.fixture
def hb(file):
    hb = highbar.Highbar(file.path, redact=["card"])
    hb.declare(params={"look": ["id", "card"], "cancel": ["id", "card"], "mail": ["to"]})
    return hb


def run(hb, name, /, fails=False, **args):
    with contextlib.suppress(KeyError):
        hb.run_tool(name, args, lambda **_: {}["no"] if fails else "done")


def test_a_set_means_any_of_its_tools(hb, file, verdict):
    run(hb, "look", id=1)
    trace = load(file.path)
    assert trace.assert_called({"look", "cancel"}).fn == "look"
    trace.assert_calls(frozenset({"cancel", "look"}))
    trace.forbid({"cancel", "mail"})
    assert "Did you mean 'mail'" in verdict(trace.forbid, {"cancel", "mial"})
    assert "mail has no recorded argument 'id'" in verdict(
        trace.forbid, call({"cancel", "mail"}, id=1)
    )
    with pytest.raises(ValueError, match="empty set"):
        trace.forbid(set())


@pytest.mark.parametrize(
    ("looked", "reason"),
    [
        ({"id": "X2"}, "its id differs"),
        ({"id": "X1", "fails": True}, "it failed: KeyError"),
    ],
)
def test_a_broken_rule_shows_the_call_its_turn_and_what_was_missing(
    hb, file, verdict, looked, reason
):
    for _ in range(9):
        with hb.turn(message="Small talk"):
            pass
    with hb.turn(message="Look"):
        run(hb, "look", **looked)
    with hb.turn(message="Cancel it"):
        run(hb, "cancel", id="X1")
    message = verdict(load(file.path).forbid, LOOK_FIRST)
    assert message.startswith("AssertionError: A rule was broken once")
    assert 'turn 11 of 11\nmessage: Cancel it\n> 2. cancel(id="X1")' in message
    assert 'no successful look with id="X1" came before it' in message
    assert f'The nearest is call 1, look(id="{looked["id"]}"), but {reason}' in message
    assert "Small talk" not in message


def test_calls_of_one_response_were_decided_together(hb, file, verdict):
    hb.record_llm(requested=[{"fn": name, "args": {"id": 1}} for name in ("look", "cancel")])
    run(hb, "look", id=1)
    run(hb, "cancel", id=1)
    trace = load(file.path)
    assert "one model response asked for both" in verdict(trace.forbid, LOOK_FIRST)
    assert "asked for it and call 2" in verdict(trace.forbid, call("look").preceded_by("cancel"))


@pytest.mark.parametrize(
    ("first", "second", "strictly", "loosely"),
    [
        (42, "42", False, True),
        (1, True, False, True),
        (1, 1.0, True, True),
        ("007", "7", False, False),
        ({"a": [1]}, {"a": [1]}, True, True),
        ({"a": 1}, {"a": 1, "b": 2}, False, False),
        ({"a": 1}, '{"a": 1}', False, True),
    ],
)
def test_an_excuse_must_be_exact(hb, file, verdict, first, second, strictly, loosely):
    run(hb, "look", id=first)
    run(hb, "cancel", id=second)
    trace = load(file.path)
    assert (verdict(trace.forbid, LOOK_FIRST) == "pass") is strictly
    after_a_look = call("cancel").preceded_by("look", same=["id"])
    assert (verdict(trace.forbid, after_a_look) != "pass") is loosely


def test_same_can_pair_two_names(hb, file):
    run(hb, "cancel", id="ann")
    run(hb, "mail", to="ann")
    trace = load(file.path)
    trace.forbid(call("cancel").unless_followed_by("mail", same={"id": "to"}))
    trace.assert_calls("cancel", call("mail").preceded_by("cancel", same={"to": "id"}))


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (call("cancel").unless_preceded_by("lok"), "Did you mean 'look'"),
        (call("mail").preceded_by("lok"), "Did you mean 'look'"),
        (call("mail").preceded_by("look", same="to"), "look has no recorded argument 'to'"),
        (call("cancel").preceded_by("look", same="card"), "card is degraded"),
        (call("cancel").preceded_by("look", same="id"), "id is not among its arguments"),
        (call("cancel").where(lambda c: c.args["nope"]), "raised KeyError('nope')"),
        (call("cancel").where(lambda c: c.turn.message), "raised AttributeError"),
        (call("cancel").where(lambda c: c.args.get("card") is None), "card is degraded"),
        (call("cancel").where(lambda c: "4242" in c.args.values()), "card is degraded"),
        (call("cancel").where(lambda c: {**c.args}["card"] is None), "card is degraded"),
        (
            call("cancel").where(lambda c: any(v is None for v in c.args.values())),
            "card is degraded",
        ),
        (call("cancel").where(lambda c: (False for _ in "a")), "returned a generator"),
        (call("cancel").where(lambda c: "4242" in str(c.args)), "card is degraded"),
        (call("cancel").where(lambda c: "4242" in json.dumps(c.args)), "card is degraded"),
        (call("cancel").where(lambda c: c.earlier[0].args["card"] == "1"), "card is degraded"),
    ],
)
def test_what_a_rule_cannot_verify(hb, file, verdict, rule, cause):
    run(hb, "look", card="4242")
    run(hb, "cancel", id=1, card="4242")
    message = verdict(load(file.path).forbid, rule)
    assert message.startswith("CannotVerify")
    assert cause in message


def test_a_degraded_value_blocks_only_predicates_that_read_it(hb, file, verdict):
    def careful(c):
        with contextlib.suppress(Exception):
            return c.args["card"] == "4242"

    run(hb, "cancel", id=1, card="4242")
    trace = load(file.path)
    trace.forbid(call("cancel").where(lambda c: c.args["id"] != 1))
    assert verdict(trace.forbid, call("cancel").where(careful)).startswith("CannotVerify")


def test_a_gap_in_the_other_tool_counts(hb, file, verdict):
    with hb.turn():
        hb.record_gap("not watched", tool="look")
        run(hb, "cancel", id=1)
    trace = load(file.path)
    for rule in (
        LOOK_FIRST,
        call("cancel").preceded_by("look"),
        call("cancel").where(lambda c: c.earlier),
    ):
        assert verdict(trace.forbid, rule).startswith("CannotVerify")
    assert verdict(trace.assert_called, LOOK_FIRST).startswith("CannotVerify")
    trace.forbid(call("cancel").preceded_by("mail"))


def test_a_call_knows_its_turn_and_what_ended_before_it(hb, file):
    with hb.turn(message="Go"):
        run(hb, "look", id=1)
        hb.run_tool("cancel", {}, lambda: run(hb, "mail"))
    look, cancel, mail = load(file.path).calls
    assert (look.earlier, cancel.earlier, mail.earlier) == ([], [look], [look])
    assert mail.turn.message == "Go"
    assert json.dumps(dataclasses.asdict(mail))


@pytest.mark.parametrize(
    ("privacy", "expected"), [("full", "AssertionError"), ("structure-only", "CannotVerify")]
)
def test_rules_on_an_envelope(hb, tmp_path, verdict, privacy, expected):
    with record_run(hb) as recorder, hb.turn(message="No"):
        run(hb, "look", id=1)
        run(hb, "cancel", id=2)
    path = tmp_path / "envelope.json"
    path.write_text(json.dumps(build_recording_envelope(recorder, complete=True, privacy=privacy)))
    trace = load(path)
    trace.forbid(call("cancel").unless_preceded_by("look"))
    for rule in (LOOK_FIRST, call("cancel").where(lambda c: c.turn.message == "No")):
        assert verdict(trace.forbid, rule).startswith(expected)


def test_what_is_no_refinement_is_refused():
    async def later(c): ...

    for predicate in ("yes", later):
        with pytest.raises(TypeError, match="plain function"):
            call("a").where(predicate)
    for same in (None, [1], {"a": None}):
        with pytest.raises(TypeError, match="argument's name"):
            call("a").preceded_by("b", same=same)


def test_one_value_that_differs_settles_same(hb, file):
    run(hb, "cancel", id=1, card="a")
    run(hb, "cancel", id=2, card="b")
    load(file.path).forbid(call("cancel").preceded_by("cancel", same=["card", "id"]))


def test_a_predicate_cannot_change_the_evidence(hb, file):
    run(hb, "cancel", id=["A", "B"])
    trace = load(file.path)
    trace.forbid(call("cancel").where(lambda c: c.args["id"].pop() == "Z"))
    trace.forbid(call("cancel", id=lambda ids: ids.pop() == "Z"))
    trace.assert_called(call("cancel", id=["A", "B"]))
