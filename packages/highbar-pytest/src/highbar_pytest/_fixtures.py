"""What a test's fixtures are, before they run."""

from __future__ import annotations

import inspect
from typing import Any

import pytest

_PLUGINS = {"_pytest", "anyio", "highbar_pytest", "pytest_asyncio"}


def uses_fixture(item: pytest.Item, name: str) -> bool:
    """Whether the test uses our fixture, and not only one of the user's with the same name."""
    if name not in getattr(item, "fixturenames", ()):
        return False
    fixture_info = getattr(item, "_fixtureinfo", None)
    definitions = getattr(fixture_info, "name2fixturedefs", {}).get(name)
    if not definitions:
        return True
    nearest = definitions[-1]
    return nearest.func.__module__.startswith(__package__) or name in nearest.argnames


def can_add_finalizer(item: pytest.Item) -> bool:
    return "request" in getattr(getattr(item, "_fixtureinfo", None), "argnames", ())


def has_user_teardown(fixturedef: Any) -> bool:
    """Whether the fixture may run some of the user's code after the test's body."""
    if fixturedef.argname.startswith("_xunit_"):  # pytest's fixture for `teardown_method`
        return True
    function = inspect.unwrap(fixturedef.func)
    if function.__module__.partition(".")[0] in _PLUGINS:
        return False
    return (
        inspect.isgeneratorfunction(function)
        or inspect.isasyncgenfunction(function)
        or "request" in fixturedef.argnames
    )
