"""Removing what differs between machines and runs from the Claude Agent SDK's requests."""

from __future__ import annotations

import re
from typing import Any

_SIGNS = ("x-anthropic-billing-header: cc_version=", "Claude Agent SDK")
_CHANGES = [
    (re.compile(r"^# Environment\nYou have been invoked in .*(\n +- .*)*\n*", re.MULTILINE), ""),
    (re.compile(r"<system-reminder>\s*</system-reminder>\s*"), ""),
    (re.compile(r"(file-based memory (?:system )?at `)[^`\n]+"), r"\1<folder>"),
    # A sub-agent's result ends with its random id and how long it took.
    (re.compile(r"(agentId: |SendMessage with to: ')a[0-9a-f]{16}\b"), r"\1<id>"),
    (re.compile(r"(\ntool_uses: \d+\nduration_ms: )\d+"), r"\g<1>0"),
]


def without_machine(body: dict[str, Any]) -> dict[str, Any]:
    """Remove the device id, folders, system details and timings, if that SDK sent the request."""
    system = body.get("system")
    opening = str(system[:2]) if isinstance(system, list) else ""
    if not any(sign in opening for sign in _SIGNS):
        return body
    return {
        name: _changed(value) if name in ("messages", "system") else value
        for name, value in body.items()
        if name != "metadata"
    }


def _changed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _changed(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_changed(item) for item in value]
    if isinstance(value, str):
        for pattern, replacement in _CHANGES:
            value = pattern.sub(replacement, value)
    return value
