"""The run of a crew or an agent as a turn: its message and its reply."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from crewai import Crew, Task

from highbar.adapter import AgentRun, Interceptor, guard
from highbar.providers import get_field

_MAX_REMEMBERED = 10_000

#: By the hash of a description that a secret was filled into, the same without it. The text stays
#: in its task and that task's copies, which may run again with no inputs.
_without_secrets: dict[int, str] = {}


def follow(
    interceptor: Interceptor, original: Callable[..., Any], runner: Any, /, *args: Any, **kw: Any
) -> Any:
    if isinstance(runner, Crew) and runner.stream:  # it kicks itself off again, to do the work
        return original(runner, *args, **kw)
    given = args[0] if args else kw.get("inputs") or kw.get("messages") or kw.get("task")
    run = AgentRun(
        interceptor.hb, message=lambda: _message(interceptor, runner, given), reply=_reply
    )
    return run.follow(lambda: original(runner, *args, **kw))


def fill_in(
    interceptor: Interceptor, original: Callable[..., Any], task: Any, /, inputs: Any
) -> Any:
    result = original(task, inputs)
    with guard("read a task's inputs"):
        text = _description(interceptor, task, inputs)
        if text != task.description:
            _without_secrets[hash(task.description)] = text
            if len(_without_secrets) > _MAX_REMEMBERED:
                _without_secrets.pop(next(iter(_without_secrets)), None)
    return result


def _message(interceptor: Interceptor, runner: Any, given: Any) -> str | None:
    if isinstance(runner, Crew):
        return "\n".join(_description(interceptor, task, given) for task in runner.tasks)
    if isinstance(given, Task):
        return _description(interceptor, given, None)
    if isinstance(given, list):
        said = [each.get("content") for each in given if each.get("role") == "user"]
        given = said[-1] if said else None
    if isinstance(given, list):
        return "\n".join(filter(None, (get_field(part, "text") for part in given)))
    return given if isinstance(given, str) else None


def _description(interceptor: Interceptor, task: Task, inputs: Any) -> str:
    """Return it as it will be once the crew has filled its inputs in, less their secrets."""
    if not (inputs and isinstance(inputs, Mapping)):
        return _without_secrets.get(hash(task.description), task.description)

    def fill(found: re.Match[str]) -> str:
        if found[1] not in inputs:
            return found[0]
        (value,) = interceptor.redact({found[1]: inputs[found[1]]}).values()
        return str(value)

    template = getattr(task, "_original_description", None) or task.description
    return re.sub(r"\{([\w-]+)\}", fill, _without_secrets.get(hash(template), template))


def _reply(output: Any) -> Any:
    return getattr(output, "raw", output)
