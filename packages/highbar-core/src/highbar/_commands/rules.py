"""Loading a file of rules, and running one rule on one trace."""

from __future__ import annotations

import functools
import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout, suppress
from functools import partial
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from .._reading.text import short_text
from .._rules.assertions import Assertion, Guardrail
from .._rules.evidence import Evidence
from .._rules.load import Loaded
from .._rules.places import describe_place
from .._rules.verdict import BROKEN, HELD, UNVERIFIED, CannotVerify, Verdict
from .._viewer.status import UsageError
from ..testing import Trace

Rule = Callable[[Trace], object]


class RulesFile(NamedTuple):
    """A rules file with its source, so that workers on other machines run the same rules."""

    path: str
    source: bytes
    #: Its folder and the current one, from which it can import as under `python -m pytest`.
    folders: tuple[str, str]

    @classmethod
    def read(cls, path: str) -> RulesFile:
        try:
            source = Path(path).read_bytes()
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}") from None
        if source.lstrip().startswith(b'{"'):
            raise UsageError(f"{path} is JSON, not Python. Name the rules file first")
        return cls(path, source, (os.path.dirname(os.path.abspath(path)), os.getcwd()))

    def load(self) -> dict[str, Rule]:
        """Return the file's functions that are named `rule_*`. Each process runs the file once."""
        return _run(self)


class Outcome(NamedTuple):
    """A rule's verdict on one group, in a form that can be sent between processes."""

    status: str
    message: str = ""
    #: The ids of the calls at fault.
    offenders: tuple[str | None, ...] = ()
    #: Whether the rule relates calls or counts them, and so depends on how they are grouped.
    relates: bool = False
    #: How many calls it judged, how many it refused, and how many ran by approval in spite of it.
    calls: tuple[int, int, int] = (0, 0, 0)


def is_worth_showing(outcomes: Iterable[Outcome]) -> bool:
    """Whether a rule did not hold, or held because a call was refused or approved."""
    return any(each.status != HELD or any(each.calls[1:]) for each in outcomes)


def worst_of(outcomes: Iterable[Outcome]) -> Outcome:
    """Return the first outcome with the worst status, with the offenders of all that have it."""
    ordered = sorted(outcomes, key=lambda each: (BROKEN, UNVERIFIED, HELD).index(each.status))
    worst = [each for each in ordered if each.status == ordered[0].status]
    judged, refused, approved = map(sum, zip(*(each.calls for each in ordered), strict=True))
    offenders = tuple(call for each in worst for call in each.offenders)
    return worst[0]._replace(offenders=offenders, calls=(judged, refused, approved))


@functools.lru_cache(1)
def _run(rules_file: RulesFile) -> dict[str, Rule]:
    path, source, folders = rules_file
    module = sys.modules["highbar_rules"] = ModuleType("highbar_rules")
    module.__file__ = os.path.join(folders[0], os.path.basename(path))
    sys.path[:0] = folders
    # Cache the source for messages, since a worker may lack the file. `compile` reports errors.
    with suppress(SyntaxError, ValueError):
        linecache.cache[path] = (len(source), None, decode_source(source).splitlines(True), path)
    try:
        with redirect_stdout(sys.stderr):  # so that a `print` cannot break `--json`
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
        self.relates = False
        self.assertions: list[Assertion] = []
        self.forbidden: list[Guardrail] = []

    def check(self, assertion: Assertion) -> Any:
        self.assertions.append(assertion)
        self.relates |= not assertion.is_about_each_call
        return super().check(assertion)

    def settled(self) -> Evidence:
        self.relates = True  # it reads `trace.calls` or the like
        return super().settled()

    def forbid(self, guardrail: Guardrail) -> None:
        self.forbidden.append(guardrail)


def judge(name: str, rule: Rule, evidence: Evidence) -> Outcome:
    run, evidence.rule = _RuleRun(evidence), name
    outcome, calls = _outcome_of(rule, run), evidence.timeline().calls
    judged = sum(any(each.is_about(call) for each in run.assertions) for call in calls)
    refused = sum(call.rule == name for call in evidence.index.refusals)
    return outcome._replace(calls=(judged, refused, sum(name in x.approved for x in calls)))


def _outcome_of(rule: Rule, run: _RuleRun) -> Outcome:
    timeline = run.current().timeline()
    looked_back = timeline.times_looked_back
    verdicts = [_verdict_of(partial(rule, Trace(run)))]
    verdicts += [_verdict_of(partial(run.check, guardrail)) for guardrail in run.forbidden]
    relates = run.relates or timeline.times_looked_back > looked_back
    failures = [
        Outcome(
            each.status,
            each.message,
            tuple(call.id for call in each.offenders),
            relates,
        )
        for each in verdicts
        if each.status != HELD
    ]
    if failures:
        return worst_of(failures)
    if not run.assertions:
        message = (
            "The rule asserted nothing. Use trace.forbid(...) or another of the trace's"
            " assertions: a plain `assert` checks no evidence."
        )
        return Outcome(UNVERIFIED, message)
    return Outcome(HELD, relates=relates)


def place_of(rule: Rule) -> str | None:
    code = getattr(inspect.unwrap(rule), "__code__", None)
    return code and describe_place(code, code.co_firstlineno)


def _verdict_of(step: Callable[[], object]) -> Verdict:
    try:
        result = step()
    except AssertionError as error:
        status = UNVERIFIED if isinstance(error, CannotVerify) else BROKEN
        return Verdict.of(error) or Verdict(status, message=str(error) or _describe(error))
    except (KeyboardInterrupt, MemoryError):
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
