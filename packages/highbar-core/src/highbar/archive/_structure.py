"""The `structure-only` mode: keep names, ids and numbers, and none of the user's data.

A field stays only if `_format` lists it, and its value is of the type that is listed. So a field
that another writer or a later release added is dropped.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from .._format import CALL_TYPES, FIELDS, RUN_FIELDS, SNAPSHOT_FIELDS, Content
from .._reading.envelopes import Envelope
from .._reading.lines import Record, validate_record
from .._reading.models import as_texts

_REMOVED = (Content.USER_DATA, Content.USER_OBJECT, Content.UNPARSED, Content.ERROR)


def keep_only_structure(envelope: Envelope) -> None:
    """Remove the user's data from an envelope, in place."""
    recording = envelope["recording"]
    recording["events"] = [_strip_record(validate_record(event)) for event in recording["events"]]
    recording["snapshot"] = _strip(recording["snapshot"], SNAPSHOT_FIELDS)
    numbers: dict[str, int] = {}  # a reader needs to tell hosts apart, but not their names
    for event in [*recording["events"], *recording["snapshot"].get("openCalls", ())]:
        if "source_file" in event:
            number = numbers.setdefault(event["source_file"], len(numbers) + 1)
            event["source_file"] = f"file {number}"
    recording["structure"] = _declared_names(recording["structure"], FIELDS)
    if "configuration" in envelope:
        envelope["configuration"] = _kept_fields(envelope["configuration"], FIELDS)


def _strip_record(record: Record) -> Record:
    """Strip a record, and leave each call and each request of a model with empty `args`."""
    if record.get("requested"):
        # Even a request with no readable `args` must have them marked as degraded.
        requests = _objects_in(record["requested"])
        record = record | {"requested": [request | {"args": {}} for request in requests]}
    stripped = _strip(record, FIELDS)
    if record.get("type") in (*CALL_TYPES, "refused"):
        stripped["args"] = {}
    for request in stripped.get("requested", ()):
        request["args"] = {}
    return stripped


def _strip(fields: Record, table: Mapping[str, Content]) -> Record:
    """Return the fields that stay, with a `degraded` that lists those that do not."""
    stripped = _kept_fields(fields, table)
    already_degraded = as_texts(fields.get("degraded"))
    degraded = list(_degraded_pointers(fields, table, "", already_degraded))
    if degraded:
        stripped["degraded"] = degraded
    return stripped


def _kept_fields(fields: Record, table: Mapping[str, Content]) -> Record:
    kept: Record = {}
    for name, value in fields.items():
        match table.get(name):
            case Content.NUMBER if isinstance(value, (int, float)):
                kept[name] = value
            case Content.OWN_TEXT | Content.NAME if isinstance(value, str):
                kept[name] = value
            case Content.RULE_NAMES if isinstance(value, list):
                kept[name] = list(as_texts(value))
            case Content.ERROR if value and fields.get("unfinished"):
                kept[name] = "Unfinished"  # the format promises that such an error starts so
            case Content.ERROR if value:
                kept[name] = True
            case Content.FIELDS if isinstance(value, dict):
                kept[name] = _kept_fields(value, FIELDS)
            case Content.LIST_OF_FIELDS if value:
                kept[name] = [_kept_fields(item, FIELDS) for item in _objects_in(value)]
            case Content.RUN if isinstance(value, dict):
                kept[name] = _kept_fields(value, RUN_FIELDS)
            case Content.RECORDS if isinstance(value, list):
                kept[name] = [_strip_record(item) for item in value if isinstance(item, dict)]
            case Content.MANIFEST if isinstance(value, dict):
                kept[name] = _declared_names(value, FIELDS)
    return kept | _declared_names(fields, table)


def _declared_names(fields: Record, table: Mapping[str, Content]) -> Record:
    """Return the fields that hold the names of tools and of their parameters."""
    kept: Record = {}
    tools: set[str] = set()
    for name, value in fields.items():
        if table.get(name) is Content.TOOL_NAMES:
            kept[name] = list(as_texts(value))
            tools.update(kept[name])
    for name, value in fields.items():
        if table.get(name) is Content.PARAMETER_NAMES and isinstance(value, dict):
            # A key that is not a tool's name could be anything.
            kept[name] = {tool: list(as_texts(value[tool])) for tool in value if tool in tools}
    return kept


def _degraded_pointers(
    fields: Record, table: Mapping[str, Content], base: str, already_degraded: tuple[str, ...]
) -> Iterator[str]:
    """Yield a pointer to each field that is removed, or that stays and was already degraded.

    Only the format's own names go into them, since any other key could itself be a secret.
    """
    for name, content in table.items():
        if content in _REMOVED and name in fields:
            yield f"{base}/{name}"

    for pointer in already_degraded:
        parent, slash, name = pointer.rpartition("/")
        if slash and parent == base and name in table and table[name] not in _REMOVED:
            yield pointer

    for name, value in fields.items():
        if name == "usage":
            continue  # it only sums up the `llm` records, which list what they lost
        if table.get(name) is Content.FIELDS and isinstance(value, dict):
            yield from _degraded_pointers(value, FIELDS, f"{base}/{name}", already_degraded)
        elif table.get(name) is Content.LIST_OF_FIELDS:
            for index, item in enumerate(_objects_in(value)):
                place = f"{base}/{name}/{index}"
                yield from _degraded_pointers(item, FIELDS, place, already_degraded)


def _objects_in(value: object) -> list[Record]:
    """Read a list of objects. What is unreadable becomes `{}`, so a reader still sees an item."""
    if not value:
        return []
    if not isinstance(value, list):
        return [{}]
    return [item if isinstance(item, dict) else {} for item in value]
