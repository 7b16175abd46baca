"""Whether a recorded value is the one expected: yes, no, or it cannot be told."""

from __future__ import annotations

import inspect
import json
import marshal
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from types import FunctionType
from typing import Any

from .._bridge import strictest_encoder
from .._encoding.converters import ARRAY, OBJECT, SCALARS, SET, VALUE, converter_for
from .._encoding.encoder import Encoder
from .._encoding.json_text import structured
from .._encoding.scrubber import REDACTED_JSON, Scrubber
from .._encoding.secret_keys import CREDENTIALS
from .._encoding.text import pointer_step
from .._reading.text import escape_controls, short_json, short_text, truncate
from .partial import Misses, is_inside, with_unknown_keys
from .places import describe_place, source_of_lambda
from .real_types import with_real_types

#: Stands for a value that is not there, which is not the same as None.
ABSENT: Any = object()
_BOOLEAN_WORDS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "off"), False),
}


@dataclass(frozen=True)
class Mismatch:
    """Why something is not known to match. If it is not `certain`, it may match all the same."""

    pointer: str
    certain: bool
    expected: Any = ABSENT
    actual: Any = ABSENT
    problem: str = ""

    def __str__(self) -> str:
        place = short_text(self.pointer.removeprefix("/args/").lstrip("/").replace("/", "."), 80)
        if self.problem:
            return f"{place} {self.problem}".strip()
        got = "nothing" if self.actual is ABSENT else short_json(self.actual, 120)
        expected = describe_expected(self.expected, *self.pointer.split("/"))
        return f"{place}: expected {expected}, got {got}"


def describe_expected(expected: Any, *keys: str, tools: Iterable[str] = ()) -> str:
    """Show what a test expects under some keys. It goes to CI's log, so it holds no secret."""
    source = None
    if type(expected) is FunctionType and expected.__name__ == "<lambda>":
        code = expected.__code__
        source = source_of_lambda(code, code.co_filename) or describe_place(
            code, code.co_firstlineno
        )
    elif callable(expected) and getattr(expected, "__name__", None):
        return truncate(escape_controls(str(expected.__name__)), 120)
    encoder = strictest_encoder(tools)
    keys = (*keys, *(step for key in keys for step in key.split(".")), ".".join(keys[2:]))
    scrubber = Scrubber(encoder.keys, is_printed=True)
    is_omitted = any(not names.isdisjoint(keys) for names in encoder.omitted.values())
    is_secret = is_omitted or any(scrubber.withholds(key, expected) for key in keys)
    if is_secret and not is_mock_any(expected):
        return REDACTED_JSON
    if source is not None:
        return truncate(escape_controls(scrubber.scrub_text(source)), 200)
    if type(expected) in SCALARS:
        return short_json(scrubber.scrub(expected), 120)
    return truncate(escape_controls(scrubber.scrub_text(repr(expected))), 120)


def deciding_mismatch(mismatches: Iterable[Mismatch | None]) -> Mismatch | None:
    """Return the first certain mismatch, or else the first uncertain one."""
    first_doubt = None
    for mismatch in mismatches:
        if mismatch is not None and mismatch.certain:
            return mismatch
        first_doubt = first_doubt or mismatch
    return first_doubt


