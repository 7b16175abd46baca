"""`Integration`: patching a framework, and undoing that."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._client import Highbar, destination_of
from ._guard import log_problem
from ._interceptor import Interceptor, check_highbar, end_declarations
from ._recording.file import Declared
from ._tools.parameters import signature_of
from ._tools.spec import ToolSpec

Wrapper = Callable[..., Any]


class Integration:
    """An adapter's `instrument` and `uninstrument`, given the functions that it wraps.

        def run_tool(interceptor, original, tool, arguments): ...

        INTEGRATION = Integration("highbar-shop", {"shop.tools:Tool.run": run_tool})

    If a release of the framework lacks one of those functions, the app still runs. That is logged,
    and leaves a gap that no guardrail passes. Under `hb.enforce`, `instrument` raises
    `RuntimeError`.

    Args:
        name: The adapter's package, for that message.
        patches: By `module:Class.function`, a wrapper. It is called with the `Interceptor`, the
            original function and that function's arguments. The parameters that it names, after
            the first, must be the original's.
        needs: Other names that it reads, in the same form.
    """

    def __init__(
        self, name: str, patches: Mapping[str, Wrapper], needs: Iterable[str] = ()
    ) -> None:
        self.name = name
        #: The interceptor in use, or None while not instrumented.
        self.interceptor: Interceptor | None = None
        #: Whether every name in `patches` and `needs` was found.
        self.is_whole = True
        self._patches = dict(patches)
        self._needs = list(needs)
        #: By owner and attribute name, the original function and our replacement.
        self._installed: dict[tuple[Any, str], tuple[Any, Any]] = {}

    def instrument(self, hb: Highbar, tools: Iterable[ToolSpec] = ()) -> Interceptor:
        """Put the wrappers in place. The same `hb` again adds tools, and another replaces it.

        Args:
            hb: What records the calls.
            tools: They are declared at once.
        """
        check_highbar(hb)
        tools = list(tools)
        earlier = interceptor = self.interceptor
        if interceptor is None or interceptor.hb is not hb:
            interceptor = Interceptor(hb)
        interceptor.declare(*tools)
        self.interceptor = interceptor
        if earlier is not None and earlier is not interceptor:
            end_declarations(earlier, self.name)
        self.is_whole = True
        for path in self._needs:
            self._find(path, None)
        for path, wrapper in self._patches.items():
            self.patch(path, wrapper)
        return interceptor

    def uninstrument(self) -> None:
        """Undo `instrument`. Calls that are running are still recorded to their end."""
        interceptor, self.interceptor = self.interceptor, None
        if interceptor is not None:
            end_declarations(interceptor, self.name)
        for (owner, name), (original, ours) in self._installed.copy().items():
            if vars(owner).get(name) is ours:  # under another library's wrapper, ours stays idle
                setattr(owner, name, original)
                del self._installed[owner, name]

    def patch(self, where: str | tuple[type, str], wrapper: Wrapper) -> None:
        """Wrap one more function until `uninstrument`, such as one found only during a run.

        Args:
            where: As in `patches`, or a class and the name of a method that it defines.
            wrapper: As in `patches`.
        """
        place = self._find(where, wrapper) if isinstance(where, str) else where
        if place is not None and place not in self._installed:
            original = vars(place[0])[place[1]]
            self._installed[place] = (original, self._wrap(original, wrapper))
            setattr(place[0], place[1], self._installed[place][1])

    def _find(self, path: str, wrapper: Wrapper | None) -> tuple[Any, str] | None:
        module, _, attributes = path.partition(":")
        *classes, name = attributes.split(".")
        try:
            owner = functools.reduce(getattr, classes, importlib.import_module(module))
            original = vars(owner)[name]  # not `getattr`, which would find an abstract method
            if wrapper is not None and (owner, name) not in self._installed:
                _check_parameters(wrapper, getattr(original, "__func__", original))
        except Exception:  # importing may raise anything
            problem = (
                f"{self.name} needs {module}.{attributes}, which this release of"
                f" {module.partition('.')[0]} has moved or changed. Upgrade {self.name}, or"
                " install an earlier release"
            )
            self.is_whole = False
            gate = self.interceptor and destination_of(self.interceptor.hb).gate
            if gate and gate.refuses:
                raise RuntimeError(f"the rules could not hold: {problem}") from None
            log_problem(f"may miss calls: {problem}")
            if self.interceptor is not None:
                destination_of(self.interceptor.hb).declare(Declared(broken={self.name: problem}))
            return None
        return owner, name

    def _wrap(self, original: Any, wrapper: Wrapper) -> Any:
        if isinstance(original, (classmethod, staticmethod)):
            return type(original)(self._wrap(original.__func__, wrapper))

        def plain(*args: Any, **kwargs: Any) -> Any:
            interceptor = self.interceptor
            if interceptor is None:
                return original(*args, **kwargs)
            return wrapper(interceptor, original, *args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await plain(*args, **kwargs)

        replacement = coroutine if inspect.iscoroutinefunction(original) else plain
        return functools.update_wrapper(replacement, original)


def _check_parameters(wrapper: Wrapper, original: Any) -> None:
    """Raise `TypeError` unless the wrapper can take what the original is called with."""
    theirs = list(signature_of(original).parameters.values())
    names = [each.name for each in theirs]
    ours = list(signature_of(wrapper).parameters.values())[2:]
    for position, each in enumerate(ours):
        if each.kind is each.KEYWORD_ONLY and each.name not in names:
            raise TypeError(each.name)
        is_named = position > 0 and each.kind is each.POSITIONAL_OR_KEYWORD
        if is_named and names[position : position + 1] != [each.name]:
            raise TypeError(each.name)
    if len(theirs) > len(ours) and not any(each.kind is each.VAR_KEYWORD for each in ours):
        raise TypeError(names[-1])
