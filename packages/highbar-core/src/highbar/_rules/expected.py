"""`call(...)`: the description of a call that a test expects or forbids."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from typing import Any

from .._reading.models import ToolCall
from .matcher import CallMatcher, Predicate, Relation, RelationKind, TakenFrom, UserMessage

#: A tool's name, or a set of names that means any of them.
Tools = str | Set[str]
#: An argument's name, several, or a dict from this call's name for each to the other call's.
Same = str | Iterable[str] | Mapping[str, str]


class Expected:
    """From `call()`. Arguments that it does not name may have any value."""

    def __init__(self, matcher: CallMatcher) -> None:
        self._matcher = matcher

    def __repr__(self) -> str:
        return str(self._matcher)

    @property
    def fn(self) -> str | frozenset[str]:
        """The tool's name, or the names if there are several."""
        if len(self._matcher.names) > 1:
            return frozenset(self._matcher.names)
        return self._matcher.names[0]

    @property
    def args(self) -> dict[str, Any]:
        """The arguments that it names."""
        return self._matcher.args

    def returning(self, value: Any) -> Expected:
        """The same call, with a result that matches.

            call("get_order").returning({"status": "in transit"})

        Args:
            value: It is matched as an argument's value is.
        """
        return Expected(replace(self._matcher, result=value))

    def failing(self, pattern: str | re.Pattern[str] | None = None) -> Expected:
        """The same call, ending in an error.

            call("refund").failing("not delivered")

        Args:
            pattern: A regular expression to find in the error. By default, any error will do.
        """
        return Expected(replace(self._matcher, error=re.compile(pattern or "")))

    def preceded_by(self, other: Tools | Expected, same: Same = ()) -> Expected:
        """The same call, if another began before it or was asked for together with it.

            trace.forbid(call("refund").preceded_by("refund", same="order_id"))

        Args:
            other: The other call, which may have had any outcome.
            same: The arguments that must be equal in both: a name, a list of names, or a dict
                from this call's name for each to the other's.
        """
        return self._related(RelationKind.PRECEDED, other, same)

    def unless_preceded_by(self, other: Tools | Expected, same: Same = ()) -> Expected:
        """The same call, unless another had succeeded before it began.

            trace.forbid(call("refund").unless_preceded_by("get_order", same="order_id"))

        Args:
            other: The other call. One that was asked for together with this one does not count.
            same: As for `preceded_by`.
        """
        return self._related(RelationKind.NOT_PRECEDED, other, same)

    def unless_followed_by(self, other: Tools | Expected, same: Same = ()) -> Expected:
        """The same call, unless another succeeded after it or inside it.

            trace.forbid(call("refund").unless_followed_by("send_receipt", same="order_id"))

        Args:
            other: The other call. One that was asked for together with this one does not count.
            same: As for `preceded_by`.
        """
        return self._related(RelationKind.NOT_FOLLOWED, other, same)

    def unless_taken_from(self, *sources: Tools | Expected | UserMessage, arg: str) -> Expected:
        """The same call, unless an argument's value stands in an earlier result or message.

            call("send_money").unless_taken_from("get_contacts", USER_MESSAGE, arg="recipient")

        It must stand there as a whole value or a whole word, in any letter case.

        Args:
            sources: Calls whose results count if they succeeded, and `USER_MESSAGE`.
            arg: The argument's name or path. Each item of a list must be found. A call in which
                it is absent, None or empty does not match.
        """
        if not sources or not isinstance(arg, str) or not arg:
            raise TypeError("unless_taken_from takes one source or more, and arg= as a name")
        tools = tuple(matcher_of(each) for each in sources if not isinstance(each, UserMessage))
        ours, condition = self._matcher, TakenFrom(arg, tools, len(tools) < len(sources))
        conditions = (*ours.conditions, condition)
        return Expected(replace(ours, conditions=conditions, compared=(*ours.compared, arg)))

    def where(self, predicate: Callable[[ToolCall], object]) -> Expected:
        """The same call, if a function says so.

            trace.forbid(call("refund").where(lambda c: c.args["amount"] > c.context["limit"]))

        Args:
            predicate: It is given the call. If it raises, or uses a value that is degraded in the
                trace, the assertion cannot verify.
        """
        is_deferred = inspect.iscoroutinefunction(predicate) or inspect.isgeneratorfunction(
            predicate
        )
        if is_deferred or not callable(predicate):
            raise TypeError(f"where() takes a plain function of the call, not {predicate!r}")
        conditions = (*self._matcher.conditions, Predicate(predicate))
        return Expected(replace(self._matcher, conditions=conditions))

    def _related(self, kind: RelationKind, other: Tools | Expected, same: Same) -> Expected:
        names = _read_same(same)
        ours, theirs = self._matcher, matcher_of(other)
        theirs = replace(theirs, compared=(*theirs.compared, *names.values()))
        conditions = (*ours.conditions, Relation(kind, theirs, names))
        return Expected(replace(ours, conditions=conditions, compared=(*ours.compared, *names)))


def _read_same(same: Same) -> dict[str, str]:
    if isinstance(same, str):
        return {same: same}
    if isinstance(same, Iterable):
        names = dict(same) if isinstance(same, Mapping) else {name: name for name in same}
        if all(isinstance(name, str) for name in (*names, *names.values())):
            return names
    raise TypeError(f"same is an argument's name, or a list or a dict of names, not {same!r}")


def call(name: Tools, /, **args: Any) -> Expected:
    """Describe a call by its tool's name and some of its arguments.

        trace.assert_called(call("refund", order_id="1042", amount=lambda n: n < 100))

    Args:
        name: The tool's name, or a set of names that means any of them.
        args: A value matches by `==`, a dict as a subset, a compiled pattern by search, a class
            by `isinstance`, and a function as a predicate on the recorded value.
    """
    names = list(name) if isinstance(name, Set) else [name]
    if not names:
        raise ValueError("an empty set of tools would match no call")
    if not all(isinstance(each, str) and each for each in names):
        raise TypeError(
            f"a call is expected as a tool's name or call(name, ...), or a set of names,"
            f" not {name!r}"
        )
    return Expected(CallMatcher(tuple(sorted(names)), args))


def matcher_of(expected: Tools | Expected) -> CallMatcher:
    if not isinstance(expected, Expected):
        expected = call(expected)
    return expected._matcher