class Comparison:
    """Compares with the values of one record.

    With `coerce`, `42` equals `"42"`, `1` equals `True`, and JSON text counts as what it holds.
    A guardrail must not pass because its expectation could never have matched, so for one the
    shapes need not be the same either: a value matches a list that holds it, for example.
    """

    def __init__(self, degraded: tuple[str, ...], coerce: bool, is_guardrail: bool = False) -> None:
        #: The record's fields of these names, which the caller may set.
        self.partial: tuple[str, ...] = ()
        self.types: Mapping[str, str] = {}
        self._degraded = degraded
        self._coerce = coerce
        self._is_guardrail = is_guardrail

    def compare(self, expected: Any, actual: Any, pointer: str) -> Mismatch | None:
        """Return None if the value at `pointer`, which is `actual`, matches."""
        if is_mock_any(expected) and actual is not ABSENT:
            return None
        if self._is_degraded(pointer):
            return degraded_mismatch(pointer)
        if actual is ABSENT and is_inside(pointer, self.partial):
            return left_out_mismatch(pointer)
        if actual is ABSENT:
            return Mismatch(pointer, certain=True, expected=expected)
        try:
            mismatch = self._compare_present(expected, actual, pointer)
            if self._is_guardrail and mismatch is not None and mismatch.certain:
                return self._compare_other_shapes(expected, actual, pointer, mismatch)
            return mismatch
        except Exception as error:
            problem = (
                f"made {describe_expected(expected)} raise {escape_controls(repr(error))}"
                f" on {short_json(actual, 80)}"
            )
            return Mismatch(pointer, certain=False, problem=problem)

    def _compare_other_shapes(
        self, expected: Any, actual: Any, pointer: str, mismatch: Mismatch
    ) -> Mismatch | None:
        kind, read = converter_for(type(expected))
        items = structured(actual)
        pairs = []
        if kind is SET or (kind is ARRAY and len(expected) == 1 and type(items) is not list):
            pairs = [(member, actual, pointer) for member in read(expected)]
        elif type(items) is list and (kind in (OBJECT, VALUE) or not callable(expected)):
            pairs = [(expected, item, f"{pointer}/{n}") for n, item in enumerate(items)]
        elif type(actual) is dict and pointer.startswith("/args") and _is_text_or_number(expected):
            shown = describe_expected(expected, *pointer.split("/"))
            problem = f"is an object, so it could never be {shown}. Expect a dict of its keys"
            return Mismatch(pointer, certain=False, problem=problem)
        others = [self.compare(*pair) for pair in pairs]
        if None in others:
            return None
        return next((each for each in others if each and not each.certain), mismatch)

    def _compare_present(self, expected: Any, actual: Any, pointer: str) -> Mismatch | None:
        reads_json = self._coerce or pointer == "/result"  # only some adapters parse JSON results
        if reads_json and isinstance(actual, (dict, list)):
            expected = structured(expected)  # an adapter may have parsed the text that is expected
        if type(expected) in SCALARS or isinstance(expected, Decimal):
            return _mismatch_unless(
                self._equal_scalars(expected, actual), pointer, expected, actual
            )
        if isinstance(expected, datetime) and expected == _as_datetime(actual):  # in any time zone
            return None
        kind, read = converter_for(type(expected))
        if kind is VALUE:
            return self._compare_present(read(expected), actual, pointer)
        if reads_json and kind in (OBJECT, ARRAY, SET):
            actual = structured(actual)
        if kind is OBJECT:
            if type(actual) is not dict:
                return Mismatch(pointer, True, expected, actual)
            return self._compare_keys(read(expected), actual, pointer)
        if kind in (ARRAY, SET):
            return self._compare_items(expected, list(read(expected)), actual, pointer)
        if self._has_degraded_part(pointer):
            return degraded_mismatch(pointer, self._degraded)
        if callable(expected) and not isinstance(expected, type) and self.partial:
            return self._ask_about_partial(expected, actual, pointer)
        if isinstance(expected, re.Pattern) and pointer == "/result" and not self._coerce:
            actual = json.dumps(actual) if isinstance(actual, (dict, list)) else actual
        matches = self._matches_custom(expected, actual, pointer)
        return _mismatch_unless(matches, pointer, expected, actual)

    def _as_the_tool_had_it(self, actual: Any, pointer: str) -> Any:
        return with_real_types(copy_of(actual), pointer, self.types)

    def _ask_about_partial(self, predicate: Any, actual: Any, pointer: str) -> Mismatch | None:
        misses, holds = Misses(), False
        value = self._as_the_tool_had_it(actual, pointer)
        value = with_unknown_keys(value, pointer, self.partial, misses)
        try:
            holds = ask(predicate, value)
        except KeyError:
            if not misses.asked_for:
                raise
        missed = misses.first(self._coerce and not holds)
        if missed is not None:
            return left_out_mismatch(missed)
        return _mismatch_unless(holds, pointer, predicate, actual)

    def _compare_keys(
        self, expected: Mapping[Any, Any], actual: dict[str, Any], pointer: str
    ) -> Mismatch | None:
        named = {_key_as_recorded(key): item for key, item in expected.items()}
        others = [key for key in actual if key not in named]

        def compare(key: str, item: Any) -> Mismatch | None:
            near = near_spelling(key, others) if self._is_guardrail and key not in actual else None
            if near is not None:
                return misspelt(f"{pointer}/{pointer_step(key)}", near)
            return self.compare_key(item, actual, key, pointer)

        return deciding_mismatch(compare(key, item) for key, item in named.items())

    def compare_key(
        self, expected: Any, holder: dict[str, Any], key: str, pointer: str
    ) -> Mismatch | None:
        """Compare with one value of `holder`, the dict at `pointer`."""
        place = f"{pointer}/{pointer_step(key)}"
        if self._coerce and key not in holder:
            for other in holder:
                if _spelling_aside(other) == _spelling_aside(key):
                    return misspelt(place, other)
        return self.compare(expected, holder.get(key, ABSENT), place)

    def _compare_items(
        self, expected: Any, items: list[Any], actual: Any, pointer: str
    ) -> Mismatch | None:
        if type(actual) is not list or len(items) != len(actual):
            return Mismatch(pointer, True, expected, actual)
        if isinstance(expected, Set) and not self._has_degraded_part(pointer):
            found = (any(not self.compare(i, each, pointer) for each in actual) for i in items)
            return _mismatch_unless(all(found), pointer, expected, actual)
        return deciding_mismatch(
            self.compare(item, actual[number], f"{pointer}/{number}")
            for number, item in enumerate(items)
        )

    def is_intact(self, pointer: str) -> bool:
        return not (self._is_degraded(pointer) or self._has_degraded_part(pointer))

    def _is_degraded(self, pointer: str) -> bool:
        """Whether this value, or one that holds it, is degraded."""
        return is_inside(pointer, self._degraded)

    def _has_degraded_part(self, pointer: str) -> bool:
        return any(each.startswith(f"{pointer}/") for each in self._degraded)

    def _equal_scalars(self, expected: Any, actual: Any) -> bool:
        if isinstance(expected, bool) or isinstance(actual, bool):
            return expected is actual or (self._coerce and _as_bool(expected) is _as_bool(actual))
        one_is_text = isinstance(expected, str) != isinstance(actual, str)
        if isinstance(expected, Decimal) or (self._coerce and one_is_text):
            number = as_decimal(expected)
            return number is not None and number == as_decimal(actual)
        return bool(expected == actual)

    def _matches_custom(self, expected: Any, actual: Any, pointer: str) -> bool:
        """Ask a pattern, a class, a predicate, or an object that has its own `==`."""
        if isinstance(expected, re.Pattern):
            if self._coerce:
                return any(expected.search(text) for text in _texts_to_search(actual))
            return isinstance(actual, str) and expected.search(actual) is not None
        if isinstance(expected, type):
            if isinstance(self._as_the_tool_had_it(actual, pointer), expected):
                return True
            if not any(issubclass(kind, expected) for kind in (*SCALARS, dict, list)):
                raise TypeError("a trace does not tell that class")
            return isinstance(actual, expected)
        if callable(expected):
            return ask(expected, self._as_the_tool_had_it(actual, pointer))
        if expected == actual:
            return True
        if self._coerce and isinstance(actual, str):  # as `pytest.approx(42)` against "42"
            number = as_decimal(actual)
            return number is not None and bool(expected == float(number))
        return False


