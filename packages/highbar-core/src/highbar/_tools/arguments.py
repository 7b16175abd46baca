"""A call's arguments as they are recorded: from what a function got, or from what was sent."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .._encoding.converters import Withheld
from .._encoding.encoder import Encoder
from .._encoding.text import PARTIAL
from .._recording import fields
from .._recording.secrets import WithheldValues, injected_texts
from .parameters import ToolParameters
from .schemas import with_defaults
from .spec import ToolSpec, details_of


class Unreadable:
    """Marks what was sent as unusable, even if it could be parsed."""

    def __init__(self, raw: object) -> None:
        self.raw = raw


class Arguments:
    """One call's arguments by name, with what is degraded in them and what is left out."""

    __slots__ = ("named", "pointers", "raw", "refusal", "unrecorded", "withheld")

    def __init__(self, named: dict[str, Any]) -> None:
        self.named = named
        #: Arguments that the record lacks, such as omitted ones, which enforced rules still judge.
        self.unrecorded: dict[str, Any] = {}
        self.pointers: tuple[str, ...] = ()
        self.withheld: tuple[WithheldValues, ...] = ()
        #: What was sent, if it is no object.
        self.raw: Any = None
        #: The error that the function would raise, if the arguments do not fit its signature.
        self.refusal: TypeError | None = None


def as_received(
    spec: ToolSpec,
    encoder: Encoder,
    args: tuple[Any, ...] | None,
    kwargs: Mapping[str, Any],
) -> Arguments:
    """Return a function's arguments by name. `args` is None if `kwargs` names them all."""
    details = details_of(spec)
    parameters = details.parameters
    if parameters is None or (args is None and not details.is_exact):
        return as_sent(spec, kwargs)
    try:
        if args is None:
            found = Arguments(parameters.bind_by_name(kwargs))
        else:
            found = Arguments(parameters.bind(args, kwargs))
    except TypeError as error:
        found = _that_do_not_fit(parameters, encoder, args or (), kwargs)
        if not parameters.is_wrapped:  # otherwise another decorator may add the rest
            found.refusal = error.with_traceback(None)
    if details.arguments is not None:
        found.named = details.arguments(found.named)
    if not details.is_exact:
        found = as_sent(spec, found.named)
    if parameters.hidden:
        found.withheld = _left_out(parameters, args or (), kwargs)
    return found


def as_sent(spec: ToolSpec, sent: Any) -> Arguments:
    """Read what a model or a client sent: an object, JSON text, or anything else."""
    named = parse(sent)
    if named is None:
        found = Arguments({})
        found.raw = sent.raw if type(sent) is Unreadable else sent
        return found
    found = Arguments(named)
    details = details_of(spec)
    parameters = details.parameters
    if spec.schema is not None:
        found.named, found.pointers = with_defaults(named, spec.schema)
    if found.pointers and parameters is not None and details.is_exact:
        # An argument that the function requires is known to be missing.
        required = [name for name in parameters.named if name not in parameters.defaults]
        known = [pointer + PARTIAL for pointer in fields.argument_pointers(required)]
        found.pointers = tuple(each for each in found.pointers if each not in known)
    if parameters is not None and parameters.hidden:
        found.withheld = _left_out(parameters, (), named)
        found.named = {k: v for k, v in found.named.items() if k not in parameters.hidden}
    return found


def parse(sent: Any) -> dict[str, Any] | None:
    if type(sent) is dict:
        return sent
    if isinstance(sent, str):
        try:
            sent = json.loads(sent or "{}")
        except (ValueError, RecursionError):
            return None
    elif sent is None:
        return {}
    return dict(sent) if isinstance(sent, Mapping) else None


def always_degraded(parameters: ToolParameters, is_declared: bool) -> tuple[str, ...]:
    """Return pointers to omitted arguments that a reader would otherwise take as not passed."""
    if parameters.var_keyword in parameters.omitted:
        return ("/args",)
    return () if is_declared else fields.argument_pointers(parameters.omitted)


def _left_out(
    parameters: ToolParameters, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> tuple[WithheldValues, ...]:
    """Return the omitted arguments, and the injected ones that are texts."""
    left_out: tuple[WithheldValues, ...] = ()
    if parameters.omitted:
        left_out += (WithheldValues(parameters.omitted_values(args, kwargs)),)
    if parameters.injected:
        passed = parameters.passed(args, kwargs)
        left_out += injected_texts({n: passed[n] for n in parameters.injected if n in passed})
    return left_out


def _that_do_not_fit(
    parameters: ToolParameters, encoder: Encoder, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Arguments:
    keys = encoder.keys
    may_take_a_secret = bool(keys.redact) or any(name in keys for name in parameters.named)
    if not (args and parameters.is_wrapped):
        found = Arguments(parameters.as_passed(args, kwargs))
        if "*args" in found.named and may_take_a_secret:
            found.named["*args"] = Withheld()
        return found
    # Another decorator may shift the positions, so no position is given a name.
    found = Arguments(parameters.as_passed((), kwargs))
    if not (parameters.hidden or may_take_a_secret):
        found.named["*args"] = args
    found.pointers = ("/args",)
    return found
