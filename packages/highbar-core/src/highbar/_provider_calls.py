"""Built-in tools, which the provider runs or leaves to the caller: reading and recording them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._call import Call
from ._client import Highbar, report_call
from ._encoding.json_text import structured
from ._guard import guard
from ._recording.call_state import NOT_GIVEN

FAILURE_WITHOUT_REASON = "The provider reports a failure"

_OUTCOME_KEYS = ("error", "output", "outputs", "result", "results", "status")
_ORIGIN_KEYS = ("caller", "created_by", "execution", "fingerprint")
_NOT_ARGUMENTS = ("call_id", "id", "name", "type", *_ORIGIN_KEYS, *_OUTCOME_KEYS)


def read_item(item: Mapping[str, Any]) -> tuple[str, Any, Any]:
    """Return the name, arguments and id of a call, whatever its type.

    The arguments are an object, or the text that the model wrote.

    Args:
        item: One item of a Responses `output`, as a dict.
    """
    args = _arguments_of(item)
    if isinstance(args, dict):  # the client fills in every absent field as None
        args = {key: value for key, value in args.items() if value is not None}
    name = item.get("name") or item["type"].removesuffix("_call")
    return str(name), args, item.get("call_id") or item.get("id")


def _arguments_of(item: Mapping[str, Any]) -> Any:
    if item.get("arguments") is not None:
        return item["arguments"]
    for key in ("action", "operation"):
        if isinstance(item.get(key), dict):
            return item[key]
    return {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}


def record_provider_call(
    hb: Highbar,
    name: str,
    args: Any,
    *,
    call_id: str | None = None,
    raw_args: Any = None,
    status: str | None = "completed",
    result: Any = NOT_GIVEN,
    error: Any = None,
) -> Call | None:
    """Record a call of a tool that the provider ran, such as a web search.

    Return the call, so that an unfinished one can be ended later, or None if recording failed.

    Args:
        hb: What records it.
        name: The tool's name.
        args: An object, or the text that the model wrote.
        call_id: The provider's id for the call.
        raw_args: Arguments that the adapter has found unreadable. They are recorded as they are.
        status: The provider's word for how it stands. "completed" is a success and "failed" a
            failure. With any other, or None, the call is unfinished.
        result: What it returned. Leave it out if the provider does not say. JSON text is parsed.
        error: Its error, which makes it a failure whatever the status.
    """
    with guard("record a call that the provider ran", on_failure=hb.record_gap):
        call = begin_provider_call(hb, name, args, call_id, raw_args)
        end_provider_call(call, status, result, error)
        return call
    return None


def begin_provider_call(
    hb: Highbar,
    name: str,
    args: Any,
    call_id: str | None,
    raw_args: Any,
    namespace: str | None = None,
) -> Call:
    args = structured(args)
    if isinstance(args, (str, list, int, float)):
        raw_args = args
        args = None
    return report_call(hb, name, args, call_id, raw_args, namespace, join=False)


def end_provider_call(call: Call, status: str | None, result: Any, error: Any) -> None:
    call.result = structured(result)
    if isinstance(error, BaseException) or error:
        call.end(error=error)
    elif status == "failed":
        call.end(error=FAILURE_WITHOUT_REASON)
    elif status == "completed":
        call.end()
    else:
        call.abandon()
