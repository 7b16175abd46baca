"""The tools that have been declared so far."""

from __future__ import annotations

from .lines import Declarations

KnownTools = dict[str, tuple[str, ...] | None]


def merge_declarations(known: KnownTools, tools: Declarations) -> Declarations:
    """Add declarations to `known`, and return those that say something new."""
    news = {}
    for name, params in tools.items():
        before = known.get(name)
        merged = before
        if params is not None:
            merged = tuple(dict.fromkeys([*(before or ()), *params]))
        if name not in known or merged != before:
            known[name] = news[name] = merged
    return news
