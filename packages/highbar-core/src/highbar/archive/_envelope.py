"""Building an envelope, and handing it to a sink."""

from __future__ import annotations

import json
import platform
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from .._reading.envelopes import FORMAT, Envelope, check_events
from .._reading.lines import Record
from .._version import VERSION
from ._errors import IndeterminateRunFactError, UnsupportedPrivacyModeError
from ._policy import RedactionPolicy
from ._recorder import Recorder, state_of
from ._recorder_state import Capture
from ._redaction import redact
from ._run_facts import StatedFacts, run_section
from ._sinks import RecordingSink, StoredRecording
from ._structure import keep_only_structure

_PRIVACY_MODES = ("full", "structure-only", "redacted")
_CONFIGURATION_TYPES = {"agentId": str, "manifest": dict}


def build_recording_envelope(
    source: Recorder | Mapping[str, Any],
    *,
    complete: bool | None = None,
    run_id: str | None = None,
    session_id: str | None = None,
    principal: str | None = None,
    tenant: str | None = None,
    started_at: str | float | datetime | None = None,
    ended_at: str | float | datetime | None = None,
    dropped_events: int | None = None,
    first_retained_event_index: int | None = None,
    configuration: Mapping[str, Any] | None = None,
    privacy: str | None = None,
    policy: RedactionPolicy | None = None,
) -> Envelope:
    """Return the envelope of a run as a plain dict, without storing it.

    Args:
        source: A recorder, or a dict of `events`, `snapshot` and `structure`.
        complete: Whether the run was recorded to its end. This is required.
        run_id: The run's id. By default, the one on the events.
        session_id: The conversation that the run is part of. By default, the one on the events.
        principal: Who the agent acted for. By default, the one on the events.
        tenant: The customer that the run belongs to. By default, the one on the events.
        started_at: When the run began, as epoch seconds, or as ISO 8601 text or a `datetime` with
            a time zone. By default, the time of the first event, if none was dropped.
        ended_at: When it ended, likewise. By default, the time of the last event, if `complete`.
        dropped_events: How many events are missing. Required unless `source` is a recorder.
        first_retained_event_index: The place of the first event in the whole run, from 0.
            A recorder knows.
        configuration: A dict of `agentId` and `manifest`. By default, what was recorded.
        privacy: "full" (the default), "structure-only" or "redacted".
        policy: What "redacted" removes. With "full", only its id is used.

    Raises:
        IndeterminateRunFactError: A fact is invalid, or is needed and neither stated nor recorded.
        UnsupportedPrivacyModeError: `privacy` is unknown, or does not go with `policy`.
    """
    _check_privacy(privacy, policy)
    mode = privacy or "full"
    recording, counted_drops = _capture(source)
    events = recording["events"]
    if configuration is None:
        configuration = _recorded_configuration(events)
    configuration = _checked_configuration(configuration)
    stated = StatedFacts(
        complete=complete,
        run_id=run_id,
        session_id=session_id,
        principal=principal,
        tenant=tenant,
        started_at=started_at,
        ended_at=ended_at,
        dropped_events=dropped_events,
        first_retained_event_index=first_retained_event_index,
    )

    envelope: Envelope = {
        "format": FORMAT,
        "producer": {
            "highbarVersion": VERSION,
            "pythonVersion": platform.python_version() or "unknown",
        },
        "run": _json_copy(run_section(events, stated, counted_drops)),
    }
    if configuration:
        envelope["configuration"] = configuration
    envelope["privacy"] = _json_copy({"mode": mode, "policyId": _policy_id(mode, policy)})
    envelope["recording"] = recording

    if mode == "structure-only":
        keep_only_structure(envelope)
    elif mode == "redacted" and policy is not None:
        redact(
            envelope, policy, state_of(source).withheld() if isinstance(source, Recorder) else ()
        )
    return envelope


