"""Noticing when a predicate reads a part of a value that the record may have left out."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .._encoding.text import pointer_step

_EVERY_KEY = object()


class Misses:
    """The places at which a predicate may have been misled."""

    def __init__(self) -> None:
        self.asked_for: list[str] = []
        self.looked_through: list[str] = []

    def first(self, rules_a_call_out: bool) -> str | None:
        """Return the first such place. Looping over a dict counts only if `rules_a_call_out`."""
        places = self.asked_for + (self.looked_through if rules_a_call_out else [])
        return next(iter(places), None)


def is_inside(pointer: str, others: Iterable[str]) -> bool:
    """Whether a pointer is one of the others, or leads into one."""
    return any(f"{pointer}/".startswith(f"{each}/") for each in others)


def with_unknown_keys(value: Any, pointer: str, partial: tuple[str, ...], misses: Misses) -> Any:
    """Return a value whose dicts note in `misses` when they are asked for what they may lack."""
    if not is_inside(pointer, partial) and not any(is_inside(each, [pointer]) for each in partial):
        return value
    if type(value) is list:
        return [
            with_unknown_keys(item, f"{pointer}/{number}", partial, misses)
            for number, item in enumerate(value)
        ]
    if type(value) is not dict:
        return value

    def note(key: object) -> None:
        if key is _EVERY_KEY:
            parents = [each.rpartition("/")[0] for each in partial]
            if is_inside(pointer, partial) or pointer in parents:
                misses.looked_through.append(pointer)
        elif is_inside(place := f"{pointer}/{pointer_step(str(key))}", partial):
            misses.asked_for.append(place)

    copy = PartialDict(
        (key, with_unknown_keys(item, f"{pointer}/{pointer_step(key)}", partial, misses))
        for key, item in value.items()
    )
    copy.note = note
    return copy


class PartialDict(dict[str, Any]):
    #: Called with each key that is asked for and absent, or `_EVERY_KEY` if the whole dict is read.
    note: Callable[[object], None] | None = None

    def __contains__(self, key: object) -> bool:
        is_there = super().__contains__(key)
        if not is_there and self.note is not None:
            self.note(key)
        return is_there

    def __missing__(self, key: str) -> Any:
        self.__contains__(key)
        raise KeyError(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 (that would call itself)


def _noting(name: str) -> Callable[..., Any]:
    def method(self: PartialDict, *args: Any) -> Any:
        if self.note is not None:
            self.note(_EVERY_KEY)
        return getattr(dict, name)(self, *args)

    return method


for _name in ("keys", "values", "items", "__iter__", "__len__", "__eq__", "__ne__", "__repr__"):
    setattr(PartialDict, _name, _noting(_name))
