"""Text in JSON: one-line strings, JSON inside a string, and the steps of a JSON Pointer."""

import json
import re
from collections.abc import Iterable
from json.encoder import encode_basestring
from typing import Any

#: Appended to the pointer of a *partial* value, which may have had more than is recorded. No real
#: pointer ends like this, since `~` is always followed by a digit.
PARTIAL = "/~?"
#: Separates the pointer of a Decimal or the like from the name of its type.
TYPED = "/~:"
_MAX_PARSED_LENGTH = 16_000_000
_JSON_START = re.compile(r"""\s*+([\[{"])""")


def parse_json_text(text: str, or_string: bool = False) -> Any:
    """Return the object or array that text holds, or else None.

    With `or_string`, JSON's string counts too: it may be JSON text that was encoded once more.
    """
    start = _JSON_START.match(text)
    if start is None or len(text) > _MAX_PARSED_LENGTH or (start[1] == '"' and not or_string):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def quote(text: str) -> str:
    """Return text that holds no surrogate as a JSON string."""
    quoted = encode_basestring(text)
    if quoted.isascii():
        return quoted
    return escape_line_breaks(quoted)


def replace_surrogates(text: str) -> str:
    """Return text that UTF-8 can hold: half a surrogate pair becomes U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def escape_line_breaks(text: str) -> str:
    """Escape the characters that JSON allows raw and `str.splitlines` breaks at."""
    return text.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def utf8_size(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text.encode())


def pointer_step(key: str) -> str:
    """Return a key as one step of a JSON Pointer."""
    return key.replace("~", "~0").replace("/", "~1")


def may_be_inside(pointer: str, others: Iterable[str]) -> bool:
    """Whether a pointer of `types`, in which `*` is any item, leads into one of the others."""
    steps = pointer.split("/")
    for other in others:
        theirs = other.split("/")
        is_deep_enough = len(steps) >= len(theirs) + ("*" in steps)
        pairs = zip(steps, theirs, strict=False)
        if is_deep_enough and all(ours in (step, "*") for ours, step in pairs):
            return True
    return False
