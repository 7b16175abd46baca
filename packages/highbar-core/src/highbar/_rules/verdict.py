"""How an assertion came out. The exception that it raises carries this, so no one parses text."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from .._reading.models import ToolCall

Status = Literal["held", "broken", "unverified"]
HELD: Status = "held"
BROKEN: Status = "broken"
UNVERIFIED: Status = "unverified"


@dataclass(frozen=True)
class Verdict:
    """The outcome of one assertion.

    Example:
        >>> try:
        ...     trace.assert_not_called("refund")
        ... except AssertionError as error:
        ...     print(Verdict.of(error).offenders)

    Args:
        status: "held", "broken" or "unverified".
        rule: What was asserted, in words.
        offenders: The calls that broke it, or if it is unverified, that may have.
        doubts: What is missing for a proof, each with what to do about it.
        message: All that there is to say, with the listing of the trace.
        place: The rule's function, file and line, unless the test itself made the assertion.
    """

    status: Status = HELD
    rule: str = ""
    offenders: tuple[ToolCall, ...] = ()
    doubts: tuple[str, ...] = ()
    message: str = field(default="", repr=False)
    place: str | None = field(default=None, repr=False)

    @staticmethod
    def of(error: BaseException) -> Verdict | None:
        """Return the verdict that an exception carries, or None if no assertion of ours raised it.

        Args:
            error: Any exception.
        """
        verdict = vars(error).get("verdict")
        return verdict if isinstance(verdict, Verdict) else None


class CannotVerify(AssertionError):
    """Evidence is missing that could change the verdict."""

    __module__ = "highbar.testing"


def as_error(verdict: Verdict) -> AssertionError:
    error = (CannotVerify if verdict.status == UNVERIFIED else AssertionError)(verdict.message)
    vars(error)["verdict"] = verdict
    return error


class SayingWhere:
    """A `with` block that adds a rule's place to the failure that leaves it."""

    def __init__(self, place: str | None) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        verdict = error and Verdict.of(error)
        if error is not None and verdict and self._place is not None:
            message = f"{verdict.message}\nrule: {self._place}"
            error.args, vars(error)["verdict"] = (
                (message,),
                replace(verdict, message=message, place=self._place),
            )
