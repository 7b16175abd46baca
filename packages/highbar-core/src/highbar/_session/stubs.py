"""One test's stubs, and the check that none of their tools ran for real."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from .._bridge import OTHER_TOOLS
from .._reading.models import names_of
from .._rules.evidence import Evidence
from .._rules.proofs import did_you_mean
from .._rules.report import failure

__tracebackhide__ = True


class ToolStub:
    def __init__(
        self, name: str, mock: Callable[..., Any], side_effect: object, file: str, line: int
    ) -> None:
        self.name = name
        self.label = "a tool under stub_others" if name == OTHER_TOOLS else name
        #: Where the test made it.
        self.file, self.line = file, line
        self.has_answered = False
        self.refusal: str | None = None
        self._mock = mock
        self._takes = _parameters_of(side_effect)

    def __call__(self, args: Mapping[str, Any]) -> Any:
        self.has_answered = True
        takes = args if self._takes is None else self._takes
        return self._mock(**{name: value for name, value in args.items() if name in takes})

    def refuse(self) -> NoReturn:
        self.refusal = (
            f"{self.label} is stubbed, but hb.start_call cannot keep it from running, so the test"
            " was stopped. Run the tool through hb.run_tool"
        )
        raise AssertionError(self.refusal)


def _parameters_of(side_effect: Any) -> set[str] | None:
    """Return a function's parameter names, or None if it takes `**kwargs` or has no signature."""
    try:
        parameters = inspect.signature(side_effect).parameters
    except (TypeError, ValueError):
        return None
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return None
    return set(parameters)


class Stubs:
    def __init__(self) -> None:
        self.by_name: dict[str, ToolStub] = {}
        #: The tools that `stub_others` leaves out.
        self.left_to_run: set[str] = set()
        #: How many records the test had when each name was first stubbed.
        self._since: dict[str, int] = {}
        self._all: list[ToolStub] = []  # including stubs that a later one replaced

    def find(self, name: str) -> ToolStub | None:
        if not name.startswith(OTHER_TOOLS):
            return self.by_name.get(name)
        may_run = name.removeprefix(OTHER_TOOLS) in self.left_to_run
        return None if may_run else self.by_name.get(OTHER_TOOLS)

    def add(self, stub: ToolStub, position: int) -> None:
        self.by_name[stub.name] = stub
        if stub.name != OTHER_TOOLS:
            self._since.setdefault(stub.name, position)
        self._all.append(stub)

    def check_calls(self, evidence: Evidence) -> None:
        """Raise if a stubbed tool ran, or was about to."""
        for stub in self._all:
            if stub.refusal is not None:
                raise failure(evidence, _rule(stub.label), f"{stub.refusal}.", {})
        index = evidence.index
        if any(stub.name == OTHER_TOOLS and stub.has_answered for stub in self._all):
            calls = [x for x in index.calls() if x.stubbed and not self._since.keys() & names_of(x)]
            names = ", ".join(dict.fromkeys(call.fn for call in calls)) or "A tool"
            message = f"{names} was called, but has no stub. It did not run. Add a trace.stub."
            rule = "only stubbed tools were called"
            raise failure(evidence, rule, message, dict.fromkeys(calls, ""), calls)
        for name, since in self._since.items():
            calls = [call for call in index.calls() if name in names_of(call) and not call.stubbed]
            real = [call for call in calls if index.first_position[call] > since]
            if real:
                message = (
                    f"{name} is stubbed, but it really ran. A stub does not reach another process,"
                    " a tool that the provider runs, or one that only hb.record reports."
                )
                raise failure(evidence, _rule(name), message, dict.fromkeys(real, ""), real)

    def check_names(self, evidence: Evidence) -> None:
        known = set(evidence.declared())
        known |= {name for call in evidence.index.calls() for name in names_of(call)}
        known |= {stub.name for stub in self._all if stub.has_answered}
        for name in self._since:
            if name not in known:
                advice = did_you_mean(name, known) or "Decorate or declare the tool."
                message = f"No tool {name!r} was declared or seen, so its stub held nothing back."
                raise failure(evidence, _rule(name), f"{message} {advice}", {})


def _rule(name: str) -> str:
    return f"the stubbed {name} did not really run"
