"""Keeping a withheld argument out of the error that quotes it, wherever that error is recorded.

An error travels up through outer calls and turns, perhaps across threads and inside other
exceptions. All of those began before it was raised. So a secret that an error quoted is looked
for in the errors of whatever began earlier, and of nothing that begins later.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Sequence
from itertools import takewhile

from .._encoding.encoder import Encoder
from .._encoding.secrets import without_quotations
from .._encoding.walk import Encoded
from .ids import next_number

_MAX_REMEMBERED = 1_000
_ROOM_FOR_A_SECRET = 100_000

#: Secrets that errors have quoted, each with a number from the sequence that ids are made of.
_quoted: deque[tuple[int, Sequence[str]]] = deque(maxlen=_MAX_REMEMBERED)


class Secrets:
    """What the error of one call or turn must not quote.

    Args:
        number: That of the id of the turn, or of a call that is in none.
        own: The call's own withheld texts.
    """

    def __init__(self, number: int, own: Sequence[str] = ()) -> None:
        self._number = number
        self._own = own

    def encode(self, encoder: Encoder, value: object, pointer: str, max_bytes: int) -> Encoded:
        since = takewhile(lambda entry: entry[0] > self._number, reversed(_quoted.copy()))
        secrets = {*self._own, *(secret for _, texts in since for secret in texts)}
        if not secrets:
            return encoder.encode(value, pointer, max_bytes)
        # It is cut only afterwards, since a cut could leave the first part of a secret.
        roomy = encoder.encode(value, pointer, max_bytes + _ROOM_FOR_A_SECRET)
        plain = json.loads(roomy.text)
        scrubbed = without_quotations(plain, secrets)
        if scrubbed == plain:
            return encoder.encode(value, pointer, max_bytes)
        if self._own:
            _quoted.append((next_number(), self._own))
        return Encoded(encoder.encode(scrubbed, pointer, max_bytes).text, (pointer,))
