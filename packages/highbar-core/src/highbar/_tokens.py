"""Hand-off tokens. A token is a label, not a credential: its checksum only tells damage."""

from __future__ import annotations

import json
import re
from binascii import a2b_base64, b2a_base64, crc32
from contextlib import suppress

MAX_LENGTH = 512
#: The prefix of a hand-off's id if a test sent the work. No trace file has such a hand-off.
SENT_BY_A_TEST = "test-"

# A version and the hand-off's id, the `test` tag as JSON in Base64, and a checksum of those.
_TOKEN = r"(hb1\.([\w-]{1,80})\.([\w-]*))\.([0-9a-f]{8})"


class Token:
    __slots__ = ("handoff_id", "test")

    def __init__(self, handoff_id: str, test: object) -> None:
        self.handoff_id = handoff_id
        self.test = test


def make_token(handoff_id: str, test: object) -> str:
    """Return a token. If `test` does not fit in it, readers take it from the `handoff` record."""
    tag = ""
    if type(test) in (str, int, float):
        tag = b2a_base64(json.dumps(test, ensure_ascii=False).encode(errors="replace")).decode()
        tag = tag.rstrip("=\n").replace("+", "-").replace("/", "_")
    text = f"hb1.{handoff_id}.{tag}"
    token = f"{text}.{crc32(text.encode()):08x}"
    if len(token) > MAX_LENGTH:
        return make_token(handoff_id, None)
    return token


def read_token(token: object) -> Token | None:
    """Return None for anything but a whole token, as text or as bytes."""
    if type(token) is bytes:
        token = token.decode("latin-1")
    if type(token) is not str or not 0 < len(token) <= MAX_LENGTH:
        return None
    match = re.fullmatch(_TOKEN, token.strip(), re.ASCII)
    if match is None or crc32(match[1].encode()) != int(match[4], 16):
        return None
    if not match[3]:
        return Token(match[2], None)
    with suppress(ValueError, RecursionError):
        test = json.loads(a2b_base64(match[3].replace("-", "+").replace("_", "/") + "=="))
        if type(test) in (str, int, float):
            return Token(match[2], test)
    return None
