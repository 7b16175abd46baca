"""Values that may differ between a recording and today's run."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, quote_plus
from uuid import UUID

import pytest

_DATE = r"(?<!\d)\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?!\d)"
_TIME = r"[T ]\d\d:\d\d"
_KINDS = {
    # With dashes, or a random one as `uuid4().hex` writes it.
    "uuid": r"(?i:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
    r"|(?<![\da-f])[\da-f]{12}4[\da-f]{3}[89ab][\da-f]{15}(?![\da-f]))",
    "datetime": rf"{_DATE}{_TIME}(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?",
    "date": rf"{_DATE}(?!{_TIME})",
}
#: The fixture whose value is masked without being in `vary`, and its name in a recording.
TMP_PATH = "tmp_path"
_NAMED = re.compile(r"<vary (\w+)>")
_NAMED_NUMBER = re.compile(r"<vary (\w+) number>")
#: A smaller number is not masked, since it could as well be an index or a count.
_SMALLEST_NUMBER = 1_000
#: A shorter value is masked only where it is a whole word.
_SHORTEST_PART_OF_A_WORD = 6


def read_marker(marker: pytest.Mark) -> tuple[Sequence[str], NamedValues]:
    """Return the kinds of value that may differ, and the test's own values by name."""
    given = marker.kwargs.get("vary", ())
    if marker.args or marker.kwargs.keys() - {"vary"}:
        pytest.fail("The `replay` marker takes only `vary=[...]`.", pytrace=False)
    kinds = set()
    values: dict[str, str] = {}
    for item in given if isinstance(given, list | tuple | set | frozenset) else [given]:
        if isinstance(item, Mapping):
            values |= {name: _as_text(name, value) for name, value in item.items()}
        elif item is not given and isinstance(item, str) and item in _KINDS:
            kinds.add(item)
        else:
            pytest.fail(
                f"`vary` is a list of names from {list(_KINDS)}, or a dict, not {item!r}.",
                pytrace=False,
            )
    return sorted(kinds), NamedValues(values)


def _as_text(name: object, value: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"\w+", name):
        pytest.fail(f"A name in `vary` is one word, not {name!r}.", pytrace=False)
    if not isinstance(value, str | os.PathLike | UUID) or not str(value):
        got = "an empty text" if value == "" else type(value).__name__
        pytest.fail(f"`vary` needs a text for {name!r}, and got {got}.", pytrace=False)
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


class NamedValues:
    """A test's own values. A recording holds `<vary name>` in the place of each."""

    def __init__(self, values: Mapping[str, str]) -> None:
        #: The names whose values have been masked.
        self.used: set[str] = set()
        self._values: dict[str, str] = {}
        self._names: dict[str, str] = {}  # by each way in which a value can be written
        for name, value in values.items():
            self.add(name, value)

    def add(self, name: str, value: str) -> None:
        """Add a value to mask. If the name or the value is known already, the earlier one wins."""
        if name in self._values:
            return
        spellings = {value}
        for _ in range(2):  # JSON text may hold JSON text
            spellings |= {_escaped(s, only) for s in spellings for only in (True, False)}
        spellings |= {quote(value, safe=""), quote_plus(value), repr(value)[1:-1]}
        self._names = dict.fromkeys(spellings, name) | self._names
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_pattern_for, longest_first)))
        self._values[name] = value
        self._masked: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._values)

    def mask(self, value: Any) -> Any:
        """Return JSON with the names in place of the values."""
        if not self._values:
            return value
        if isinstance(value, list):
            return list(map(self._mask_item, value))
        if isinstance(value, dict):
            return {
                key if _is_a_word(key) else self.mask(key): (
                    item if key in ("role", "type") and _is_a_word(item) else self.mask(item)
                )
                for key, item in value.items()
            }
        if isinstance(value, str):
            return self._pattern.sub(self._placeholder, value)
        if type(value) is int and value >= _SMALLEST_NUMBER and str(value) in self._names:
            return f"{self.mask(str(value))[:-1]} number>"
        return value

    def _mask_item(self, item: Any) -> Any:
        """Mask a list's item, with a cache, since each request repeats its conversation so far."""
        key = repr(item)
        if key not in self._masked:
            self._masked[key] = self.mask(item)
        return self._masked[key]

    def _placeholder(self, match: re.Match[str]) -> str:
        self.used.add(self._names[match[0]])
        return f"<vary {self._names[match[0]]}>"

    def mask_body(self, body: dict[str, Any]) -> dict[str, Any]:
        masked: dict[str, Any] = self.mask(body)
        return masked | {name: body[name] for name in body.keys() & {"model"}}

    def fill(self, value: Any) -> Any:
        """Return JSON with today's values in place of the names."""
        return _change_texts(value, self._fill_text) if self._values else value

    def _fill_text(self, text: str) -> str | int:
        number = _NAMED_NUMBER.fullmatch(text)
        if number and self._values.get(number[1], "").isdecimal():
            return int(self._values[number[1]])

        def value_for(match: re.Match[str]) -> str:
            value = self._values.get(match[1], match[0])
            return _escaped(value, False) if text.lstrip().startswith(("{", '["', "[{")) else value

        return _NAMED.sub(value_for, text)

    def missing_from(self, recorded: Iterable[str]) -> list[str]:
        return [name for name in recorded if name not in (*self._values, TMP_PATH)]


