"""What a tool runner's tools are called, and which of their arguments are recorded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from types import FunctionType
from typing import Any

from pydantic.fields import FieldInfo

from highbar import Highbar
from highbar.adapter import Signature, read_definition

from ._messages import provider_tool_names

_cached_signature = lru_cache(maxsize=512)(Signature)


class Unknown:
    """A value that cannot be known. Core records it as "<Unknown>", and marks it degraded."""


def signature_of(tool: Any) -> Signature | None:
    """Return None for a tool that is not made from a function, such as the memory tool."""
    function = getattr(tool, "func", None)
    if not callable(function):
        return None
    if isinstance(function, FunctionType) and "<locals>" not in function.__qualname__:
        return _cached_signature(function)  # caching any other would keep the host's objects alive
    signature = Signature(function)
    if signature.fixed:  # what a partial has bound is the host's data, so it is not recorded
        signature = Signature(function, omit=signature.fixed)
    return signature


def as_sent(signature: Signature | None, sent: Any) -> Any:
    """Return the model's arguments, without those that `@hb.tool` omits."""
    if signature is None or not isinstance(sent, Mapping):
        return sent
    return signature.as_passed((), sent)


def with_defaults(signature: Signature, sent: Mapping[str, Any]) -> dict[str, Any]:
    try:
        args = signature.bind((), sent)
    except TypeError:
        return signature.as_passed((), sent)
    for name, value in args.copy().items():
        if not isinstance(value, FieldInfo):
            continue
        if value.is_required() or value.default_factory is not None:
            del args[name]
        else:
            args[name] = value.default
    return args


def other_defaults(tool: Any, signature: Signature | None) -> dict[str, Any]:
    """Return the defaults in the schema, and `Unknown` for those that a factory makes."""
    defaults: dict[str, Any] = {}
    schema = getattr(tool, "input_schema", None)
    if not isinstance(schema, Mapping):
        return defaults
    (definition,) = read_definition({"name": tool.name, "input_schema": schema})
    defaults |= definition.defaults
    if signature is not None:
        for name in set(definition.params or ()).difference(schema.get("required") or (), defaults):
            if name in signature.named:
                defaults[name] = Unknown()
    return dict(as_sent(signature, defaults))


def declare(hb: Highbar, tools: Iterable[Any]) -> None:
    """Declare the tools that a runner or the provider runs. A bare schema is run by neither."""
    params: dict[str, Iterable[str] | None] = {}
    for tool in tools:
        if isinstance(tool, Mapping):
            params |= dict.fromkeys(provider_tool_names(tool))
        elif hasattr(tool, "toolset_name"):
            params |= dict.fromkeys(_member_names(tool))
        elif hasattr(tool, "to_dict"):
            params[tool.name] = _parameter_names(tool)
        else:
            raise TypeError(f"tools= takes what `tool_runner` takes, not a {type(tool).__name__}")
    hb.declare(*params, params=params)


def _parameter_names(tool: Any) -> Iterable[str] | None:
    signature = signature_of(tool)
    for definition in read_definition(tool.to_dict()):
        if definition.params is not None:  # the schema has an alias in place of its parameter
            return list(as_sent(signature, dict.fromkeys(definition.params)))
    if signature is None:
        return None
    return signature.params


def _member_names(toolset: Any) -> list[str]:
    options = getattr(toolset, "_toolset_options", None)
    if options is None:
        return []
    members = list(options.registry.names)
    return members + [f"{toolset.toolset_name}.{member}" for member in members]
