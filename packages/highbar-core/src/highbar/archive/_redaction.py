"""The `redacted` mode: remove what a policy covers, and every quotation of it in other texts."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._encoding.quotations import QuotationFinder
from .._encoding.scrubber import REDACTED, Scrubber, Secret
from .._encoding.secret_keys import SecretKeys
from .._encoding.secret_texts import MIN_LENGTH, texts_by_key
from .._encoding.text import may_be_inside
from .._format import FIELDS, RUN_FIELDS, SNAPSHOT_FIELDS, Content
from .._reading.envelopes import Envelope
from .._reading.lines import Record, validate_record
from .._reading.models import as_texts, as_types
from ._policy import RedactionPolicy

#: Readers need these to be objects, so they are emptied instead of being replaced with a text.
_OBJECTS = (Content.USER_OBJECT, Content.PARAMETER_NAMES, Content.MANIFEST)


def redact(envelope: Envelope, policy: RedactionPolicy, withheld: Iterable[Secret]) -> None:
    """Remove what a policy covers from an envelope, in place.

    `withheld` is what never reached the records, but which a message in them may still quote.
    """
    recording = envelope["recording"]
    recording["events"] = [validate_record(event) for event in recording["events"]]
    keys = SecretKeys(policy.keys)
    matched: set[str] = set()

    def note_matches(text: str) -> Iterator[tuple[int, int]]:
        matched.update(match[0] for each in policy.patterns for match in each.finditer(text))
        return iter(())

    # A text can quote a secret that only a later record shows to be one, so find them all first.
    search = _Redactor(keys, note_matches)
    search.sections_of(envelope)
    secrets = [*search.scrubber.found, *withheld]
    named = SecretKeys(policy.keys, with_credentials=False)
    texts = matched.union(
        texts_by_key([each for each in secrets if each[0] in named], sys.maxsize, 1),
        texts_by_key([each for each in secrets if each[0] in keys], sys.maxsize, MIN_LENGTH),
    )

    def without(texts: set[str]) -> dict[str, Any]:
        quotations = QuotationFinder(texts)

        def find(text: str) -> Iterator[tuple[int, int]]:
            yield from quotations.spans(text)
            yield from (match.span() for each in policy.patterns for match in each.finditer(text))

        return _Redactor(keys, find).sections_of(envelope)

    sections = without(texts)
    if reasons := _cut_reasons(recording["events"], sections["recording"]["events"]):
        sections = without(texts | reasons)
    envelope.update(sections)


class _Redactor:
    """Tells the format's own fields from the user's data, and has that scrubbed."""

    def __init__(
        self, keys: SecretKeys, find_more: Callable[[str], Iterable[tuple[int, int]]]
    ) -> None:
        self.scrubber = Scrubber(keys, is_printed=True, find_more=find_more)

    def sections_of(self, envelope: Envelope) -> dict[str, Any]:
        """Return a redacted copy of each part of an envelope that can hold the user's data."""
        recording, run = envelope["recording"], envelope["run"]
        ids = {name: value for name, value in run.items() if name in RUN_FIELDS}
        sections = {
            "run": run | self._fields(ids, RUN_FIELDS),
            "recording": {
                "events": [self._record(event, FIELDS) for event in recording["events"]],
                "snapshot": self._record(recording["snapshot"], SNAPSHOT_FIELDS),
                "structure": self._fields(recording["structure"], FIELDS),
            },
        }
        if "configuration" in envelope:
            sections["configuration"] = self._fields(envelope["configuration"], FIELDS)
        return sections

    def _record(self, record: Record, table: Mapping[str, Content]) -> Record:
        """Redact an event or the snapshot, and list in its `degraded` what was removed."""
        fields = record.copy()
        degraded = [self._shorten_pointer(each) for each in as_texts(fields.pop("degraded", None))]
        partial = as_texts(fields.pop("partial", None))
        types = as_types(fields.pop("types", None))
        outer_pointers, self.scrubber.pointers = self.scrubber.pointers, degraded
        redacted = self._fields(fields, table)
        self.scrubber.pointers = outer_pointers
        if degraded:
            redacted["degraded"] = list(dict.fromkeys(degraded))  # each pointer once
        if partial:
            redacted["partial"] = list(dict.fromkeys(map(self._shorten_pointer, partial)))
        types = {
            pointer: self.scrubber.scrub_text(name)
            for pointer, name in types.items()
            if self._shorten_pointer(pointer) == pointer and not may_be_inside(pointer, degraded)
        }
        if types:
            redacted["types"] = types
        return redacted

    def _fields(self, fields: Record, table: Mapping[str, Content], pointer: str = "") -> Record:
        """Redact an object whose keys belong to the format."""
        redacted: Record = {}
        for name, value in fields.items():
            content = _content_of(name, value, table)
            if content is None:  # an unknown field's name could be a secret too
                redacted.update(self.scrubber.scrub({name: value}, pointer))
            else:
                redacted[name] = self._field(name, content, value, f"{pointer}/{name}")
        return redacted

    def _field(self, name: str, content: Content, value: Any, pointer: str) -> Any:
        match content:
            case Content.NUMBER | Content.OWN_TEXT:
                return value  # a policy's key "id" or "status" means the user's, not ours
            case Content.RULE_NAMES:  # likewise for a policy's key "approved"
                return self.scrubber.scrub(value, pointer)
            case Content.FIELDS:
                return self._fields(value, FIELDS, pointer)
            case Content.RUN:
                return self._fields(value, RUN_FIELDS, pointer)
            case Content.LIST_OF_FIELDS:
                return [
                    self._fields(item, FIELDS, f"{pointer}/{index}")
                    for index, item in enumerate(value)
                ]
            case Content.RECORDS:
                return [self._record(item, FIELDS) for item in value]

        # An empty value hides nothing, and replacing an empty `error` would make a failure of it.
        is_withheld = bool(value) and self.scrubber.withholds(name, value)
        scrubbed = None if is_withheld else self.scrubber.scrub(value, pointer)
        # In unparsed input, there is no telling where a key's value stands.
        if is_withheld or (value and content is Content.UNPARSED and self.scrubber.keys.redact):
            self.scrubber.pointers.append(pointer)
            return {} if content in _OBJECTS else REDACTED
        return scrubbed

    def _shorten_pointer(self, pointer: str) -> str:
        """End a pointer before any key that holds a secret or lies inside a removed value."""
        steps = pointer.split("/")
        kept = steps[:2]  # the empty text before the first slash, and the field's name
        for step in steps[2:]:
            key = step.replace("~1", "/").replace("~0", "~")
            if self.scrubber.scrub_text(key) != key or kept[-1] in self.scrubber.keys:
                break
            kept.append(step)
        return "/".join(kept)


def _cut_reasons(events: list[Record], redacted: list[Record]) -> set[str]:
    """Return the reasons of refusals that may quote the start of a removed argument.

    A search for the whole value would miss it, in the reason and in any error that repeats it.
    """
    return {
        str(event["reason"])
        for event, after in zip(events, redacted, strict=True)
        if event["type"] == "refused" and "…" in str(event.get("reason"))
        if after.get("args") != event.get("args")
    }


def _content_of(name: str, value: object, table: Mapping[str, Content]) -> Content | None:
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
        case Content.RULE_NAMES:
            fits = isinstance(value, list)
        case Content.FIELDS | Content.RUN:
            fits = isinstance(value, dict)
        case Content.LIST_OF_FIELDS | Content.RECORDS:
            fits = isinstance(value, list) and all(isinstance(item, dict) for item in value)
        case _:
            fits = True
    if not fits:
        return None
    return content
