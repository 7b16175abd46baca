"""Writing recorded values as Python source, laid out as a formatter would."""

from __future__ import annotations

import keyword
import math
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._reading.text import width

_LINE_WIDTH = 88
INDENT = "    "


@dataclass(frozen=True)
class Code:
    """An expression or a statement: text, or items between an opening and a closing text."""

    start: str
    items: list[Code] = field(default_factory=list)
    end: str = ""
    #: Comments for the lines above it.
    notes: tuple[str, ...] = ()

    def after(self, text: str) -> Code:
        return replace(self, start=text + self.start)

    def before(self, text: str) -> Code:
        return replace(self, end=self.end + text)

    def noting(self, *notes: str) -> Code:
        return replace(self, notes=self.notes + notes)

    def flat(self) -> str:
        return self.start + ", ".join(item.flat() for item in self.items) + self.end

    def has_inner_notes(self) -> bool:
        return any(item.notes or item.has_inner_notes() for item in self.items)

    def lines(self, indent: str = "") -> list[str]:
        lines = [line for note in self.notes for line in comment(note, indent)]
        flat = indent + self.flat()
        if not self.items or (width(flat) <= _LINE_WIDTH and not self.has_inner_notes()):
            return [*lines, flat]
        inner = [line for item in self.items for line in item.before(",").lines(indent + INDENT)]
        return [*lines, indent + self.start, *inner, indent + self.end]


def comment(text: str, indent: str = "") -> list[str]:
    lead = f"{indent}# "
    return textwrap.wrap(_printable(text), _LINE_WIDTH, initial_indent=lead, subsequent_indent=lead)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def quoted(text: str) -> str:
    quote = "'" if text.count('"') > text.count("'") else '"'
    return quote + _printable(text.replace("\\", "\\\\").replace(quote, f"\\{quote}")) + quote


def is_name(text: str) -> bool:
    """Whether text can be used as a name. It must be ASCII: Python normalizes other letters."""
    is_reserved = keyword.iskeyword(text) or text == "__debug__"
    return text.isascii() and text.isidentifier() and not is_reserved


def literal(value: Any) -> Code:
    """Return the source of a JSON value, any part of which may be `Code` already."""
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        return Code(quoted(value))
    if isinstance(value, list):
        return Code("[", [literal(item) for item in value], "]")
    if isinstance(value, dict):
        return Code("{", [literal(item).after(f"{quoted(k)}: ") for k, item in value.items()], "}")
    if isinstance(value, float) and not math.isfinite(value):
        return Code(f'float("{value}")')
    return Code(repr(value).replace("e+", "e"))


def assign(name: str, value: Any) -> list[str]:
    """Return the lines of an assignment in a function's body."""
    code = literal(value)
    lines, alone = code.after(f"{name} = ").lines(INDENT), INDENT * 2 + code.flat()
    if width(alone) <= _LINE_WIDTH < width(lines[0]):
        return [f"{INDENT}{name} = (", alone, f"{INDENT})"]
    return lines


def invoke(function: str, args: Iterable[Any] = (), named: Mapping[str, Any] | None = None) -> Code:
    """Return the source of a call. A keyword that is no Python name is passed through `**`."""
    named = named or {}
    items = [literal(each) for each in args]
    items += [literal(value).after(f"{name}=") for name, value in named.items() if is_name(name)]
    if odd := {name: value for name, value in named.items() if not is_name(name)}:
        items.append(literal(odd).after("**"))
    return Code(f"{function}(", items, ")")


class Module:
    """What stands above the test: its imports and its definitions."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.definitions: list[list[str]] = []
        self._taken = set(taken)
        self._own: dict[tuple[str, str], str] = {}
        #: The standard library's imports, other packages', and the app's.
        self._imports: tuple[set[str], ...] = (set(), set(), set())

    def use_standard(self, statement: str) -> None:
        self._imports[0].add(statement)

    def use_package(self, statement: str) -> None:
        self._imports[1].add(statement)

    def use_own(self, module: str, name: str) -> str:
        """Import a name from the app, and return what the test calls it."""
        if (module, name) not in self._own:
            local = self._own[module, name] = self.new_name(name)
            renaming = "" if local == name else f" as {local}"
            self._imports[2].add(f"from {module} import {name}{renaming}")
        return self._own[module, name]

    def new_name(self, name: str) -> str:
        if name.lower().startswith("test"):  # pytest would collect it
            name = f"_{name}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def import_lines(self) -> list[str]:
        lines = []
        for group in filter(None, self._imports):
            lines += ["", *sorted(group, key=lambda each: (each.startswith("from"), each))]
        return lines
