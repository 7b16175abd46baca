"""What can be told about a test's fixtures before they run."""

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


def is_autouse(fixturedef: Any, request: Any) -> bool:
    if hasattr(fixturedef, "_autouse"):
        return bool(fixturedef._autouse)
    by_node = request._fixturemanager._nodeid_autousenames  # pytest 8.0 and 8.1
    return fixturedef.argname in by_node.get(fixturedef.baseid, ())


def is_a_plugins(fixturedef: Any) -> bool:
    """Whether the fixture is pytest's, ours or an async plugin's, and so runs no user code."""
    if fixturedef.argname.startswith(("_xunit_", "_unittest_")):  # these call `setup_module`
        return False
    return inspect.unwrap(fixturedef.func).__module__.partition(".")[0] in _PLUGINS


def has_user_teardown(fixturedef: Any) -> bool:
    """Whether the fixture may run some of the user's code after the test's body."""
    function = inspect.unwrap(fixturedef.func)
    if is_a_plugins(fixturedef):
        return False
    return (
        inspect.isgeneratorfunction(function)
        or inspect.isasyncgenfunction(function)
        or "request" in fixturedef.argnames
    )
