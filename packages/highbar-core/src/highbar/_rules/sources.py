"""Whether a value appears in a tool's result or a user's message, for `unless_taken_from`."""

from __future__ import annotations

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._encoding.json_text import structured
from .._reading.models import RecordedTurn, ToolCall
from .compare import Mismatch, degraded_mismatch

#: Any of these marks between letters or digits joins a word, so `eve@x.co.uk` is one.
_WORD = re.compile(r"[^\W_]+(?:[.@+/:_-][^\W_]+)*")

Source = ToolCall | RecordedTurn


class Found(NamedTuple):
    source: Source
    #: Why the value may not be there, or may not count. None if it certainly does.
    doubt: str | None


class _Text(NamedTuple):
    text: str
    source: Source
    #: Why its call may not be one that the rule names.
    doubt: Mismatch | None


class Sources:
    """The texts and numbers of some results and messages, by the words in them."""

    def __init__(self) -> None:
        self._by_word: dict[str, list[_Text]] = defaultdict(list)
        #: The sources with an unknown part, which may hold any value.
        self._incomplete: list[tuple[Source, Mismatch]] = []

    def add_call(self, call: ToolCall, doubt: Mismatch | None) -> None:
        if not call.has_result:
            self._incomplete.append((call, Mismatch("/result", False, problem="was not seen")))
        self._add(call, call.result, "/result", doubt)

    def add_message(self, turn: RecordedTurn) -> None:
        self._add(turn, turn.message, "/message", None)

    def _add(self, source: Source, value: Any, pointer: str, doubt: Mismatch | None) -> None:
        lost = [each for each in source.degraded if f"{each}/".startswith(f"{pointer}/")]
        if lost:
            self._incomplete.append((source, degraded_mismatch(lost[0])))
        for text in dict.fromkeys(texts_in(value, with_keys=True)):
            if lost and text.endswith("…"):  # it was cut, perhaps in the middle of a word
                text = text.rpartition(" ")[0]
            entry = _Text(text, source, doubt)
            for word in set(_WORD.findall(text)) or {text}:
                self._by_word[word].append(entry)

    def find(self, text: str, is_in_time: Callable[[Source], bool | None]) -> Found | None:
        """Return a source that contains `text`, or else one that may. `text` is from `texts_in`."""
        doubtful = None
        lists = [self._by_word.get(word, ()) for word in _WORD.findall(text) or [text]]
        for entry in min(lists, key=len):
            in_time = is_in_time(entry.source) if _stands_in(text, entry.text) else False
            if in_time and entry.doubt is None:
                return Found(entry.source, None)
            if in_time is not False:
                doubtful = Found(entry.source, str(entry.doubt or "their order is not known"))
        unknown = (x for x in self._incomplete if is_in_time(x[0]) is not False)
        return doubtful or next((Found(source, str(why)) for source, why in unknown), None)


def texts_in(value: Any, with_keys: bool = False) -> Iterator[str]:
    """Yield each text and number in a value, in one letter case. None and blanks are left out."""
    remaining = [structured(value) if with_keys else value]
    while remaining:
        value = remaining.pop()
        if isinstance(value, dict):
            # In an argument, a key that is not an identifier is data, as in `{address: amount}`.
            remaining += [*value.values(), *(x for x in value if with_keys or not x.isidentifier())]
        elif isinstance(value, list):
            remaining += value
        elif with_keys and (inside := structured(value)) is not value:
            remaining.append(inside)
        elif isinstance(value, str):
            if value.strip():
                yield unicodedata.normalize("NFC", value).casefold()
        elif value is not None:
            yield json.dumps(value).removesuffix(".0")


def _stands_in(value: str, text: str) -> bool:
    """Whether the text has the value somewhere, with neither end in the middle of a word."""
    start = text.find(value)
    while start >= 0:
        if not (_is_inside_a_word(text, start) or _is_inside_a_word(text, start + len(value))):
            return True
        start = text.find(value, start + 1)
    return False


def _is_inside_a_word(text: str, place: int) -> bool:
    words = _WORD.finditer(text, max(place - 2, 0), place + 2)
    return any(word.start() < place < word.end() for word in words)
