"""`call(...)`: the description of a call that a test expects or forbids."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from ._matcher import CallMatcher


class Expected:
    """From `call()`. Arguments that it does not name may have any value."""

    def __init__(self, matcher: CallMatcher) -> None:
        self._matcher = matcher

    def __repr__(self) -> str:
        return str(self._matcher)

    @property
    def fn(self) -> str:
        """The tool's name."""
        return self._matcher.name

    @property
    def args(self) -> dict[str, Any]:
        """The arguments that it names."""
        return self._matcher.args

    def returning(self, value: Any) -> Expected:
        """The same call, with a result that matches.

        Args:
            value: It is matched as an argument's value is.
        """
        return Expected(replace(self._matcher, result=value))

    def failing(self, pattern: str | re.Pattern[str] | None = None) -> Expected:
        """The same call, ending in an error.

        Args:
            pattern: A regular expression to find in the error. By default, any error will do.
        """
        return Expected(replace(self._matcher, error=re.compile(pattern or "")))


def call(name: str, /, **args: Any) -> Expected:
    """Describe a call by its tool's name and some of its arguments.

    Args:
        name: The tool's name.
        args: A value matches by `==`, a dict as a subset, a compiled pattern by search, a class
            by `isinstance`, and a function as a predicate on the recorded value.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"a call is expected as a tool's name or call(name, ...), not {name!r}")
    return Expected(CallMatcher(name, args))


def matcher_of(expected: str | Expected) -> CallMatcher:
    if not isinstance(expected, Expected):
        expected = call(expected)
    return expected._matcher
