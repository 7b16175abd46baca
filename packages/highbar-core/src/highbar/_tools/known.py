"""Bypasses: in a test, a tool's function that runs without going through `TracedTool.intercept`."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from types import FunctionType
from typing import Any

from .._recording import lines
from .._recording.call_state import OPEN_CALLS
from .._recording.destination import TEST_FILES, Destination, all_destinations
from .._recording.events import record_gap_now
from .._recording.scope import current_scope, innermost_call
from .parameters import ToolParameters
from .spec import ToolSpec, describe, details_of, identity, remembered
from .stubs import find_stub
from .way_in import LATE_RUNS, Options, TracedTool

_OUTSIDE_THE_WAY_IN = object()  # the `View.source` of bypasses
_stubbed_caches: list[Callable[[], Any]] = []


def known_functions() -> list[FunctionType]:
    return [function for each in all_destinations() for function in list(each.functions)]


def names_of(function: FunctionType) -> set[str]:
    """Return the names of the tools whose function this is."""
    return {
        name
        for destination in all_destinations()
        for known in list(destination.functions.get(function, {}).values())
        if not known.has_ended
        for name in details_of(known.spec).names
    }


class Bypass:
    """A run of a tool's function that no call accounts for."""

    def __init__(
        self, run: Callable[[FunctionType], Any], is_stubbed: bool, is_inside_own_call: bool
    ) -> None:
        #: Is given a copy of the function with its own code, and runs that as a recorded call.
        self.run = run
        self.is_stubbed = is_stubbed
        self.is_inside_own_call = is_inside_own_call


def find_bypass(
    function: FunctionType,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    paths: Collection[str],
    is_recursive: bool,
) -> Bypass | None:
    """Return how to record this run of a function, or None if it is no bypass.

    Between tests, only tools that record to one of `paths` count.
    """
    if not is_recursive and _belongs_to_a_call(function, [*args, *kwargs.values()]):
        return None
    candidates = [
        (destination, known)
        for destination in all_destinations()
        for known in list(destination.functions.get(function, {}).values())
        if _is_bound_to(known.spec, function, args, kwargs) and _is_watched(destination, paths)
    ]
    if not candidates:
        return None
    candidates.sort(key=lambda each: each[1].has_ended)
    destination, known = candidates[0]
    names = tuple(name for _, each in candidates for name in details_of(each.spec).names)
    is_stubbed = find_stub(names) is not None

    def run(original: FunctionType) -> Any:
        if known.has_ended and not is_stubbed:
            reason = "its function ran after `uninstrument()`. Keep its adapter on for the test"
            record_gap_now(destination, known.encoder, reason, known.spec.name)
            return original(*args, **kwargs)
        if is_stubbed:
            _stubbed_caches.extend(details_of(known.spec).caches)
        return tool.intercept(original, args, kwargs, options)

    spec = remembered(known.spec, names, lambda: _describe_body(function, known.spec, names))
    tool = TracedTool(spec, destination, known.encoder, _OUTSIDE_THE_WAY_IN)
    options = Options()
    options.marks = lines.flag("bypassed")
    options.may_join = not is_recursive
    current = innermost_call(current_scope())
    return Bypass(run, is_stubbed, current is not None and current.view.name in names)


def _is_watched(destination: Destination, paths: Collection[str]) -> bool:
    if TEST_FILES:
        return destination.is_seen_by_the_test()
    return getattr(destination.sink(), "path", None) in paths


def clear_stubbed_caches() -> None:
    """Clear each `lru_cache` that may hold a stub's answer, so the next test does not get it."""
    while _stubbed_caches:
        cache = _stubbed_caches.pop()()
        if cache is not None:
            cache.cache_clear()


def _belongs_to_a_call(function: FunctionType, given: list[Any]) -> bool:
    """Whether `intercept` has called this function, directly or through the tool's decorators.

    The current call usually tells. If a decorator has lost the context, as in a thread, the
    arguments are compared with those of the open calls.
    """
    current = innermost_call(current_scope())
    expected = current.expected_run if current is not None else None
    if expected is None or not expected.allows(function):
        values = list(map(identity, given))
        open_layers = [layer for call in list(OPEN_CALLS) for layer in call.layers()]
        runs = [*(each.expected_run for each in open_layers if each.ending is None), *LATE_RUNS]
        fitting = [
            run
            for run in runs
            if run and run.allows(function) and all(value in values for value in run.values)
        ]
        expected = min(fitting, key=lambda run: run.has_begun, default=None)
    if expected is None:
        return False
    expected.has_begun = True
    with suppress(ValueError):
        LATE_RUNS.remove(expected)
    return True


def _is_bound_to(
    spec: ToolSpec, function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> bool:
    """Whether these arguments include the `self` and the partial's values that the tool binds."""
    given: dict[int | str, object] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
    given |= zip(function.__code__.co_varnames[: function.__code__.co_argcount], args, strict=False)
    bound = details_of(spec).bound
    return all(identity(given.get(place)) == value for place, value in bound.items())


def _describe_body(function: FunctionType, outer: ToolSpec, names: tuple[str, ...]) -> ToolSpec:
    """Describe the function under a tool's decorators. Its extra parameters count as injected."""
    theirs = details_of(outer)
    assert theirs.parameters is not None
    own = ToolParameters(function).all_names
    shown = set(theirs.parameters.all_names) - theirs.parameters.injected
    injected = [name for name in own if name not in shown]
    if theirs.parameters.var_keyword in shown - set(own):  # a wrapper that takes anything
        injected = list(theirs.parameters.injected)
    parameters = ToolParameters(function, None, theirs.parameters.omitted, injected)
    aliases = [name for name in names if name != f"{outer.namespace}.{outer.name}"]
    spec = ToolSpec(outer.name, namespace=outer.namespace, aliases=aliases)
    spec = describe(spec, function, parameters)
    spec.schema = outer.schema
    details = details_of(spec)
    details.body = None  # its code is run directly, so the next run is another call
    details.arguments, details.is_exact = theirs.arguments, theirs.is_exact
    details.read_result, details.as_result = theirs.read_result, theirs.as_result
    return spec
