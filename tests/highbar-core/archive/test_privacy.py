import copy
import json
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import highbar
from highbar.archive import (
    RedactionPolicy,
    UnsupportedPrivacyModeError,
    persist_recording,
    record_run,
)
from support.handmade import SEEDED

anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=6,
)
CORE = "Zq9Secret7"  # every spelling of a secret holds this
secrets = st.text("ab \"'\\/é\n%", max_size=4).map(lambda tail: f"{CORE}{tail}x")
wrappers = st.lists(
    st.sampled_from(
        [
            lambda v: [1, v],
            lambda v: {"inner": v},
            lambda v: {v: 1} if isinstance(v, str) else (v,),
        ]
    ),
    max_size=3,
)
quotations = st.sampled_from([str, repr, json.dumps, quote, "before {} after".format])
PLACES = ["args", "result", "error", "raw", "message", "response", "context", "asked", "open"]


def run_with(**values):
    """Record a run that has each value in its place."""
    hb, value = highbar.Highbar(), lambda place: values.get(place, "plain")
    with record_run(hb, agent_id="shop") as recorder:
        with hb.turn(message=value("message"), user=value("context")) as turn:
            requested = [{"fn": "look", "args": {"at": value("asked")}}]
            hb.record_llm(model="m", input_tokens=3, requested=requested, error=value("error"))
            hb.record(
                "look", {"at": value("args"), **values.get("more", {})}, result=value("result")
            )
            hb.record("pay", error=value("error"))
            hb.start_call("pay", raw_args=value("raw")).end(error=ValueError(value("error")))
            turn.response = value("response")
        call = hb.start_call("hang", {"at": value("open")})
    call.end()
    return recorder


def planted(value, wrapping):
    for wrap in wrapping:
        value = wrap(value)
    return value


@settings(SEEDED, max_examples=60)
@given(
    st.fixed_dictionaries(dict.fromkeys(PLACES, anything)),
    st.sampled_from(["full", "structure-only", "redacted"]),
)
def test_any_envelope_survives_a_json_round_trip(build, values, mode):
    policy = RedactionPolicy("p", keys=["at"], patterns=[r"\d"])
    envelope = build(run_with(**values), privacy=mode, policy=policy)
    assert repr(json.loads(json.dumps(envelope, allow_nan=False))) == repr(envelope)


@settings(SEEDED, max_examples=150)
@given(secrets, st.sampled_from(PLACES), wrappers, quotations)
def test_a_planted_secret_is_nowhere(build, secret, place, wrapping, quoted):
    value = planted(quoted(secret), wrapping)
    recorder = run_with(**{place: value})
    assert CORE in json.dumps(build(recorder))
    assert CORE not in json.dumps(build(recorder, privacy="structure-only"))
    by_pattern = RedactionPolicy("p", patterns=[r"Zq9\w+"])
    assert CORE not in json.dumps(build(recorder, privacy="redacted", policy=by_pattern))
    recorder = run_with(**{place: value}, more={"deep": [{"API_Key": secret}]})
    by_key = RedactionPolicy("p", keys=["api_key"])
    assert CORE not in json.dumps(build(recorder, privacy="redacted", policy=by_key))


def test_structure_only_keeps_the_shape_of_the_run(build):
    envelope = build(run_with(), privacy="structure-only")
    assert envelope["privacy"]["policyId"] == "highbar.privacy.structure-only.v1"
    events = envelope["recording"]["events"]
    look, pay, _ = (event for event in events if event["type"] == "tool")
    assert (look["fn"], look["args"], "error" in look, pay["error"]) == ("look", {}, False, True)
    assert {"/args", "/result", "/context"} <= {*look["degraded"]}
    assert next(e for e in events if e["type"] == "llm")["input_tokens"] == 3
    assert "plain" not in json.dumps(envelope)


def test_redacted_keeps_the_rest_and_lists_what_went(build):
    recorder = run_with(more={"card": 4242424242}, message="pay with 4242424242 now")
    recording = recorder.recording()
    untouched = copy.deepcopy(recording)
    policy = RedactionPolicy("cards.v2", keys=["CARD"])
    envelope = build(recording, dropped_events=0, privacy="redacted", policy=policy)
    assert envelope["privacy"] == {"mode": "redacted", "policyId": "cards.v2"}
    look = next(e for e in envelope["recording"]["events"] if e.get("fn") == "look")
    turn = next(e for e in envelope["recording"]["events"] if e["type"] == "turn")
    assert (look["args"]["at"], look["degraded"]) == ("plain", ["/args/card"])
    assert turn["message"] == f"pay with {look['args']['card']} now"
    assert turn["degraded"] == ["/message"]
    assert recording == untouched


def test_full_can_name_a_policy(build):
    envelope = build(run_with(), policy=RedactionPolicy("reviewed"))
    assert envelope["privacy"] == {"mode": "full", "policyId": "reviewed"}


@pytest.mark.parametrize(
    ("options", "mode"),
    [
        ({"privacy": "anonymous"}, "anonymous"),
        ({"privacy": "redacted"}, "redacted"),
        ({"privacy": "redacted", "policy": "cards"}, "redacted"),
        ({"policy": RedactionPolicy("p", keys=["card"])}, "full"),
    ],
)
def test_a_label_that_would_be_untrue_never_reaches_the_sink(options, mode):
    written = []
    with pytest.raises(UnsupportedPrivacyModeError) as caught:
        persist_recording(
            run_with(), sink=SimpleNamespace(write=written.append), complete=True, **options
        )
    assert (caught.value.code, caught.value.mode) == ("ERR_UNSUPPORTED_PRIVACY_MODE", mode)
    assert written == []


@pytest.mark.parametrize(
    ("result", "error", "secret"),
    [
        (json.dumps({"key": {"number": 4242}}), "4242 declined", "4242"),
        (json.dumps({"key": ["a b", "hunter2"], "other": "kept"}), "no hunter2", "hunter2"),
        (json.dumps({"body": json.dumps({"key": "hunter2"})}), "no hunter2", "hunter2"),
        (f"got { ({'key': ('x y', 'hunter2')})!r}"[:-3], "no hunter2", "hunter2"),
        (json.dumps({"key": "José Díaz"}), "José Díaz not found", "Jos"),
        ({"key": {"ann@x.example": "Ann Lee"}}, "ann@x.example bounced", "ann@"),
        ({"key": "张伟"}, "找不到张伟的订单", "张伟"),
        ({"key": 85000.0}, "85000 is too high", "85000"),
        ({"key": " " * 70 + "hunter2"}, f"line:{' ' * 90}hunter2", "hunter2"),
    ],
)
def test_a_covered_value_goes_in_each_form(build, result, error, secret):
    policy = RedactionPolicy("p", keys=["key"])
    envelope = build(run_with(result=result, error=error), privacy="redacted", policy=policy)
    events = envelope["recording"]["events"]
    texts = json.dumps([[e.get("result"), e.get("error")] for e in events], ensure_ascii=False)
    assert secret not in texts
    assert ("kept" in texts) == ("kept" in str(result))
