"""Imports go one way, adapters keep to core's public names, and the packages move together."""

import ast
import functools
import graphlib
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


@functools.cache
def nodes(path):
    """Return all of a file's syntax: imports in functions and for type checking count too."""
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def imports(path, source):
    """Yield the full dotted name of everything that a file imports."""
    package = ".".join(path.parent.relative_to(source).parts)
    for node in nodes(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def import_graph(source):
    """Return, for each module of a package, those of the same package that it imports."""
    paths = {
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__"): path
        for path in source.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        names = {
            name if name in paths else name.rpartition(".")[0] for name in imports(path, source)
        }
        graph[module] = names & paths.keys()
    return graph


def top_module(name):
    return name.split(".")[1] if "." in name else "__init__"


def test_core_imports_only_from_the_layers_above():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    table = page.partition("| Modules of `highbar` | Job |")[2].partition("\n\n")[0]
    layer = {
        name: number
        for number, row in enumerate(filter(None, table.splitlines()))
        for name in re.findall(r"`(\w+)`", row.split("|")[1])
    }
    graph = import_graph(CORE)
    assert set(map(top_module, graph)) == set(layer)
    for module, imported in graph.items():
        for name in imported:
            assert layer[top_module(name)] <= layer[top_module(module)], f"{module} imports {name}"


def test_core_needs_only_the_standard_library():
    packages = {name.split(".")[0] for path in CORE.rglob("*.py") for name in imports(path, CORE)}
    assert packages - sys.stdlib_module_names - {"annotationlib"} == {"highbar"}  # new in 3.14


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_no_import_circle(package):
    graph = import_graph(package / "src")
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which names the circle


def test_the_reading_half_reaches_the_writing_half_only_through_the_bridge():
    reading = {"_reading", "_viewer", "_commands", "_cli", "__main__", "archive", "testing"}
    reading |= {"_rules", "_session", "_store"}
    shared = {"_version", "_format", "_tokens", "_encoding", "_bridge"}
    for module, imported in import_graph(CORE).items():
        if top_module(module) in reading:
            assert set(map(top_module, imported)) <= reading | shared, module


def test_one_module_splices_json_into_records():
    def splices(path):
        texts = [node.value for node in nodes(path) if isinstance(node, ast.Constant)]
        return any(isinstance(text, str) and re.search(r'[,{]"\w*(":|$)', text) for text in texts)

    writing = [*CORE.glob("highbar/*.py"), *CORE.glob("highbar/_recording/*.py")]
    writing += CORE.glob("highbar/_tools/*.py")
    assert [path.name for path in writing if splices(path)] == ["lines.py"]


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_no_module_touches_anothers_underscore_attributes(package):
    private = {}  # by file, the attributes and methods that it defines
    for path in {*CORE.rglob("*.py"), *package.glob("src/**/*.py")}:
        private[path] = set()
        for node in nodes(path):
            if isinstance(node, ast.FunctionDef):
                private[path].add(node.name)
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
                private[path].add(node.attr)
    # The standard library and the frameworks have these too.
    theirs = {"_data", "_fields", "_run", "_arun", "_params", "_function_tool", "_request"}
    theirs |= {"_agent", "_state", "_replace", "_make"}
    ours = set().union(*private.values()) - theirs
    for path in package.glob("src/**/*.py"):
        for node in nodes(path):
            if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr):
                assert node.attr not in ours - private[path], ast.unparse(node)


@pytest.mark.parametrize("package", ADAPTERS, ids=lambda package: package.name)
def test_an_adapter_uses_only_cores_public_names(package):
    paths = [*package.glob("src/*/*.py")]
    names = [name for path in paths for name in imports(path, package / "src")]
    of_core = [name for name in names if name.startswith("highbar.")]
    assert of_core or package.name == "highbar-redis"  # a store needs nothing of core's
    for name in of_core:
        module, _, member = name.rpartition(".")
        assert "._" not in module
        assert member in (*importlib.import_module(module).__all__, "http", "adapter")


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_one_version_and_an_exact_pin(package):
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    assert project["version"] == highbar.__version__
    pins = [f"highbar-core=={highbar.__version__}"] * (package in ADAPTERS)
    assert project["dependencies"][:1] == pins
