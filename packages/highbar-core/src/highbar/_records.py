"""The trace format: a record as one line, and the fields that several kinds of record share.

Records are put together from JSON text, so that a value is encoded once for all that hold it.
"""

from __future__ import annotations

import os
from itertools import count
from json import loads
from time import time_ns

from ._guard import describe_error, report
from ._plain import quote, whole
from ._values import REDACTED, Values, pointers_to

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    # Members of a record as JSON text, each after a comma, and the pointers of degraded values.
    Fields = tuple[str, tuple[str, ...]]
    # Parameter names by tool; None where they are unknown.
    Declarations = Mapping[str, tuple[str, ...] | None]

VERSION = "0.1.0"
NOTHING: Fields = ("", ())
_NO_ERROR = ("null", "false", '""', "{}", "[]", "0")
_MAX_NAME = 1_000
_NAMES = Values(limit=_MAX_NAME)

next_number = count(1).__next__


class _Process:
    """Holds what this process's ids start with: random, and new after a fork."""

    __slots__ = ("_prefixes", "prefix")

    def __init__(self) -> None:
        self._prefixes: dict[int, str] = {}
        self.check()

    def check(self) -> str:
        """Look at the pid: a server that forks from C runs no `register_at_fork` hook."""
        pid, known = os.getpid(), self._prefixes
        self.prefix: str = known.get(pid) or known.setdefault(pid, os.urandom(8).hex())
        return self.prefix


PROCESS = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=PROCESS.check)


def now() -> str:
    """Return the time as a JSON number of seconds. Cutting digits beats formatting a float."""
    digits = f"{time_ns()}"
    return f"{digits[:-9] or 0}.{digits[-9:-3] or 0}"


def line(kind: str, fields: str, degraded: Iterable[str] = ()) -> str:
    """Return one record. It ends in `ts`, by which a writer knows its own last bytes.

    `Span` spells this out for the two records of a call, where each function call counts.
    """
    if degraded:
        fields += degraded_member(degraded)
    return f'{{"v":1,"type":"{kind}"{fields},"ts":{now()}}}\n'


def degraded_member(pointers: Iterable[str]) -> str:
    return f',"degraded":{_texts(pointers)}'


def join(*parts: Fields) -> Fields:
    return "".join([text for text, _ in parts]), tuple([p for _, ps in parts for p in ps])


def hello(tools: Declarations) -> str:
    sdk = f"highbar-core/{VERSION}"
    greeting = line("hello", f',"sdk":"{sdk}","pid":{os.getpid()},"tools":{_texts(tools)}')
    return greeting + declaration(tools)


def declaration(tools: Declarations) -> str:
    if not tools:
        return ""
    params = ",".join(f"{quote(n)}:{_texts(p)}" for n, p in tools.items() if p is not None)
    return line("tools", f',"names":{_texts(tools)}' + (params and f',"params":{{{params}}}'))


def merge(known: dict[str, tuple[str, ...] | None], tools: Declarations) -> Declarations:
    """Add declarations to `known`, and return those that say something new."""
    news = {}
    for name, params in tools.items():
        before = known.get(name)
        joined = before if params is None else tuple(dict.fromkeys((*(before or ()), *params)))
        if name not in known or joined != before:
            known[name] = news[name] = joined
    return news


def optional(values: Values, key: str, value: object, base: str = "") -> Fields:
    """Return one member, or nothing for None."""
    return NOTHING if value is None else member(values, key, value, base)


def member(values: Values, key: str, value: object, base: str = "") -> Fields:
    text, degraded = values.snapshot(value, f"{base}/{key}")
    return f',"{key}":{text}', degraded


def failure(values: Values, error: object) -> Fields:
    """Return the `error` member, or nothing when `error` does not mean failure."""
    if error is None:
        return NOTHING
    if issubclass(type(error), BaseException):
        error = describe_error(error)  # type: ignore[arg-type]
    # However small the limit, an error must not be cut down to one that means success.
    text, degraded = values.snapshot(error, "/error", max(values.limit, _MAX_NAME))
    if text in _NO_ERROR:
        return (',"error":true', ("/error",)) if degraded else NOTHING
    return f',"error":{text}', degraded


def tool_name(fn: object) -> tuple[str, bool]:
    """Return a tool's name as text, and whether that is exactly what was given."""
    if type(fn) is str and 0 < len(fn) < _MAX_NAME and fn.isascii():
        return fn, True
    is_text = issubclass(type(fn), str)
    if not is_text:
        report(f"needs a tool's name as text, and got {type(fn).__name__}")
        if type(fn) is type(tool_name):
            return whole(fn.__name__), False
    text, degraded = _NAMES.snapshot(fn, "")
    name = loads(text) if text[0] == '"' else text
    return name or "<unnamed>", is_text and bool(name) and not degraded


def named(fn: object, base: str = "") -> tuple[str, Fields]:
    """Return a tool's name, and its `fn` member."""
    name, exact = tool_name(fn)
    return name, (f',"fn":{quote(name)}', () if exact else (f"{base}/fn",))


def arguments(
    values: Values, tool: str, args: object, raw_args: object = None, base: str = ""
) -> Fields:
    """Return the `args` member, with `raw_args` for arguments that are not an object."""
    omitted = values.omitted.get(tool)
    if omitted and isinstance(args, dict) and (held := omitted & args.keys()):
        rest = {key: value for key, value in args.items() if key not in held}
        return join(arguments(values, tool, rest, raw_args, base), ("", pointers_to(held, base)))
    snapshot = ("{}", ()) if args is None else values.fields(args, f"{base}/args")
    if snapshot is None:
        report(f"needs arguments as an object, and got {type(args).__name__}: see raw_args")
        snapshot, raw_args = ("{}", ()), args if raw_args is None else raw_args
    if raw_args is None:
        return f',"args":{snapshot[0]}', snapshot[1]
    raw = (f',"raw_args":{REDACTED}', (f"{base}/raw_args",))
    return join(
        (f',"args":{snapshot[0]}', (f"{base}/args",)),
        raw if values.redact or omitted else member(values, "raw_args", raw_args, base),
    )


def call_id(value: object, base: str = "") -> Fields:
    return optional(_NAMES, "call_id", value, base)


def _texts(items: Iterable[str]) -> str:
    return f"[{','.join(map(quote, items))}]"
