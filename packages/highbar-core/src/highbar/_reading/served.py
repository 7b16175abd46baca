"""Counting a call once when both its client and its server recorded it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._encoding.scrubber import REDACTED
from .._encoding.text import pointer_step
from .lines import Record
from .models import RecordedTurn, ToolCall, as_text, names_of


class _Origin(NamedTuple):
    """What a server's call says of itself in its records."""

    client_id: str | None
    turn_id: str | None
    is_same_call: bool


class Ends(NamedTuple):
    """One call, as each end recorded it."""

    client: ToolCall
    server: ToolCall


class ServedCalls:
    """The calls and turns that a server recorded for a client. Records may come in any order."""

    def __init__(self) -> None:
        #: The servers' turns. Users do not see them as turns, since no message began them.
        self.turns: list[RecordedTurn] = []
        #: Both ends of each merged call, by the id of the server's turn, as of the last `merge`.
        self.ends: dict[str | None, Ends] = {}
        self._origins: dict[ToolCall, _Origin] = {}
        #: The clients' calls that are open, and that no server has answered yet.
        self._waiting: dict[str | None, ToolCall] = {}

    def add(self, call: ToolCall, record: Record) -> None:
        if "serves" in record:
            client_id = as_text(record["serves"])
            self._origins[call] = _Origin(client_id, call.turn_id, "same_as" in record)
            self._waiting.pop(client_id, None)
        elif record.get("remote"):
            if record["type"] == "tool_start":
                self._waiting[call.id] = call
            elif not call.unfinished:
                self._waiting.pop(call.id, None)
        elif self._waiting and record["type"] == "tool_start" and not record.get("bypassed"):
            self._find_client(call)

    def _find_client(self, call: ToolCall) -> None:
        """Find the client's call by name and arguments, for a server that has only `@hb.tool`.

        Such a server is not told whose call it serves, and opens no turn.
        """
        if call.turn_id is not None or call.parent_id is not None:
            return
        for client in self._waiting.values():
            if call.fn in names_of(client) and _may_have_become(client.args, call.args):
                self._origins[call] = _Origin(client.id, client.id, is_same_call=True)
                del self._waiting[client.id]
                return

    def merge(
        self,
        calls: list[ToolCall],
        by_id: Mapping[str | None, ToolCall],
        parent_turn_ids: dict[str | None, str | None],
    ) -> list[ToolCall]:
        """Return the calls without those that are now part of their clients' calls."""
        if not self._origins:
            return calls
        merged: dict[ToolCall, ToolCall] = {}
        answered: set[str | None] = set()
        for call in sorted(self._origins, key=lambda call: self._depth(call, by_id)):
            origin = self._origins[call]
            client = by_id.get(origin.client_id)
            if client is not None and client is not call:
                client = merged.get(client, client)
                parent_turn_ids[origin.turn_id] = client.turn_id
                call.context = client.context | call.context
                # A proxy may pass one id on with several calls. Only the first is the client's.
                if origin.is_same_call and origin.client_id not in answered:
                    merged[call] = client
                    self.ends[origin.turn_id] = Ends(client, call)
                    _add_servers_view(client, call)
                    if not call.interrupted:
                        answered.add(origin.client_id)
                elif origin.is_same_call:
                    call.parent_id = client.id
            call.turn_id = parent_turn_ids.get(origin.turn_id)
        new_ids = {server.id: client.id for server, client in merged.items() if server.id}
        for call in calls:
            call.parent_id = new_ids.get(call.parent_id or "", call.parent_id)
        return [call for call in calls if call not in merged]

    def _depth(self, call: ToolCall, by_id: Mapping[str | None, ToolCall]) -> int:
        """Return how many servers deep a call is, since a server may be a client too."""
        seen = set()
        while call in self._origins and call not in seen:
            seen.add(call)
            call = by_id.get(self._origins[call].client_id, call)
        return len(seen)

    def recorded_turn_id(self, call: ToolCall) -> str | None:
        """Return the turn that the call's records name, which `merge` may have replaced."""
        if call in self._origins:
            return self._origins[call].turn_id
        return call.turn_id

    def start_of(self, call: ToolCall) -> float:
        """Return a time by which to list a call: a server's inner call follows its client's."""
        start, seen = call.started_at or 0, set()
        ends = self.ends.get(self.recorded_turn_id(call))
        while ends is not None and ends not in seen:
            seen.add(ends)
            elapsed = max(start - (ends.server.started_at or 0), 1e-6)
            start = (ends.client.started_at or 0) + elapsed
            ends = self.ends.get(self.recorded_turn_id(ends.client))
        return start


def _may_have_become(sent: object, got: object) -> bool:
    """Whether a server's validation could have turned `sent` into `got`."""
    if type(sent) is dict and type(got) is dict:
        return all(_may_have_become(sent[name], got[name]) for name in sent.keys() & got.keys())
    if type(sent) is list and type(got) is list:
        return len(sent) == len(got) and all(map(_may_have_become, sent, got))
    return sent == got or str(sent).lower() == str(got).lower() or REDACTED in (sent, got)


def _add_servers_view(client: ToolCall, server: ToolCall) -> None:
    """Add the server's arguments and error to the client's call, which keeps its own result."""
    args = client.args.copy()
    for name, value in server.args.items():
        in_server = _degraded_in(server, name)
        if not _degraded_in(client, name) and not (in_server and name in args):
            args[name] = value
            client.degraded += in_server
    client.args = args
    client.types |= {at: name for at, name in server.types.items() if at.startswith("/args")}
    of_result = [each for each in client.partial if not each.startswith("/args")]
    client.partial = (*of_result, *(each for each in server.partial if each.startswith("/args")))
    client.aliases = tuple(dict.fromkeys([client.fn, *client.aliases, server.fn, *server.aliases]))[
        1:
    ]
    client.alias = next(iter(client.aliases), None)
    client.stubbed |= server.stubbed
    if server.error and not server.unfinished:
        _add_servers_error(client, server)


def _add_servers_error(client: ToolCall, server: ToolCall) -> None:
    if not client.error:
        client.error, client.interrupted = server.error, False
    elif type(client.error) is not str or type(server.error) is not str:
        return
    # The server's error is left out of a degraded call, since it may quote a secret.
    elif server.error not in client.error and not client.degraded:
        client.error = f"{client.error} (on the server: {server.error})"
    else:
        return
    pointers = [each for each in server.degraded if each.startswith("/error")]
    client.degraded = tuple(dict.fromkeys([*client.degraded, *pointers]))


def _degraded_in(call: ToolCall, argument: str) -> tuple[str, ...]:
    prefix = f"/args/{pointer_step(argument)}/"
    return tuple(p for p in call.degraded if p == "/args" or f"{p}/".startswith(prefix))
