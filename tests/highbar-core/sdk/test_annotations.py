"""Reading a tool's annotations never costs the tracing."""

import functools
import sys
import typing

import pytest

from highbar.adapter import ToolSpec

lazy = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs lazy annotations")


class Hostile:
    def __getattribute__(self, name):
        raise RuntimeError("not ready")


@pytest.mark.parametrize(
    "annotation",
    [
        "float | None",
        "typing.Optional[list[int]]",
        "typing.Callable[[int], 'Missing']",
        "typing.Literal['RunContext']",
        "typing.Annotated[int, 'the RunContext']",
        "'not Python at all'",
        "Hostile()",
        pytest.param("OnlyForTypeChecking | None", marks=lazy),
        pytest.param("typing.NoSuchName", marks=lazy),
        pytest.param("int[str]", marks=lazy),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, functools.partial])
def test_any_annotation(hb, file, annotation, wrap):
    namespace = {"typing": typing, "Hostile": Hostile}
    exec(f"def refund(amount: {annotation}): return amount", namespace)
    assert hb.tool(wrap(namespace["refund"]))(5) == 5
    assert file.one()["args"] == {"amount": 5}


@pytest.mark.parametrize(
    "annotation",
    [
        "typing.Optional['RunnableConfig']",
        "'RunContext[Deps]'",
        pytest.param("RunContext[Deps]", marks=lazy),
        pytest.param("Missing | Known", marks=lazy),
        pytest.param("Known | Missing", marks=lazy),
        pytest.param("typing.Annotated[dict, InjectedState] | None", marks=lazy),
    ],
)
def test_what_is_injected_is_known_by_name(annotation):
    namespace = {"typing": typing, "Known": type("RunContext", (), {"__module__": "pydantic_ai"})}
    exec(f"def refund(context: {annotation}, amount: int): ...", namespace)
    assert ToolSpec.from_function(namespace["refund"]).params == ("amount",)


@lazy
def test_a_method_that_names_its_own_class(hb, file):
    namespace = {"hb": hb}
    exec("class Cart:\n @hb.tool\n def add(self, item: str) -> Cart: ...", namespace)
    namespace["Cart"]().add("mug")
    assert file.one()["args"] == {"item": "mug"}
    assert typing.get_type_hints(namespace["Cart"].add)["return"] is namespace["Cart"]
