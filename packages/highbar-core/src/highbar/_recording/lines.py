"""Records as lines of JSON. This is the only module that splices JSON text into a record.

Records are put together from text so that a value is encoded once for all that hold it: a call's
arguments stand in two records, and a turn's context in every record of the turn. The times and
ids in them are made here too.
"""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from time import time_ns
from typing import Any

from .._encoding.scrubber import Secret
from .._encoding.text import PARTIAL, TYPED, escape_line_breaks, may_be_inside, quote
from .._encoding.walk import Encoded
from .._version import VERSION

#: Parameter names by tool; None where they are unknown.
ToolParams = Mapping[str, tuple[str, ...] | None]


class JsonFragment:
    """Some fields of a record, each after a comma, and the pointers of their degraded values."""

    __slots__ = ("degraded", "secrets", "text")

    def __init__(
        self, text: str, degraded: tuple[str, ...] = (), secrets: tuple[Secret, ...] = ()
    ) -> None:
        self.text = text
        self.degraded = degraded
        #: What was withheld from them.
        self.secrets = secrets


NOTHING = JsonFragment("")
_START = '{"v":1,"type":'


#: An id is a prefix that is this process's own, and the next of these numbers.
next_number = itertools.count(1).__next__


class _Process:
    """Holds what this process's ids start with: random, and new after a fork."""

    __slots__ = ("_prefix_by_pid", "prefix")

    def __init__(self) -> None:
        self._prefix_by_pid: dict[int, str] = {}
        self.check_for_fork()

    def check_for_fork(self) -> str:
        """Return the prefix for the present pid. A server that forks from C runs no fork hook."""
        pid = os.getpid()
        if pid not in self._prefix_by_pid:
            self._prefix_by_pid.setdefault(pid, os.urandom(8).hex())  # the first thread wins
        self.prefix: str = self._prefix_by_pid[pid]
        return self.prefix


PROCESS = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=PROCESS.check_for_fork)


def new_id() -> str:
    return f"{PROCESS.check_for_fork()}-{next_number()}"


def timestamp() -> str:
    """Return the time as a JSON number of seconds. Cutting digits beats formatting a float."""
    digits = f"{time_ns()}"
    return f"{digits[:-9] or 0}.{digits[-9:-3] or 0}"


def field(name: str, value: Encoded) -> JsonFragment:
    return JsonFragment(f',"{name}":{value.text}', value.degraded, value.secrets)


def text_field(name: str, text: str) -> JsonFragment:
    return JsonFragment(f',"{name}":{quote(text)}')


def count_field(name: str, count: int) -> JsonFragment:
    return JsonFragment(f',"{name}":{count:d}')


def flag(name: str) -> JsonFragment:
    return JsonFragment(f',"{name}":true')


def aliases(names: Sequence[str]) -> JsonFragment:
    """Return a call's other names. The first goes in `alias`, which older readers know."""
    if len(names) > 1:
        return JsonFragment(f',"alias":{quote(names[0])},"aliases":{_text_list(names[1:])}')
    return text_field("alias", names[0]) if names else NOTHING


def degraded(pointers: Iterable[str]) -> JsonFragment:
    """Return no field, but mark these places as degraded."""
    return JsonFragment("", tuple(pointers))


def join(*fragments: JsonFragment) -> JsonFragment:
    text = ""
    pointers: tuple[str, ...] = ()
    secrets: tuple[Secret, ...] = ()
    for fragment in fragments:
        text += fragment.text
        if fragment.degraded or fragment.secrets:
            pointers += fragment.degraded
            secrets += fragment.secrets
    return JsonFragment(text, pointers, secrets)


def as_object(fragment: JsonFragment) -> Encoded:
    return Encoded("{" + fragment.text[1:] + "}", fragment.degraded)


def as_array(items: Sequence[Encoded]) -> Encoded:
    text = ",".join(item.text for item in items)
    return Encoded(f"[{text}]", tuple(pointer for item in items for pointer in item.degraded))


def parse(fragment: JsonFragment) -> Any:
    """Return the fields as a dict."""
    return json.loads(as_object(fragment).text)


def from_parsed(fields: Mapping[str, Any]) -> JsonFragment:
    """Undo `parse`."""
    text = escape_line_breaks(json.dumps(fields, ensure_ascii=False, separators=(",", ":")))
    return JsonFragment(f",{text[1:-1]}")


def record(kind: str, *fragments: JsonFragment) -> str:
    """Return the line of a record of this type.

    `ts` comes last: it makes a line's last bytes distinct, so that a writer can know its own.
    """
    fields = join(*fragments)
    marks = _degraded_field(fields.degraded) if fields.degraded else ""
    return f'{_START}"{kind}"{fields.text}{marks},"ts":{timestamp()}}}\n'


