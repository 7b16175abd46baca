"""Listening to what the SDK and its child say to each other, and adding our hooks to the app's."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from typing import Any

import anyio

from highbar.adapter import Integration, guard

from ._hooks import Said
from ._session import Session
from ._tools import Json

#: The child stops a tool whose hook times out, and `approve` may wait for a human.
_HOOK_SECONDS = 2_000_000
_WRAPPED = ("read_messages", "write", "close")


def _event_of(request: Json) -> str | None:
    """Return the event for which a hook is called, or None for `can_use_tool`."""
    is_hook = request.get("subtype") == "hook_callback"
    return request["input"].get("hook_event_name") if is_hook else None


class Tap:
    """The app's hooks stay with the child, which matches and times them. Ours, the last, waits."""

    def __init__(self, query: Any, integration: Integration) -> None:
        self._query, self._integration = query, integration
        self.session = self._new_session()
        #: By their ids, the child's questions about a tool that the app has yet to answer.
        self._questions: dict[str, tuple[Json, anyio.Event]] = {}
        #: By a tool use's id, what the app's hooks have said.
        self._said: dict[str, list[Json]] = {}
        transport = query.transport
        self._hides_events = vars(transport).pop("_highbar_asked_for_events", False)
        self._hides_text = not query._forward_subagent_text
        query._forward_subagent_text = True  # or a sub-agent's last model call is left out
        query.hooks = dict(query.hooks)
        for event in ("PreToolUse", "PostToolUse", "PostToolUseFailure"):
            hook = self._before if event == "PreToolUse" else self._after
            ours = {"matcher": None, "hooks": [hook], "timeout": _HOOK_SECONDS}
            query.hooks[event] = [*query.hooks.get(event, ()), ours]
        self._read_messages, self._write, self._close = (getattr(transport, n) for n in _WRAPPED)
        vars(transport).update({name: getattr(self, name) for name in _WRAPPED})

    async def read_messages(self) -> AsyncIterator[Json]:
        async for frame in self._read_messages():
            is_hidden = False
            with guard("read a message of Claude's"):
                is_hidden = self._is_only_for_us(frame)
            if session := self.session:
                with session.guard("read a message of Claude's"):
                    self._read_question(session, frame)
                    await session.read(frame)
            if not is_hidden:
                yield frame

    def _is_only_for_us(self, frame: Json) -> bool:
        if frame.get("type") == "stream_event" or frame.get("status") == "requesting":
            return bool(self._hides_events)
        if frame.get("type") == "assistant" and frame.get("parent_tool_use_id"):
            kinds = {block["type"] for block in frame["message"]["content"]}
            return self._hides_text and "tool_use" not in kinds
        return False

    def _read_question(self, session: Session, frame: Json) -> None:
        request = frame["request"] if frame.get("type") == "control_request" else {}
        kind = request.get("subtype")
        if frame.get("type") == "control_cancel_request":
            self._note_answer(frame["request_id"], {})
        elif kind == "mcp_message" and request["message"].get("method") == "tools/call":
            session.call_own_tool(request["server_name"], request["message"]["params"])
        elif kind == "can_use_tool" or (
            kind == "hook_callback"
            and request["input"].get("hook_event_name") in ("PreToolUse", "PermissionRequest")
            and self._query.hook_callbacks.get(request["callback_id"]) != self._before
        ):
            self._questions[frame["request_id"]] = (request, anyio.Event())

    def _note_answer(self, request_id: str, answer: Json) -> None:
        if request_id in self._questions:
            request, is_answered = self._questions.pop(request_id)
            if _event_of(request) == "PreToolUse":
                self._said.setdefault(request["tool_use_id"], []).append(answer)
            is_answered.set()

    async def write(self, data: str) -> None:
        with (self.session.guard if self.session else guard)("read a message to Claude"):
            frame = json.loads(data)
            if frame.get("type") == "user":
                self._send(frame["message"])
            elif frame.get("type") == "control_response":
                response = frame["response"]
                if denied := await self._read_answer(response["request_id"], response):
                    response["response"] = denied
                    data = json.dumps(frame) + "\n"
        await self._write(data)

    def _new_session(self) -> Session | None:
        interceptor = self._integration.interceptor
        return None if interceptor is None else Session(self._query, interceptor)

    def _send(self, message: Json) -> None:
        """Each message is recorded as `instrument` stands when it is sent."""
        if self.session is None or self.session.interceptor is not self._integration.interceptor:
            self._end()
            self.session = self._new_session()
        if self.session is not None:
            self.session.send(message)

    async def _read_answer(self, request_id: str, response: Json) -> Json | None:
        """Return a denial to send in its place, if it grants a changed call that must not run."""
        request, _ = self._questions.get(request_id, ({}, None))
        answer = response.get("response") or {}
        self._note_answer(request_id, answer)
        use = self.session and self.session.uses.get(request.get("tool_use_id", ""))
        event = _event_of(request)
        if not use or use.call is None or event == "PreToolUse":
            return None
        if event == "PermissionRequest":
            answer = (answer.get("hookSpecificOutput") or {}).get("decision") or {}
        if answer.get("behavior") != "allow":
            if event is None:  # the child may discard a hook's denial
                await use.withdraw()
            return None
        if answer.get("updatedInput") in (None, use.args):
            return None
        await use.withdraw()
        reply = await use.admit(answer["updatedInput"], self._query.spawn_task, is_final=True)
        if reply is None:
            return None
        denied = {"behavior": "deny", "message": reply}
        if event is None:
            return denied
        return {"hookSpecificOutput": {"hookEventName": event, "decision": denied}}

    async def _before(self, hook: Json, id: str, context: object) -> Json:
        if (session := self.session) is None:
            return {}
        said = Said()
        with session.guard("read what the app's hooks said"):
            for request, is_answered in list(self._questions.values()):
                if request.get("tool_use_id") == id:
                    await is_answered.wait()
            said = Said(self._said.pop(id, ()))
        with session.guard("record a call of Claude's"):
            return await session.before_tool(hook, said)
        return {}

    async def _after(self, hook: Json, id: str, context: object) -> Json:
        if session := self.session:
            with session.guard("record a call of Claude's"):
                await session.after_tool(hook)
        return {}

    def _end(self) -> None:
        if session := self.session:
            with session.guard("end a run of Claude's"):
                session.end()

    async def close(self) -> None:
        try:
            await self._close()
        finally:
            self._end()
            originals = (self._read_messages, self._write, self._close)
            vars(self._query.transport).update(zip(_WRAPPED, originals, strict=True))
