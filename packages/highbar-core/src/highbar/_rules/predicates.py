"""Running a `where` predicate on a call whose unknown values raise when they are used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from .._reading.models import RecordedTurn, SupposedCall, ToolCall
from .._reading.text import escape_controls, truncate
from .._reading.timeline import FirstOf, Timeline
from .compare import Mismatch, ask, copy_of, degraded_mismatch, left_out_mismatch
from .matcher import Predicate, unjudged_mismatch
from .order import NO_ORDER
from .partial import Misses, PartialDict, with_unknown_keys
from .real_types import with_real_types

_OUTCOME_OF_A_CALL = ("result", "has_result", "error", "succeeded", "interrupted", "ended_at")
_OUTCOME_OF_A_TURN = ("response", "status", "error", "failed", "usage", "ended_at")
#: Python looks these up on the class, so `__getattribute__` does not see them.
_OPERATORS = """
    bool eq ne lt le gt ge hash str repr format len iter contains getitem int float index
    add radd sub rsub mul rmul truediv rtruediv
""".split()  # noqa: SIM905


class UnknownValueError(Exception):
    """A predicate used a value that the trace does not have."""


class PredicateRun:
    """One predicate on one call."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        #: Whether it read `earlier`, so that a call of any tool could change its answer.
        self.has_read_earlier = False
        self.misses = Misses()
        # Why a value that the predicate used is unknown. Kept, since it may catch the exception.
        self._unknown_used: str | None = None

    def mismatch(self, predicate: Predicate, call: ToolCall, is_guardrail: bool) -> Mismatch | None:
        raised, holds = None, False
        try:
            holds = ask(predicate.function, _Guarded(call, self))
        except Exception as error:
            raised = truncate(escape_controls(repr(error)), 200)
        missed = self.misses.first(is_guardrail and not holds)
        if missed is not None:
            self._unknown_used = self._unknown_used or str(left_out_mismatch(missed))
        if self._unknown_used is not None:
            return Mismatch("", False, problem=f"`{predicate}` used a value: {self._unknown_used}")
        if raised is not None:
            return Mismatch("", False, problem=f"`{predicate}` raised {raised}")
        if holds:
            return None
        return Mismatch("", True, problem=f"`{predicate}` is false")

    def refuse(self, reason: str) -> NoReturn:
        self._unknown_used = self._unknown_used or reason
        raise UnknownValueError(reason)


class _Placeholder:
    def __init__(self, refuse: Callable[[], NoReturn]) -> None:
        object.__setattr__(self, "refuse", refuse)

    def __getattribute__(self, name: str) -> NoReturn:
        _use(self)


def _use(placeholder: _Placeholder, *operands: object) -> NoReturn:
    refuse: Callable[[], NoReturn] = object.__getattribute__(placeholder, "refuse")
    refuse()


for _name in _OPERATORS:
    setattr(_Placeholder, f"__{_name}__", _use)


def _known(value: Any) -> Any:
    """Raise as soon as a placeholder is fetched, since `is None` calls none of its methods."""
    if type(value) is _Placeholder:
        _use(value)
    return value


class _GuardedDict(PartialDict):
    def __getitem__(self, key: str) -> Any:
        return _known(super().__getitem__(key))

    def __iter__(self) -> Iterator[str]:  # with this, `**` and `dict()` use `__getitem__`
        return super().__iter__()

    def values(self) -> Any:
        return (self[key] for key in self)

    def items(self) -> Any:
        return ((key, self[key]) for key in self)


class _GuardedList(list[Any]):
    def __getitem__(self, place: Any) -> Any:
        return _known(super().__getitem__(place))

    def __iter__(self) -> Iterator[Any]:
        return map(_known, super().__iter__())


def _with_placeholder(value: Any, steps: list[str], placeholder: _Placeholder) -> Any:
    """Return a copy of a value, with the part that a pointer's steps lead to replaced."""
    if not steps or type(value) is _Placeholder:
        return placeholder
    step = steps[0].replace("~1", "/").replace("~0", "~")
    if isinstance(value, dict):
        part = _with_placeholder(dict.get(value, step), steps[1:], placeholder)
        guarded = _GuardedDict([*dict.items(value), (step, part)])
        guarded.note = getattr(value, "note", None)
        return guarded
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        items = list.copy(value)
        items[int(step)] = _with_placeholder(items[int(step)], steps[1:], placeholder)
        return _GuardedList(items)
    return placeholder


class _Guarded:
    """What a predicate gets in place of a call or a turn."""

    def __init__(self, real: ToolCall | RecordedTurn, run: PredicateRun) -> None:
        self._real = real
        self._run = run

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `isinstance`
        return type(self._real)

    def __repr__(self) -> str:
        for pointer in self._real.degraded:
            self._refuse_degraded(pointer)
        return repr(self._real)

    def __eq__(self, other: object) -> bool:
        return self._real is getattr(other, "_real", other)

    def __hash__(self) -> int:
        return hash(self._real)

    def __getattr__(self, name: str) -> Any:
        real, run = self._real, self._run
        if isinstance(real, RecordedTurn):
            if real.open and name in _OUTCOME_OF_A_TURN:
                run.refuse(f"the turn is open, so its {name} is not known")
        elif name == "earlier":
            run.has_read_earlier = True
            if run.timeline.is_unsettled(real):
                run.refuse(f"`earlier` is not known, since {NO_ORDER}")
            earlier = run.timeline.ended_before(real)
            return FirstOf(earlier, len(earlier), lambda call: _Guarded(call, run))
        elif name == "turn":
            turn = run.timeline.turn_of(real)
            if turn is None and real.turn_id is not None:
                run.refuse("the call's turn is not in this trace")
            return turn and _Guarded(turn, run)
        elif real.unfinished and name in _OUTCOME_OF_A_CALL:
            run.refuse(f"the call had not finished, so its {name} is not known")
        elif isinstance(real, SupposedCall) and name in _OUTCOME_OF_A_CALL:
            run.refuse(f"the call has not run, so its {name} is not known")
        elif real.unjudged and name in ("error", "succeeded"):
            run.refuse(str(unjudged_mismatch(real)))
        elif name == "result" and real.succeeded and not real.has_result:
            run.refuse("the call's result was not seen")
        value = copy_of(getattr(real, name))
        if isinstance(real, ToolCall):
            value = with_real_types(value, f"/{name}", real.types)
        if isinstance(real, ToolCall) and real.partial:
            value = with_unknown_keys(value, f"/{name}", real.partial, run.misses)
        for pointer in real.degraded:
            steps = pointer.split("/")[1:]
            if steps[:1] == [name]:
                value = _with_placeholder(value, steps[1:], self._placeholder(pointer))
        return _known(value)

    def _placeholder(self, pointer: str) -> _Placeholder:
        return _Placeholder(lambda: self._refuse_degraded(pointer))

    def _refuse_degraded(self, pointer: str) -> NoReturn:
        self._run.refuse(str(degraded_mismatch(pointer)))
