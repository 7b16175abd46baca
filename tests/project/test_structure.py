"""Imports go one way, adapters keep to core's public names, and the packages move together."""

import ast
import importlib
import re
import sys
import tomllib
from importlib.util import resolve_name

import pytest

import highbar
from support.processes import ROOT

CORE = ROOT / "packages/highbar-core/src"
PACKAGES = sorted(ROOT.glob("packages/*"))
ADAPTERS = [package for package in PACKAGES if package.name != "highbar-core"]


def nodes(path, at_run_time=False):
    todo = [ast.parse(path.read_text())]
    for node in todo:
        if at_run_time and isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            todo += node.orelse
        else:
            todo += ast.iter_child_nodes(node)
    return todo


def imports(path, source, at_run_time=False):
    """Yield the full dotted name of everything that a file imports."""
    package = ".".join(path.parent.relative_to(source).parts)
    for node in nodes(path, at_run_time):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_core_imports_only_upwards_and_from_the_standard_library():
    page = (ROOT / "docs/architecture.md").read_text()
    rows = page.partition("| Modules of `highbar` | Job |")[2].partition("\n\n")[0].splitlines()
    layer = {
        name: number
        for number, row in enumerate(filter(None, rows))
        for name in re.findall(r"`(\w+)`", row.split("|")[1])
    }
    for path in CORE.rglob("*.py"):
        own = path.relative_to(CORE).parts[1].removesuffix(".py")
        for name in imports(path, CORE, at_run_time=True):
            top, _, rest = name.partition(".")
            if top != "highbar":
                assert top in sys.stdlib_module_names, f"{path} imports {name}"
            elif (own, rest) != ("__init__", "asgi"):  # which is loaded when first named
                assert layer[rest.partition(".")[0]] <= layer[own], f"{path} imports {name}"


@pytest.mark.parametrize("package", ADAPTERS, ids=lambda package: package.name)
def test_an_adapter_uses_only_cores_public_names(package):
    paths = [*package.glob("src/*/*.py")]
    names = [name for path in paths for name in imports(path, package / "src")]
    of_core = [name for name in names if name.startswith("highbar.")]
    assert of_core
    for name in of_core:
        module, _, member = name.rpartition(".")
        assert "._" not in module
        assert member in (*importlib.import_module(module).__all__, "http", "adapter")
    cores = " ".join(path.read_text() for path in CORE.rglob("*.py"))
    for node in (node for path in paths for node in nodes(path)):
        if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr):
            is_own = ast.unparse(node.value) == "self"
            assert is_own or not re.search(rf"\b{node.attr}\b", cores), ast.unparse(node)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_one_version_and_an_exact_pin(package):
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    assert project["version"] == highbar.__version__
    pins = [f"highbar-core=={highbar.__version__}"] * (package in ADAPTERS)
    assert project["dependencies"][:1] == pins
