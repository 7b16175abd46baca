"""Text where a tool takes something else."""

import functools
from typing import Annotated, Any, Literal

import pytest

from highbar_openai import Dispatcher
from support.model_server import response_call

BOOLEAN, NULL, STRING = {"type": "boolean"}, {"type": "null"}, {"type": "string"}
OPTIONS = {"type": "object", "properties": {"force": BOOLEAN}}
DEFINITIONS = {"flag": BOOLEAN, "name": STRING, "loop": {"$ref": "#/$defs/loop"}}


def output(hb, tools, value, schema=None):
    schemas = None
    if schema is not None:
        parameters = {"type": "object", "properties": {"x": schema}, "$defs": DEFINITIONS}
        schemas = [{"type": "function", "name": "tool", "parameters": parameters}]
    (reply,) = Dispatcher(hb, tools, schemas=schemas).dispatch(response_call("tool", {"x": value}))
    return reply["output"]


def annotated(annotation):
    def tool(x, other=None):
        return "ran"

    tool.__annotations__ = {"x": annotation, "other": "OnlyForTheTypeChecker"}
    return tool


@pytest.mark.parametrize(
    ("schema", "value", "message"),
    [
        (BOOLEAN, "false", "'x' must be a JSON boolean"),
        ({"type": "integer"}, "5", "'x' must be a JSON integer"),
        ({"type": "number"}, "5.5", "'x' must be a JSON number"),
        ({"type": "array"}, "[1]", "'x' must be a JSON array"),
        (OPTIONS, "{}", "'x' must be a JSON object"),
        ({"type": ["boolean", "null"]}, "null", "'x' must be a JSON boolean or null"),
        ({"anyOf": [NULL, BOOLEAN]}, "false", "'x' must be a JSON boolean"),
        ({"allOf": [{"$ref": "#/$defs/flag"}]}, "false", "'x' must be a JSON boolean"),
        ({"anyOf": [OPTIONS, NULL]}, {"force": "false"}, "'x.force' must be a JSON boolean"),
        ({"type": "array", "items": BOOLEAN}, [True, "false"], "'x[1]' must be a JSON boolean"),
    ],
)
def test_text_is_refused_by_the_schema(hb, file, schema, value, message):
    for tools in ({"tool": lambda x: "ran"}, lambda name, args: "ran"):
        assert message in output(hb, tools, value, schema)
    errors = [record["error"] for record in file.records("tool")]
    assert errors == [f"InvalidArguments: {message}, not text"] * 2


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (BOOLEAN, False),
        (BOOLEAN, None),
        (STRING, 5),
        ({}, "false"),
        (True, "false"),
        ({"type": "STRING"}, "false"),
        ({"type": ["boolean", "string"]}, "false"),
        ({"type": "integer", "enum": ["1"]}, "1"),
        ({"anyOf": [BOOLEAN, {"enum": ["auto"]}]}, "auto"),
        ({"oneOf": [BOOLEAN, {"$ref": "#/$defs/name"}]}, "false"),
        ({"anyOf": [OPTIONS, {"type": "object"}]}, {"force": "false"}),
        ({"type": "array", "prefixItems": [STRING], "items": BOOLEAN}, ["a", True]),
        ({"$ref": "#/$defs/loop"}, "false"),
        ({"$ref": "#/$defs/missing"}, "false"),
        ({"$ref": "other.json#/$defs/flag"}, "false"),
    ],
)
def test_what_the_schema_may_allow_runs_whatever_the_annotation(hb, schema, value):
    assert output(hb, [annotated(bool)], value, schema) == "ran"


def test_schema_in_a_namespace(hb):
    tool = {"type": "function", "name": "find", "parameters": OPTIONS}
    schemas = [{"type": "namespace", "name": "crm", "tools": [tool]}]
    dispatcher = Dispatcher(hb, {"find": lambda force: "ran"}, schemas=schemas)
    (reply,) = dispatcher.dispatch(response_call("find", {"force": "no"}, namespace="crm"))
    assert "'force' must be a JSON boolean" in reply["output"]


@pytest.mark.parametrize(
    "annotation",
    [bool, int, float, list[str], dict, bool | None, "int | None", Annotated[int, "n"]],
)
def test_text_is_refused_by_an_annotation(hb, annotation):
    tool = annotated(annotation)
    for each in (tool, hb.tool(tool), functools.partial(tool, other=1)):
        assert "'x' must be a JSON" in output(hb, {"tool": each}, "5")


@pytest.mark.parametrize("annotation", [str, Any, int | str, int | Literal["5"], "Unknown", object])
def test_annotation_that_may_allow_text(hb, annotation):
    assert output(hb, [annotated(annotation)], "5") == "ran"
