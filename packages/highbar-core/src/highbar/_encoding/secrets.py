"""Withheld arguments that an error quotes, as `int(card)` and `raise_for_status` do."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from .._frameworks import ClassSet
from .._guard import import_before_fork, reraise_if_from_host
from .argument_converters import argument_converter_for
from .converters import DESCRIPTION, OBJECT, VALUE, defining_class, raw_getattr
from .copying import NON_TEXT_SCALARS
from .redaction import REDACTED, RedactedKeys
from .text import parse_json_text

#: A shorter text could stand in an error by chance.
_MIN_LENGTH = 6
#: An error may quote only the start of a long secret, so each piece of it is looked for.
_PIECE_LENGTH = 32
_MAX_LENGTH = 4_096
_SECRET_HOLDERS = ClassSet("pydantic._SecretBase", "pydantic.SecretStr", "pydantic.SecretBytes")

import_before_fork("highbar._encoding.quotations")


def find_secrets(value: object, keys: RedactedKeys, is_withheld: bool, max_visits: int) -> set[str]:
    """Return the texts under redacted keys in an argument, or with `is_withheld` all of them.

    None of the argument's code is run.
    """
    secrets = set()
    remaining = [(value, is_withheld)]
    for part, is_secret in islice(remaining, max_visits):  # it grows: the shallow ones come first
        if is_secret and type(part) is bytes:
            part = part[:_MAX_LENGTH].decode(errors="replace")
        if is_secret and type(part) is str and len(part) >= _MIN_LENGTH:
            secrets.add(part[:_MAX_LENGTH])
        if len(remaining) >= max_visits:
            continue
        try:
            # No one long list may use up the visits.
            for key, item in islice(_parts_of(part), max_visits // 10):
                if type(item) not in NON_TEXT_SCALARS:
                    remaining.append((item, is_secret or (type(key) is str and key in keys)))
        except Exception as error:  # what cannot be read is not recorded either
            reraise_if_from_host(error)
    return secrets


def _parts_of(value: Any) -> Iterable[tuple[object, object]]:
    """Return what a value holds, each with its key if it has one."""
    cls = type(value)
    if cls is str:
        return [(None, parse_json_text(value))]
    kind, read = argument_converter_for(cls)
    if kind is OBJECT:
        return read(value).items()  # type: ignore[no-any-return]
    if cls in _SECRET_HOLDERS or defining_class(cls, "model_dump"):
        return [(None, raw_getattr(value, "__dict__"))]
    if kind is DESCRIPTION:
        return ()
    if kind is VALUE:
        return [(None, read(value))]
    return enumerate(read(value))


def pieces_that_may_be_in(json_text: str, secrets: Iterable[str]) -> set[str]:
    """Rule most pieces out quickly: no way of escaping a text changes its letters and digits."""
    found = set()
    for secret in secrets:
        starts = {*range(0, len(secret) - _PIECE_LENGTH, _PIECE_LENGTH // 2), -_PIECE_LENGTH}
        for piece in {secret[start:][:_PIECE_LENGTH] for start in starts}:
            if all(word in json_text for word in re.findall(r"[A-Za-z0-9]+", piece)):
                found.add(piece)
    return found


def without_quotations(value: Any, secrets: Iterable[str]) -> Any:
    """Return plain data with each quotation of a secret replaced. It is equal if there is none."""
    try:
        from .quotations import QuotationFinder, replace_spans  # slow to import, and seldom needed
    except ImportError:  # as when a deploy has replaced the files: withhold it all
        return REDACTED

    finder = QuotationFinder(secrets)

    def scrub(part: Any) -> Any:
        if isinstance(part, dict):
            return {scrub(key): scrub(item) for key, item in part.items()}
        if isinstance(part, list):
            return [scrub(item) for item in part]
        text = str(part)
        scrubbed = replace_spans(text, finder.spans(text), REDACTED)
        return part if scrubbed == text else scrubbed

    return scrub(value)
