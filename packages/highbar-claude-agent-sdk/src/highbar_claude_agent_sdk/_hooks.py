"""Answers to `PreToolUse`: what the app's hooks seem to say, and what ours says."""

from __future__ import annotations

from collections.abc import Iterable

from ._tools import Json

_DENIAL_KEYS = {"hookEventName", "permissionDecision", "permissionDecisionReason"}


class Said:
    """The child discards a whole answer if any part is malformed, so little of this is certain."""

    def __init__(self, answers: Iterable[Json] = ()) -> None:
        #: The changed input, and the reason for blocking the call.
        self.args: Json | None = None
        self.block: str | None = None
        self.is_surely_blocked = False
        for answer in answers:
            said = answer.get("hookSpecificOutput", {"hookEventName": "PreToolUse"})
            if isinstance(said, dict) and said.get("hookEventName") == "PreToolUse":
                self._read(answer, said)

    def _read(self, answer: Json, said: Json) -> None:
        if isinstance(said.get("updatedInput"), dict):
            self.args = said["updatedInput"]
        if (said.get("permissionDecision") or answer.get("decision")) in ("deny", "block"):
            reason = said.get("permissionDecisionReason") or answer.get("reason")
            self.block = str(reason or "A hook blocked the call.")
            self.is_surely_blocked |= _is_plain_denial(answer)


def _is_plain_denial(answer: Json) -> bool:
    if answer.keys() == {"hookSpecificOutput"}:
        fields = answer["hookSpecificOutput"]
        is_denial = fields.keys() <= _DENIAL_KEYS and fields["permissionDecision"] == "deny"
    else:
        fields = answer
        is_denial = fields.keys() <= {"decision", "reason"} and fields["decision"] == "block"
    return is_denial and all(isinstance(value, str) for value in fields.values())


def denial(reason: str) -> Json:
    return _answer(permissionDecision="deny", permissionDecisionReason=reason)


def change(args: Json) -> Json:
    return _answer(updatedInput=args)


def _answer(**said: object) -> Json:
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **said}}
