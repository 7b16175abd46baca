"""Writing a turn's test: its script, the call of the agent, and what it asserts."""

from __future__ import annotations

import ast
import json
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from .._encoding.text import pointer_step
from .._reading.lines import Record
from .._reading.models import RefusedCall, RequestedCall, ToolCall
from .._reading.text import short_text
from .to_test_app import Agent
from .to_test_source import INDENT, Code, Module, assign, comment, invoke, is_name, literal, quoted
from .to_test_stubs import StubWriter, degraded_at, degraded_notes
from .to_test_turn import PlayedTurn

_OUR_NAMES = (
    *("trace", "scripted_model", "call", "highbar", "hb", "message", "reply", "run", "rules"),
    *("asyncio", "inspect", "runpy", "sys", "suppress", "datetime", "Decimal", "UUID", "Mock"),
    *("Exception", "list", "float"),
)
#: Providers that are called over HTTP. Any other model may be in-process, and not use the script.
_OVER_HTTP = re.compile("openai|anthropic|azure|google|gemini|bedrock")
_STATUS = re.compile(r"(?:code|status|HTTP)\W{1,3}([45]\d\d)\b")
_ATTEMPTS = 3  # of OpenAI's and Anthropic's clients, for an error that they retry


class Breach(NamedTuple):
    """The rules of a file that a turn broke, and its calls that broke them."""

    path: str
    rules: list[str]
    offenders: list[ToolCall]


def write_test(played: PlayedTurn, agent: Agent, breach: Breach | None) -> str:
    return _TestWriter(played, agent, breach).text()


