"""Values of which a record may lack a part, as a predicate is given them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .._encoding.text import pointer_step


def is_inside(pointer: str, others: Iterable[str]) -> bool:
    """Whether a pointer is one of the others, or leads into one."""
    return any(f"{pointer}/".startswith(f"{each}/") for each in others)


def with_unknown_keys(
    value: Any, pointer: str, partial: tuple[str, ...], on_miss: Callable[[str], object]
) -> Any:
    """Return a value whose dicts tell `on_miss` when they are asked for what they may lack."""
    if not is_inside(pointer, partial) and not any(is_inside(each, [pointer]) for each in partial):
        return value
    if type(value) is list:
        return [
            with_unknown_keys(item, f"{pointer}/{number}", partial, on_miss)
            for number, item in enumerate(value)
        ]
    if type(value) is not dict:
        return value

    def note(key: object) -> None:
        place = f"{pointer}/{pointer_step(str(key))}"
        if is_inside(place, partial):
            on_miss(place)

    copy = PartialDict(
        (key, with_unknown_keys(item, f"{pointer}/{pointer_step(key)}", partial, on_miss))
        for key, item in value.items()
    )
    copy.note = note
    return copy


class PartialDict(dict[str, Any]):
    #: Is given each key that is asked for and absent.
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
