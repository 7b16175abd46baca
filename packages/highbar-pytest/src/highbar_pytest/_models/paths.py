"""Where a test's recording is kept."""

from __future__ import annotations

import hashlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

_LONGEST = 80
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def recording_path(item: pytest.Item, trial: int | None) -> Path:
    # Not from the node's id, which depends on the root folder and on pytest-xdist's groups.
    name = _file_name(".".join([*_classes(item), item.name]))
    if trial is not None:
        name += f".trial-{trial}"
    return folder_of(item.path) / f"{name}.json"


def folder_of(module: Path) -> Path:
    return module.parent / "recordings" / _file_name(module.stem)


def fixture_recording_path(fixturedef: Any, node: Any, param_index: int | None) -> Path:
    """A wider-scoped fixture has its own recording, since any of its tests may come first."""
    if fixturedef.scope in ("class", "module"):
        module = Path(node.path)
    else:
        module = Path(inspect.unwrap(fixturedef.func).__code__.co_filename)
    name = ".".join([*_classes(node), fixturedef.argname])
    if param_index is not None:
        name += f"[{param_index}]"
    return folder_of(module) / f"fixture.{_file_name(name)}.json"


def fixture_recording_paths(item: pytest.Item) -> Iterator[Path]:
    """Yield the path for each wider-scoped fixture that a test asks for, without running it."""
    by_name = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    indices = getattr(getattr(item, "callspec", None), "indices", {})
    for name, definitions in by_name.items():
        for fixturedef in reversed(definitions):
            if fixturedef.scope != "function" and hasattr(
                inspect.unwrap(fixturedef.func), "__code__"
            ):
                node = item if fixturedef.scope == "class" else item.getparent(pytest.Module)
                yield fixture_recording_path(fixturedef, node or item, indices.get(name))
            # Only a fixture that requests its own name uses the one it overrides.
            if name not in fixturedef.argnames:
                break


def _classes(node: Any) -> list[str]:
    return [each.name for each in node.listchain() if isinstance(each, pytest.Class)]


def _file_name(name: str) -> str:
    """Return a file name that is valid on every system, and unique even if case is ignored."""
    is_plain = re.fullmatch(r"[a-z0-9_]+(\[[a-z0-9_-]+\])?", name)
    if is_plain and len(name) <= _LONGEST and not _WINDOWS_DEVICE.match(name):
        return name.replace("[", "-").removesuffix("]")
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", name)[:_LONGEST].strip("-.")
    if not readable or _WINDOWS_DEVICE.match(readable):
        readable = f"_{readable}"
    digest = hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()
    return f"{readable}.{digest[:10]}"