class _TestWriter:
    def __init__(self, played: PlayedTurn, agent: Agent, breach: Breach | None) -> None:
        self._played = played
        self._turn = played.turn
        self._agent = agent
        self._breach = breach
        self._module = Module(_OUR_NAMES)

    def text(self) -> str:
        stubs = StubWriter(self._played, self._agent, self._module)
        run = self._run()  # first, so that the agent keeps its own name
        if self._breach:
            checks = self._rules(self._breach)
        else:
            checks = [*map(self._assert_refused, self._played.refusals), self._assert_calls()]
        body = [*self._script(), *_body(stubs.statements()), "", *run, "", *_body(checks)]
        turn_id = re.sub(r"[^\w.:-]", "_", str(self._turn.id), flags=re.ASCII)
        name = "test_turn_" + re.sub(r"\W", "_", turn_id)
        lines = [f'"""From the recorded turn {turn_id}."""', *self._module.import_lines()]
        for definition in self._module.definitions:
            lines += ["", "", *definition]
        return "\n".join([*lines, "", "", f"def {name}(trace, scripted_model):", *body, ""])

    def _call(self, name: str, args: dict[str, Any]) -> Code:
        self._module.use_package("from highbar.testing import call")
        return invoke("call", [name], args)

    def _script(self) -> list[str]:
        played = self._played
        records = [each for each in played.model_calls if not each.get("cancelled")]
        lacks_requests = not any("requested" in each or each.get("error") for each in records)
        if not records or (lacks_requests and played.calls and len(records) > 1):
            note = (
                "This turn's model calls were not recorded, so there is no script, and a model"
                " call fails the test. If the agent makes any, give scripted_model their replies."
            )
            return comment(note, INDENT)
        steps = [self._step(each, each is records[-1]) for each in records]
        may_be_unused = True
        if records[-1].get("error"):
            steps += [Code(steps[-1].start)] * (_ATTEMPTS - 1)
        elif played.requests_of(records[-1]):  # the agent may have stopped there
            steps.append(self._reply())
        else:
            providers = (str(each.get("provider")).lower() for each in records)
            may_be_unused = bool(self._breach) or not all(map(_OVER_HTTP.search, providers))
        may_be_unoffered = self._breach or played.has_unanswered_requests()
        options = {"allow_unoffered": True} if may_be_unoffered else {}
        statements = [invoke("scripted_model.reply", steps, options)]
        if may_be_unused:
            statements.append(Code("scripted_model.allow_unused()"))
        return _body(statements)

    def _step(self, record: Record, is_last: bool) -> Code:
        if error := record.get("error"):
            status = _STATUS.search(str(error))
            note = f"The model call failed: {short_text(error, 200)}"
            return Code(status[1] if status else "500").noting(note)
        requests = [self._request(each) for each in self._played.requests_of(record)]
        if requests:
            return requests[0] if len(requests) == 1 else literal(requests)
        if is_last:
            return self._reply()
        return literal("OK").noting("The text of this response was not recorded.")

    def _request(self, request: RequestedCall) -> Code:
        code = self._call(_full_name(request), request.args)
        return code.noting(*degraded_notes("/args", request.degraded))

    def _reply(self) -> Code:
        reply, notes = self._turn.response, degraded_notes("/response", self._turn.degraded)
        if reply is None:
            return literal("OK").noting(*notes or ["The turn's reply was not recorded."])
        text = reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False)
        return literal(text).noting(*notes)

    def _run(self) -> list[str]:
        turn = self._turn
        turns = (*self._played.outwards, *self._played.inner_turns)
        owner = next((each for each in turns if each.message is not None), turn)
        notes = degraded_notes("/message", owner.degraded)
        if owner.message is None:
            notes = notes or ["The turn's message was not recorded. Write it here."]
        message = assign("message", "" if owner.message is None else owner.message)
        # `test` would give the records to another test, and `hb.turn` takes `message` itself.
        context = {k: v for k, v in turn.context.items() if k not in ("test", "message")}
        self._module.use_package("import highbar")
        block = invoke("with hb.turn", (), {"message": Code("message"), **context}).before(":")
        block = block.noting(*degraded_notes("/context", turn.degraded))
        lines = [line for note in notes for line in comment(note, INDENT)]
        lines += [*message, *_body([Code("hb = highbar.Highbar()"), block])]
        inner = self._call_agent()
        if turn.error:
            self._module.use_standard("from contextlib import suppress")
            note = comment(f"The turn failed: {short_text(turn.error, 200)}", INDENT * 2)
            lines += [*note, f"{INDENT * 2}with suppress(Exception):"]
            inner = [INDENT + line for line in inner]
        return lines + [INDENT * 2 + line for line in inner]

    def _call_agent(self) -> list[str]:
        agent, module = self._agent, self._module
        name = ".".join([module.use_own(agent.module, agent.names[0]), *agent.names[1:]])
        call = f"{name}(message)"
        if isinstance(agent.function, ast.FunctionDef) and agent.is_generator:
            return [f"list({call})"]
        if isinstance(agent.function, ast.FunctionDef) and not agent.function.decorator_list:
            return [call]
        module.use_standard("import asyncio")
        if agent.is_generator:
            body = [f"    async for _ in {call}:", "        pass"]
            module.definitions.append(["async def run(message):", *body])
            return ["asyncio.run(run(message))"]
        if agent.function is not None and not agent.function.decorator_list:
            return [f"asyncio.run({call})"]
        module.use_standard("import inspect")
        return [f"reply = {call}", "if inspect.iscoroutine(reply):", "    asyncio.run(reply)"]

    def _rules(self, breach: Breach) -> list[Code]:
        path, module = Path(breach.path), self._module
        file, statements = path.resolve(), []
        if file.parent == self._agent.root and file.suffix == ".py" and is_name(file.stem):
            rules = [Code(module.use_own(file.stem, name)) for name in breach.rules]
        else:
            if file.parent != self._agent.root and _has_imports_beside(file):
                module.use_standard("import sys")
                statements.append(invoke("sys.path.append", [path.parent.as_posix()]))
            module.use_standard("import runpy")
            statements.append(invoke("rules = runpy.run_path", [path.as_posix()]))
            rules = [Code(f"rules[{quoted(name)}]") for name in breach.rules]
        options = self._options(allow_blocked=True)
        statements += [invoke("trace.apply", [rule], options) for rule in rules]
        requests = filter(None, map(self._played.request_for.get, breach.offenders))
        for name in dict.fromkeys(map(_full_name, requests)):  # or an idle agent would pass
            statements.append(invoke("trace.assert_requested", [name]))
        return statements

    def _assert_refused(self, refusal: RefusedCall) -> Code:
        cause = "this" if refusal.verified else "this for lack of proof"
        note = (
            f"{short_text(refusal.rule, 80)} refused {cause}. To refuse it again, hb.enforce must"
            " be in force here, with any earlier turns that the rule needs."
        )
        return invoke("trace.assert_refused", [self._exact(refusal)]).noting(note)

    def _assert_calls(self) -> Code:
        played = self._played
        expected = [Code("...") if played.is_elsewhere(x) else self._exact(x) for x in played.calls]
        options = self._options(bool(played.refusals) or played.has_unanswered_requests())
        options |= {"ordered": False} if played.overlap(played.calls) else {}
        code = invoke("trace.assert_calls", expected, options)
        return code.noting("This is what the agent did. Edit it to say what it should do.")

    def _options(self, allow_blocked: bool) -> dict[str, bool]:
        options = {"allow_blocked": allow_blocked, "allow_errors": self._played.has_failed}
        return {name: True for name, is_needed in options.items() if is_needed}

    def _exact(self, call: ToolCall) -> Code:
        args = {
            name: value
            for name, value in call.args.items()
            if not degraded_at(f"/args/{pointer_step(name)}", call.degraded)
        }
        return self._call(_full_name(call), args).noting(*degraded_notes("/args", call.degraded))


def _body(statements: list[Code]) -> list[str]:
    return [line for each in statements for line in each.lines(INDENT)]


def _full_name(call: ToolCall | RequestedCall) -> str:
    return f"{call.namespace}.{call.fn}" if call.namespace else call.fn


def _has_imports_beside(rules: Path) -> bool:
    """Whether the rules, which have been loaded, imported something from their own folder."""
    places = (getattr(each, "__file__", None) for each in list(sys.modules.values()))
    files = {Path(each).resolve() for each in places if isinstance(each, str)} - {rules}
    return any(rules.parent in each.parents[:2] for each in files)
