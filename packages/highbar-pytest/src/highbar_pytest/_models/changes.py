"""What differs between two recordings of a test: the tools offered, and the calls asked for."""

from __future__ import annotations

import difflib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .canonical import canonical
from .comparing import as_the_model_sees_it
from .exchange import Api
from .recording import Entry
from .witness import calls_in

#: Takes out of JSON whatever is secret, or varies from run to run.
_Hide = Callable[[Any], Any]
_TOOL_LISTS = ("tools", "functions", "functionDeclarations", "function_declarations", "mcp_servers")


class _Call(NamedTuple):
    #: Identifies the call by its name and arguments, whatever the arguments' order.
    key: str
    text: str


class Behaviour:
    """The tools that a recording's requests offer, and the calls that its replies ask for."""

    def __init__(
        self, conversations: list[list[Entry]], hide_in_tools: _Hide, hide_in_calls: _Hide
    ) -> None:
        #: Every definition that was offered for a tool, by the tool's name.
        self.tools: dict[str, set[str]] = {}
        #: One list for each conversation.
        self.calls: list[list[_Call]] = []
        for entries in conversations:
            self._add_tools(entries, hide_in_tools)
            replies = hide_in_calls([calls_in(entry.request, entry.reply) for entry in entries])
            # The calls of one reply are made at once, so their order says nothing.
            self.calls.append([call for calls in replies for call in sorted(map(_read, calls))])

    def _add_tools(self, entries: list[Entry], hide: _Hide) -> None:
        requests = [entry.request for entry in entries if entry.request.api is not Api.OTHER]
        lists = {canonical(_tool_lists(as_the_model_sees_it(each.body))) for each in requests}
        for text in lists:
            for name, definition in _definitions(hide(json.loads(text))):
                self.tools.setdefault(name, set()).add(canonical(definition))
        for request in requests[-1:]:  # a conversation can add tools as it goes
            for name in request.tool_names - {"*"}:
                self.tools.setdefault(name, set())


def describe(old: Behaviour, new: Behaviour) -> list[str]:
    lines = []
    for name in sorted(old.tools.keys() | new.tools.keys()):
        if name not in new.tools:
            lines.append(f"- offered {name}")
        elif name not in old.tools:
            lines.append(f"+ offered {name}")
        elif old.tools[name] != new.tools[name]:
            lines.append(f"~ offered {name}, with another definition")
    lines += _only_in(old, new, "-") + _only_in(new, old, "+")
    return lines + list(_moved(old, new))


def _only_in(one: Behaviour, other: Behaviour, sign: str) -> list[str]:
    left = Counter(call.key for calls in other.calls for call in calls)
    lines = []
    for calls in one.calls:
        for call in calls:
            left[call.key] -= 1
            if left[call.key] < 0:
                lines.append(f"{sign} {call.text}")
    return lines


def _moved(old: Behaviour, new: Behaviour) -> Iterator[str]:
    """Yield the calls that a conversation still makes, but in another order."""
    before = [[call.key for call in calls] for calls in old.calls]
    after = [[call.key for call in calls] for calls in new.calls]
    gone = [keys for keys in before if keys not in after]
    for calls, keys in zip(new.calls, after, strict=True):
        if keys in before or not gone:
            continue
        nearest = max(gone, key=lambda other: len(set(keys).intersection(other)))
        gone.remove(nearest)
        unmatched = Counter(keys) & Counter(nearest)
        matcher = difflib.SequenceMatcher(None, nearest, keys, autojunk=False)
        for _, start, size in matcher.get_matching_blocks():
            unmatched -= Counter(keys[start : start + size])
        texts = dict(calls)
        yield from (f"~ {texts[key]}, in another order" for key in unmatched)


def _read(call: dict[str, Any]) -> _Call:
    args = call["args"] or {}
    if isinstance(args, dict):
        text = ", ".join(f"{name}={_json(value)}" for name, value in args.items())
    else:
        text = _json(args)
    return _Call(canonical([call["name"], args]), f"{call['name']}({text})")


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _tool_lists(fields: dict[str, Any]) -> dict[str, list[Any]]:
    if isinstance(fields.get("toolConfig"), dict):
        fields = fields | fields["toolConfig"]
    return {name: fields[name] for name in _TOOL_LISTS if isinstance(fields.get(name), list)}


def _definitions(lists: dict[str, list[Any]]) -> Iterator[tuple[str, Any]]:
    """Yield each tool with its name. A provider's built-in tool may have only a type."""
    for tool in (tool for tools in lists.values() for tool in tools if isinstance(tool, dict)):
        if members := _tool_lists(tool):
            yield from _definitions(members)
        elif tool and "cachePoint" not in tool:
            inner = tool.get("function") or tool.get("custom") or tool.get("toolSpec")
            fields = inner if isinstance(inner, dict) else tool
            name = fields.get("name") or fields.get("server_label") or fields.get("type")
            yield str(name or min(tool)), tool
