"""The other names that a model has for a function's parameters, as Pydantic's `alias` gives."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Iterator
from typing import Any

from .._guard import reraise_if_from_host
from .parameters import body_of, signature_of


def aliases_in(function: Any) -> tuple[dict[str, str], dict[str, str]]:
    """Return two maps by alias: to parameters, and to fields of parameters that are models."""
    of_parameters: dict[str, str] = {}
    of_fields: dict[str, str] = {}
    try:
        parameters = signature_of(function).parameters
        hints = _type_hints(function)
        for name, parameter in parameters.items():
            hint = hints.get(name, parameter.annotation)
            for mark in (parameter.default, *getattr(hint, "__metadata__", ())):
                of_parameters |= dict.fromkeys(_aliases_of(mark), name)
            for field, info in getattr(hint, "model_fields", {}).items():
                of_fields |= dict.fromkeys(_aliases_of(info), field)
    except Exception as error:  # an annotation may be any object
        reraise_if_from_host(error)
    return of_parameters, of_fields


def _type_hints(function: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(inspect.unwrap(body_of(function)), include_extras=True)
    except NameError:
        return {}


def _aliases_of(mark: object) -> Iterator[str]:
    if type(mark).__name__ == "FieldInfo":
        for attribute in ("alias", "validation_alias"):
            alias = getattr(mark, attribute, None)
            if type(alias) is str:
                yield alias
