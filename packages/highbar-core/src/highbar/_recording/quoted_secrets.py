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
from .._encoding.secrets import find_secrets, pieces_that_may_be_in, without_quotations
from .._encoding.walk import Encoded
from .ids import next_number

_MAX_REMEMBERED = 1_000
_ROOM_FOR_A_SECRET = 100_000
_VISITS_AT_START = 100
_VISITS_ON_FAILURE = 20_000

#: Secrets that errors have quoted, each with a number from the sequence that ids are made of.
_quoted: deque[tuple[int, set[str]]] = deque(maxlen=_MAX_REMEMBERED)


class WithheldValues:
    """The arguments of a call in which something is redacted, and those that are omitted.

    They are searched a little at once, since the tool may take a secret out of them, and in depth
    only if the call fails.
    """

    def __init__(self, encoder: Encoder, args: object, omitted: list[object]) -> None:
        self._keys = encoder.redacted
        self._args = args if self._keys.keys else None
        self._omitted = omitted
        self._found_at_start = self._find(_VISITS_AT_START)

    def texts(self) -> set[str]:
        return self._found_at_start | self._find(_VISITS_ON_FAILURE)

    def _find(self, max_visits: int) -> set[str]:
        redacted = find_secrets(self._args, self._keys, False, max_visits)
        return redacted | find_secrets(self._omitted, self._keys, True, max_visits)


class Secrets:
    """What the error of one call or turn must not quote.

    Args:
        number: The turn's sequence number, or the call's if it has no turn.
        own: What is withheld of the call's own arguments, or of the turn's context.
    """

    def __init__(self, number: int, own: Sequence[WithheldValues] = ()) -> None:
        self._number = number
        self._own = own

    def encode(self, encoder: Encoder, value: object, pointer: str, max_bytes: int) -> Encoded:
        since = takewhile(lambda entry: entry[0] > self._number, reversed(_quoted.copy()))
        of_others = {secret for _, secrets in since for secret in secrets}
        of_its_own = {secret for values in self._own for secret in values.texts()}
        if of_others or of_its_own:
            # It is cut only afterwards, since a cut could leave the first part of a secret.
            text = encoder.encode(value, pointer, max_bytes + _ROOM_FOR_A_SECRET).text
            own_pieces = pieces_that_may_be_in(text, of_its_own)
            pieces = own_pieces | pieces_that_may_be_in(text, of_others)
            plain = json.loads(text)
            scrubbed = without_quotations(plain, pieces) if pieces else plain
            if scrubbed != plain:
                if own_pieces:
                    _quoted.append((next_number(), own_pieces))
                return Encoded(encoder.encode(scrubbed, pointer, max_bytes).text, (pointer,))
        return encoder.encode(value, pointer, max_bytes)
