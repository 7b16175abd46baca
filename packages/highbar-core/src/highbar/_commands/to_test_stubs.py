"""Writing the stubs of a turn's test: what each tool returned or raised."""

from __future__ import annotations

import ast
import builtins
import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from .._encoding.text import pointer_step
from .._reading.models import ToolCall
from .._reading.text import short_text
from .to_test_app import Agent, is_enum
from .to_test_source import INDENT, Code, Module, invoke, is_name, literal
from .to_test_turn import PlayedTurn, changes_agent

#: For each of a record's `types`: what to import, and what to call with the recorded text.
_TYPES = {
    "decimal": ("from decimal import Decimal", "Decimal"),
    "uuid": ("from uuid import UUID", "UUID"),
    "datetime": ("import datetime", "datetime.datetime.fromisoformat"),
    "date": ("import datetime", "datetime.date.fromisoformat"),
    "time": ("import datetime", "datetime.time.fromisoformat"),
}
_ERROR = re.compile(r"(?:\w+\.)*([A-Z]\w*)(?:: (.*))?", re.DOTALL | re.ASCII)
#: With a list as the result, such an error means that a generator raised after those items.
_RAISED = re.compile(r"[A-Z]\w*(Error|Exception|Timeout)(:|$)")
#: How frameworks and dispatchers turn a request down before its tool, or its stub, is reached.
_NEVER_RAN = re.compile(r"(Validation|ToolInvocation|ModelBehavior)Error|InvalidArg|UnknownTool")
#: Errors that a framework catches by their class, with the module that has each.
_OF_FRAMEWORKS = {"ModelRetry": "pydantic_ai", "ToolException": "langchain_core.tools"}


def degraded_at(pointer: str, degraded: tuple[str, ...]) -> list[str]:
    """Return the `degraded` pointers to this value, to its parts, or to a value that holds it."""
    return [
        each
        for each in dict.fromkeys(degraded)
        if f"{each}/".startswith(f"{pointer}/") or pointer.startswith(f"{each}/")
    ]


def degraded_notes(pointer: str, degraded: tuple[str, ...]) -> list[str]:
    places = ", ".join(each[1:].replace("/", ".") for each in degraded_at(pointer, degraded))
    return [f"Redacted or cut in the trace: {short_text(places, 200)}"] if places else []


