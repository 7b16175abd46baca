"""Building an envelope, and handing it to a sink."""

from __future__ import annotations

import json
import platform
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from .._reading.envelopes import FORMAT, Envelope, check_events
from .._version import VERSION
from ._errors import IndeterminateRunFactError, UnsupportedPrivacyModeError
from ._facts import run_facts
from ._recorder import Recorder, Recording
from ._redaction import RedactionPolicy, redact
from ._sinks import RecordingSink, StoredRecording
from ._structure import keep_structure

Moment = str | float | datetime

_MODES = ("full", "structure-only", "redacted")
_CONFIGURATION = {"agentId": str, "manifest": dict}


def build_recording_envelope(
    source: Recorder | Mapping[str, Any],
    *,
    complete: bool | None = None,
    run_id: str | None = None,
    session_id: str | None = None,
    principal: str | None = None,
    tenant: str | None = None,
    started_at: Moment | None = None,
    ended_at: Moment | None = None,
    dropped_events: int | None = None,
    first_retained_event_index: int | None = None,
    configuration: Mapping[str, Any] | None = None,
    privacy: str | None = None,
    policy: RedactionPolicy | None = None,
) -> Envelope:
    """Return the envelope of a recorder or a bare recording, as a plain dict.

    `complete` is required. A fact that is neither stated nor in the recording, and that the
    envelope needs, raises `IndeterminateRunFactError`.
    """
    mode, policy_id = _label(privacy, policy)
    recording, dropped = source._freeze() if isinstance(source, Recorder) else (_bare(source), None)
    stated = {
        "complete": complete,
        "run_id": run_id,
        "session_id": session_id,
        "principal": principal,
        "tenant": tenant,
        "started_at": started_at,
        "ended_at": ended_at,
        "dropped_events": dropped_events,
        "first_retained_event_index": first_retained_event_index,
    }
    configured = _configuration(recording["events"], configuration)
    envelope = {
        "format": FORMAT,
        "producer": {
            "highbarVersion": VERSION,
            "pythonVersion": platform.python_version() or "unknown",
        },
        "run": _copy(run_facts(recording["events"], dropped, stated)),
        **({"configuration": configured} if configured else {}),
        "privacy": _copy({"mode": mode, "policyId": policy_id}),
        "recording": recording,
    }
    if mode == "structure-only":
        keep_structure(envelope)
    elif mode == "redacted" and policy is not None:
        redact(envelope, policy)
    return envelope


def persist_recording(
    source: Recorder | Mapping[str, Any], *, sink: RecordingSink, **facts: Any
) -> StoredRecording:
    """Build an envelope, with the keywords of `build_recording_envelope`, and store it."""
    return sink.write(build_recording_envelope(source, **facts))


def _label(mode: str | None, policy: RedactionPolicy | None) -> tuple[str, str]:
    if mode is not None and mode not in _MODES:
        raise UnsupportedPrivacyModeError(mode, f"is unknown: the modes are {', '.join(_MODES)}")
    if policy is not None and not isinstance(policy, RedactionPolicy):
        raise UnsupportedPrivacyModeError(mode, "needs policy= as a RedactionPolicy")
    if mode == "redacted" and policy is None:
        raise UnsupportedPrivacyModeError(mode, "needs policy=RedactionPolicy(id, keys, patterns)")
    if mode is None and policy is not None and (policy.keys or policy.patterns):
        raise UnsupportedPrivacyModeError(
            "full", "is the default, and would ignore the policy's rules: pass privacy='redacted'"
        )
    mode = mode or "full"
    named = policy is not None and mode != "structure-only"
    return mode, policy.id if policy and named else f"highbar.privacy.{mode}.v1"


def _bare(source: Any) -> Recording:
    if not isinstance(source, Mapping) or not isinstance(source.get("events"), (list, tuple)):
        raise TypeError("pass a recorder, or a recording: a dict of events, snapshot and structure")
    recording = _copy({"events": source["events"]})
    check_events(recording["events"])
    for name in ("snapshot", "structure"):
        recording[name] = _copy(source.get(name) or {})
        if not isinstance(recording[name], dict):
            raise TypeError(f"a recording's {name} is a dict")
    return recording  # type: ignore[no-any-return]


def _configuration(events: list[Any], stated: Any) -> dict[str, Any]:
    if stated is None:
        found = [event for event in events if event.get("type") == "run_configured"]
        each = [{k: e[k] for k, t in _CONFIGURATION.items() if type(e.get(k)) is t} for e in found]
        if any(other != each[0] for other in each):
            raise IndeterminateRunFactError("configuration", "the events hold several")
        stated = each[0] if each else {}
    known = (
        {k: v for k, v in stated.items() if v is not None} if isinstance(stated, Mapping) else None
    )
    if known is None or any(not isinstance(v, _CONFIGURATION.get(k, ())) for k, v in known.items()):
        raise IndeterminateRunFactError(
            "configuration", "a configuration is a dict of agentId (text) and manifest (a dict)"
        )
    return _copy(known)  # type: ignore[no-any-return]


def _copy(value: Any) -> Any:
    """Return a value as it will be after a JSON round trip."""
    try:
        return json.loads(json.dumps(value, allow_nan=False), object_pairs_hook=_distinct)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"an envelope holds only what JSON can: {error}") from None


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) != len(pairs):
        raise ValueError("two keys of one dict are the same as text")
    return members
