"""The privacy modes follow from `_format.py`, so a field that is added there needs nothing else."""

import json
from typing import Any, NamedTuple

import pytest

from highbar._format import FIELDS, Content
from highbar.archive import RedactionPolicy
from support.handmade import record, tool

CARD = "4242424242"
GONE = "[redacted]"
ABSENT = "<absent>"


class Case(NamedTuple):
    """A new field's value, what each mode makes of it, and what each lists in `degraded`."""

    value: Any
    structure: Any
    redacted: Any
    structure_degraded: tuple[str, ...] = ()
    redacted_degraded: tuple[str, ...] = ("/new",)


CASES = {
    Content.NUMBER: Case(int(CARD), int(CARD), int(CARD), redacted_degraded=()),
    Content.OWN_TEXT: Case(f"id-{CARD}", f"id-{CARD}", f"id-{CARD}", redacted_degraded=()),
    Content.NAME: Case(f"pay {CARD}", f"pay {CARD}", f"pay {GONE}"),
    Content.TOOL_NAMES: Case(
        ["pay", {"to": CARD}], ["pay"], ["pay", {"to": GONE}], redacted_degraded=("/new/1/to",)
    ),
    Content.RULE_NAMES: Case(
        ["rule", {"to": CARD}], ["rule"], ["rule", {"to": GONE}], redacted_degraded=("/new/1/to",)
    ),
    Content.PARAMETER_NAMES: Case(
        {"pay": ["to"], "no tool": [CARD]},
        {"pay": ["to"]},
        {"pay": ["to"], "no tool": [GONE]},
        redacted_degraded=("/new/no tool/0",),
    ),
    Content.USER_DATA: Case(f"paid with {CARD}", ABSENT, f"paid with {GONE}", ("/new",)),
    Content.USER_OBJECT: Case(
        {"id": CARD, "count": 2}, ABSENT, {"id": GONE, "count": 2}, ("/new",), ("/new/id",)
    ),
    Content.UNPARSED: Case("card=5555", ABSENT, GONE, ("/new",)),
    Content.ERROR: Case(f"{CARD} declined", True, f"{GONE} declined", ("/new",)),
    Content.FIELDS: Case(
        {"count": 2, "result": CARD, "unknown": CARD},
        {"count": 2},
        {"count": 2, "result": GONE, "unknown": GONE},
        ("/new/result",),
        ("/new/result", "/new/unknown"),
    ),
    Content.LIST_OF_FIELDS: Case(
        [{"fn": "pay", "result": CARD}],
        [{"fn": "pay"}],
        [{"fn": "pay", "result": GONE}],
        ("/new/0/result",),
        ("/new/0/result",),
    ),
    Content.RUN: Case(
        {"tenant": "acme", "id": CARD},
        {"tenant": "acme"},
        {"tenant": "acme", "id": GONE},
        redacted_degraded=("/new/id",),
    ),
    Content.RECORDS: Case(
        [tool("pay", {"to": CARD})],
        [tool("pay", degraded=["/args"])],
        [tool("pay", {"to": GONE}, degraded=["/args/to"])],
        redacted_degraded=(),
    ),
    Content.MANIFEST: Case(
        {"tools": ["pay"], "id": CARD},
        {"tools": ["pay"]},
        {"tools": ["pay"], "id": GONE},
        redacted_degraded=("/new/id",),
    ),
    Content.POINTERS: Case(
        [f"/args/{CARD}"], ABSENT, [f"/args/{GONE}"], redacted_degraded=("/new/0",)
    ),
    Content.TYPES: Case({"/args/a": CARD}, ABSENT, {"/args/a": GONE}, (), ("/new/~1args~1a",)),
}


@pytest.fixture
def archived(build):
    """Return an event as a mode leaves it, in a run where another event has the card."""

    def archive(event, mode, keys=("card",)):
        recording = {"events": [event, tool("pay", {"card": CARD})]}
        policy = RedactionPolicy("p", keys=keys)
        envelope = build(recording, run_id="r", dropped_events=0, privacy=mode, policy=policy)
        return envelope["recording"]["events"][0]

    return archive


@pytest.mark.parametrize("content", Content, ids=lambda content: content.name)
def test_a_new_field_is_treated_as_its_content_says(archived, monkeypatch, content):
    monkeypatch.setitem(FIELDS, "new", content)
    case = CASES[content]
    event = record("new_type", names=["pay"], new=case.value)

    assert archived(event, "full") == event
    stripped = archived(event, "structure-only")
    assert stripped.get("new", ABSENT) == case.structure
    assert tuple(stripped.get("degraded", ())) == case.structure_degraded
    redacted = archived(event, "redacted")
    assert redacted["new"] == case.redacted
    assert tuple(redacted.get("degraded", ())) == case.redacted_degraded


@pytest.mark.parametrize("content", Content, ids=lambda content: content.name)
def test_a_value_of_another_type_than_listed_does_not_leak(archived, monkeypatch, content):
    monkeypatch.setitem(FIELDS, "new", content)
    for value in ({"unknown": CARD}, [[CARD]]):
        for mode in ("structure-only", "redacted"):
            assert CARD not in json.dumps(archived(record("new_type", new=value), mode))


def test_a_new_name_that_was_cut_stays_marked(archived, monkeypatch):
    monkeypatch.setitem(FIELDS, "new", Content.NAME)
    event = record("new_type", new="pa", degraded=["/new", f"/{CARD}", f"/args/{CARD}"])
    assert archived(event, "structure-only")["degraded"] == ["/new"]


def test_a_new_object_that_a_policy_names_stays_an_object(archived, monkeypatch):
    monkeypatch.setitem(FIELDS, "new", Content.USER_OBJECT)
    event = record("new_type", new={"to": "Ann Lee"}, error="no Ann Lee here")
    redacted = archived(event, "redacted", keys=["new"])
    assert (redacted["new"], redacted["error"]) == ({}, f"no {GONE} here")


@pytest.mark.parametrize(
    "fields",
    [
        {"unknown": CARD},
        {"unknown": int(CARD)},
        {f"about {CARD}": 1},
        {"usage": {"unknown": CARD}},
        {"run": {"id": CARD}},
        {"principal": CARD},  # one of ours only inside `run`
        {"status": f"{CARD} declined"},  # ours is a number
    ],
    ids=str,
)
def test_an_unknown_field_is_dropped_or_searched(archived, fields):
    event = record("turn", **fields)
    assert archived(event, "full") == event
    assert CARD not in json.dumps(archived(event, "structure-only"))
    redacted = json.dumps(archived(event, "redacted"))
    assert CARD not in redacted
    assert GONE in redacted


@pytest.mark.parametrize("value", [{"id": "hunter2"}, '{"id": "hunter2"}'])
def test_a_secret_in_an_unknown_field_goes_from_other_texts_too(archived, value):
    event = record("turn", unknown=value, error="no hunter2 here")
    assert "hunter2" not in json.dumps(archived(event, "redacted", keys=["id"]))


def test_a_policy_does_not_cover_the_envelopes_own_keys(archived):
    event = record("turn", message="kept")
    assert archived(event, "redacted", keys=["recording", "events"]) == event