def call_head(name: JsonFragment, args: str) -> JsonFragment:
    """Return a call's name and its arguments, which are JSON text."""
    return JsonFragment(f'{name.text},"args":{args}', name.degraded)


def call_ids(process: str, number: int, parent_id: str | None) -> str:
    """Return the `ids` argument of `call_start`, `call_return` and `call_end`."""
    if parent_id is None:
        return f',"id":"{process}-{number}"'
    return f',"id":"{process}-{number}","parent_id":{quote(parent_id)}'


def call_start(head: JsonFragment, ids: str, tags: JsonFragment, started_at: str) -> str:
    """Return a `tool_start` line. Going through `record` would add a tenth to a small call."""
    marks = ""
    if head.degraded or tags.degraded:
        marks = _degraded_field(head.degraded + tags.degraded)
    return f'{_START}"tool_start"{head.text}{ids}{tags.text}{marks},"ts":{started_at}}}\n'


def call_return(head: JsonFragment, result: str, ids: str, tags: JsonFragment, started: str) -> str:
    """Return the `tool` line of a call whose result is JSON text with nothing degraded in it."""
    marks = ""
    if head.degraded or tags.degraded:
        marks = _degraded_field(head.degraded + tags.degraded)
    now = timestamp()
    return (
        f'{_START}"tool"{head.text},"result":{result},"started_at":{started},'
        f'"ended_at":{now}{ids}{tags.text}{marks},"ts":{now}}}\n'
    )


def call_end(
    head: JsonFragment,
    outcome: JsonFragment,
    ids: str,
    tags: JsonFragment,
    started_at: str,
    ended_at: str | None,
) -> str:
    """Return a `tool` line for any outcome. `call_return` is quicker for a plain result."""
    pointers, now = head.degraded + outcome.degraded + tags.degraded, timestamp()
    marks = _degraded_field(pointers) if pointers else ""
    return (
        f'{_START}"tool"{head.text}{outcome.text},"started_at":{started_at},'
        f'"ended_at":{ended_at or now}{ids}{tags.text}{marks},"ts":{now}}}\n'
    )


def hello(tools: Iterable[str]) -> str:
    fields = f',"sdk":"highbar-core/{VERSION}","pid":{os.getpid()},"tools":{_text_list(tools)}'
    return record("hello", JsonFragment(fields), _writer())


def declaration(tools: ToolParams) -> str:
    fields = f',"names":{_text_list(tools)}'
    known = [
        f"{quote(name)}:{_text_list(params)}"
        for name, params in tools.items()
        if params is not None
    ]
    if known:
        fields += ',"params":{' + ",".join(known) + "}"
    return record("tools", JsonFragment(fields), _writer())


def standing_gap(tool: str, reason: str) -> str:
    return record("gap", text_field("reason", reason), text_field("tool", tool), _writer())


def adapter_gap(adapter: str, reason: str) -> str:
    return record("gap", text_field("reason", reason), text_field("adapter", adapter), _writer())


def end_of_declarations(tools: Iterable[str], adapter: str | None) -> str:
    named = text_field("adapter", adapter) if adapter else NOTHING
    return record("undeclared", JsonFragment(f',"names":{_text_list(tools)}'), named, _writer())


def _writer() -> JsonFragment:
    """Return the `writer` field: this process's id prefix, which ties its records to it."""
    return text_field("writer", PROCESS.check_for_fork())


def own_id() -> JsonFragment:
    """Return an `id` field, by which a reader tells a repeated line from two equal records."""
    return text_field("id", new_id())


def lost(count: int) -> str:
    return record("lost", count_field("count", count), own_id())


def _degraded_field(pointers: tuple[str, ...]) -> str:
    """Sort a record's marks into `degraded`, `partial` and `types`."""
    degraded = [each for each in pointers if not each.endswith(PARTIAL) and TYPED not in each]
    text = f',"degraded":{_text_list(degraded)}' if degraded else ""
    if partial := [each.removesuffix(PARTIAL) for each in pointers if each.endswith(PARTIAL)]:
        text += f',"partial":{_text_list(partial)}'
    marks = (each.partition(TYPED) for each in pointers)
    types = [
        f"{quote(pointer)}:{quote(name)}"
        for pointer, _, name in marks
        if name and not (degraded and may_be_inside(pointer, degraded))  # its keys may be secret
    ]
    if types:
        text += ',"types":{' + ",".join(types) + "}"
    return text


def _text_list(items: Iterable[str]) -> str:
    return "[" + ",".join(map(quote, items)) + "]"
