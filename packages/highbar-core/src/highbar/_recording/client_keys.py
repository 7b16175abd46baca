"""The keys of model clients, which a provider or a gateway may repeat in its error."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from .._encoding.argument_converters import argument_converter_for
from .._encoding.converters import OBJECT, raw_getattr
from .._encoding.scrubber import Secret
from .._encoding.secret_keys import CREDENTIALS
from .._guard import guard

#: Where the exceptions of HTTP clients keep the request, and where that keeps its headers.
_WAYS_TO_HEADERS = ("request", "_request", "response", "headers")
_MAX_STEPS = 200
#: In the environment, a shorter key is a dummy such as "ollama", which any error may name.
_SHORTEST_KEY = 16
#: How the keys of OpenAI, Anthropic, their gateways and Google look.
_KEY_SHAPE = r"(?<![A-Za-z0-9])(?:sk-|AIza)(?=[\w-]*\d)[\w-]{20,}"


def client_keys(error: object, text: object) -> list[Secret]:
    """Return the keys that the text of an error may quote."""
    keys: list[object] = []
    with guard("look for a client's key in an error"):
        if type(text) is str and ("sk-" in text or "AIza" in text):
            keys += re.findall(_KEY_SHAPE, text, re.ASCII)
        for name in list(os.environ):
            if name.endswith(("API_KEY", "AUTH_TOKEN")):
                key = os.environ.get(name, "")
                keys += [key] if len(key) >= _SHORTEST_KEY else []
        # An error that is given as text is mostly reported while its exception is handled.
        keys += _sent_credentials([error, sys.exception()])
    return [("api_key", key) for key in keys]


def _sent_credentials(holders: list[Any]) -> Iterator[object]:
    """Yield the credentials in the headers of the requests behind some exceptions."""
    for holder in islice(holders, _MAX_STEPS):  # the list grows during the loop
        cls = type(holder)
        if issubclass(cls, BaseException):
            holders += _causes_of(holder)
        kind, read = argument_converter_for(cls)
        if kind is OBJECT:
            for name, value in read(holder).items():
                if type(name) is str and name in CREDENTIALS:
                    yield value
        try:
            stored = raw_getattr(holder, "__dict__")
        except AttributeError:
            continue
        holders += [stored[name] for name in _WAYS_TO_HEADERS if name in stored]


def _causes_of(error: BaseException) -> list[Any]:
    causes = [raw_getattr(error, "__cause__"), raw_getattr(error, "__context__")]
    if issubclass(type(error), BaseExceptionGroup):
        causes += raw_getattr(error, "exceptions")
    return list({id(cause): cause for cause in causes if cause is not None}.values())
