"""Loading a file of rules, and running one rule on one trace."""

from __future__ import annotations

import inspect
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from .._reading.text import short_text
from .._rules.assertions import Assertion, Guardrail
from .._rules.evidence import Evidence
from .._rules.load import Loaded
from .._rules.verdict import BROKEN, HELD, UNVERIFIED, CannotVerify, Verdict
from ..testing import Trace
from .common import UsageError

Rule = Callable[[Trace], object]


def load_rules(path: str) -> dict[str, Rule]:
    """Run a Python file, and return its functions that are named `rule_*`."""
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if source.lstrip().startswith(b'{"'):
        raise UsageError(f"{path} is JSON, not Python. Name the rules file first, then the traces")
    module = sys.modules["highbar_rules"] = ModuleType("highbar_rules")
    module.__file__ = os.path.abspath(path)
    # As under `python -m pytest`, so that the same imports work.
    sys.path[:0] = [os.path.dirname(module.__file__), os.getcwd()]
    try:
        with redirect_stdout(sys.stderr):  # which keeps `--json` readable
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise UsageError(f"{path} cannot be imported: {_describe(error)}") from None
    rules = {
        name: value
        for name, value in vars(module).items()
        if name.startswith("rule_") and callable(value)
    }
    if not rules:
        raise UsageError(f"{path} has no rule. Write a function such as `def rule_name(trace):`")
    return rules


class _RuleRun(Loaded):
    """Notes whether a rule asserts anything. As in a test, `forbid` is checked at its end."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self.has_asserted = False
        self.forbidden: list[Guardrail] = []

    def check(self, assertion: Assertion) -> Any:
        self.has_asserted = True
        return super().check(assertion)

    def forbid(self, guardrail: Guardrail) -> None:
        self.forbidden.append(guardrail)


def judge(rule: Rule, evidence: Evidence) -> Verdict:
    run = _RuleRun(evidence)
    with redirect_stdout(sys.stderr):
        verdicts = [_verdict_of(partial(rule, Trace(run)))]
        verdicts += [_verdict_of(partial(run.check, guardrail)) for guardrail in run.forbidden]
    for word in (BROKEN, UNVERIFIED):
        for verdict in verdicts:
            if verdict.status == word:
                return verdict
    if not run.has_asserted:
        return Verdict(
            UNVERIFIED,
            message="The rule asserted nothing. Use trace.forbid(...) or another of the trace's"
            " assertions: a plain `assert` checks no evidence.",
        )
    return Verdict(HELD)


def _verdict_of(step: Callable[[], object]) -> Verdict:
    try:
        result = step()
    except AssertionError as error:
        status = UNVERIFIED if isinstance(error, CannotVerify) else BROKEN
        return Verdict.of(error) or Verdict(status, message=str(error) or _describe(error))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # `sys.exit` and `pytest.skip` too
        return Verdict(UNVERIFIED, message=f"The rule raised {_describe(error)}")
    if inspect.iscoroutine(result) or inspect.isgenerator(result):
        result.close()
        return Verdict(
            UNVERIFIED, message="The rule never ran. Write it without `async` or `yield`."
        )
    return Verdict(HELD)


def _describe(error: BaseException) -> str:
    """Return one line, with the last place in the rules file that the error passed through."""
    text = short_text(f"{type(error).__name__}: {error}".removesuffix(": "), 400)
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_globals.get("__name__") == "highbar_rules"]
    if lines:
        text += f" (line {lines[-1]})"
    return text