def ask(predicate: Callable[[Any], object], value: object) -> bool:
    """Return a predicate's answer. Raise for a coroutine or generator, which is always truthy."""
    answer = predicate(value)
    if inspect.iscoroutine(answer) or inspect.isgenerator(answer):
        answer.close()
        raise TypeError(f"it returned a {type(answer).__name__}, and not its answer")
    return bool(answer)


def copy_of(value: Any) -> Any:
    """Copy a value so that a predicate cannot change the trace. `deepcopy` is far slower."""
    if type(value) in (dict, list):
        return marshal.loads(marshal.dumps(value))
    return value


def hash_key(value: Any, coerce: bool, levels: int = 8) -> Hashable:
    """Return something hashable that is equal for recorded values that may compare as equal."""
    if coerce:
        value = structured(value)
    if isinstance(value, list):
        return tuple(hash_key(item, coerce, levels - 1) for item in value if levels)
    if isinstance(value, dict):
        return frozenset((k, hash_key(v, coerce, levels - 1)) for k, v in value.items() if levels)
    if coerce:
        for reading in (_as_bool(value), as_decimal(value)):
            if reading is not None:
                return reading
    return value  # type: ignore[no-any-return]


def _mismatch_unless(matches: bool, pointer: str, expected: Any, actual: Any) -> Mismatch | None:
    if matches:
        return None
    return Mismatch(pointer, True, expected, actual)


