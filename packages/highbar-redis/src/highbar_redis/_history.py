"""`History`: a Redis list for each conversation.

A list's first item is its generation: a random id that tells it from an expired list of that key.
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

_PREFIX = "highbar:history:"
_SECONDS = 5  # core gives up on a store after this long too
_APPEND = """
local known, length, only_if_unchanged, new_generation, milliseconds = unpack(ARGV, 1, 5)
local generation = redis.call("LINDEX", KEYS[1], 0) or ""
local unseen = redis.call("LRANGE", KEYS[1], generation == known and length + 1 or 1, -1)
local has_changed = generation ~= known or #unseen > 0
if #ARGV > 5 and not (only_if_unchanged == "1" and has_changed) then
    if generation == "" then
        generation = new_generation
        redis.call("RPUSH", KEYS[1], generation)
    end
    for place = 6, #ARGV do
        redis.call("RPUSH", KEYS[1], ARGV[place])
    end
    redis.call("PEXPIRE", KEYS[1], milliseconds)
end
return {generation, unseen}
"""


class History:
    """The `history` of `hb.enforce`, for many hosts. It connects when it is first needed.

        hb.enforce(rules, by="session_id", history=highbar_redis.History("redis://localhost"))

    Args:
        url: As redis-py takes it. The server must not evict keys.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        pool = redis.BlockingConnectionPool.from_url(  # so that a burst of calls waits its turn
            url,
            timeout=_SECONDS,
            decode_responses=True,
            socket_timeout=_SECONDS,
            socket_connect_timeout=_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        self._client: Any = redis.Redis(connection_pool=pool)
        self._keeps_its_keys = False

    def __reduce__(self) -> tuple[object, ...]:
        return History, (self._url,)

    def append(
        self,
        key: str,
        entries: Sequence[str],
        *,
        generation: str,
        length: int,
        only_if_unchanged: bool,
        ttl: float,
    ) -> tuple[str, list[str]]:
        """Do as `highbar.adapter.HistoryStore` says, in one round trip.

        Args:
            key: A hash.
            entries: What to add.
            generation: As the caller saw it last.
            length: How many entries the caller has seen.
            only_if_unchanged: Whether to add nothing unless the list is as the caller saw it.
            ttl: The seconds after which the list expires.
        """
        if not self._keeps_its_keys:
            self._check_eviction()
        seen = generation, length, int(only_if_unchanged)
        if_new = os.urandom(8).hex(), math.ceil(ttl * 1000)
        generation, unseen = self._client.eval(_APPEND, 1, _PREFIX + key, *seen, *if_new, *entries)
        return generation, unseen

    def _check_eviction(self) -> None:
        """An evicted history would look like a new one, and let a second refund through."""
        try:
            memory = self._client.info("memory")
        except redis.ResponseError:  # this user may not ask
            memory = {}
        if memory.get("maxmemory") and memory.get("maxmemory_policy", "noeviction") != "noeviction":
            raise ConnectionError("Redis may evict histories. Set maxmemory-policy to noeviction")
        self._keeps_its_keys = True
