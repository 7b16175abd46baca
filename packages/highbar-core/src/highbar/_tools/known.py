"""Which tool a function is, when a test sees it run by some other way than the way in."""

from __future__ import annotations

from collections.abc import Callable, Collection
from types import FunctionType
from typing import Any

from .._recording import lines
from .._recording.call_state import OPEN_CALLS, CallState
from .._recording.destination import Destination, all_destinations
from .._recording.events import record_gap_now
from .._recording.scope import SCOPE, innermost_call
from .parameters import ToolParameters
from .spec import ToolSpec, describe, details_of, identity, remembered
from .stubs import find_stub
from .way_in import Known, Options, TracedTool

_OUTSIDE_THE_WAY_IN = object()  # the source of such calls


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


def way_in_for(
    function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any], paths: Collection[str]
) -> Callable[[FunctionType], Any] | None:
    """Return what runs a function's code as a recorded call, or None if it may simply run.

    Only the tools that write to one of `paths` count.
    """
    given = [*args, *kwargs.values()]
    own_call = _call_that_runs(function)
    if own_call is not None:
        if own_call.first_arguments is None:
            own_call.first_arguments = given
        if _are_the_same(own_call.first_arguments, given):  # as when a decorator tries again
            return None
    candidates = [
        (destination, known)
        for destination in all_destinations()
        for known in list(destination.functions.get(function, {}).values())
        if getattr(destination.sink(), "path", None) in paths
    ]
    candidates = _that_fit(candidates, function, args, kwargs)
    if not candidates:
        return None
    candidates.sort(key=lambda each: each[1].has_ended)
    destination, known = candidates[0]
    names = tuple(name for _, each in candidates for name in details_of(each.spec).names)
    if known.has_ended and find_stub(names) is None:
        reason = "its function ran after `uninstrument()`. Keep its adapter on for the whole test"
        record_gap_now(destination, known.encoder, reason, known.spec.name)
        return None
    spec = remembered(known.spec, names, lambda: _describe_body(function, known.spec, names))
    tool = TracedTool(spec, destination, known.encoder, _OUTSIDE_THE_WAY_IN)
    tool.view.body = None  # its code is run directly, so the next run is another call
    options = Options()
    options.marks, options.may_join = lines.flag("bypassed"), own_call is None
    return lambda original: tool.intercept(original, args, kwargs, options)


def _call_that_runs(function: FunctionType) -> CallState | None:
    """Return the layer of an open call that was about to run this function."""

    def runs_it(layer: CallState) -> bool:
        return (
            layer.ending is None and layer.view.body is not None and layer.view.body() is function
        )

    current = innermost_call(SCOPE.get())
    if current is not None and runs_it(current):
        return current
    # A decorator may run it in a thread that has no context, or inside a call of another name.
    layers = [layer for call in list(OPEN_CALLS) for layer in call.layers() if runs_it(layer)]
    waiting = [layer for layer in layers if layer.first_arguments is None]
    if current is None:
        return next(reversed(waiting or layers), None)
    return next((layer for layer in waiting if layer.number < current.number), None)


def _are_the_same(one: list[Any], other: list[Any]) -> bool:
    return list(map(identity, one)) == list(map(identity, other))


def _that_fit(
    candidates: list[tuple[Destination, Known]],
    function: FunctionType,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> list[tuple[Destination, Known]]:
    """One function may be several tools, as a method of several objects or under partials."""
    given: dict[int | str, object] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
    given |= zip(function.__code__.co_varnames[: function.__code__.co_argcount], args, strict=False)

    def fits(spec: ToolSpec) -> bool:
        bound = details_of(spec).bound
        return all(identity(given.get(place)) == value for place, value in bound.items())

    fitting = [each for each in candidates if fits(each[1].spec)]
    if fitting or len({known.spec.name for _, known in candidates}) > 1:
        return fitting
    # The same method of another object is the same tool.
    return [each for each in candidates if details_of(each[1].spec).bound.keys() == {0}]


def _describe_body(function: FunctionType, outer: ToolSpec, names: tuple[str, ...]) -> ToolSpec:
    """Describe the function under a tool's decorators. What only it takes is the host's."""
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
    details.arguments, details.is_exact = theirs.arguments, theirs.is_exact
    details.read_result, details.as_result = theirs.read_result, theirs.as_result
    return spec
