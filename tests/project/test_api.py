"""The public API is frozen: docs/api.md lists it, and it is what that page says."""

import dis
import importlib
import inspect
import itertools
import re

import pytest

from support.processes import ROOT

MODULES = [
    *("highbar", "highbar.asgi", "highbar.archive", "highbar.testing", "highbar.adapter"),
    *("highbar.http", "highbar_flask", "highbar_django", "highbar_langchain", "highbar_openai"),
]
# Users get these from a function or a fixture, so how they are built is not public.
HANDED_OUT = {
    *("Call", "Turn", "Recorder", "Trace", "WatchedTrace", "Expected", "Exchange", "Definition"),
    *("ToolCall", "RequestedCall", "RecordedTurn", "Usage", "RecordingSink"),
}


def parameters(function):
    shown = inspect.signature(function).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in shown])
    return re.sub(r"^\(self(, /)?(, )?", "(", str(bare))


def members(name, cls):
    if issubclass(cls, Exception):
        yield f"class {name}, a kind of {cls.__base__.__name__}"
    else:
        yield f"class {name}{'' if name in HANDED_OUT else parameters(cls)}"
    methods = {key: value for key, value in vars(cls).items() if inspect.isfunction(value)}
    attributes = vars(cls).keys() - methods.keys()
    if "__init__" in methods:
        for owner, step in itertools.pairwise(dis.get_instructions(cls.__init__)):
            if step.opname == "STORE_ATTR" and owner.opname != "LOAD_ATTR":
                attributes.add(step.argval)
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


@pytest.mark.parametrize("module", MODULES)
def test_the_api_is_what_the_docs_list(module):
    page = (ROOT / "docs/api.md").read_text()
    listed = re.search(rf"## `{re.escape(module)}`\n\n```text\n(.*?)\n```", page, re.DOTALL)[1]
    assert re.sub(r"\n {8}", " ", listed).splitlines() == [*listing(module)]


def test_no_other_module_is_public():
    found = {
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        for source in ROOT.glob("packages/*/src")
        for path in source.rglob("*.py")
    }
    assert {name for name in found if "._" not in name} == {*MODULES, "highbar_pytest"}
