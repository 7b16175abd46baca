"""Finding the argument that a rule names, by its name or by a dotted path."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, NamedTuple

from .._encoding.json_text import structured
from .._encoding.paths import first_step, is_an_index
from .._encoding.text import pointer_step
from .._reading.models import ToolCall
from .compare import (
    ABSENT,
    Comparison,
    Mismatch,
    degraded_mismatch,
    left_out_mismatch,
    misspelt,
    near_spelling,
)
from .partial import is_inside

# A tool that takes free text is declared with `input`, which LangChain passes as `__arg1`.
_OTHER_ARGUMENT_NAME = {"input": "__arg1", "__arg1": "input"}


def parameter_of(path: str, recorded: Container[str]) -> tuple[str, str | None]:
    """Return the name under which to look for an argument, and the rest of its path."""
    other = _OTHER_ARGUMENT_NAME.get(path)
    if other is not None and other in recorded and path not in recorded:
        return other, None
    return first_step(path, recorded)


class Place(NamedTuple):
    """How far a path could be followed: the pointer and the value there, and the steps left."""

    pointer: str
    value: Any
    rest: tuple[str, ...] = ()


def follow_path(args: dict[str, Any], path: str) -> Place:
    key, rest = parameter_of(path, args)
    return _follow(f"/args/{pointer_step(key)}", args.get(key, ABSENT), rest)


def _follow(pointer: str, value: Any, rest: str | None) -> Place:
    """Follow the rest of a path into a value. Stop at a list, unless the next step is an index."""
    while rest is not None:
        holder = structured(value)
        key, after = first_step(rest, holder if type(holder) is dict else ())
        if type(holder) is list and is_an_index(key) and -len(holder) <= int(key) < len(holder):
            key, value = str(int(key) % len(holder)), holder[int(key)]
        elif type(holder) is dict and key in holder:
            value = holder[key]
        else:
            steps = [key, *(after.split(".") if after else ())]
            return Place(pointer, value, tuple(step for step in steps if step != "*"))
        pointer, rest = f"{pointer}/{pointer_step(key)}", after
    return Place(pointer, value)


def compare_argument(
    comparison: Comparison, expected: Any, args: dict[str, Any], path: str
) -> Mismatch | None:
    """Compare the argument at a path with what is expected.

    Steps that cannot be followed become nested dicts around `expected`, so that a misspelt step is
    reported as a misspelt key would be.
    """
    key, rest = parameter_of(path, args)
    place = Place("", None) if rest is None else follow_path(args, path)
    for step in reversed(place.rest):
        expected = {step: expected}
    if rest is None or key not in args:
        return comparison.compare_key(expected, args, key, "/args")
    return comparison.compare(expected, place.value, place.pointer)


def read_argument(call: ToolCall, path: str) -> tuple[str, Any, Mismatch | None]:
    """Return an argument's pointer, its value or `ABSENT`, and any reason to doubt that value.

    A path that leads into every item of a list gives a list.
    """
    return _read(call, follow_path(call.args, path))


def _read(call: ToolCall, place: Place) -> tuple[str, Any, Mismatch | None]:
    pointer = "/".join([place.pointer, *map(pointer_step, place.rest)])
    value, holder = ABSENT if place.rest else place.value, structured(place.value)
    if call.degraded and not Comparison(call.degraded, coerce=False).is_intact(pointer):
        return pointer, value, degraded_mismatch(pointer)
    if place.rest and type(holder) is list and not is_an_index(place.rest[0]):
        rest = ".".join(place.rest)
        items = [
            _read(call, _follow(f"{place.pointer}/{n}", x, rest)) for n, x in enumerate(holder)
        ]
        values = [each for _, each, _ in items if each is not ABSENT]
        return pointer, values or ABSENT, next(filter(None, (x[2] for x in items)), None)
    if value is ABSENT and is_inside(pointer, call.partial):
        return pointer, value, left_out_mismatch(pointer)
    if place.rest and type(holder) is dict and (near := near_spelling(place.rest[0], [*holder])):
        return pointer, value, misspelt(pointer, near)
    if place.rest and type(holder) in (str, int, float) and holder != "":
        return pointer, value, Mismatch(place.pointer, False, problem="is no object")
    return pointer, value, None
