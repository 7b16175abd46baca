"""Keeping secrets out of a recording of model traffic, which is committed."""

from __future__ import annotations

import functools
import json
import marshal
import re
import weakref
from collections.abc import Iterable, Mapping
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

from .._bridge import next_number, quoted_since, strictest_encoder
from .._encoding.encoder import SECRET_LISTENERS
from .._encoding.quotations import QuotationFinder
from .._encoding.scrubber import REDACTED, Scrubber, Secret
from .._encoding.secret_keys import NO_KEYS, SecretKeys
from .._encoding.secret_texts import may_be_quoted_in, texts_by_key
from .._encoding.text import parse_json_text

#: Where the APIs hold the user's own objects. Elsewhere a key such as `name` is the API's.
_USER_FIELDS = ("args", "arguments", "input", "json", "metadata", "output", "response", "variables")
_CONVERSATIONS = ("contents", "input", "messages")
#: An object with one of these is a call or a message, and no request.
_CALL_KEYS = {"arguments", "name", "role"}
_API_WORDS = ("call_id", "id", "role", "tool_call_id", "tool_use_id", "type")
_SCHEME = r"(?i:bearer |basic )?"
_PLACEHOLDER = re.compile(rf"{_SCHEME}(\[redacted]|<vary \w+( number)?>|<not saved>|)")
#: What the model writes in an example, where a secret would go.
_EXAMPLE = re.compile(
    rf"""(f?["'])?{_SCHEME}(\$?{{[\w.]+}}|\$[A-Z_]+|<[A-Za-z_ -]+>|(?i:your)[A-Za-z_-]+"""
    r"""|(sk-)?(\.\.\.|\*+|x{3,})|pass|password)["']?"""
)
_SCHEMA_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_SCHEMA_KEYWORD = re.compile(
    r"\$\w+|\w+Of|(max|min|exclusive)\w+|\w*[pP]roperties|\w+Only|default|deprecated|description"
    r"|enum|examples?|format|items|nullable|pattern|required|title|type"
)
_MAX_PARTS = 20_000
_PARTS_OF_A_TRACED_SECRET = 100

_scrubbers: set[weakref.ref[RecordingScrubber]] = set()


def _note_traced(secrets: list[Secret]) -> None:
    for scrubber in filter(None, [reference() for reference in _scrubbers.copy()]):
        scrubber._traced.append(texts_by_key(secrets, _PARTS_OF_A_TRACED_SECRET, with_words=False))


SECRET_LISTENERS.append(_note_traced)


class RecordingScrubber:
    """For a test runner: scrubs one test's model traffic as this process's traces are scrubbed.

    Once this scrubber or a trace has found a value under a secret key, that value is removed from
    everything that is scrubbed later.

    Args:
        rules: The `rules` that a recording was made with, to treat today's requests alike. By
            default, those of every `Highbar` in this process.
    """

    def __init__(self, rules: Mapping[str, Any] | None = None) -> None:
        #: Whether any secret has been removed.
        self.has_scrubbed = False
        self._is_live = rules is None
        rules = rules or {}
        self._keys = SecretKeys(rules.get("redact", ()), rules.get("keep", ()))
        self._omit = {tool: frozenset(names) for tool, names in rules.get("omit", {}).items()}
        self._tools: set[str] = set()
        self._started = next_number()
        self._keys_by_text: dict[str, str] = {}
        self._traced: list[dict[str, str]] = []
        #: Each request repeats its conversation so far. These are its items as they were scrubbed,
        #: with the secrets in each, and the rules that applied.
        self._items: dict[bool, dict[bytes, tuple[Any, list[Secret]]]] = {}
        self._rules_of_items: object = None
        _scrubbers.add(weakref.ref(self, _scrubbers.discard))

    @property
    def rules(self) -> dict[str, Any]:
        """The rules in use, as JSON. A replay needs them, since it may load other `Highbar`s."""
        omit = {tool: sorted(names) for tool, names in sorted(self._omit.items()) if names}
        return {"redact": sorted(self._keys.redact), "keep": sorted(self._keys.keep), "omit": omit}

    def scrub(self, value: Any, tools: Iterable[str] = ()) -> Any:
        """Return a copy of a request's fields with no secret in it. A list of `tools` stays whole.

        Args:
            value: JSON in the shape of a model's API.
            tools: The names of the tools that the model is offered or asks for.
        """
        if self._is_live:
            self._tools.update(tools)
            now = strictest_encoder(self._tools).keys
            if not now.redact <= self._keys.redact or now.keep != self._keys.keep:
                self._keys = SecretKeys(self._keys.redact | now.redact, now.keep)
        found: list[Secret] = []
        value = self._by_key_again(value, found, is_printed=True)
        self._keys_by_text |= quoted_since(self._started)
        self._learn(texts_by_key(found, _MAX_PARTS, with_words=False))
        scrubbed = _without_quotations(value, self._may_be_in(value))
        self.has_scrubbed = self.has_scrubbed or bool(found) or scrubbed != value
        return scrubbed

    def secret_key_in(self, value: Any) -> str | None:
        """Return the key of a secret that a reply holds or quotes, or None if it has none.

        Args:
            value: JSON in the shape of a model's API.
        """
        found: list[Secret] = []
        if self._by_key_again(value, found, is_printed=False) != value:
            return found[0][0]
        for text in self._may_be_in(value):
            if _without_quotations(value, [text]) != value:
                return self._keys_by_text[text]
        return None

    def _learn(self, secrets: dict[str, str]) -> None:
        self._keys_by_text |= {text: key for text, key in secrets.items() if not _is_example(text)}

    def _may_be_in(self, value: Any) -> list[str]:
        while self._traced:
            texts = self._traced.pop().items()
            self._learn({text: key for text, key in texts if key in self._keys})
        if not self._keys_by_text:
            return []
        json_text = json.dumps(value)
        return [text for text in self._keys_by_text if may_be_quoted_in(json_text, text)]

    def _omitted_by(self, tool: object) -> frozenset[str]:
        if not isinstance(tool, str):
            return frozenset()
        if self._is_live and tool not in self._omit:
            self._omit[tool] = strictest_encoder([tool]).omitted.get(tool, frozenset())
        return self._omit.get(tool, frozenset())

    def _by_key_again(self, value: Any, found: list[Secret], is_printed: bool) -> Any:
        """Like `_by_key`, but with a cache for the items that a conversation repeats."""
        scrubbers = _Scrubbers(self._keys, found)
        for tool in [tool for tool, names in self._omit.items() if not names]:
            del self._omit[tool]  # look again: the tool may have been defined since
            self._omitted_by(tool)
        field = next((n for n in _CONVERSATIONS if isinstance(value, dict) and n in value), "")
        if not field or not isinstance(value[field], list) or value.keys() & _CALL_KEYS:
            return self._by_key(value, scrubbers, is_printed)
        omitted = {tool: names for tool, names in self._omit.items() if names}
        rules = self._keys.redact, self._keys.keep, omitted
        if rules != self._rules_of_items:
            self._items, self._rules_of_items = {True: {}, False: {}}, rules
        known = self._items[is_printed]
        # In marshal's version 2, equal values give equal bytes.
        keys = list(map(marshal.dumps, value[field], repeat(2)))
        for key, item in zip(keys, value[field], strict=True):
            if key not in known:
                before = len(found)
                known[key] = self._by_key(item, scrubbers, is_printed), found[before:]
        seen = list(map(known.__getitem__, keys))
        found[:] = chain.from_iterable(map(itemgetter(1), seen))
        items = list(map(itemgetter(0), seen))
        return self._by_key(value | {field: []}, scrubbers, is_printed) | {field: items}

    def _by_key(self, value: Any, scrubbers: _Scrubbers, is_printed: bool) -> Any:
        if isinstance(value, list):
            return [self._by_key(item, scrubbers, is_printed) for item in value]
        if not isinstance(value, dict):
            return scrubbers.of_data(is_printed).scrub(value)
        # In the model's own words, `password=…` is an example or code.
        is_printed &= value.get("role") != "assistant" and "arguments" not in value
        scrubbed = {}
        for name, item in value.items():
            if name in _USER_FIELDS and "name" in value:
                item = scrubbers.without(self._omitted_by(value["name"]), item)
            if _is_tool_list(name, item):
                scrubbed[name] = item
            elif scrubbers.of_api.withholds(name, item):
                scrubbed[name] = REDACTED
            elif name in _USER_FIELDS and isinstance(item, dict):
                scrubbed[name] = scrubbers.of_data(is_printed).scrub(item)
            else:
                scrubbed[name] = self._by_key(item, scrubbers, is_printed)
        return scrubbed


