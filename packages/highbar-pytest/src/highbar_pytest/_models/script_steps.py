"""The steps of a script: checking what a test queues."""

from __future__ import annotations

import json
from typing import NamedTuple

from highbar.testing import Expected, call


class Calls(NamedTuple):
    """Calls to make in parallel."""

    calls: list[Expected]
    allow_unoffered: bool


#: Text, calls, or an HTTP error status.
Step = str | Calls | int


def read_step(given: object, allow_unoffered: bool) -> Step:
    """Return a step that later changes to `given` cannot alter. Raise if it is no valid step."""
    if isinstance(given, str):
        return given
    if isinstance(given, int) and not isinstance(given, bool):
        if not 400 <= given <= 599:
            raise ValueError(f"a scripted HTTP status is an error, from 400 to 599, not {given}")
        return int(given)
    if isinstance(given, Expected):
        return Calls([_plain_call(given)], allow_unoffered)
    if isinstance(given, (list, tuple)):
        are_calls = all(isinstance(each, Expected) for each in given)
        if given and are_calls:
            return Calls([_plain_call(each) for each in given], allow_unoffered)
    raise TypeError(
        f"a step is text, a call(...), a list of calls or an HTTP error status, not {given!r}"
    )


def _plain_call(given: Expected) -> Expected:
    if not isinstance(given.fn, str):
        raise TypeError(f"a scripted call names one tool, not {given!r}")
    has_more_than_arguments = repr(given) != repr(call(given.fn, **given.args))
    if has_more_than_arguments:
        raise TypeError(
            f"a scripted call has only a name and arguments, not {given!r}."
            " To set a tool's result, use trace.stub"
        )
    args = {}
    for name, value in given.args.items():
        try:
            args[name] = json.loads(json.dumps(value, allow_nan=False))
        except (TypeError, ValueError):
            raise TypeError(
                f"a scripted call takes plain JSON values, not {name}={value!r} for {given.fn}"
            ) from None
    return call(given.fn, **args)


def describe_step(step: Step) -> str:
    if isinstance(step, int):
        return f"HTTP {step}"
    if isinstance(step, Calls):
        return repr(step.calls[0] if len(step.calls) == 1 else step.calls)
    return repr(step)
