"""Finding a name in the app by reading its source. An import could run a tool or ask a model."""

from __future__ import annotations

import ast
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import NamedTuple

from .._viewer.status import UsageError
from .to_test_source import is_name

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MAX_IMPORTS_FOLLOWED = 10


class Agent(NamedTuple):
    module: str
    #: The agent's name in the module, and then any attributes, as in `bot.respond`.
    names: list[str]
    #: None if the source does not show it, as for the method of an object.
    function: ast.FunctionDef | ast.AsyncFunctionDef | None
    #: The folder that its top package is imported from.
    root: Path | None

    @property
    def is_generator(self) -> bool:
        nodes = _in_scope(self.function) if self.function else ()
        return any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in nodes)

    def has_plain_class(self, name: str) -> bool:
        """Whether its module has a class of this name that defines no arguments of its own."""
        found = _definition(self.module, name)
        if not isinstance(found, ast.ClassDef) or found.decorator_list:
            return False
        return not any(isinstance(x, _FUNCTIONS) and x.name == "__init__" for x in found.body)


def find_agent(text: str) -> Agent:
    module, _, path = text.partition(":")
    names = path.split(".")
    if not all(map(is_name, [*module.split("."), *names])):
        raise UsageError(f"--agent is MODULE:FUNCTION, such as shop.agent:respond, not {text!r}")
    sys.path.insert(0, os.getcwd())  # as under `python -m pytest`
    spec = _find_module(module)
    if spec is None:
        raise UsageError(f"--agent {text}: there is no module {module}. Run this in the app's root")
    found = _definition(module, names[0])
    if found is None:
        raise UsageError(f"--agent {text}: {module} has no {names[0]}")
    if isinstance(found, ast.Constant) and len(names) == 1 and found.value is not None:
        raise UsageError(f"--agent {text}: {path} is no function")
    depth = module.count(".") + (spec.submodule_search_locations is not None)
    root = Path(spec.origin).resolve().parents[depth] if spec.has_location and spec.origin else None
    is_plain = isinstance(found, _FUNCTIONS) and len(names) == 1
    return Agent(module, names, found if is_plain else None, root)  # type: ignore[arg-type]


def is_enum(module: str, name: str) -> bool:
    """Whether the app defines this enum. A trace must not make a test import any other name."""
    found = _definition(module, name) if all(map(is_name, [*module.split("."), name])) else None
    bases = found.bases if isinstance(found, ast.ClassDef) else []
    return any(ast.unparse(each).endswith(("Enum", "Flag")) for each in bases)


def _find_module(name: str) -> ModuleSpec | None:
    """Find a module. `importlib.util.find_spec` would import the packages around it."""
    package = name.rpartition(".")[0]
    if not package:
        try:
            return importlib.util.find_spec(name)
        except ValueError:  # `__main__`
            return None
    outer = _find_module(package)
    finders = map(pkgutil.get_importer, (outer and outer.submodule_search_locations) or ())
    return next(filter(None, (finder.find_spec(name) for finder in finders if finder)), None)


def _definition(module: str, name: str, followed: int = 0) -> ast.AST | None:
    """Return what defines a name or may do so, or None if the module has no such name."""
    spec = _find_module(module)
    if spec is not None and spec.origin is None:  # a folder with no `__init__.py`
        return None
    if spec is None or not str(spec.origin).endswith(".py") or followed > _MAX_IMPORTS_FOLLOWED:
        return ast.Pass()
    try:
        tree = ast.parse(Path(str(spec.origin)).read_bytes(), str(spec.origin))
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"--agent: {module} cannot be imported: {error}") from None
    found = [node for node in _in_scope(tree) if name in _names_bound(node)]
    if not found:
        open_ended = (x for x in ast.walk(tree) if _may_bind_unseen(x, name))
        return next(open_ended, None)
    if len(found) > 1:
        return ast.Pass()
    if isinstance(node := found[0], ast.ImportFrom):
        origin = importlib.util.resolve_name("." * node.level + (node.module or ""), spec.parent)
        own = next(each.name for each in node.names if (each.asname or each.name) == name)
        return _definition(origin, own, followed + 1) or node
    values = (x.value for x in tree.body if isinstance(x, ast.Assign) and node in x.targets)
    return next(values, node)


def _in_scope(outer: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(outer):
        yield node
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Lambda)):
            yield from _in_scope(node)


def _names_bound(node: ast.AST) -> list[str]:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return [node.name]
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return [each.asname or each.name.partition(".")[0] for each in node.names]
    return [node.id] if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else []


def _may_bind_unseen(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Module):
        return any({"*", "__getattr__"} & {*_names_bound(each)} for each in _in_scope(node))
    return isinstance(node, ast.Global) and name in node.names
