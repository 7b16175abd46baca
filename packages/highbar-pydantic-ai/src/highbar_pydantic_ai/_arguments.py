"""Describing a tool, and what is recorded as its arguments."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, get_type_hints

from pydantic import BaseModel
from pydantic_ai import ToolReturn

from highbar.adapter import Interceptor, ToolSpec
from highbar.providers import structured


class Described(NamedTuple):
    spec: ToolSpec
    #: The tool's only parameter, if that is a Pydantic model. The schema then lists its fields.
    model_param: str | None = None
    #: The names of those fields, by their aliases.
    field_names: Mapping[str, str] = {}

    def as_sent(self, sent: Any) -> Any:
        """Return what the model wrote, which may be invalid, under the function's names too."""
        args = structured(sent or {})
        if not isinstance(args, dict):
            return sent
        if self.model_param is None:
            return args
        # Pydantic AI also accepts the fields inside the parameter's name.
        if len(args) == 1 and isinstance(args.get(self.model_param), dict):
            args = args[self.model_param]
        by_name = {self.field_names.get(key, key): value for key, value in args.items()}
        return {self.model_param: by_name} | args


def describe(
    interceptor: Interceptor,
    name: str,
    schema: Mapping[str, Any],
    function_schema: Any,
    aliases: Iterable[str] = (),
) -> Described:
    """`function_schema` is None for a tool that is no Python function."""
    options: dict[str, Any] = {"aliases": tuple(aliases), "read_result": _unwrap}
    if function_schema is None:
        return Described(ToolSpec.from_schema(name, schema, **options))
    model_param = function_schema.single_arg_name

    def with_fields(args: dict[str, Any]) -> dict[str, Any]:
        return args | _fields_of(args.get(model_param))

    def make() -> Described:
        function, context = function_schema.function, []
        if function_schema.takes_ctx:  # whatever its annotation
            context = list(inspect.signature(function).parameters)[:1]
        spec = ToolSpec.from_function(
            function,
            name,
            schema=function_schema.json_schema,
            injected=context,
            arguments=with_fields if model_param else None,
            **options,
        )
        field_names = {}
        # The parameter may be no Pydantic model, or have an unreadable annotation.
        with suppress(Exception):
            model_fields = get_type_hints(function)[model_param].model_fields
            field_names = {info.validation_alias or n: n for n, info in model_fields.items()}
        return Described(spec, model_param, field_names)

    return interceptor.describe(function_schema, make, key=(name, options["aliases"]))


def _unwrap(result: Any) -> Any:
    """Record only the `return_value` of a `ToolReturn`."""
    return result.return_value if isinstance(result, ToolReturn) else result


def _fields_of(model: Any) -> dict[str, Any]:
    if isinstance(model, BaseModel):
        values = dict(BaseModel.__iter__(model))
        for name, info in type(model).model_fields.items():
            if info.exclude:
                values.pop(name, None)
            elif isinstance(info.validation_alias, str):
                values[info.validation_alias] = values[name]
        return values
    if is_dataclass(model):
        return {each.name: getattr(model, each.name, None) for each in fields(model)}
    if isinstance(model, Mapping):
        return dict(model)
    return {}
