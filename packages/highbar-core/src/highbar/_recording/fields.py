"""What the host hands us, as the fields that several types of record share.

`base` is the JSON Pointer of the object that the field stands in; for the record itself, "".
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from .._encoding.encoder import Encoder
from .._encoding.fast_path import encode_if_plain
from .._encoding.paths import without_paths
from .._encoding.scrubber import REDACTED_JSON
from .._encoding.text import pointer_step, replace_surrogates
from .._encoding.walk import Encoded
from .._guard import describe_error, log_problem
from . import lines
from .client_keys import client_keys
from .lines import NOTHING, JsonFragment
from .secrets import WithheldValues, encode_error

_ERRORS_THAT_MEAN_SUCCESS = ("null", "false", '""', "{}", "[]", "0")
_MAX_NAME_BYTES = 1_000
_NAME_ENCODER = Encoder(max_bytes=_MAX_NAME_BYTES)
_NO_NAMES: frozenset[str] = frozenset()
_EMPTY_OBJECT = Encoded("{}")
# Pydantic quotes the two ends of its input, which may be all of a tool's arguments. A search for
# withheld values cannot find so short a piece, and does not know those that a framework injected.
_PYDANTIC_INPUT = r", input_value=.{0,200}?(?=, input_type=)"


class ToolName:
    def __init__(self, text: str, is_exact: bool) -> None:
        self.text = text
        self.is_exact = is_exact  # whether `text` is exactly the name that was given

    def field(self, base: str = "") -> JsonFragment:
        fragment = lines.text_field("fn", self.text)
        if self.is_exact:
            return fragment
        return lines.join(fragment, lines.degraded([f"{base}/fn"]))


def tool_name(given: Any) -> ToolName:
    """Return a name that a record can hold, whatever was given."""
    if type(given) is str and 0 < len(given) < _MAX_NAME_BYTES and given.isascii():
        return ToolName(given, is_exact=True)
    is_text = issubclass(type(given), str)
    if not is_text:
        log_problem(f"needs a tool's name as text, and got {type(given).__name__}")
        if type(given) is FunctionType:
            return ToolName(replace_surrogates(given.__name__), is_exact=False)
    encoded = _NAME_ENCODER.encode(given, "")
    text = encoded.text
    if text[0] == '"':
        text = json.loads(text)
    if not text:
        return ToolName("<unnamed>", is_exact=False)
    return ToolName(text, is_exact=is_text and not encoded.degraded)


def value(encoder: Encoder, name: str, given: object, base: str = "") -> JsonFragment:
    return lines.field(name, encoder.encode(given, f"{base}/{name}"))


def optional(encoder: Encoder, name: str, given: object, base: str = "") -> JsonFragment:
    """Return one field, or nothing for None."""
    if given is None:
        return NOTHING
    return value(encoder, name, given, base)


def call_id(given: object, base: str = "") -> JsonFragment:
    if type(given) is str and len(given) < _MAX_NAME_BYTES // 8 and given.isascii():
        return lines.text_field("call_id", given)
    return optional(_NAME_ENCODER, "call_id", given, base)


def namespace(given: object) -> JsonFragment:
    """Return the `namespace` of a call or a request, or nothing if it has none."""
    if given is None:
        return NOTHING
    return lines.text_field("namespace", tool_name(given).text)


def error(
    encoder: Encoder, given: Any, since: int, withheld: tuple[WithheldValues, ...] = ()
) -> JsonFragment:
    """Return the `error` field, or nothing when what was given does not mean failure.

    It quotes no `withheld` value, nor a secret that was found in any outcome after `since`, which
    is a call's or a turn's `number`.
    """
    if given is None:
        return NOTHING
    text = describe_error(given) if issubclass(type(given), BaseException) else given
    if type(text) is str and "input_value=" in text:
        text = re.sub(_PYDANTIC_INPUT, "", text, flags=re.DOTALL)
    withheld += (WithheldValues(client_keys(given, text)),)
    # However small the limit, an error must not be cut down to one that means success.
    encoded = encode_error(encoder, text, max(encoder.max_bytes, _MAX_NAME_BYTES), since, withheld)
    if encoded.text not in _ERRORS_THAT_MEAN_SUCCESS:
        return lines.field("error", encoded)
    if encoded.degraded:
        return lines.join(lines.flag("error"), lines.degraded(["/error"]))
    return NOTHING


def arguments(
    encoder: Encoder, tool: str, args: object, raw_args: object = None, base: str = ""
) -> JsonFragment:
    """Return the `args` field, with `raw_args` for arguments that are not an object."""
    omitted = encoder.omitted.get(tool, _NO_NAMES)
    if type(args) is dict and raw_args is None and not omitted:
        text = encode_if_plain(args, encoder.max_bytes, encoder.keys)
        if text is not None:
            return lines.call_head(NOTHING, text)
    left_out = NOTHING
    if omitted and isinstance(args, dict):
        args, removed = without_paths(dict(dict.items(args)), sorted(omitted), f"{base}/args")
        left_out = JsonFragment("", tuple(removed), tuple(removed.values()))
    encoded = _EMPTY_OBJECT if args is None else encoder.encode_object(args, f"{base}/args")
    if encoded is None:
        log_problem(f"needs arguments as an object, and got {type(args).__name__}: see raw_args")
        encoded = _EMPTY_OBJECT
        if raw_args is None:
            raw_args = args
    if raw_args is None:
        return lines.join(lines.field("args", encoded), left_out)
    raw = encoder.encode(raw_args, f"{base}/raw_args", is_printed=True)
    if encoder.keys.redact or omitted or encoder.keys.is_word_in(raw.text):
        # Unparsed arguments have no keys to find a secret by, so all of them are withheld.
        raw = Encoded(REDACTED_JSON, (f"{base}/raw_args",), raw.secrets)
    encoded = Encoded(encoded.text, (f"{base}/args",), encoded.secrets)
    return lines.join(lines.field("args", encoded), lines.field("raw_args", raw), left_out)


def withheld_from(fragment: JsonFragment) -> tuple[WithheldValues, ...]:
    """Return what was redacted or omitted of some fields, if anything was."""
    return (WithheldValues(fragment.secrets),) if fragment.secrets else ()


def argument_pointers(names: Iterable[str], base: str = "") -> tuple[str, ...]:
    return tuple(f"{base}/args/{pointer_step(name)}" for name in sorted(names))


def unreadable_object(pointer: str) -> Encoded:
    """Stands for arguments or a context of which nothing is known."""
    return Encoded("{}", (pointer,))
