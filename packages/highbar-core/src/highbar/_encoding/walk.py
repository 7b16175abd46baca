"""The careful path, for a value that is not plain data, is too large or holds a redacted key."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard

from .._guard import reraise_if_from_host
from .converters import (
    DESCRIPTION,
    OBJECT,
    SET,
    VALUE,
    FindConverter,
    Partial,
    class_name,
    noted_type,
)
from .fast_path import MAX_DEPTH, encode_if_plain
from .scrubber import REDACTED, Scrubber, Secret
from .text import pointer_step, quote, replace_surrogates, utf8_size

_MAX_POINTERS = 100  # for one value
_MAX_KEY_LENGTH = 1_000
_FIRST_BATCH = 16
_MAX_BATCH = 1_024
_ALWAYS_SORTED = 1_000  # sorting a larger set that will be cut would cost more than encoding it
#: How far past a cut we look, so that no secret is cut in half and its start kept.
ROOM_FOR_A_SECRET = 100_000
_MAX_INT_BITS = 14_000  # just under the 4,300 digits that Python's parser accepts


class Encoded:
    """A value as JSON text, and JSON Pointers to whatever in it was cut, withheld or described."""

    __slots__ = ("degraded", "secrets", "text")  # half the cost of a named tuple

    def __init__(
        self, text: str, degraded: tuple[str, ...] = (), secrets: tuple[Secret, ...] = ()
    ) -> None:
        self.text = text
        self.degraded = degraded
        #: What was withheld from it.
        self.secrets = secrets


if TYPE_CHECKING:

    class Settings(Protocol):
        """What a walk needs of the `Encoder` that starts it."""

        fallback: Callable[[Any], str] | None

        def encode(
            self, value: object, pointer: str, max_bytes: int, find_converter: FindConverter
        ) -> Encoded: ...


#: Stands for a value that is withheld.
REDACTED_VALUE = object()


class _Checkpoint:
    """How far a container had got, so that it can be cut back to there."""

    def __init__(self, parts: int, room: int, pointers: int) -> None:
        self.parts = parts
        self.room = room
        self.pointers = pointers


class Walk:
    """Encodes one value, part by part.

    What does not fit is cut to half of the room it had, which leaves room for its neighbours.

    Objects that refer to each other have too many paths to follow them all. So an object that leads
    back to its holder is *linked*: it is written whole once, and then without its linked parts.
    """

    def __init__(
        self,
        settings: Settings,
        scrubber: Scrubber,
        pointer: str,
        max_bytes: int,
        find_converter: FindConverter,
    ) -> None:
        self._settings = settings
        self._scrubber = scrubber
        self._find_converter = find_converter
        self._root = pointer
        self._room = max_bytes  # the bytes that are left
        # How many bytes may be encoded and then discarded again. This bounds the work.
        self._redo_budget = 2 * max_bytes
        self._path: list[str | int] = []
        self._ancestors: set[int] = set()
        #: The linked objects by id. They are kept alive, so that no other object reuses an id.
        self._linked: dict[int, object] = {}
        self._links_found = 0
        self._is_repeating = False
        self.degraded: list[str] = []
        #: Whether it met an object that has more fields than it wrote.
        self.is_partial = False
        #: As `Copier.types`.
        self.types: dict[str, str] = {}

    def run(self, value: object) -> Encoded:
        text = self._encode(value, try_fast_path=False)
        return Encoded(text, summarize_pointers(self.degraded, self._root))

    def entries(self, mapping: Mapping[Any, Any], max_items: int) -> list[tuple[str, Any]]:
        """List up to `max_items` under distinct text keys. Text keys keep their names."""
        pairs = list(islice(mapping.items(), max_items + 1))  # one C call: no thread cuts in
        if len(pairs) > max_items:
            del pairs[max_items:]
            self._mark_degraded()
        if type(mapping) is dict and self._are_simple([key for key, _ in pairs]):
            return pairs
        text_keys = {key for key, _ in pairs if type(key) is str}
        named: dict[str, Any] = {}
        for position, (key, item) in enumerate(pairs):
            name = self._key_as_text(key)
            if self._scrubber.withholds(key if type(key) is bytes else name, item):
                item = REDACTED_VALUE  # now, since a renamed key would no longer match
            while name in named or (name in text_keys and not (type(key) is str and key == name)):
                name = f"{name}#{position}"
                self._mark_degraded()
            named[name] = item
        return list(named.items())

    def _are_simple(self, keys: list[Any]) -> bool:
        """A quick test that passes most dicts' keys as they are, with no loop in Python."""
        if not set(map(type, keys)) <= {str} or max(map(len, keys), default=0) > _MAX_KEY_LENGTH:
            return False
        text = "\n".join(keys)
        return text.isascii() and not self._scrubber.keys.may_be_in_text(text)

    def _key_as_text(self, key: object) -> str:
        if _is_simple_key(key) and not self._scrubber.keys.may_be_in_text(key):
            return key
        encoded = self._settings.encode(key, "", _MAX_KEY_LENGTH, self._find_converter)
        text = encoded.text
        if encoded.degraded or text[0] in "[{":
            self._mark_degraded()
        if text[0] == '"':
            return str(json.loads(text))
        return text

    def _encode(self, value: Any, try_fast_path: bool = True) -> str:
        kind = type(value)
        if kind is str:
            return self._encode_string(value)
        if value is None:
            return self._emit("null")
        if value is REDACTED_VALUE:
            return self._emit_placeholder(REDACTED)
        if kind is bool:
            return self._emit("true" if value else "false")
        room = self._room
        try:
            if kind is int:
                return self._encode_int(value)
            if kind is float:
                return self._encode_float(value)
            return self._encode_other(value, try_fast_path)
        except Exception as error:
            reraise_if_from_host(error)
            self._room = room
            return self._emit_placeholder(class_name(value))

    def _encode_int(self, number: int) -> str:
        if number.bit_length() > min(_MAX_INT_BITS, max(64, 4 * self._room)):
            return self._emit_placeholder(f"<int of {number.bit_length()} bits>")
        return self._emit(repr(number))

    def _encode_float(self, number: float) -> str:
        if math.isfinite(number):
            return self._emit(repr(number))
        return self._emit_placeholder(json.dumps(number))  # NaN, Infinity or -Infinity

    def _encode_string(self, text: str) -> str:
        # More is scrubbed than is kept, since a cut could leave a secret that is not recognised.
        start = text[: max(self._room, 0) + ROOM_FOR_A_SECRET]
        is_whole = len(start) == len(text)
        text = self._scrubber.scrub_text(start)
        if text != start:
            self._mark_degraded()
        if is_whole and len(text) <= self._room:
            valid = replace_surrogates(text)
            quoted = quote(valid)
            if utf8_size(quoted) <= self._room:
                if valid != text:
                    self._mark_degraded()
                return self._emit(quoted)
        half = max(self._room // 2, 0)
        head = replace_surrogates(text[:half])
        while head and utf8_size(quote(head)) > half + 2:
            head = head[: len(head) // 2]
        return self._emit_placeholder(f"{head}…")

    def _encode_other(self, value: Any, try_fast_path: bool) -> str:
        is_repeat = id(value) in self._linked
        if id(value) in self._ancestors or (is_repeat and self._is_repeating):
            self._links_found += 1
            return self._emit_placeholder("<cycle>")
        if len(self._ancestors) >= MAX_DEPTH:
            self._links_found += 1
            return self._emit_placeholder("<too deep>")
        kind, read = self._find_converter(type(value))
        if kind is DESCRIPTION:
            describe = self._settings.fallback or read
            self._mark_degraded()
            description = describe(value)
            if self._scrubber.keys.is_word_in(description):
                description = class_name(value)  # it may hold a secret, as JSON in bytes can
            return self._encode_string(description)
        if kind is VALUE and (name := noted_type(type(value))):
            self.types.setdefault(self._pointer(""), name)
        content = value
        if type(value) is not list and type(value) is not tuple:
            content = read(value)
            if type(content) is Partial:
                self.is_partial, content = True, dict(content)
        if kind is not VALUE and (try_fast_path or content is not value):
            text = self._try_fast_path(content, self._room)
            if text is not None:
                return self._emit(text)
        self._ancestors.add(id(value))
        depth, links_before, was_repeating = len(self._path), self._links_found, self._is_repeating
        self._is_repeating |= is_repeat
        try:
            if kind is VALUE:
                return self._encode(content)
            if kind is OBJECT:
                max_entries = max(self._room, 0) // 4 + 1  # no entry takes under 4 bytes
                return "{" + self._encode_children(self.entries(content, max_entries), dict) + "}"
            # One C call, so that no thread cuts in. No item takes under 2 bytes.
            items = list(islice(content, max(self._room, 0) // 2 + 2))
            if kind is SET and len(items) <= max(self._room // 16, _ALWAYS_SORTED):
                _sort_if_safe(items)
            return "[" + self._encode_children(items, list) + "]"
        finally:
            self._ancestors.discard(id(value))
            del self._path[depth:]
            self._is_repeating = was_repeating
            if self._links_found > links_before:
                self._linked[id(value)] = value

    def _encode_children(self, children: list[Any], container: type) -> str:
        """Encode as many as there is room for: the items of a list, or the pairs of a dict."""
        self._room -= 1
        half = self._room // 2
        parts: list[str] = []
        checkpoint = last_to_fit = _Checkpoint(0, self._room, len(self.degraded))
        done, batch_size = 0, 1
        while done < len(children):
            if batch_size > 1:  # a long run of plain children goes by the fast path
                batch = children[done : done + batch_size]
                # It stops short of the halfway mark, so that the checkpoint is exact.
                room = self._room - half if self._room >= half else self._room
                text = self._try_fast_path(container(batch), room + 1, extra_depth=1)
                if text is None:
                    batch_size //= 4
                    continue
                self._room -= 1
                parts.append(self._emit(text[1:-1]))
                done += len(batch)
                batch_size = min(batch_size * 2, _MAX_BATCH)
            else:
                parts.append(self._encode_child(children[done], done, container))
                done += 1
                if done % _FIRST_BATCH == 0:
                    batch_size = _FIRST_BATCH
            if self._room < 0:
                self._cut_back(parts, checkpoint if self._redo_budget > 0 else last_to_fit)
                break
            last_to_fit = _Checkpoint(len(parts), self._room, len(self.degraded))
            # Keep a large child if a cut before it would leave almost nothing.
            if self._room >= half or checkpoint.room > half * 3 // 2:
                checkpoint = last_to_fit
        return ",".join(parts)

    def _cut_back(self, parts: list[str], checkpoint: _Checkpoint) -> None:
        del parts[checkpoint.parts :]
        del self.degraded[checkpoint.pointers :]
        self._redo_budget -= checkpoint.room - self._room
        self._room = checkpoint.room
        self._mark_degraded()

    def _try_fast_path(self, value: object, room: int, extra_depth: int = 0) -> str | None:
        depth = MAX_DEPTH - len(self._ancestors)
        if self._links_found:  # a deep check of linked objects would always fail
            depth = min(depth, 1)
        return encode_if_plain(value, room, self._scrubber.keys, depth + extra_depth)

    def _encode_child(self, child: Any, position: int, container: type) -> str:
        self._room -= 1
        if container is list:
            self._path.append(position)
            if self._scrubber.withholds_pair(child):
                child = (child[0], REDACTED_VALUE)
            text = self._encode(child)
        else:
            self._path.append(child[0])
            text = self._encode_entry(*child)
        self._path.pop()
        return text

    def _encode_entry(self, key: str, value: Any) -> str:
        label = self._emit(f"{quote(key)}:")
        if value is not REDACTED_VALUE and self._scrubber.withholds(key, value):
            value = REDACTED_VALUE
        return label + self._encode(value)

    def _emit_placeholder(self, description: str) -> str:
        self._mark_degraded()
        return self._emit(quote(replace_surrogates(description)))

    def _emit(self, text: str) -> str:
        """Take this text's size from the room that is left."""
        self._room -= utf8_size(text)
        return text

    def _mark_degraded(self) -> None:
        if len(self.degraded) <= _MAX_POINTERS:
            self.degraded.append(self._pointer(self._root))

    def _pointer(self, root: str) -> str:
        return "/".join([root, *(pointer_step(str(step)) for step in self._path)])


def _is_simple_key(key: object) -> TypeGuard[str]:
    return type(key) is str and len(key) <= _MAX_KEY_LENGTH and replace_surrogates(key) == key


def _sort_if_safe(items: list[Any]) -> None:
    """Sort a set's items, where that runs none of the host's code."""
    kinds = set(map(type, items))
    if kinds <= {int, float, bool} or kinds == {str}:
        items.sort()


def summarize_pointers(pointers: list[str], root: str) -> tuple[str, ...]:
    """Return each pointer once. With very many, the value as a whole counts as degraded."""
    if len(pointers) > _MAX_POINTERS:
        return (root,)
    return tuple(dict.fromkeys(pointers))