class StubWriter:
    def __init__(self, played: PlayedTurn, agent: Agent, module: Module) -> None:
        self._played = played
        self._agent = agent
        self._module = module
        self._stand_ins: dict[str, str] = {}

    def statements(self) -> list[Code]:
        by_tool: dict[str, list[ToolCall]] = defaultdict(list)
        notes = []
        for call in self._played.calls:
            if why := self._played.why_no_stub(call):
                notes.append(f"{call.fn} cannot be stubbed: {why}.")
                continue
            if call in self._played.request_for and _NEVER_RAN.match(str(call.error)):
                notes.append(f"One call of {call.fn} has no answer: its arguments were not valid.")
                continue
            by_tool[f"{call.namespace}.{call.fn}" if call.namespace else call.fn].append(call)
            if self._played.was_handed_off(call):
                notes.append(
                    f"{call.fn} ran in handed-off work, which cannot be stubbed in another"
                    " process. Run that work in this one."
                )
        stubs = [each for name, calls in by_tool.items() for each in self._stub(name, calls)]
        handoffs = sorted({call.fn for call in self._played.calls if changes_agent(call)})
        others = invoke("trace.stub_others", (), {"but": handoffs} if handoffs else {})
        return [*stubs, others.noting(*dict.fromkeys(notes))]

    def _stub(self, name: str, calls: list[ToolCall]) -> list[Code]:
        answers = self._answers(calls)
        keys = self._keys(calls) if isinstance(answers.get("side_effect"), list) else []
        if not keys:
            return [invoke("trace.stub", [name], answers)]
        by_key: dict[str, list[ToolCall]] = defaultdict(list)
        for call in calls:
            values = ", ".join(literal(call.args[key]).flat() for key in keys)
            by_key[values if len(keys) == 1 else f"({values})"].append(call)
        rows = {key: self._answers(each) for key, each in by_key.items()}
        table = self._module.new_name(
            f"{name}_results" if is_name(name) and f"{name}_results" not in keys else "results_"
        )
        lookup = f"lambda {', '.join(keys)}: {table}[{', '.join(keys)}]"
        if all("return_value" in each for each in rows.values()):
            items = [each["return_value"].after(f"{key}: ") for key, each in rows.items()]
        else:
            self._module.use_standard("from unittest.mock import Mock")
            items = [invoke("Mock", (), each).after(f"{key}: ") for key, each in rows.items()]
            lookup += "()"
        stub = invoke("trace.stub", [name], {"side_effect": Code(lookup)})
        return [Code(f"{table} = {{", items, "}"), stub]

    def _keys(self, calls: list[ToolCall]) -> list[str]:
        """Return arguments that tell the calls apart, since their order may not be the same again.

        An argument that the model did not ask for may differ in each run, so it is used only if
        the calls overlap.
        """
        overlap = self._played.overlap(calls)

        def is_usable(call: ToolCall, name: str) -> bool:
            request, pointer = self._played.request_for.get(call), f"/args/{name}"
            is_plain = type(call.args.get(name)) in (str, int, float, bool)
            if not is_plain or pointer in call.types or degraded_at(pointer, call.degraded):
                return False
            return overlap or (request is not None and request.args.get(name) == call.args[name])

        keys: list[str] = []
        for name in filter(is_name, calls[0].args):
            is_candidate = all(is_usable(call, name) for call in calls)
            if is_candidate and _count_kinds(calls, [*keys, name]) > _count_kinds(calls, keys):
                keys.append(name)
        return keys

    def _answers(self, calls: list[ToolCall]) -> dict[str, Any]:
        """Return the keyword of `trace.stub` or of `Mock` that answers as these calls did."""
        answers = [self._raised(x) if _has_raised(x) else self._returned(x) for x in calls]
        if any(each != answers[0] for each in answers):
            return {"side_effect": answers}
        return {"side_effect" if _has_raised(calls[0]) else "return_value": answers[0]}

    def _returned(self, call: ToolCall) -> Code:
        code = literal(self._with_types(call.result, ["/result"], call.types))
        if not call.has_result:
            state = "had not ended" if call.unfinished else "has no result in the trace"
            return code.noting(f"This call {'was interrupted' if call.interrupted else state}.")
        if re.search(r'[{ ]"-?\d+":', json.dumps(call.result)):
            code = code.noting("A trace has every key as text. The tool may have used numbers.")
        if isinstance(call.result, list) and _RAISED.match(str(call.error)):
            code = self._yields_and_raises(call, code)
        elif call.error:
            code = code.noting(f"Recorded as a failure: {short_text(call.error, 200)}")
        return code.noting(*degraded_notes("/result", call.degraded))

    def _yields_and_raises(self, call: ToolCall, items: Code) -> Code:
        name = self._module.new_name("broken_stream")
        body = [items.after("yield from "), self._raised(call).after("raise ")]
        lines = [line for each in body for line in each.lines(INDENT)]
        self._module.definitions.append([f"def {name}():", *lines])
        return invoke(name)

    def _with_types(self, value: Any, pointers: list[str], types: dict[str, str]) -> Any:
        """`pointers` are the ways to spell the value's place, with `*` for an item of a list."""
        pointers = [x for x in pointers if any(f"{t}/".startswith(f"{x}/") for t in types)]
        if not pointers or value is None:
            return value
        if kind := next((types[each] for each in pointers if each in types), None):
            return self._typed(value, kind)

        def inner(item: Any, *steps: str) -> Any:
            return self._with_types(item, [f"{x}/{s}" for x in pointers for s in steps], types)

        if isinstance(value, list):
            return [inner(item, str(number), "*") for number, item in enumerate(value)]
        if isinstance(value, dict):
            return {key: inner(item, pointer_step(key)) for key, item in value.items()}
        return value

    def _typed(self, value: Any, kind: str) -> Code:
        if isinstance(value, str) and value.startswith("[redacted"):
            return literal(value)
        if kind in _TYPES:
            statement, function = _TYPES[kind]
            self._module.use_standard(statement)
            return invoke(function, [value])
        module, _, path = kind.removeprefix("enum:").partition(":")
        if is_enum(module, path):
            return invoke(self._module.use_own(module, path), [value])
        return literal(value).noting(f"The tool returned this as {kind}.")

    def _raised(self, call: ToolCall) -> Code:
        text = call.error if isinstance(call.error, str) else json.dumps(call.error)
        notes = degraded_notes("/error", call.degraded)
        match = _ERROR.fullmatch(text)
        if match is None or not is_name(match[1]):
            return invoke("Exception", [text]).noting("Its class was not recorded.", *notes)
        name, message = match[1], match[2]
        if name == "KeyError":  # its text is the key's `repr`
            with suppress(SyntaxError, ValueError, TypeError):
                key = ast.literal_eval(message)
                message = key if type(key) in (str, int) else message
        if _is_plain_builtin(name):
            note = f"The trace names the class only as {name}."
        elif name in _OF_FRAMEWORKS:
            note = f"The trace names the class only as {name}."
            self._module.use_package(f"from {_OF_FRAMEWORKS[name]} import {name}")
        elif self._agent.has_plain_class(name):
            note = f"The trace names the class only as {name}."
            name = self._module.use_own(self._agent.module, name)
        else:
            note = f"A stand-in for the class {name}. Import the real one if the agent catches it."
            name = self._stand_in(name)
        return invoke(name, [] if message is None else [message]).noting(note, *notes)

    def _stand_in(self, name: str) -> str:
        if name not in self._stand_ins:
            local = self._stand_ins[name] = self._module.new_name(name)
            self._module.definitions.append([f"class {local}(Exception):", "    pass"])
        return self._stand_ins[name]


def _has_raised(call: ToolCall) -> bool:
    return bool(call.error) and not (call.has_result or call.unfinished)


def _count_kinds(calls: list[ToolCall], names: list[str]) -> int:
    return len({tuple(call.args[name] for name in names) for call in calls})


def _is_plain_builtin(name: str) -> bool:
    """Whether it is an ordinary error that can be made from a message alone."""
    found = getattr(builtins, name, None)
    needs_more = (UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError, ExceptionGroup)
    return isinstance(found, type) and issubclass(found, Exception) and found not in needs_more
