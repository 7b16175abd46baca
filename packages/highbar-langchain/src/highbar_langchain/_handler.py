"""The callback handlers: one for single runs, and one for the whole process."""

from __future__ import annotations

import inspect
from typing import Any, Self
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tools import BaseTool

from highbar import Call, Highbar
from highbar.adapter import Interceptor, Outcome, ToolSpec, guard

from . import _graph_runs, _open_runs, _structured_output
from ._bound_tools import record_gaps_for_unseen_tools
from ._model_calls import ai_messages, record_model_call
from ._outcomes import error_to_record, read_output
from ._registry import ToolRegistry
from ._tool_runs import by_name, describe_run, first_spec, follow_tools, is_followed
from ._tools import Described, read_tools


class CallbackHandler(BaseCallbackHandler):
    """Records the runs that it is passed to: `{"callbacks": [CallbackHandler(hb)]}`.

    Args:
        hb: What records the runs.
        tools: A list of tools, a `ToolNode`, or an agent or graph that has one. They are declared
            at the first callback, so that a handler which is never used does not claim to
            watch them.
    """

    run_inline = True  # LangChain then calls it in order, and in the caller's context

    def __init__(self, hb: Highbar, *, tools: Any = None) -> None:
        self._registry: ToolRegistry | None = ToolRegistry(Interceptor(hb))
        self._undeclared_tools = read_tools(tools)
        _graph_runs.follow_graphs(CallbackHandler._find_highbar)
        follow_tools(CallbackHandler._find_enforcing)

    @staticmethod
    def _find_enforcing(handlers: list[Any]) -> ToolRegistry | None:
        """Return the registry of a handler that enforces rules, unless `instrument` covers it.

        Its tools need patching, since a callback could stop a tool only by ending the whole run.
        """
        everywhere = GLOBAL_HANDLER.registry
        for handler in handlers:
            registry = handler._registry if isinstance(handler, CallbackHandler) else None
            is_own = registry is not None and not (everywhere and everywhere.hb is registry.hb)
            if is_own and registry and registry.interceptor.is_enforcing:
                return handler._active_registry()  # type: ignore[no-any-return]
        return None

    @staticmethod
    def _find_highbar(handlers: list[Any]) -> Highbar | None:
        for handler in (GLOBAL_HANDLER, *handlers):
            registry = handler._registry if isinstance(handler, CallbackHandler) else None
            if registry is not None and registry.hb.active:
                return registry.hb
        return None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # a copy of a config must still record through the same `Highbar`

    def _active_registry(self) -> ToolRegistry | None:
        """Declare any tools that are waiting. Return None if nothing is being recorded."""
        registry = self._registry
        if registry is None:
            return None
        if self._undeclared_tools:
            registry.add(self._undeclared_tools)
            self._undeclared_tools = []
        if not registry.interceptor.active:
            return None
        return registry

    def _record_gap(self, reason: str) -> None:
        if self._registry is not None:
            self._registry.hb.record_gap(reason)

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        with guard("record the start of a LangChain tool", on_failure=self._record_gap):
            registry, everywhere = self._active_registry(), GLOBAL_HANDLER.registry
            if registry is None or (everywhere and everywhere.hb.traces == registry.hb.traces):
                return
            name = (serialized or {}).get("name") or kwargs.get("name") or ""
            tool = _running_tool(name)
            if tool is not None and is_followed(tool, registry.hb.traces):
                return
            call_id = kwargs.get("tool_call_id")
            # Find the parent first: this run may reuse the parent's id, and then replaces it.
            parent = _parent_call(registry.hb, kwargs.get("parent_run_id"))
            run = _open_runs.start_tool(run_id, serialized, call_id)
            if registry.hb.traces in run.calls:
                return  # another handler is recording it in the same file

            if tool is None:
                described = Described({"_run": ToolSpec.from_schema(name, None)}, "input")
            else:
                described = describe_run(registry, tool, call_id)
                registry.interceptor.declare(*described.specs.values())
            sent = input_str if kwargs.get("inputs") is None else kwargs["inputs"]
            run.calls[registry.hb.traces] = registry.interceptor.expect(
                first_spec(described),
                by_name(described, sent),
                call_id=call_id,
                at_once=True,
                parent=parent,
            )

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        run = _open_runs.tools.pop(run_id, None)
        if run is None:
            return
        outcome = Outcome(result=output)  # in case it cannot be unwrapped
        with guard("unwrap a LangChain tool's result"):
            outcome = read_output(output, run.call_id)
        for call in run.calls.values():
            call.end(outcome.result, outcome.error)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        run = _open_runs.tools.pop(run_id, None)
        if run is None:
            return
        for call in run.calls.values():
            call.end(error=error_to_record(error))

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with guard("follow a LangChain run"):
            if self._active_registry() is not None:
                _graph_runs.start_chain(run_id)
                _open_runs.start_chain(run_id, kwargs.get("parent_run_id"))

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        _open_runs.chains.pop(run_id, None)
        _graph_runs.end_chain(run_id, outputs)
        with guard("look for a structured answer"):
            _structured_output.end_chain(run_id, kwargs.get("parent_run_id"), outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        _open_runs.chains.pop(run_id, None)
        with guard("look for a structured answer"):
            _structured_output.fail_chain(run_id, error)

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with guard("record the start of a LangChain model call", on_failure=self._record_gap):
            registry = self._active_registry()
            if registry is None:
                return
            run = _open_runs.start_model(run_id, kwargs.get("metadata") or {})
            params = kwargs.get("invocation_params") or {}
            schemas = [*(params.get("tools") or ()), *(params.get("functions") or ())]
            if registry.hb.traces not in run.registries:
                run.registries[registry.hb.traces] = registry
                # `extra_body` is how users send a type of tool that LangChain does not know.
                extra_tools = (params.get("extra_body") or {}).get("tools") or ()
                record_gaps_for_unseen_tools(registry.hb, [*schemas, *extra_tools])
            run.bound = registry.add_schemas(schemas)
            run.output_schema = _structured_output.bound_schema(kwargs.get("options") or {})

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **kwargs: Any) -> None:
        run = _open_runs.models.get(run_id)
        if run is not None:
            with guard("read a chunk of a LangChain stream"):
                run.stream.add(kwargs.get("chunk"))

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, **kwargs: Any
    ) -> None:
        self.on_llm_start(serialized, messages, run_id=run_id, **kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        run = _open_runs.models.get(run_id)
        _end_model_run(run_id, response, error=None)
        if run is not None:
            with guard("look for a structured answer"):
                _structured_output.end_model(
                    run, kwargs.get("parent_run_id"), ai_messages(response)
                )

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        _end_model_run(run_id, kwargs.get("response"), error)


class GlobalHandler(CallbackHandler):
    """The handler that `instrument` adds to every run.

    LangChain cannot unregister a hook, so there is one such handler, which is switched on and off.
    """

    def __init__(self) -> None:
        self._registry = None
        self._undeclared_tools = []

    def __reduce__(self) -> str:
        """Pickle by name, since this handler is in every run's config and apps pickle those."""
        return "GLOBAL_HANDLER"

    @property
    def registry(self) -> ToolRegistry | None:
        return self._registry

    def on_tool_start(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing: `instrument` records tools by patching `BaseTool.run` and `arun`."""

    def switch_on(self, interceptor: Interceptor, tools: list[BaseTool | ToolSpec]) -> None:
        registry = self._registry
        if registry is None or registry.interceptor is not interceptor:
            registry = ToolRegistry(interceptor)
        registry.add(tools)
        self._registry = registry
        _graph_runs.follow_graphs(CallbackHandler._find_highbar)

    def switch_off(self) -> None:
        self._registry = None


GLOBAL_HANDLER = GlobalHandler()


def _running_tool(name: str) -> BaseTool | None:
    """Find the running tool on the call stack, since a callback is given only its name."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_qualname in ("BaseTool.run", "BaseTool.arun"):
            tool: BaseTool = frame.f_locals["self"]
            return tool if tool.name == name else None
        frame = frame.f_back
    return None


def _parent_call(hb: Highbar, parent_run_id: UUID | None) -> Call | None:
    """Return the call that a new tool run is inside, or None to let core find it."""
    parent_run = _open_runs.enclosing_tool(parent_run_id)
    if parent_run is None:
        return None
    if parent_run is _open_runs.current_tool():
        # Core finds this one too, and also sees a decorated function that runs between the two.
        return None
    return parent_run.calls.get(hb.traces)


def _end_model_run(run_id: UUID, response: LLMResult | None, error: BaseException | None) -> None:
    run = _open_runs.models.pop(run_id, None)
    if run is None:
        return
    for registry in run.registries.values():
        with guard("record a LangChain model call", on_failure=registry.hb.record_gap):
            run.context.run(record_model_call, registry, run, response, error)
