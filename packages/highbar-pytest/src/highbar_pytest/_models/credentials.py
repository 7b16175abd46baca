"""Keeping credentials out of recordings, messages and the trace."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from .exchange import ModelRequest

_NOT_SAVED = "<not saved>"


def hide_keys(api_keys: Sequence[str], value: Any) -> Any:
    """Return a JSON value with a placeholder for each API key in it."""
    text = json.dumps(value)
    for key in api_keys:
        text = text.replace(json.dumps(key)[1:-1], "<API key>")
    return json.loads(text)


def without_mcp_credentials(request: ModelRequest) -> ModelRequest:
    """The provider is given a remote MCP server's token and headers in the request's body."""
    body = dict(request.body)
    for field in ("tools", "mcp_servers"):  # OpenAI's and Anthropic's
        if isinstance(body.get(field), list):
            body[field] = [_without_credentials(entry) for entry in body[field]]
    return dataclasses.replace(request, body=body)


def _without_credentials(entry: Any) -> Any:
    if not isinstance(entry, dict) or entry.get("type") not in ("mcp", "url"):
        return entry
    names = ("authorization", "authorization_token", "headers")
    return entry | {name: _NOT_SAVED for name in names if entry.get(name)}