def degraded_mismatch(pointer: str, degraded: Iterable[str] = ()) -> Mismatch:
    """Return the doubt about a degraded value. `degraded` may show that a credential caused it."""
    problem = (
        "is degraded (cut, redacted, omitted or described) in the trace."
        " Match on another value, or change max_value_bytes, redact, keep or omit"
    )
    steps = "/".join([pointer, *(each for each in degraded if each.startswith(pointer))]).split("/")
    credential = next((key for key in steps if key in CREDENTIALS), None)
    if credential is not None:
        problem = (
            "is degraded in the trace: a credential is redacted by default."
            f" To match on it, use Highbar(keep=[{short_json(credential, 80)}])"
        )
    return Mismatch(pointer, certain=False, problem=problem)


def left_out_mismatch(pointer: str) -> Mismatch:
    problem = (
        "is not in the trace, but may have had a value: it is a default that the recorder does not"
        " know, or a field that is not read, such as a computed one. Match on another value"
    )
    return Mismatch(pointer, certain=False, problem=problem)


def is_mock_any(expected: object) -> bool:
    """Whether this is `mock.ANY`. It avoids the slow import, which any user of `ANY` has done."""
    return expected is getattr(sys.modules.get("unittest.mock"), "ANY", ABSENT)


def _key_as_recorded(key: object) -> str:
    if type(key) is str:
        return key
    text = Encoder().encode(key, "").text
    if text[0] == '"':
        return str(json.loads(text))
    return text


def _is_text_or_number(expected: Any) -> bool:
    if type(expected).__name__ in ("ApproxScalar", "ApproxDecimal"):  # pytest's
        return True
    kind, read = converter_for(type(expected))
    return type(read(expected) if kind is VALUE else expected) in (str, int, float)


def misspelt(pointer: str, other: str) -> Mismatch:
    problem = f"is not there, but {short_text(other, 80)!r} is. Use that spelling, or a predicate"
    return Mismatch(pointer, certain=False, problem=problem)


def near_spelling(key: str, others: list[str]) -> str | None:
    """Return one of `others` that looks like a typo of `key`. Ids and short keys do not count."""
    plain = _spelling_aside(key)
    for other in others:
        theirs = _spelling_aside(other)
        are_numbered = re.search(r"\d", plain) and re.search(r"\d", theirs)
        is_another_id = are_numbered and re.sub(r"\D", "", plain) != re.sub(r"\D", "", theirs)
        if plain == theirs:
            return other
        if min(len(plain), len(theirs)) < 3 or is_another_id:
            continue
        # One letter is wrong, missing, extra or out of place, if leaving one out makes them equal.
        is_one_slip = len(plain) < 50 and not _less_one_letter(plain).isdisjoint(
            _less_one_letter(theirs)
        )
        if is_one_slip or get_close_matches(plain, [theirs], cutoff=0.8):
            return other
    return None


def _less_one_letter(word: str) -> set[str]:
    return {word, *(word[:n] + word[n + 1 :] for n in range(min(len(word), 50)))}


def _spelling_aside(key: str) -> str:
    return key.casefold().replace("_", "").replace("-", "")


def _texts_to_search(value: Any) -> Iterator[str]:
    """Yield a value as one text, and then each scalar in it, also inside JSON text."""
    if isinstance(value, (dict, list)):
        yield json.dumps(value)
    remaining = [value]
    while remaining:
        value = remaining.pop()
        if isinstance(value, dict):
            remaining += value.values()
        elif isinstance(value, list):
            remaining += value
        elif isinstance(value, str):
            yield value
            parsed = structured(value)
            if parsed is not value:
                remaining.append(parsed)
        else:
            yield json.dumps(value)


def _as_bool(value: object) -> bool | None:
    """Return the boolean that Pydantic, and so LangChain, would make of a value."""
    if isinstance(value, (int, float)) and value in (0, 1):
        return bool(value)
    if isinstance(value, str):
        return _BOOLEAN_WORDS.get(value.lower())
    return None


def _as_datetime(value: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None


def as_decimal(value: object) -> Decimal | None:
    if not isinstance(value, (str, int, float, Decimal)):
        return None
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    if not number.is_finite():
        return None
    return number
