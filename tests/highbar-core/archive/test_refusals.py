"""Envelopes of runs under `hb.enforce`."""

import json
from contextlib import suppress

import pytest

from highbar import Refused
from highbar._cli import main
from highbar.archive import RedactionPolicy, record_run
from highbar.testing import load
from support.shop import Shop, rule_look_first

POLICY = RedactionPolicy("p", keys=["booking", "approved", "flagged", "user"])
MODES = {"full": {}, "structure-only": {}, "redacted": {"policy": POLICY}}


@pytest.mark.parametrize("booking", ["SECRET-1", "SECRET-" + "1234567890" * 60])
@pytest.mark.parametrize("privacy", MODES)
def test_each_mode_keeps_the_marks_and_only_full_the_values(
    build, tmp_path, capsys, privacy, booking
):
    shop = Shop(tmp_path / "trace.jsonl")
    with record_run(shop.hb) as recorder:
        for options in ({}, {"mode": "report"}, {"approve": lambda refusal: True}):
            shop.hb.enforce([rule_look_first], **options)
            with suppress(Refused), shop.hb.turn() as turn:
                turn.tag(user="SECRET-user")
                shop.cancel(booking)
    shop.hb.enforce(None)
    envelope = build(recorder, privacy=privacy, **MODES[privacy])
    path = tmp_path / "run.json"
    path.write_text(json.dumps(envelope))

    assert ("SECRET" in path.read_text()) == (privacy == "full")
    events = envelope["recording"]["events"]
    assert sum(event["type"] == "tag" for event in events) == 3
    assert "args" in next(each for each in events if each["type"] == "refused")
    trace = load(path)
    assert [each.rule for each in trace.refused] == ["rule_look_first"]
    assert trace.calls[0].flagged == trace.calls[1].approved == ("rule_look_first",)
    assert main(["show", str(path)]) == 0
    assert "2 calls · 1 refused · 1 flagged · 1 approved" in capsys.readouterr().out


def test_a_manifests_own_approved_is_no_list_of_rules(build):
    with record_run(Shop().hb) as recorder:
        pass
    configuration = {"manifest": {"tools": ["pay"], "approved": ["ann@example.com"]}}
    envelope = build(recorder, privacy="structure-only", configuration=configuration)
    assert envelope["configuration"] == {"manifest": {"tools": ["pay"]}}
