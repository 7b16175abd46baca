"""The callback handler."""

from __future__ import annotations

from typing import Any, Self
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult

from highbar import Highbar
from highbar.adapter import check_highbar, guard

from . import _models, _outcomes, _runs
from ._catalog import Catalog, completed
from ._tools import read_tools


class CallbackHandler(BaseCallbackHandler):
    """Records the runs that it is passed to: `{"callbacks": [CallbackHandler(hb)]}`.

    `tools` is as for `instrument`, but they are declared only at the first callback: a handler
    that is never passed must not vouch for them.
    """

    run_inline = True  # in the caller's context, and in order

    def __init__(self, hb: Highbar, *, tools: Any = None) -> None:
        check_highbar(hb)
        self._catalog: Catalog | None = Catalog(hb)
        self._undeclared = read_tools(tools)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _recording(self) -> Catalog | None:
        catalog = self._catalog
        if catalog is None:
            return None
        if self._undeclared:
            catalog.add(self._undeclared)
            self._undeclared = []
        return catalog if catalog.hb.active else None

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        with guard("record the start of a LangChain tool"):
            if (catalog := self._recording()) is None:
                return
            hb, call_id = catalog.hb, kwargs.get("tool_call_id")
            outer = _runs.enclosing(kwargs.get("parent_run_id"))
            # Core finds the current run by itself, and any decorated function inside that.
            parent = outer.calls.get(hb.traces) if outer and outer is not _runs.current() else None
            if (run := _runs.begin_tool(run_id, serialized, call_id, hb)) is None:
                return
            name = (serialized or {}).get("name") or kwargs.get("name") or ""
            tool = catalog.find(name, (serialized or {}).get("description"))
            args = completed(tool, kwargs.get("inputs"), input_str)
            call = run.calls[hb.traces] = hb.start_call(
                name, catalog.visible(name, args) if tool else args, call_id=call_id, parent=parent
            )
            if tool is not None:
                for function in tool.functions:
                    call.also_named(function.name, omit=tool.injected)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if run := _runs.tools.pop(run_id, None):
            outcome = {"result": output}
            with guard("unwrap a LangChain tool's result"):
                outcome = _outcomes.of_output(output, run.call_id)
            for call in run.calls.values():
                call.end(**outcome)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if run := _runs.tools.pop(run_id, None):
            for call in run.calls.values():
                call.end(**_outcomes.of_error(error))

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with guard("follow a LangChain run"):
            if self._recording() is None:
                return
            if tool := _runs.enclosing(kwargs.get("parent_run_id")) or _runs.current():
                _runs.chains[run_id] = tool
                _runs.trim(_runs.chains)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        _runs.chains.pop(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        _runs.chains.pop(run_id, None)

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with guard("record the start of a LangChain model call"):
            if (catalog := self._recording()) is None:
                return
            run = _runs.models.setdefault(run_id, _runs.ModelRun(kwargs.get("metadata") or {}))
            run.catalogs.setdefault(catalog.hb.traces, catalog)
            _runs.trim(_runs.models)
            catalog.add_bound((kwargs.get("invocation_params") or {}).get("tools"))

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, **kwargs: Any
    ) -> None:
        self.on_llm_start(serialized, messages, run_id=run_id, **kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        _end_model(run_id, response, None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        _end_model(run_id, kwargs.get("response"), error)


def _end_model(run_id: UUID, response: LLMResult | None, error: BaseException | None) -> None:
    if run := _runs.models.pop(run_id, None):
        for catalog in run.catalogs.values():
            with guard("record a LangChain model call"):
                run.context.run(_models.record, catalog, run, response, error)
