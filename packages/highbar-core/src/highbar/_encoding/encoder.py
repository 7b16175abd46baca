"""`Encoder`: any value as strict JSON text, with pointers to the parts that were degraded."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .._frameworks import INJECTED
from .._guard import reraise_if_from_host
from .argument_converters import argument_converter_for
from .converters import OBJECT, VALUE, FindConverter, converter_for, reply_converter_for
from .fast_path import Copier, encode_if_plain
from .redaction import REDACTED_JSON, RedactedKeys, Redaction
from .text import pointer_step, quote
from .walk import Encoded, Walk, summarize_pointers

DEFAULT_MAX_BYTES = 1_000_000
_MAX_FIELDS = 10_000
_MAX_COPIED_DEPTH = 16


class Encoder:
    """Encodes values under one size limit and one set of redacted keys.

    With `fallback`, it encodes a tool's reply to a model: computed fields are included, and
    `fallback` gives the text for an object of an unknown class.
    """

    __slots__ = (
        "fallback",
        "find_converter",
        "max_bytes",
        "max_plain_bytes",
        "omitted",
        "redacted",
    )

    def __init__(
        self,
        redact: Iterable[str] = (),
        max_bytes: int = DEFAULT_MAX_BYTES,
        fallback: Callable[[Any], str] | None = None,
    ) -> None:
        self.redacted = RedactedKeys(redact)
        self.max_bytes = max_bytes
        #: Plain data up to this size needs nothing from an encoder but `encode_if_plain`.
        self.max_plain_bytes = 0 if self.redacted.keys else max_bytes
        self.fallback = fallback
        self.find_converter: FindConverter = reply_converter_for if fallback else converter_for
        #: The parameters that `@hb.tool(omit=...)` leaves out, by tool.
        self.omitted: dict[str, frozenset[str]] = {}

    def combined_with(self, other: Encoder) -> Encoder:
        """Return an encoder that withholds and cuts whatever either of the two would."""
        if other is self:
            return self
        keys = self.redacted.keys | other.redacted.keys
        return Encoder(keys, min(self.max_bytes, other.max_bytes))

    def also_redacting(self, keys: RedactedKeys) -> Encoder:
        if keys.keys <= self.redacted.keys:
            return self
        return Encoder(self.redacted.keys | keys.keys, self.max_bytes)

    def omit(self, tool: str, parameters: frozenset[str]) -> None:
        """Leave these arguments out of every later record of a tool."""
        if parameters:
            self.omitted[tool] = parameters.union(self.omitted.get(tool, ()))

    def encode(
        self,
        value: object,
        pointer: str,
        max_bytes: int | None = None,
        find_converter: FindConverter | None = None,
    ) -> Encoded:
        """Encode one value, to be found at `pointer` in its record.

        Each way is slower than the one before: as it is, as a copy, and part by part.
        """
        if max_bytes is None:
            max_bytes = self.max_bytes
        find_converter = find_converter or self.find_converter
        text = encode_if_plain(value, max_bytes)
        try:
            if text is None:
                copier = Copier(max_bytes, find_converter)
                value = copier.copy(value, _MAX_COPIED_DEPTH)
                if copier.is_plain:
                    text = encode_if_plain(value, max_bytes, is_plain=True)
            if text is not None:
                if not self.redacted.may_be_in(text):
                    return Encoded(text)
                redaction = Redaction(self.redacted)
                text = encode_if_plain(redaction.apply(value, pointer), max_bytes, is_plain=True)
                if text is not None:
                    return Encoded(text, summarize_pointers(redaction.pointers, pointer))
        except Exception as error:  # the walk confines it to the part that raised
            reraise_if_from_host(error)
        return Walk(self, pointer, max_bytes, find_converter).run(value)

    def encode_object(self, value: object, pointer: str) -> Encoded | None:
        """Encode arguments or a context, each field under a limit of its own.

        The fields may be the host's live objects, so none of their code is run. Return None if
        `value` is not an object.
        """
        text = encode_if_plain(value, self.max_bytes)
        if text is not None and not self.redacted.may_be_in(text):
            if text[0] != "{":
                return None
            return Encoded(text)
        try:
            return self._encode_each_field(value, pointer)
        except Exception as error:
            reraise_if_from_host(error)
            return None

    def _encode_each_field(self, value: Any, pointer: str) -> Encoded | None:
        kind, read = argument_converter_for(type(value))
        if kind is not OBJECT:  # the object that holds the fields was handed to us to be read
            kind, read = converter_for(type(value))
        if kind is VALUE:
            value = read(value)
            kind, read = converter_for(type(value))
        if kind is not OBJECT:
            return None
        walk = Walk(self, pointer, self.max_bytes, argument_converter_for)
        entries = walk.entries(read(value), _MAX_FIELDS)
        degraded = walk.degraded[:1]  # the object itself, if a key was cut, renamed or left out
        parts = []
        for name, item in entries:
            if type(item) in INJECTED:
                continue
            place = f"{pointer}/{pointer_step(name)}"
            if name in self.redacted:
                encoded = Encoded(REDACTED_JSON, (place,))
            else:
                encoded = self.encode(item, place, find_converter=argument_converter_for)
            parts.append(f"{quote(name)}:{encoded.text}")
            degraded += encoded.degraded
        return Encoded("{" + ",".join(parts) + "}", tuple(degraded))