def _escaped(text: str, only_ascii: bool) -> str:
    return json.dumps(text, ensure_ascii=only_ascii)[1:-1]


def _is_a_word(value: object) -> bool:
    """A value such as "user" is also a key or a role, and there it does not vary."""
    return isinstance(value, str) and re.fullmatch("[a-z_]+", value) is not None


def _pattern_for(spelling: str) -> str:
    pattern = "(?<!<vary )" + re.escape(spelling)
    if _is_a_word(spelling):
        pattern += r'(?!\\*":)'
    if len(spelling) >= _SHORTEST_PART_OF_A_WORD:
        return pattern
    return rf"(?:(?<!\w)|(?<=\\[nrt])){pattern}(?!\w)"


def _change_texts(value: Any, change: Callable[[str], object]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_change_texts(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): _change_texts(item, change) for key, item in value.items()}
    return value


class Variation:
    """Pairs recorded values with today's, one to one, for the whole of a test."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self.is_on = bool(kinds)
        groups = [f"(?P<{kind}>{_KINDS[kind]})" for kind in kinds]
        matches_nothing = "(?!)"
        self._pattern = re.compile("|".join(groups) or matches_nothing, re.ASCII)
        self._today: dict[str, str] = {}  # by recorded value

    def mask_body(self, body: dict[str, Any], found: list[str]) -> dict[str, Any]:
        """Mask all but the model's name: with another date in it, that is another model."""
        rest = dict(body)
        model = {}
        if "model" in rest:
            model["model"] = rest.pop("model")
        return {**model, **self._mask(rest, found)}

    def mask_json(self, text: str) -> str:
        return (
            json.dumps(self._mask(json.loads(text), []), ensure_ascii=False) if self.is_on else text
        )

    def _mask(self, value: Any, found: list[str]) -> Any:
        """Return the value with a placeholder for each part that may differ, and collect those."""
        if isinstance(value, str):
            found += [match[0] for match in self._pattern.finditer(value)]
            return self._mask_text(value)
        if isinstance(value, list):
            return [self._mask(item, found) for item in value]
        if isinstance(value, dict):
            masked = {}
            for key in sorted(value, key=self._mask_text):
                name = self._mask(key, found)
                while name in masked:  # several keys are ids
                    name += "'"
                masked[name] = self._mask(value[key], found)
            return masked
        return value

    def _mask_text(self, text: str) -> str:
        return self._pattern.sub(lambda match: f"<any {match.lastgroup}>", text)

    def conflict(self, recorded: list[str], today: list[str]) -> str | None:
        """Say why these values cannot be paired, if they cannot."""
        forward = dict(self._today)
        backward = {new: old for old, new in forward.items()}
        if len(recorded) != len(today):
            return "the number of values differs"
        for old, new in zip(recorded, today, strict=True):
            if forward.setdefault(old, new) != new:
                return f"the recorded {old} is both {forward[old]} and {new} today"
            if backward.setdefault(new, old) != old:
                return f"today's {new} was recorded as both {backward[new]} and {old}"
        return None

    def pair(self, recorded: list[str], today: list[str]) -> None:
        self._today.update(zip(recorded, today, strict=True))

    def update(self, value: Any) -> Any:
        """Put today's values into part of a reply. A value that the model made up is kept."""
        return _change_texts(value, lambda text: self._pattern.sub(self._todays_value, text))

    def _todays_value(self, match: re.Match[str]) -> str:
        return self._today.setdefault(match[0], match[0])
