"""Keeping credentials out of recordings, messages and the trace."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from highbar.testing import RecordingScrubber

from .exchange import ModelRequest

_NOT_SAVED = "<not saved>"
#: The fields of a request that hold schemas, or name a model or a tool.
_NEVER_SCRUBBED = {
    *("functions", "model", "output_config", "output_format", "response_format"),
    *("text", "tool_choice", "toolConfig", "tools"),
}
# A remote MCP server may take its token anywhere in its URL.
_NAME = r"(?-i:(?:[a-z]{1,15}+\d?|\d{1,2})(?:[._-]|(?=[/?#&]|$)))++(?:[/?#&]|$)"  # `shop-eu-west-1`
_TOKEN = rf"(?!{_NAME})(?=[\w.~%=+-]*\d)[\w.~%=+-]{{16,}}"
_URL_CREDENTIAL = re.compile(
    rf"(?<=://)[^/?#]+(?=@)"
    rf"|(?<=[^/]/){_TOKEN}(?=[/?#]|$)"
    rf"|[?&#][^=&]*(?:auth|cred|key|pass|secret|sig|token)[^=&]*=(?P<named>[^&#]*)"
    rf"|(?<==){_TOKEN}",
    re.IGNORECASE,
)


def path_without_credentials(path: str) -> str:
    """Hide what comes before the API's own path: a gateway's token, or a Vertex project."""
    start = re.search(r"/(chat|deployments|endpoints|files|messages|models?|responses)\b|$", path)
    assert start is not None
    before = re.sub(r"(?<=/projects/)[^/]+", _NOT_SAVED, path[: start.start()])
    return _URL_CREDENTIAL.sub(_placeholder, f"-{before}")[1:] + path[start.start() :]


def is_a_credential(parameter: str) -> bool:
    """Whether a query parameter's name suggests a credential. A pagination token does not."""
    return (
        re.search("(?i)auth|cred|key|pass|secret|sig|(?<!page)(?<!page_)token", parameter)
        is not None
    )


def without_issued_keys(reply: Any) -> Any:
    """Hide the keys that a provider issues in a reply, such as a short-lived one for a browser."""
    return json.loads(re.sub(r'(?<=")(ek_|sk-|auth_tokens/)[\w-]+', _NOT_SAVED, json.dumps(reply)))


def hide_keys(api_keys: Sequence[str], value: Any) -> Any:
    """Return a JSON value with a placeholder for each API key in it."""
    text = json.dumps(value)
    for key in api_keys:
        text = text.replace(json.dumps(key)[1:-1], "<API key>")
    return json.loads(text)


def scrubbable_fields(body: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if name not in _NEVER_SCRUBBED}


def scrubbed_body(scrubber: RecordingScrubber, request: ModelRequest) -> dict[str, Any]:
    body = {
        **request.body,
        **scrubber.scrub(scrubbable_fields(request.body), request.tool_names),
    }
    if isinstance(body.get("tools"), list):
        body["tools"] = [
            tool | scrubber.scrub({"server_url": tool["server_url"]})
            if isinstance(tool, dict) and "server_url" in tool
            else tool
            for tool in body["tools"]
        ]
    return body


def without_mcp_credentials(body: dict[str, Any]) -> dict[str, Any]:
    """Hide each remote MCP server's token and headers, which the request's body carries."""
    body = dict(body)
    for field in ("tools", "mcp_servers"):  # OpenAI's and Anthropic's
        if isinstance(body.get(field), list):
            body[field] = [_without_credentials(entry) for entry in body[field]]
    return body


def _without_credentials(entry: Any) -> Any:
    if not isinstance(entry, dict) or entry.get("type") not in ("mcp", "url"):
        return entry
    names = ("authorization", "authorization_token", "headers")
    entry = entry | {name: _NOT_SAVED for name in names if entry.get(name)}
    for name in ("server_url", "url"):
        if isinstance(entry.get(name), str):
            entry[name] = _URL_CREDENTIAL.sub(_placeholder, entry[name])
    return entry


def _placeholder(match: re.Match[str]) -> str:
    if match["named"] is None:
        return _NOT_SAVED
    return match[0].removesuffix(match["named"]) + _NOT_SAVED


def change_echo(packed: dict[str, Any], change: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    """Apply `change` to the fields where a saved Responses API reply repeats its request."""

    def in_response(response: Any) -> Any:
        if not isinstance(response, dict) or "output" not in response:
            return response
        echo = {name: value for name, value in response.items() if name != "output"}
        changed = change(echo) | {"output": response["output"]}
        return {name: changed[name] for name in response if name in changed}

    def in_event(event: dict[str, Any]) -> dict[str, Any]:
        data = event.get("data")
        if not isinstance(data, dict) or "response" not in data:
            return event
        return event | {"data": data | {"response": in_response(data["response"])}}

    if "events" in packed:
        return packed | {"events": list(map(in_event, packed["events"]))}
    return packed | {"body": in_response(packed["body"])}
