"""The names by which models call tools."""

from __future__ import annotations

from collections.abc import Container


def declared_name(name: str, declared: Container[str], namespace: str = "") -> str:
    """Return the name under which the tool that a model means was declared."""
    # The call of a deferred tool has the tool's own name as its namespace.
    if name == f"{namespace}.{namespace}" and name not in declared:
        return namespace
    # Some models put this before a declared tool's name.
    stripped = name.removeprefix("functions.")
    if name not in declared and stripped in declared:
        return stripped
    return name
