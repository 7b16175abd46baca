"""`Encoder`: any value as strict JSON text, with pointers to the parts that were degraded."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._format import MAX_LINE_SIZE
from .._frameworks import INJECTED
from .._guard import reraise_if_from_host
from .argument_converters import argument_converter_for
from .converters import OBJECT, VALUE, FindConverter, converter_for, reply_converter_for
from .fast_path import Copier, as_plain, encode_if_plain, encode_plain
from .scrubber import REDACTED_JSON, Scrubber, Secret
from .secret_keys import NO_KEYS, SecretKeys
from .text import PARTIAL, TYPED, pointer_step, quote, utf8_size
from .walk import REDACTED_VALUE, Encoded, Walk, summarize_pointers

DEFAULT_MAX_BYTES = 1_000_000
#: The most that one value, or all of a call's arguments together, can take up in a line.
MAX_FIELD_BYTES = MAX_LINE_SIZE - 2**20
_MAX_FIELDS = 10_000
_MAX_COPIED_DEPTH = 16
_ROOM_FOR_ANY_FIELD = 200

#: Each is told of the secrets that any encoder withholds.
SECRET_LISTENERS: list[Callable[[list[Secret]], None]] = []


class Encoder:
    """Encodes values under one size limit and one set of secret keys.

    With `fallback`, it encodes a tool's reply to a model: computed fields are included, and
    `fallback` gives the text for an object of an unknown class.
    """

    __slots__ = ("fallback", "find_converter", "keys", "max_bytes", "omitted")

    def __init__(
        self,
        keys: SecretKeys = NO_KEYS,
        max_bytes: int = DEFAULT_MAX_BYTES,
        fallback: Callable[[Any], str] | None = None,
    ) -> None:
        self.keys = keys
        self.max_bytes = max_bytes
        self.fallback = fallback
        self.find_converter: FindConverter = reply_converter_for if fallback else converter_for
        #: The parameters that `@hb.tool(omit=...)` leaves out, by tool.
        self.omitted: dict[str, frozenset[str]] = {}

    def combined_with(self, other: Encoder) -> Encoder:
        """Return an encoder that withholds and cuts whatever either of the two would."""
        if other is self:
            return self
        return Encoder(self.keys.combined_with(other.keys), min(self.max_bytes, other.max_bytes))

    def also_redacting(self, keys: SecretKeys) -> Encoder:
        combined = self.keys.combined_with(keys)
        if combined is self.keys:
            return self
        return Encoder(combined, self.max_bytes)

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
        is_printed: bool = False,
    ) -> Encoded:
        """Encode one value, to be found at `pointer` in its record.

        It tries the quickest way first: the value as it is, then a plain copy, then a `Walk`.
        """
        if max_bytes is None:
            max_bytes = self.max_bytes
        find_converter = find_converter or self.find_converter
        marks: tuple[str, ...] = ()
        types = None
        try:
            value, keys_in_it = as_plain(value, max_bytes)
            if keys_in_it is None:
                copier = Copier(max_bytes, find_converter)
                value = copier.copy(value, _MAX_COPIED_DEPTH)
                keys_in_it = copier.keys if copier.is_plain else None
                marks = (pointer + PARTIAL,) if copier.is_partial else ()
                types = copier.types
            if keys_in_it is not None:
                encoded = self._encode_plain(value, keys_in_it, pointer, max_bytes, is_printed)
                if encoded is not None:
                    encoded.degraded += marks + _type_marks(pointer, types)
                    return encoded
        except Exception as error:  # the walk below degrades only the part that raised
            reraise_if_from_host(error)
        scrubber = Scrubber(self.keys, is_printed)
        walk = Walk(self, scrubber, pointer, max_bytes, find_converter)
        encoded = walk.run(value)
        encoded.degraded += (pointer + PARTIAL,) if walk.is_partial else marks
        encoded.degraded += _type_marks(pointer, walk.types | (types or {}))
        return _with_secrets(encoded, scrubber)

    def _encode_plain(
        self, value: object, keys_in_it: set[str], pointer: str, max_bytes: int, is_printed: bool
    ) -> Encoded | None:
        if self.keys.are_ordinary(keys_in_it):
            text = encode_plain(value, max_bytes)
            if text is None:
                return None
            if not self.keys.may_be_in_strings_of(text):
                return Encoded(text)
        scrubber = Scrubber(self.keys, is_printed)
        text = encode_plain(scrubber.scrub(value, pointer), max_bytes)
        if text is None:
            return None
        encoded = Encoded(text, summarize_pointers(scrubber.pointers, pointer))
        return _with_secrets(encoded, scrubber)

    def encode_object(
        self, value: object, pointer: str, room: int = MAX_FIELD_BYTES
    ) -> Encoded | None:
        """Encode arguments or a context, each field under a limit of its own and all in `room`.

        The fields may be the host's live objects, so none of their code is run. Return None if
        `value` is not an object.
        """
        text = encode_if_plain(value, min(self.max_bytes, room), self.keys)
        if text is not None:
            if text[0] != "{":
                return None
            return Encoded(text)
        try:
            return self._encode_each_field(value, pointer, room)
        except Exception as error:
            reraise_if_from_host(error)
            return None

    def _encode_each_field(self, value: Any, pointer: str, room: int) -> Encoded | None:
        kind, read = argument_converter_for(type(value))
        if kind is not OBJECT:  # the object that holds the fields was handed to us to be read
            kind, read = converter_for(type(value))
        if kind is VALUE:
            value = read(value)
            kind, read = converter_for(type(value))
        if kind is not OBJECT:
            return None
        scrubber = Scrubber(self.keys)
        walk = Walk(self, scrubber, pointer, self.max_bytes, argument_converter_for)
        entries = walk.entries(read(value), _MAX_FIELDS)
        degraded = walk.degraded[:1]  # the object itself, if a key was cut, renamed or left out
        room -= sum(len(name) + _ROOM_FOR_ANY_FIELD for name, _ in entries)
        parts = []
        secrets: tuple[Secret, ...] = ()
        for name, item in entries:
            if type(item) in INJECTED:
                continue
            place = f"{pointer}/{pointer_step(name)}"
            if item is REDACTED_VALUE or scrubber.withholds(name, item):
                encoded = Encoded(REDACTED_JSON, (place,))
            else:
                limit = min(self.max_bytes, max(room, 0) + _ROOM_FOR_ANY_FIELD)
                encoded = self.encode(item, place, limit, argument_converter_for)
            room -= utf8_size(encoded.text)
            parts.append(f"{quote(name)}:{encoded.text}")
            degraded += encoded.degraded
            secrets += encoded.secrets
        whole = Encoded("{" + ",".join(parts) + "}", tuple(degraded), secrets)
        return _with_secrets(whole, scrubber)


def _type_marks(pointer: str, types: dict[str, str] | None) -> tuple[str, ...]:
    """Only a call's arguments and result have their types noted."""
    if not types or not pointer.startswith(("/args", "/result")):
        return ()
    return tuple(f"{pointer}{inside}{TYPED}{name}" for inside, name in types.items())


def _with_secrets(encoded: Encoded, scrubber: Scrubber) -> Encoded:
    if scrubber.found:
        encoded.secrets = (*scrubber.found, *encoded.secrets)
        for listener in SECRET_LISTENERS:
            listener(scrubber.found)
    return encoded
