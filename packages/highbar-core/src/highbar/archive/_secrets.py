"""The first step of the `redacted` mode: collecting the values that a policy covers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._encoding.redaction import REDACTED, RedactedKeys
from .._format import FIELDS, RUN_FIELDS, SNAPSHOT_FIELDS, Content
from .._reading.envelopes import Envelope
from .._reading.lines import Record
from ._keys_in_text import KeysInText
from ._policy import RedactionPolicy


def find_secrets(envelope: Envelope, policy: RedactionPolicy) -> set[str]:
    """Return each text and number that stands under a policy's key or matches its patterns."""
    collector = _Collector(policy)
    recording = envelope["recording"]
    for event in recording["events"]:
        collector.add_fields(event, FIELDS)
    collector.add_fields(recording["snapshot"], SNAPSHOT_FIELDS)
    collector.add_fields(recording["structure"], FIELDS)
    collector.add_fields(envelope.get("configuration", {}), FIELDS)
    collector.add_fields(run_identity(envelope), RUN_FIELDS)
    return collector.secrets - {REDACTED}


def run_identity(envelope: Envelope) -> Record:
    """Return the ids in the `run` section. The rest of it is our own times and counts."""
    return {name: value for name, value in envelope["run"].items() if name in RUN_FIELDS}


def content_of(name: str, value: object, table: Mapping[str, Content]) -> Content | None:
    """Return what a field holds, or None if it is unknown and has to be searched as user data.

    Another writer may use one of our names for something else, such as `status` for a text. So a
    field that would not be searched as a whole must also have the listed type.
    """
    content = table.get(name)
    match content:
        case Content.NUMBER:
            fits = not isinstance(value, (str, dict, list))
        case Content.OWN_TEXT:
            fits = not isinstance(value, (dict, list))
        case Content.FIELDS | Content.RUN:
            fits = isinstance(value, dict)
        case Content.LIST_OF_FIELDS | Content.RECORDS:
            fits = isinstance(value, list) and all(isinstance(item, dict) for item in value)
        case _:
            fits = True
    if not fits:
        return None
    return content


class _Collector:
    """In its methods, `covered` says that a value stands under one of the policy's keys."""

    def __init__(self, policy: RedactionPolicy) -> None:
        self.secrets: set[str] = set()
        self._keys = RedactedKeys(policy.keys)
        self._keys_in_text = KeysInText(policy.keys)
        self._patterns = policy.patterns

    def add_fields(self, fields: Record, table: Mapping[str, Content]) -> None:
        """Search an object whose keys belong to the format."""
        for name, value in fields.items():
            content = content_of(name, value, table)
            if content in (Content.NUMBER, Content.OWN_TEXT):
                continue  # a policy's key "id" or "status" means the user's, not ours
            if content is None:
                self._add_value({name: value}, covered=False)
            elif name in self._keys:
                self._add_value(value, covered=True)
            elif content is Content.FIELDS:
                self.add_fields(value, FIELDS)
            elif content is Content.RUN:
                self.add_fields(value, RUN_FIELDS)
            elif content in (Content.LIST_OF_FIELDS, Content.RECORDS):
                for item in value:
                    self.add_fields(item, FIELDS)
            elif content is not Content.POINTERS:  # those only repeat keys from other fields
                self._add_value(value, covered=False)

    def _add_value(self, value: Any, *, covered: bool) -> None:
        """Search a value of the user's."""
        if isinstance(value, dict):
            for key, item in value.items():
                self._add_value(item, covered=covered or key in self._keys)
                # An inner key like "street" is only a label. One like "ann@x.example" is data.
                self._add_value(key, covered=covered and not key.isidentifier())
        elif isinstance(value, list):
            for item in value:
                self._add_value(item, covered=covered)
        elif value is not None and not isinstance(value, bool):
            text = str(value)
            if covered:
                self.secrets.add(text)
                if isinstance(value, float):
                    self.secrets.add(text.removesuffix(".0"))  # 85000.0 may be quoted as 85000
            self.secrets.update(self._keys_in_text.values(text))
            for pattern in self._patterns:
                self.secrets.update(match[0] for match in pattern.finditer(text))