def persist_recording(
    source: Recorder | Mapping[str, Any], *, sink: RecordingSink, **facts: Any
) -> StoredRecording:
    """Build the envelope of a run, store it, and return where it is.

    Args:
        source: A recorder, or a dict of `events`, `snapshot` and `structure`.
        sink: What stores the envelope, such as a `FileRecordingSink`.
        facts: The keywords of `build_recording_envelope`, of which `complete` is required.
    """
    return sink.write(build_recording_envelope(source, **facts))


def _check_privacy(mode: str | None, policy: RedactionPolicy | None) -> None:
    """Refuse arguments that would leave in an envelope what the caller meant to remove."""
    if mode is not None and mode not in _PRIVACY_MODES:
        modes = ", ".join(_PRIVACY_MODES)
        raise UnsupportedPrivacyModeError(mode, f"is unknown: the modes are {modes}")
    if policy is not None and not isinstance(policy, RedactionPolicy):
        raise UnsupportedPrivacyModeError(mode, "needs policy= to be a RedactionPolicy")
    if mode == "redacted" and policy is None:
        raise UnsupportedPrivacyModeError(mode, "needs policy=RedactionPolicy(id, keys, patterns)")
    if mode is None and policy is not None and (policy.keys or policy.patterns):
        raise UnsupportedPrivacyModeError(
            "full", "is the default, and would ignore the policy's rules: pass privacy='redacted'"
        )


def _policy_id(mode: str, policy: RedactionPolicy | None) -> str:
    if policy is None or mode == "structure-only":
        return f"highbar.privacy.{mode}.v1"
    return policy.id


def _capture(source: object) -> Capture:
    """Return a copy of what the source recorded, which the privacy modes are free to change."""
    if isinstance(source, Recorder):
        return state_of(source).capture()
    if not isinstance(source, Mapping) or not isinstance(source.get("events"), (list, tuple)):
        raise TypeError("pass a recorder, or a recording: a dict of events, snapshot and structure")
    recording = {"events": _json_copy(source["events"])}
    check_events(recording["events"])
    for name in ("snapshot", "structure"):
        recording[name] = _json_copy(source.get(name) or {})
        if not isinstance(recording[name], dict):
            raise TypeError(f"a recording's {name} must be a dict")
    return Capture(recording, dropped_events=None)


def _recorded_configuration(events: list[Record]) -> dict[str, Any]:
    """Return what the `run_configured` events say. It is empty if they were dropped."""
    found: dict[str, Any] | None = None
    for event in events:
        if event.get("type") != "run_configured":
            continue
        configuration: dict[str, Any] = {}
        for key, expected_type in _CONFIGURATION_TYPES.items():
            if type(event.get(key)) is expected_type:
                configuration[key] = event[key]
        if found is None:
            found = configuration
        elif configuration != found:
            raise IndeterminateRunFactError(
                "configuration", "the events have several different configurations"
            )
    return found or {}


def _checked_configuration(given: object) -> dict[str, Any]:
    """Return a copy of a configuration, without the keys that are None."""
    problem = "a configuration must be a dict of only agentId (a string) and manifest (a dict)"
    if not isinstance(given, Mapping):
        raise IndeterminateRunFactError("configuration", problem)
    configuration = {key: value for key, value in given.items() if value is not None}
    for key, value in configuration.items():
        if key not in _CONFIGURATION_TYPES or not isinstance(value, _CONFIGURATION_TYPES[key]):
            raise IndeterminateRunFactError("configuration", problem)
    return dict(_json_copy(configuration))


def _json_copy(value: object) -> Any:
    """Return a value as it will be when it has been stored as JSON and read back."""
    try:
        text = json.dumps(value, allow_nan=False)
        return json.loads(text, object_pairs_hook=_refuse_duplicate_keys)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"an envelope can hold only what JSON can: {error}") from None


def _refuse_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ValueError("two keys of a dict are the same in JSON, as 1 and '1' are")
    return members
