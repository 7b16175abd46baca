"""Having an async test wait for its background work while its event loop still runs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytest


@contextmanager
def waiting_at_its_end(item: Any, wait: Callable[[], Awaitable[None]]) -> Iterator[None]:
    """Wrap an async test's function so that it awaits `wait` at its end, even if it fails.

    Every async plugin reads the function from `item.obj` or from the unittest instance.
    """
    function = getattr(item, "obj", None)
    if not inspect.iscoroutinefunction(function):
        yield
        return

    @functools.wraps(function)
    async def test(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            result = await function(*args, **kwargs)
        except (Exception, pytest.fail.Exception):
            await wait()
            raise
        await wait()
        return result

    instance = item.instance  # pytest 8.0 finds it through `item.obj`
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(item, "obj", test)
        if hasattr(instance, "_callTestMethod"):  # unittest
            patches.setitem(vars(instance), item.name, test)
        yield
