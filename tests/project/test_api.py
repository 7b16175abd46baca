"""The public API is frozen: docs/api.md lists it, and it is what that page says.

To regenerate the page's signatures, run `PYTHONPATH=tests python tests/project/test_api.py`.
"""

import dis
import importlib
import inspect
import itertools
import re
import textwrap
import typing

import pytest

from support.pages import APART
from support.processes import ROOT

PAGE = ROOT / "docs/api.md"
MODULES = [
    *("highbar", "highbar.asgi", "highbar.archive", "highbar.testing", "highbar.adapter"),
    "highbar.providers",
    *("highbar.http", "highbar_flask", "highbar_django", "highbar_langchain", "highbar_openai"),
    *(
        "highbar_celery",
        "highbar_redis",
        "highbar_anthropic",
        "highbar_mcp",
        "highbar_openai_agents",
    ),
    "highbar_pydantic_ai",
    "highbar_otel",
]
# Users get these from a function or a fixture, so how they are built is not public.
HANDED_OUT = {
    *("Call", "Turn", "Recorder", "Trace", "WatchedTrace", "Expected", "Exchange"),
    *("ToolCall", "RequestedCall", "RecordedTurn", "Usage", "RecordingSink"),
    *("RefusedCall", "HistoryStore"),
}
NOT_CALLED_BY_USERS = object()


def parameters(function):
    shown = inspect.signature(function).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in shown])
    return re.sub(r"^\(self(, /)?(, )?", "(", str(bare))


def unwrapped(key, member):
    if isinstance(member, staticmethod) and not key.startswith("_"):
        return member.__func__
    return member


def members(name, cls):
    if issubclass(cls, Exception):
        yield f"class {name}, a kind of {cls.__base__.__name__}"
    else:
        yield f"class {name}{'' if name in HANDED_OUT else parameters(cls)}"
    methods = {key: unwrapped(key, value) for key, value in vars(cls).items()}
    methods = {key: value for key, value in methods.items() if inspect.isfunction(value)}
    attributes = vars(cls).keys() - methods.keys()
    if "__init__" in methods:
        for owner, step in itertools.pairwise(dis.get_instructions(cls.__init__)):
            if step.opname == "STORE_ATTR" and owner.opname != "LOAD_ATTR":
                attributes.add(step.argval)
    if name == "RefusedCall":  # the rest is listed under `ToolCall`
        attributes -= {*dir(cls.__base__)}
    if public := sorted(each for each in attributes if not each.startswith("_")):
        yield f"    {', '.join(public)}"
    for key, method in methods.items():
        if not key.startswith(("_", "on_")):  # the latter are LangChain's
            yield f"    {key}{parameters(method)}"


def listing(module_name):
    module = importlib.import_module(module_name)
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isclass(value):
            yield from members(name, value)
        else:
            yield f"{name}{parameters(value)}" if callable(value) else name


def section(page, module):
    """Find a module's part of the page: a table of purposes, and then its signatures."""
    pattern = rf"## `{re.escape(module)}`\n(?P<table>.*?)```text\n(?P<signatures>.*?)\n```"
    return re.search(pattern, page, re.DOTALL)


@pytest.mark.parametrize("module", MODULES)
def test_the_api_is_what_the_docs_list(module):
    listed = section(PAGE.read_text(encoding="utf-8"), module)["signatures"]
    assert re.sub(r"\n {8}", " ", listed).splitlines() == [*listing(module)]


def public_names(module):
    """Yield each name in a module's listing, and after a class its members, as `.member`."""
    for line in listing(module):
        if line.startswith(" "):
            for member in line.partition("(")[0].split(","):
                yield f".{member.strip()}"
        else:
            yield re.match(r"(?:class )?(\w+)", line)[1]


def explained_names(table):
    """Yield the names in each row that says what they are for."""
    for names in re.findall(r"^\| (.+?) \| [^\s|].* \|$", table, re.MULTILINE):
        yield from re.findall(r"`([\w.]+)`", names)


def qualified(names):
    """Yield the names, with each `.member` joined to the class before it."""
    owner = ""
    for name in names:
        if name.startswith("."):
            yield owner + name
        else:
            owner = name
            yield name


@pytest.mark.parametrize("module", MODULES)
def test_the_docs_say_what_each_name_is_for(module):
    table = section(PAGE.read_text(encoding="utf-8"), module)["table"]
    assert set(qualified(explained_names(table))) == set(qualified(public_names(module)))


def public_functions(module_name):
    """Yield each function that a user can call, with the docstring that should explain it."""
    module = importlib.import_module(module_name)
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value):
            yield value, value.__doc__
        elif inspect.isclass(value):
            for key, member in vars(value).items():
                member = unwrapped(key, member)
                if isinstance(member, property):
                    yield member.fget, member.__doc__
                elif not inspect.isfunction(member):
                    continue
                elif key == "__init__" and name not in HANDED_OUT:
                    yield member, value.__doc__
                elif not key.startswith(("_", "on_")):
                    yield member, member.__doc__
                elif member.__module__.startswith("highbar"):
                    yield member, NOT_CALLED_BY_USERS


@pytest.mark.parametrize("module", [*MODULES, "highbar_pytest"])
def test_type_hints_can_be_read(module):
    functions = [function for function, _ in public_functions(module)]
    assert functions
    for function in functions:
        typing.get_type_hints(function)


@pytest.mark.parametrize("module", MODULES)
def test_docstrings_explain_each_parameter(module):
    for function, docstring in public_functions(module):
        if docstring is NOT_CALLED_BY_USERS:
            continue
        explained = re.findall(r"^ +\**(\w+): \S", docstring or "", re.MULTILINE)
        unexplained = inspect.signature(function).parameters.keys() - {"self", *explained}
        assert not unexplained, function.__qualname__


def test_no_other_module_is_public():
    found = {
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        for source in ROOT.glob("packages/*/src")
        for path in source.rglob("*.py")
    }
    apart = {f"highbar_{stack.replace('-', '_')}" for stack in APART}
    assert {name for name in found if "._" not in name} - apart == {*MODULES, "highbar_pytest"}


def regenerate_signatures():
    wrapper = textwrap.TextWrapper(
        98, subsequent_indent=" " * 8, break_long_words=False, break_on_hyphens=False
    )
    page = PAGE.read_text(encoding="utf-8")
    for module in MODULES:
        if not section(page, module):
            page += f"\n## `{module}`\n\n```text\n\n```\n"
        start, end = section(page, module).span("signatures")
        page = page[:start] + "\n".join(map(wrapper.fill, listing(module))) + page[end:]
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    regenerate_signatures()
