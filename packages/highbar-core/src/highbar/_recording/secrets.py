"""Keeping a withheld value out of a result or an error that quotes it, as `int(card)` does.

An error or a result travels up through outer calls and turns, perhaps across threads and inside
other exceptions. So once a secret is found quoted, it is looked for in the outcome of every call
and turn that had begun by then, and of none that begins later.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile

from .._encoding.encoder import Encoder
from .._encoding.scrubber import REDACTED_JSON, Scrubber, Secret
from .._encoding.secret_keys import NO_KEYS
from .._encoding.secret_texts import MIN_LENGTH, is_plain_word, longest_word_of, texts_by_key
from .._encoding.text import TYPED, utf8_size
from .._encoding.walk import ROOM_FOR_A_SECRET, Encoded, summarize_pointers
from .._guard import import_before_fork
from .lines import next_number

_MAX_REMEMBERED = 1_000
# How many parts of the withheld values are read.
_PARTS_AT_START = 100
_PARTS_FOR_A_RESULT = 2_000
_PARTS_FOR_AN_ERROR = 20_000
#: A result may have a secret in each of a thousand rows. Its first few are looked for in the rest.
_SECRETS_OF_A_RESULT = 10
#: A text may quote only the start of a long secret, so each piece of it is looked for.
_PIECE_LENGTH = 32
#: With more pieces, one pass over the text is quicker than a search for each.
_MAX_SEARCHES = 300
#: Past this many, only the start of each further secret is looked for.
_MAX_PIECES = 2_000

#: Secrets that were found quoted, as {text: key}, each after a `next_number()` that dates it.
QUOTED: deque[tuple[int, dict[str, str]]] = deque(maxlen=_MAX_REMEMBERED)

import_before_fork("highbar._encoding.quotations")


def quoted_since(number: int) -> dict[str, str]:
    since = takewhile(lambda entry: entry[0] > number, reversed(QUOTED.copy()))
    return {text: key for _, texts in since for text, key in texts.items()}


class _Pieces:
    """Secrets cut into pieces. A text that lacks a piece's longest word cannot quote that piece."""

    def __init__(self, secrets: dict[str, str]) -> None:
        self._keys: dict[str, str] = {}
        for secret, key in secrets.items():
            starts = {0}
            if len(self._keys) < _MAX_PIECES:
                starts |= {*range(0, len(secret) - _PIECE_LENGTH, _PIECE_LENGTH // 2)}
                starts.add(-_PIECE_LENGTH)
            self._keys |= {secret[start:][:_PIECE_LENGTH]: key for start in starts}
        self._words = [(piece, longest_word_of(piece)) for piece in self._keys]

    def that_may_be_in(self, json_text: str) -> dict[str, str]:
        if len(self._keys) > _MAX_SEARCHES and len(json_text) > ROOM_FOR_A_SECRET:
            return self._keys
        return {piece: self._keys[piece] for piece, word in self._words if word in json_text}


class WithheldValues:
    """Values that are left out of a record.

    Their texts are read briefly at the start, since the tool may change the values, and in depth
    when it has ended. `is_injected` is for what a framework fills in, which a result may repeat.
    """

    def __init__(self, secrets: Sequence[Secret], is_injected: bool = False) -> None:
        self.is_injected = is_injected
        self._secrets = secrets
        self._at_start = texts_by_key(secrets, _PARTS_AT_START)
        self._for_results: _Pieces | None = None

    def for_an_error(self) -> _Pieces:
        return _Pieces(self._at_start | texts_by_key(self._secrets, _PARTS_FOR_AN_ERROR))

    def for_a_result(self) -> _Pieces:
        if self._for_results is None:  # once, since a generator has many results
            texts = {text: key for text, key in self._at_start.items() if not is_plain_word(text)}
            texts |= texts_by_key(self._secrets, _PARTS_FOR_A_RESULT, with_words=False)
            self._for_results = _Pieces(texts)
        return self._for_results


def injected_texts(injected: Mapping[str, object]) -> tuple[WithheldValues, ...]:
    """Withhold only injected strings, since an injected object may hold the whole conversation."""
    texts = [(name, value) for name, value in injected.items() if type(value) is str]
    return (WithheldValues(texts, is_injected=True),) if texts else ()


def encode_error(
    encoder: Encoder, error: object, max_bytes: int, since: int, withheld: Iterable[WithheldValues]
) -> Encoded:
    """Encode an error without secrets. `since` is the `number` of its turn, or else its call."""
    own = [values.for_an_error for values in withheld]
    return _encode(encoder, error, "/error", max_bytes, own, quoted_since(since))


def encode_result(
    encoder: Encoder,
    result: object,
    pointer: str,
    max_bytes: int,
    since: int,
    withheld: Iterable[WithheldValues],
    has_failed: bool = False,
) -> Encoded:
    """Encode a result without secrets. If the call `has_failed`, it is scrubbed as an error."""
    own = [values.for_a_result for values in withheld if not values.is_injected]
    if has_failed:
        own = [values.for_an_error for values in withheld]
    return _encode(encoder, result, pointer, max_bytes, own, quoted_since(since))


def _encode(
    encoder: Encoder,
    value: object,
    pointer: str,
    max_bytes: int,
    own: list[Callable[[], _Pieces]],
    of_others: dict[str, str],
) -> Encoded:
    # Cut the value only after scrubbing, since a cut could leave the first part of a secret.
    spare = ROOM_FOR_A_SECRET if own or of_others else 0
    encoded = encoder.encode(value, pointer, max_bytes + spare, is_printed=True)
    if len(encoded.text) < MIN_LENGTH <= max_bytes:
        return encoded
    in_it = texts_by_key(encoded.secrets[:_SECRETS_OF_A_RESULT], _PARTS_AT_START, with_words=False)
    own_pieces = _Pieces(in_it).that_may_be_in(encoded.text)
    for read in own:
        own_pieces = own_pieces | read().that_may_be_in(encoded.text)
    pieces = own_pieces | _Pieces(of_others).that_may_be_in(encoded.text)
    if not pieces and utf8_size(encoded.text) <= max_bytes:
        return encoded
    try:
        from .._encoding.quotations import QuotationFinder  # slow to import, and seldom needed
    except ImportError:  # as when a deploy has replaced the files: withhold it all
        return Encoded(REDACTED_JSON, (pointer,))
    scrubber = Scrubber(NO_KEYS, find_more=QuotationFinder(pieces).spans)
    scrubbed = scrubber.scrub(json.loads(encoded.text), pointer)
    if scrubber.pointers and own_pieces:
        QUOTED.append((next_number(), own_pieces))
    cut = Encoder().encode(scrubbed, pointer, max_bytes)
    pointers = [*encoded.degraded, *scrubber.pointers]
    if cut.degraded or any(piece in each for each in pointers for piece in pieces):
        pointers = [pointer]  # finer pointers may lead into what was cut, or spell out a secret
    types = tuple(each for each in pointers if TYPED in each)
    pointers = [each for each in pointers if TYPED not in each]
    return Encoded(cut.text, summarize_pointers(pointers, pointer) + types)
