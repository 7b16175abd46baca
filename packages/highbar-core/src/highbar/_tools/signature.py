"""`Signature`: what an adapter may ask about a tool's function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .parameters import ToolParameters


class Signature:
    """A function as a tool: its name, and the parameters that are recorded.

    `self`, `cls` and whatever a framework injects are left out. For a function under `@hb.tool`,
    the decorator's `name` and `omit` apply.

    Args:
        fn: A function, a method, a partial or a callable object.
        name: The tool's name, in place of the function's own.
        omit: More parameters to leave out.
    """

    def __init__(
        self, fn: Callable[..., Any], *, name: str | None = None, omit: Iterable[str] = ()
    ) -> None:
        self._parameters = ToolParameters(fn, name, omit)
        self.name: str = self._parameters.name
        self.is_async: bool = self._parameters.is_async
        #: The keywords that a `functools.partial` has bound.
        self.fixed: frozenset[str] = self._parameters.fixed
        #: The recorded parameters' names, or None if the function takes any keyword.
        self.params: tuple[str, ...] | None = self._parameters.recorded
        #: The same without `*args` and `**kwargs`, and so always known.
        self.named: tuple[str, ...] = self._parameters.named

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments by name, defaults filled in. Raise `TypeError` if they are wrong.

        Args:
            args: The positional arguments of a call.
            kwargs: Its keyword arguments.
        """
        return self._parameters.bind(args, kwargs)

    def as_passed(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments by name, whether or not they fit, and with no defaults.

        Args:
            args: The positional arguments of a call.
            kwargs: Its keyword arguments.
        """
        return self._parameters.as_passed(args, kwargs)
