"""What is recorded as a tool's arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from highbar.adapter import Signature, read_definition, structured

_functions: WeakKeyDictionary[Callable[..., Any], ToolInfo] = WeakKeyDictionary()


@dataclass(frozen=True)
class ToolInfo:
    """A tool's name and parameters."""

    name: str
    params: tuple[str, ...] | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    #: The name that `@hb.tool` gives its function, or would.
    function_name: str | None = None
    omitted: frozenset[str] = frozenset()
    #: Its only parameter, if that is a model. The schema then lists the model's fields instead.
    model_param: str | None = None

    def as_sent(self, sent: Any) -> tuple[dict[str, Any], Any]:
        """Return `args` and `raw_args` for what the model wrote, which may be invalid."""
        args = structured(sent or {})
        if not isinstance(args, dict):
            return {}, sent
        if self.model_param is None:
            return args, None
        # Pydantic AI also accepts the fields inside the parameter's name.
        if len(args) == 1 and isinstance(args.get(self.model_param), dict):
            return args[self.model_param] | args, None
        return {self.model_param: args} | args, None

    def as_validated(self, args: dict[str, Any], sent: Any = None) -> dict[str, Any]:
        """Return the arguments under the function's names and under the schema's."""
        if self.model_param in args:
            return args | _fields_of(args[self.model_param])
        aliased = {}
        if self.params is not None and any(name not in args for name in self.params):
            known = {**self.defaults, **self.as_sent(sent)[0]}
            aliased = {name: known[name] for name in self.params if name in known}
        return aliased | args

    def omitted_from(self, args: Mapping[str, Any]) -> frozenset[str]:
        if self.model_param in self.omitted:
            return frozenset(args)
        return self.omitted


def describe(name: str, json_schema: Mapping[str, Any], function_schema: Any) -> ToolInfo:
    """`function_schema` is None for a tool that is no Python function."""
    (definition,) = read_definition({"name": name, "parameters": json_schema})
    if function_schema is None:
        return ToolInfo(name, definition.params, definition.defaults)
    function = describe_function(function_schema.function)
    params, model_param = definition.params, function_schema.single_arg_name
    if model_param in function.omitted:
        params = ()
    elif params is not None:
        names = dict.fromkeys((*params, model_param, *(function.params or ())))
        params = tuple(each for each in names if each and each not in function.omitted)
    elif not json_schema.get("properties") and function.params == ():
        params = ()
    return ToolInfo(name, params, definition.defaults, function.name, function.omitted, model_param)


def describe_function(function: Callable[..., Any]) -> ToolInfo:
    """Describe a function from its signature alone."""
    with suppress(KeyError, TypeError):  # not every callable is hashable
        return _functions[function]
    signature = Signature(function)
    omitted = {
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }.difference(signature.named, signature.fixed)
    info = ToolInfo(signature.name, signature.params, omitted=frozenset(omitted))
    if len(signature.named) == 1:  # it may be a model, whose fields are parameters too
        info = replace(info, params=None)
    with suppress(TypeError):
        _functions[function] = info
    return info


def _fields_of(model: Any) -> dict[str, Any]:
    if isinstance(model, BaseModel):
        values = dict(BaseModel.__iter__(model))
        for name, info in type(model).model_fields.items():
            if isinstance(info.validation_alias, str):
                values[info.validation_alias] = values[name]
        return values
    if is_dataclass(model):
        return {each.name: getattr(model, each.name, None) for each in fields(model)}
    if isinstance(model, Mapping):
        return dict(model)
    return {}
