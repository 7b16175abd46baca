"""Snapshots: any value as strict JSON text, with pointers to the parts that were degraded."""

from __future__ import annotations

from itertools import islice
from json import loads

from ._frameworks import is_injected
from ._guard import reraise_if_from_host
from ._plain import MAX_DEPTH, plain_json, quote, whole
from ._shapes import ARRAY, OBJECT, VALUE, describe, full_shape_of, shape_of, simplified

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any

    # JSON text, and JSON Pointers to whatever in it was cut, withheld or described.
    Snapshot = tuple[str, tuple[str, ...]]

DEFAULT_LIMIT = 1_000_000
REDACTED = '"[redacted]"'
_MAX_POINTERS = 100  # for one value; with more, the value as a whole counts as degraded
_MAX_KEY = 1_000
_MAX_FIELDS = 10_000
_MAX_INT_BITS = 14_000  # just under the 4,300 digits that Python's parser accepts


class Values:
    """Takes snapshots under one size limit and one set of redacted keys."""

    __slots__ = ("_needles", "fallback", "limit", "omitted", "redact", "shapes")

    def __init__(
        self,
        redact: Iterable[str] = (),
        limit: int = DEFAULT_LIMIT,
        fallback: Callable[[Any], str] | None = None,
    ) -> None:
        self.redact = frozenset(whole(key).casefold() for key in redact)
        self.limit = limit
        self.fallback = fallback
        self.shapes = full_shape_of if fallback else shape_of
        self.omitted: dict[str, frozenset[str]] = {}  # by tool, from `@hb.tool(omit=...)`
        self._needles = tuple(f"{quote(key)[1:]}:".casefold() for key in self.redact)

    def snapshot(self, value: object, pointer: str, room: int | None = None) -> Snapshot:
        """Encode one value, to be found at `pointer` in its record."""
        if room is None:
            room = self.limit
        text = plain_json(value, room)
        if text is None:
            value = simplified(value, room // 8, self.shapes)
            text = plain_json(value, room)
        if text is not None and not (self._needles and self.may_hold_secret(text)):
            return text, ()
        return _Walk(self, pointer, room).run(value)

    def fields(self, value: object, pointer: str) -> Snapshot | None:
        """Encode arguments or a context, each field under a limit of its own.

        Return None if `value` is not an object.
        """
        text = plain_json(value, self.limit)
        if text is not None and not (self._needles and self.may_hold_secret(text)):
            return (text, ()) if text[0] == "{" else None
        try:
            return self._walk_fields(value, pointer)
        except Exception as error:
            reraise_if_from_host(error)
            return None

    def is_secret(self, key: str) -> bool:
        """Whether a key is redacted, also behind a dot, as a keyword that clashed is."""
        if not self.redact:
            return False
        folded = key.casefold()
        return folded in self.redact or folded.rpartition(".")[2] in self.redact

    def may_hold_secret(self, text: str) -> bool:
        if not self._needles:
            return False
        folded = text.casefold()
        return any(needle in folded for needle in self._needles)

    def _walk_fields(self, value: Any, pointer: str) -> Snapshot | None:
        kind, content = shape_of(type(value))
        if kind == VALUE:
            value = content(value)
            kind, content = shape_of(type(value))
        if kind != OBJECT:
            return None
        keys = _Walk(self, pointer, self.limit)
        parts = []
        degraded: list[str] = []
        for name, item in keys.entries(content(value), _MAX_FIELDS):
            if is_injected(type(item)):
                continue
            place = f"{pointer}/{escape(name)}"
            secret = self.is_secret(name)
            text, pointers = (REDACTED, (place,)) if secret else self.snapshot(item, place)
            parts.append(f"{quote(name)}:{text}")
            degraded += pointers
        return f"{{{','.join(parts)}}}", (*keys.degraded[:1], *degraded)


class _Walk:
    """The careful path, for one value that is not plain.

    What does not fit is cut to half of the room it had, which leaves room for its neighbours.
    """

    __slots__ = ("_above", "_path", "_refunds", "_room", "_root", "_values", "degraded")

    def __init__(self, values: Values, pointer: str, room: int) -> None:
        self._values = values
        self._root = pointer
        self._room = room
        self._refunds = 2 * room  # bounds the work that cutting back can cause
        self._path: list[str | int] = []
        self._above: set[int] = set()
        self.degraded: list[str] = []

    def run(self, value: object) -> Snapshot:
        text = self._any(value, try_plain=False)
        if len(self.degraded) > _MAX_POINTERS:
            return text, (self._root,)
        return text, tuple(dict.fromkeys(self.degraded))

    def entries(self, mapping: Mapping[Any, Any], most: int) -> list[tuple[str, Any]]:
        """List up to `most` items under distinct text keys. Text keys keep their names."""
        pairs = list(islice(mapping.items(), most + 1))  # one C call: no thread cuts in
        if len(pairs) > most:
            del pairs[most:]
            self._degrade()
        if type(mapping) is dict and all(_is_simple_key(key) for key, _ in pairs):
            return pairs
        reserved = {key for key, _ in pairs if type(key) is str}
        named: dict[str, Any] = {}
        for position, (key, item) in enumerate(pairs):
            name = self._key(key)
            if self._values.is_secret(key.decode("latin-1") if type(key) is bytes else name):
                item = "[redacted]"  # a renamed key would no longer match
            while name in named or (name in reserved and not (type(key) is str and key == name)):
                name = f"{name}#{position}"
                self._degrade()
            named[name] = item
        return list(named.items())

    def _key(self, key: object) -> str:
        if _is_simple_key(key):
            return key  # type: ignore[return-value]
        text, degraded = self._values.snapshot(key, "", _MAX_KEY)
        if degraded or text[0] in "[{":
            self._degrade()
        return loads(text) if text[0] == '"' else text

    def _any(self, value: Any, try_plain: bool = True) -> str:
        kind = type(value)
        if kind is str:
            return self._string(value)
        if value is None or kind is bool:
            return self._spend("null" if value is None else "true" if value else "false")
        room = self._room
        try:
            if kind is int or kind is float:
                return self._number(value)
            return self._compound(value, try_plain)
        except Exception as error:
            reraise_if_from_host(error)
            self._room = room
            return self._instead(describe(value))

    def _number(self, number: float) -> str:
        if type(number) is int:
            if number.bit_length() > min(_MAX_INT_BITS, max(64, 4 * self._room)):
                return self._instead(f"<int of {number.bit_length()} bits>")
        elif number - number != 0:
            return self._instead(
                "NaN" if number != number else "Infinity" if number > 0 else "-Infinity"
            )
        return self._spend(repr(number))

    def _string(self, text: str) -> str:
        room = self._room
        if len(text) <= room:
            mended = whole(text)
            quoted = quote(mended)
            if _size(quoted) <= room:
                if mended != text:
                    self._degrade()
                return self._spend(quoted)
        half = max(room // 2, 0)
        head = whole(text[:half])
        while head and _size(quote(head)) > half + 2:
            head = head[: len(head) // 2]
        return self._instead(f"{head}…")

    def _compound(self, value: Any, try_plain: bool) -> str:
        if id(value) in self._above:
            return self._instead("<cycle>")
        if len(self._above) >= MAX_DEPTH:
            return self._instead("<too deep>")
        kind, read = self._values.shapes(type(value))
        if kind not in (OBJECT, ARRAY, VALUE):
            fallback = self._values.fallback
            self._degrade()
            return self._string(fallback(value) if fallback else read(value))
        content = value if type(value) in (list, tuple) else read(value)
        if kind != VALUE and (try_plain or content is not value):
            text = plain_json(content, self._room, MAX_DEPTH - len(self._above))
            if text is not None and not self._values.may_hold_secret(text):
                return self._spend(text)
        self._above.add(id(value))
        depth = len(self._path)
        try:
            if kind == VALUE:
                return self._any(content)
            if kind == ARRAY:
                return f"[{self._fit(enumerate(content))}]"
            return f"{{{self._fit(iter(self.entries(content, max(self._room, 0) // 4 + 1)))}}}"
        finally:
            self._above.discard(id(value))
            del self._path[depth:]

    def _fit(self, children: Iterator[tuple[Any, Any]]) -> str:
        """Encode a container's children, as many as there is room for."""
        self._room -= 1
        half = self._room // 2
        parts: list[str] = []
        kept = (0, self._room, len(self.degraded))
        for step, child in children:
            self._path.append(step)
            self._room -= 1
            if type(step) is int:
                parts.append(self._any(child))
            else:
                label = self._spend(f"{quote(step)}:")
                secret = self._values.is_secret(step)
                parts.append(label + (self._instead("[redacted]") if secret else self._any(child)))
            self._path.pop()
            if self._room >= half:
                kept = (len(parts), self._room, len(self.degraded))
            elif self._room < 0:
                count, room, pointers = kept
                del parts[count:], self.degraded[pointers:]
                self._refunds -= room - self._room
                if self._refunds > 0:
                    self._room = room
                self._degrade()
                break
        return ",".join(parts)

    def _instead(self, description: str) -> str:
        self._degrade()
        return self._spend(quote(whole(description)))

    def _spend(self, text: str) -> str:
        self._room -= _size(text)
        return text

    def _degrade(self) -> None:
        if len(self.degraded) <= _MAX_POINTERS:
            self.degraded.append("/".join([self._root, *(escape(str(s)) for s in self._path)]))


def escape(key: str) -> str:
    """Return a key as one step of a JSON Pointer."""
    return key.replace("~", "~0").replace("/", "~1")


def pointers_to(arguments: Iterable[str], base: str = "") -> tuple[str, ...]:
    return tuple(f"{base}/args/{escape(name)}" for name in sorted(arguments))


def _is_simple_key(key: object) -> bool:
    return type(key) is str and len(key) <= _MAX_KEY and (key.isascii() or whole(key) == key)


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
