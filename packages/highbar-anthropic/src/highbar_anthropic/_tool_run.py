"""One call of a runner's tool, or of a toolset's member."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from highbar import Highbar
from highbar.adapter import describe_error, find_stub, guard

from ._provider_calls import read_content
from ._requests import ToolUse
from ._tools import other_defaults, signature_of, with_defaults


class ToolRun:
    """Begins a call, and stands in for its tool: the runner turns an exception into text."""

    def __init__(self, hb: Highbar, tool: Any, tool_use: Any) -> None:
        self.name = tool_use.name
        self._tool = tool
        self._tool_use = tool_use
        self._result: Any = None
        namespace = getattr(tool_use, "toolset_name", None)
        self.stub = find_stub(self.name, namespace)

        sent, raw_args = tool_use.input, None
        if not isinstance(sent, Mapping):
            sent, raw_args = {}, sent
        signature = None
        self._args: Mapping[str, Any] = {}
        defaults: dict[str, Any] = {}
        with guard("read a tool's arguments", on_failure=hb.record_gap):
            signature = signature_of(tool)
            self._args = sent if signature is None else with_defaults(signature, sent)
            defaults = other_defaults(tool, signature)
        self.recorded = hb.start_call(
            self.name,
            {**defaults, **sent, **self._args} if raw_args is None else None,
            raw_args=raw_args,
            call_id=tool_use.id,
            namespace=namespace,
            omit=sent.keys() - self._args.keys(),
            stub=self.stub,
        )
        if signature is not None:
            self.recorded.also_named(signature.name, omit=signature.fixed)

    def call(self, input: object) -> Any:
        try:
            self._result = self._answer(input)
        except Exception as error:
            self.recorded.error = error
            raise
        return self._content()

    def _content(self) -> Any:
        """A stub may answer with any data, but the runner takes only text or content blocks."""
        if self.stub is None or self._result is None or self._tool is None:
            return self._result
        return ToolUse(self._tool_use).reply(self._result)["content"]

    def _answer(self, input: object) -> Any:
        if self.stub is not None:
            return self.stub(self._args)
        return self._tool.call(input)

    def stubbed_member_result(self) -> dict[str, Any]:
        """Return what a toolset would, if its member did as the stub does."""
        try:
            return ToolUse(self._tool_use).reply(self.call(None))
        except Exception as error:
            return ToolUse(self._tool_use).reply(describe_error(error), failed=True)

    def read(self, block: Any) -> Any:
        """Take the call's outcome from its `tool_result` block, and return the block."""
        if self.recorded.error is not None:
            return block
        self.recorded.error = "highbar could not read the tool's result"
        with guard("read a tool's result"):
            content = block.get("content")
            if block.get("is_error"):
                self.recorded.error = read_content(content) or True
                return block
            if self._result is not None and not isinstance(self._result, Iterator):
                content = self._result  # the runner makes a list of whatever is not text
            self.recorded.result = read_content(content)
            self.recorded.error = None
        return block


class AsyncToolRun(ToolRun):
    async def call(self, input: object) -> Any:
        try:
            self._result = self._answer(input)
            if inspect.isawaitable(self._result) or self.stub is None:
                self._result = await self._result
        except Exception as error:
            self.recorded.error = error
            raise
        return self._content()

    async def astubbed_member_result(self) -> dict[str, Any]:
        try:
            return ToolUse(self._tool_use).reply(await self.call(None))
        except Exception as error:
            return ToolUse(self._tool_use).reply(describe_error(error), failed=True)
