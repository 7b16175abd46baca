"""`Refused`: what a tool raises in place of running, when an enforced rule stops it."""

from __future__ import annotations

from typing import Any


class Refused(Exception):
    """A rule that `hb.enforce` holds has stopped a call. The tool did not run.

        try:
            cancel(booking="X1")
        except highbar.Refused as refusal:
            reply = f"Refused: {refusal.reason}"

    Args:
        reason: The rule's docstring and what is missing. It is safe to show to a model.
        fn: The tool's name.
        arguments: What its function would have got, with nothing redacted.
        call_id: The model's id for its request.
        context: The context of the call's turn.
        rule: The name of the rule's function.
        verified: False if the call was refused for lack of proof, as when a store is down.
    """

    __module__ = "highbar"

    def __init__(
        self,
        reason: str = "",
        fn: str = "",
        arguments: dict[str, Any] | None = None,
        call_id: str | None = None,
        context: dict[str, Any] | None = None,
        rule: str = "",
        verified: bool = True,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.fn = fn
        self.arguments = arguments or {}
        self.call_id = call_id
        self.context = context or {}
        self.rule = rule
        self.verified = verified


def note_passage_through_a_tool(error: object) -> None:
    """Mark a `Refused` that left a running tool: it is that tool's failure, not its refusal."""
    if isinstance(error, Refused):
        vars(error)["_is_a_failure"] = True


def refusal_reply(error: object) -> str | None:
    """Return what to tell the model if this is the refusal of the call at hand, or else None.

    If the tool ran and a tool that it called was refused, that is an ordinary failure.

    Args:
        error: What the call raised.
    """
    if isinstance(error, Refused) and "_is_a_failure" not in vars(error):
        return f"Refused: {error.reason}"
    return None
