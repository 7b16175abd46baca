"""One order for a test's model calls, which depends on what they say and not on their timing."""

from __future__ import annotations

import functools
import re
from dataclasses import replace
from typing import Any, NamedTuple

from .canonical import Canonicals, canonical
from .comparing import as_the_model_sees_it, with_sorted_definitions
from .exchange import Api, ModelRequest, Reply
from .recording import Entry
from .results import ResultOrder
from .vary import Variation

#: What a provider makes up anew for each reply.
_MADE_UP = re.compile(
    r'"(id|\w*call_id|tool_use_id|toolUseId|previous_\w+_id|\w*[sS]ignature|encrypted_content)"'
    r': "[^"]*"'
)


class _Place(NamedTuple):
    """A request's sort key. Requests that a replay cannot tell apart tie, and keep their order."""

    #: The conversation so far. A request thus sorts just before the requests that continue it.
    items: list[str]
    rest: str


def in_conversations(
    entries: list[Entry], variation: Variation, canonicals: Canonicals
) -> list[list[Entry]]:
    """Return the entries as they are saved, with each conversation's together."""

    @functools.cache
    def steady(text: str) -> str:
        return _MADE_UP.sub("", variation.mask_json(text))

    results = ResultOrder(entries)
    held: dict[str, list[str]] = {}  # by a reply's id, the conversation that the provider keeps
    placed = []
    for entry in entries:
        request = results.apply(entry.request)
        rest = request.body
        if request.api is not Api.OTHER:
            request = replace(request, body=with_sorted_definitions(request.body))
            rest = as_the_model_sees_it(rest)
        field = request.api.codec.conversation_field
        said = rest.get(field, [])
        texts = canonicals.of_shared_items(said if isinstance(said, list) else [said])
        earlier = next((each for each in _references(request) if each in held), "")
        items = [*held.get(earlier, ()), *map(steady, texts)]
        path = request.path.replace(earlier, "")
        place = _Place(items, steady(canonical([request.api.value, path, rest | {field: None}])))
        placed.append((place, Entry(request, entry.reply)))
        if reply_id := _id_of(entry.reply):
            held[reply_id] = items
    conversations: list[list[Entry]] = []
    previous: list[str] = []
    for place, entry in sorted(placed, key=lambda pair: pair[0]):
        if not previous or place.items[: len(previous)] != previous:
            conversations.append([])
        conversations[-1].append(entry)
        previous = place.items
    return conversations


def _references(request: ModelRequest) -> list[str]:
    """Return what may be the id of the reply that a request continues or asks about."""
    thread = request.body.get("thread")
    message = thread.get("previous_message_id") if isinstance(thread, dict) else None
    ids = [request.body.get("previous_response_id"), message, *request.path.split("/")]
    return [each for each in ids if isinstance(each, str)]


def _id_of(reply: Reply) -> str | None:
    head: Any = reply.events[0].data if reply.events else reply.body
    if isinstance(head, dict):
        head = head.get("response") or head.get("message") or head
    return str(head["id"]) if isinstance(head, dict) and head.get("id") else None
