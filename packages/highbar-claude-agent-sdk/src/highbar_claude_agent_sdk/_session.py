"""What a child's messages and hooks say, as turns, model calls and tool calls."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any

import anyio

from highbar.adapter import AgentRun, Interceptor, Outcome, ToolSpec, guard
from highbar.providers import ProviderCalls, read_content

from ._hooks import Said, change, denial
from ._responses import Response
from ._tools import OUTPUT_TOOL, Json, child_tool, own_tools, read_blocks, shown_name
from ._uses import State, Use

#: A hook can come before the message that asked, and no message says that a sub-agent's is whole.
_MESSAGE_SECONDS, _QUIET_SECONDS = 2, 0.5


class Session:
    """One run of the agent at a time, which begins with the child's `init` message."""

    def __init__(self, query: Any, interceptor: Interceptor) -> None:
        self._query = query
        self.interceptor = interceptor
        self.uses: dict[str, Use] = {}
        self._own: dict[str, ToolSpec] = {}
        self._sent: deque[tuple[Context, Any]] = deque()
        self._sender = self._context = copy_context()
        self._run: AgentRun | None = None
        #: By the id of the call that a sub-agent runs in, or None for the main agent.
        self._responses: dict[str | None, Response] = {}
        self._agents: dict[str, Use] = {}
        self._asked_in: dict[str, Response] = {}
        #: Likewise, each sub-agent's latest response that rules needed before it was surely whole.
        self._cut_short: dict[str | None, Response] = {}
        self._provider = ProviderCalls(interceptor.hb)
        self._has_read = anyio.Event()
        with self.guard("describe Claude's tools"):
            self._own = own_tools(interceptor, query.sdk_mcp_servers)

    def guard(self, action: str) -> guard:
        def record_gap(reason: str) -> None:
            self._context.copy().run(self.interceptor.hb.record_gap, reason)

        return guard(action, on_failure=record_gap)

    def send(self, message: Json) -> None:
        self._sent.append((copy_context(), message.get("content")))

    async def read(self, frame: Json) -> None:
        kind, parent = frame.get("type"), frame.get("parent_tool_use_id")
        if kind == "system" and frame.get("subtype") == "permission_denied":
            await self._withdraw(frame["tool_use_id"])  # its result may come after the next hook
        elif kind == "system":
            self._read_system(frame)
        elif kind == "stream_event":
            self._read_event(frame["event"], parent)
        elif kind == "assistant":
            self._read_assistant(frame, parent)
        elif kind == "user" and isinstance(frame["message"]["content"], list):
            for meta in frame.get("tool_result_meta") or ():
                if (meta.get("permission_decision") or {}).get("decision") == "reject":
                    await self._withdraw(meta["id"])
            for block in frame["message"]["content"]:
                if block.get("type") == "tool_result":
                    await self._read_result(block)
        elif kind == "result":
            self._flush(None)
            if deferred := frame.get("deferred_tool_use"):
                await self._withdraw(deferred["id"])
            while len(self._sent) > frame.get("queued_turn_count", len(self._sent)):
                self._sent.popleft()  # the child took it into the run that has ended
            if self._run is not None:
                self._run.saw(frame)
            if not self._agents:
                self.end(RuntimeError(_failure_in(frame)) if frame.get("is_error") else None)
        self._has_read.set()
        self._has_read = anyio.Event()

    def _read_system(self, frame: Json) -> None:
        subtype = frame.get("subtype")
        if subtype == "init":
            self._begin(frame.get("session_id"))
            names = [name for name in frame["tools"] if name != OUTPUT_TOOL]
            self.interceptor.declare(*self._own.values(), *map(self._describe, names))
        elif subtype == "task_started" and frame.get("task_type") == "local_agent":
            if use := self.uses.get(frame.get("tool_use_id", "")):
                self._agents[frame["task_id"]] = use
        elif subtype == "task_notification" or frame.get("patch", {}).get("status") == "killed":
            use = self._agents.pop(frame.get("task_id", ""), None)
            if use is not None:
                self._flush(use.id)

    def _begin(self, session_id: object) -> None:
        if self._run is not None and not self._sent:
            return  # it goes on, now that a sub-agent in the background is done
        if self._run is not None:
            self._run.end()
        self._sender, content = self._sent.popleft() if self._sent else (self._sender, None)
        run = self._run = AgentRun(
            self.interceptor.hb,
            session_id=session_id,
            message=lambda: content if isinstance(content, str) else read_content(content),
            reply=lambda frame: frame.get("structured_output", frame.get("result")),
        )

        def inside() -> Context:
            with run:
                return copy_context()

        self._context = self._sender.copy().run(inside)

    def end(self, error: BaseException | None = None) -> None:
        for parent in list(self._responses):
            self._flush(parent)
        for use in self.uses.values():
            use.abandon()
        self.uses.clear()
        self._asked_in.clear()
        self._cut_short.clear()
        run, self._run = self._run, None
        if run is not None:
            run.end(error)

    def _read_event(self, event: Json, parent: str | None) -> None:
        if event["type"] == "message_start":
            self._open(event["message"], parent, is_streamed=True)
        elif event["type"] == "message_delta" and parent in self._responses:
            self._responses[parent].add_usage(event.get("usage") or {})
        elif event["type"] == "message_stop":
            self._flush(parent)

    def _read_assistant(self, frame: Json, parent: str | None) -> None:
        message = frame["message"]
        if message.get("model") == "<synthetic>" and not frame.get("error"):
            return  # the child's own words, such as a command's output
        response = self._responses.get(parent) or self._cut_short.pop(parent, None)
        if response is None or response.id != message.get("id"):
            response = self._open(message, parent, is_streamed=False)
        self._responses[parent] = response
        response.blocks += message["content"]
        if frame.get("error"):
            response.error = read_content(message["content"])
        for block in message["content"]:
            if block["type"] == "tool_use":
                self._asked_in[block["id"]] = response

    def _open(self, message: Json, parent: str | None, is_streamed: bool) -> Response:
        self._flush(parent)
        agent = next((use for use in self._agents.values() if use.id == parent), None)
        context = agent.context if agent else self._context
        response = self._responses[parent] = Response(message, context, is_streamed)
        return response

    def _flush(self, parent: str | None) -> None:
        if response := self._responses.pop(parent, None):
            with self.guard("record a model call"):
                hb, run = self.interceptor.hb, response.context.copy().run
                run(response.record, hb, self._describe, self._provider)

    async def _withdraw(self, id: str) -> None:
        """The child says that it did not run this. An error alone would not prove that."""
        if use := self.uses.get(id):
            await use.withdraw()

    async def _read_result(self, block: Json) -> None:
        """Whatever no hook or handler has ended, such as a call that was cut off, ends here."""
        id, content = block["tool_use_id"], read_blocks(block.get("content"))
        response = self._asked_in.get(id)
        is_invalid = block.get("is_error") and "InputValidationError" in str(content)
        if is_invalid and response and id not in self.uses:
            asked = next(each for each in response.blocks if each.get("id") == id)
            self._use(id, asked["name"]).expect(asked["input"])
        if block.get("is_error") and re.match(r"PreToolUse:\S+ hook error: ", str(content)):
            await self._withdraw(id)  # older children send no `tool_result_meta`
        self._asked_in.pop(id, None)
        if use := self.uses.pop(id, None):
            await use.end(
                Outcome(error=content or True) if block.get("is_error") else Outcome(content)
            )

    def _describe(self, name: str) -> ToolSpec:
        return self._own.get(name) or child_tool(name)

    def _use(self, id: str, name: str, agent_id: str = "") -> Use:
        around = self._asked_in.get(id) or self._agents.get(agent_id)
        context = around.context if around else self._context
        use = self.uses[id] = Use(self.interceptor, context, self._describe(name), id)
        return use

    async def before_tool(self, hook: Json, said: Said) -> Json:
        """Return what our hook says. It never says "allow", which would skip permissions."""
        id, name = hook["tool_use_id"], hook["tool_name"]
        if name == OUTPUT_TOOL:
            return {}
        with self.guard("wait for a model's response"):
            await self._wait_for_response(id)
        if name in self._own:
            return {}  # it is judged at its handler, after all that could change or stop it
        use = self._use(id, name, hook.get("agent_id", ""))
        if said.block is not None:
            if use.is_stubbed:
                return denial(said.block)
            if said.is_surely_blocked or not self.interceptor.is_refusing:
                return {}
        args = hook["tool_input"] if said.args is None else said.args
        reply = await use.admit(args, self._query.spawn_task, not self._query.can_use_tool)
        if reply is not None:
            return denial(reply)
        # The child may have discarded the app's change, or preferred another.
        return change(args) if said.args is not None and self.interceptor.is_refusing else {}

    async def _wait_for_response(self, id: str) -> None:
        """Rules need to know what else the response asks for."""
        await self._until(lambda: id in self._asked_in, _MESSAGE_SECONDS)
        response = self._asked_in.get(id)
        if response is not None and response.is_streamed:
            await self._until(lambda: response not in self._responses.values())
        elif response in self._responses.values() and self.interceptor.is_enforcing:
            await anyio.sleep(_QUIET_SECONDS)
            for parent in [key for key, each in self._responses.items() if each is response]:
                self._cut_short[parent] = self._responses[parent]
                self._flush(parent)

    async def _until(self, holds: Callable[[], bool], seconds: float | None = None) -> None:
        with anyio.move_on_after(seconds):
            while not holds():
                await self._has_read.wait()

    async def after_tool(self, hook: Json) -> None:
        id, name = hook["tool_use_id"], hook["tool_name"]
        if name in self._own or name == OUTPUT_TOOL:
            return
        use = self.uses.get(id)
        if use is None or use.call is None:  # the app's hook seemed to block it
            use = self._use(id, name, hook.get("agent_id", ""))
            use.expect(hook["tool_input"])
        if any(use.args.get(key, value) != value for key, value in hook["tool_input"].items()):
            reason = (
                f"{use.spec.name} ran with arguments other than those recorded, because of a hook"
            )
            use.context.copy().run(self.interceptor.hb.record_gap, reason, use.spec.name)
        if "error" in hook:
            await use.end(Outcome(error=hook["error"] or True))
        else:
            await use.end(Outcome(read_blocks(hook.get("tool_response"))))

    def call_own_tool(self, server: str, params: Json) -> None:
        name = shown_name(server, params["name"])
        if name in self._own:
            use = self._use(params["_meta"]["claudecode/toolUseId"], name)
            use.expect(params.get("arguments") or {})
            use.state = State.AWAITS_HANDLER

    def use_for(self, name: str, args: Json) -> Use | None:
        """Return the request for which a handler is being called."""
        waiting = (use for use in self.uses.values() if use.state is State.AWAITS_HANDLER)
        return next((use for use in waiting if (use.spec.name, use.args) == (name, args)), None)


def _failure_in(result: Json) -> object:
    return (
        "; ".join(map(str, result.get("errors") or ())) or result.get("result") or result["subtype"]
    )
