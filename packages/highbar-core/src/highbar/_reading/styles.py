"""How a piece of text should stand out. The terminal and the page each choose their own colours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

#: "" is ordinary text. On the page, a style is the name of a CSS class.
Style = Literal["", "title", "name", "bad", "warn", "dim"]

#: Takes a style and a text, and returns the text as it is to be printed.
ApplyStyle = Callable[[Style, str], str]


class StyledText(NamedTuple):
    style: Style
    text: str


def ignore_style(style: Style, text: str) -> str:
    return text