@functools.lru_cache(8)
def _credentials_but(keep: frozenset[str]) -> SecretKeys:
    return SecretKeys(keep=keep)


class _Scrubbers:
    """Scrubbers for each kind of part, which note what they find in one list."""

    def __init__(self, keys: SecretKeys, found: list[Secret]) -> None:
        self._found = found
        self.of_api = self._make(_credentials_but(keys.keep), False)
        self._of_data = [self._make(keys, is_printed) for is_printed in (False, True)]

    def _make(self, keys: SecretKeys, is_printed: bool) -> Scrubber:
        scrubber = Scrubber(
            keys, is_printed, is_harmless=_is_harmless if is_printed else _is_example
        )
        scrubber.found = self._found
        return scrubber

    def of_data(self, is_printed: bool) -> Scrubber:
        return self._of_data[is_printed]

    def without(self, omitted: frozenset[str], arguments: Any) -> Any:
        """Return a call's arguments, an object or JSON text, with the omitted ones redacted."""
        if not omitted:
            return arguments
        keys = omitted.union(path.rpartition(".")[2] for path in omitted)  # at any depth
        return self._make(SecretKeys(keys, with_credentials=False), False).scrub(arguments)


def _is_tool_list(name: str, value: object) -> bool:
    return name == "tools" and isinstance(value, list)


def _without_quotations(value: Any, secrets: list[str]) -> Any:
    if not secrets:
        return value
    scrubber = Scrubber(NO_KEYS, find_more=QuotationFinder(secrets).spans)

    def scrub(part: Any, name: str) -> Any:
        is_the_apis = name in _API_WORDS or isinstance(part, int | float)
        if is_the_apis or _is_tool_list(name, part):
            return part
        if isinstance(part, list):
            return [scrub(item, "") for item in part]
        if isinstance(part, dict) and name not in _USER_FIELDS:
            return {key: scrub(item, key) for key, item in part.items()}
        return scrubber.scrub(part)

    return scrub(value, "")


def _is_harmless(value: Any) -> bool:
    """Whether this is a placeholder, or the schema of a property that has a secret's name."""
    if isinstance(value, str):
        if _PLACEHOLDER.fullmatch(value):
            return True
        value = parse_json_text(value)
    if not isinstance(value, dict) or not all(map(_SCHEMA_KEYWORD.fullmatch, value)):
        return False
    return value.get("type") in _SCHEMA_TYPES or "$ref" in value or "anyOf" in value


def _is_example(value: Any) -> bool:
    return _is_harmless(value) or (isinstance(value, str) and bool(_EXAMPLE.fullmatch(value)))
