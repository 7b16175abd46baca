"""Withheld arguments that an error quotes, as `int(card)` and `raise_for_status` do."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any

from .._format import REDACTED
from .._guard import reraise_if_from_host
from .argument_converters import argument_converter_for
from .converters import DESCRIPTION, OBJECT, VALUE
from .copying import NUMBERS
from .redaction import RedactedKeys
from .text import parse_json_text

#: A shorter text could stand in an error by chance.
MIN_SECRET_LENGTH = 6
_MAX_SECRET_LENGTH = 10_000
_MAX_SECRETS = 200
_MAX_VISITS = 20_000


def find_secrets(value: object, keys: RedactedKeys, is_withheld: bool = False) -> list[str]:
    """Return the texts under redacted keys in an argument, or with `is_withheld` all of them."""
    secrets: list[str] = []
    remaining = [(value, is_withheld)]
    for value, is_withheld in remaining:  # which grows, so the shallow ones come first
        if type(value) is str and is_withheld and len(value) >= MIN_SECRET_LENGTH:
            secrets.append(value[:_MAX_SECRET_LENGTH])
            if len(secrets) == _MAX_SECRETS:
                break
        try:
            for key, item in islice(_parts_of(value), max(_MAX_VISITS - len(remaining), 0)):
                remaining.append((item, is_withheld or (type(key) is str and key in keys)))
        except Exception as error:  # what cannot be read is not recorded either
            reraise_if_from_host(error)
    return secrets


def _parts_of(value: Any) -> Iterable[tuple[object, object]]:
    """Return what a value holds, each with its key if it has one."""
    if type(value) in NUMBERS:
        return ()
    if type(value) is str:
        return [(None, parse_json_text(value))]
    kind, read = argument_converter_for(type(value))
    if kind is DESCRIPTION:
        return ()
    if kind is VALUE:
        return [(None, read(value))]
    if kind is OBJECT:
        return read(value).items()  # type: ignore[no-any-return]
    return enumerate(read(value))


def without_quotations(value: Any, secrets: Iterable[str]) -> Any:
    """Return plain data with each quotation of a secret replaced. It is equal if there is none."""
    from .quotations import QuotationFinder, replace_spans  # slow to import, and seldom needed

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
