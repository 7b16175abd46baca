"""The run of a crew or an agent as a turn: its message and its reply."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from crewai import Crew, Task

from highbar.adapter import AgentRun, Interceptor
from highbar.providers import get_field


def follow(
    interceptor: Interceptor, original: Callable[..., Any], runner: Any, /, *args: Any, **kw: Any
) -> Any:
    if isinstance(runner, Crew) and runner.stream:  # it kicks itself off again, to do the work
        return original(runner, *args, **kw)
    given = args[0] if args else kw.get("inputs") or kw.get("messages") or kw.get("task")
    run = AgentRun(interceptor.hb, message=lambda: _message(runner, given), reply=_reply)
    return run.follow(lambda: original(runner, *args, **kw))


def _message(runner: Any, given: Any) -> str | None:
    if isinstance(runner, Crew):
        return "\n".join(_description(task, given) for task in runner.tasks)
    if isinstance(given, Task):
        return given.description
    if isinstance(given, list):
        said = [each.get("content") for each in given if each.get("role") == "user"]
        given = said[-1] if said else None
    if isinstance(given, list):
        return "\n".join(filter(None, (get_field(part, "text") for part in given)))
    return given if isinstance(given, str) else None


def _description(task: Task, inputs: Any) -> str:
    """Return it as it will be once the crew has filled its inputs in."""
    if not (inputs and isinstance(inputs, dict)):
        return task.description
    template = getattr(task, "_original_description", None) or task.description
    return re.sub(r"\{([\w-]+)\}", lambda found: str(inputs.get(found[1], found[0])), template)


def _reply(output: Any) -> Any:
    return getattr(output, "raw", output)
