"""Secrets under each kind of key, in each kind of nesting."""

import collections
import dataclasses
import datetime
import json
import types
from urllib.parse import quote, urlencode

CORE = "Zq9Hidden7"  # every spelling of every secret holds this, at both ends
TAILS = ["", " a b", '"', "'", "\\", "é/+", "\n", ",)}", "%&=", "\"'\\"]
WORDS = [
    *("password", "passwd", "passphrase", "secret", "client_secret", "secret_key", "private_key"),
    *("api_key", "access_token", "refresh_token", "id_token", "auth_token", "session_token"),
]
HEADERS = ["authorization", "proxy_authorization", "cookie", "set_cookie"]
KEYS = [*WORDS, *HEADERS, *(f"db_{word}" for word in WORDS), "x_api_key", "card_number"]
ORDINARY = [
    *("token", "key", "page_token", "max_tokens", "secretary", "valid_token", "password_hint"),
    *("prior_authorization", "fortune_cookie", "public_key", "secrets_count", "passenger"),
]
SPELLINGS = [
    str,
    str.upper,
    lambda key: key.replace("_", "-"),
    lambda key: key.title().replace("_", "-"),
    lambda key: key.title().replace("_", ""),
    lambda key: key[0] + key.title().replace("_", "")[1:],
]


def as_object(key, value):
    name = key.replace("-", "_")
    return dataclasses.make_dataclass("Account", [name, "since"])(value, datetime.date(2026, 1, 2))


#: Each puts a value under a key, in a form that JSON can hold.
JSON_HOLDERS = [
    lambda key, value: {"user": "ann", key: value},
    lambda key, value: {key: {"inner": [value]}},
    lambda key, value: [["Accept", "json"], [key, value]],
    lambda key, value: f"https://shop.test/a?{urlencode({'q': 'mug', key: value, 'n': 1})}",
    lambda key, value: f"see https://shop.test/a?{urlencode({key: value})} for more",
    lambda key, value: f"postgresql://ann:{quote(value, safe='')}@db.test/shop",
]
HOLDERS = [
    *JSON_HOLDERS,
    lambda key, value: [(key.encode(), value)],
    lambda key, value: collections.OrderedDict({key: value, 1: 2}),
    lambda key, value: types.SimpleNamespace(**{key: value}),
    lambda key, value: [as_object(key, value)] * 20,
    as_object,
]
JSON_NESTINGS = [
    lambda inner: {"data": inner},
    lambda inner: [1, inner, None],
    json.dumps,
    lambda inner: json.dumps(inner, ensure_ascii=False, indent=1),
]
#: What an error prints, or a framework makes of a result.
PRINTED = [
    lambda key, value: repr({"since": datetime.date(2026, 1, 2), key: value, "n": 1}),
    lambda key, value: f"failed with {[(key, value), ('a', 'b')]}",
    lambda key, value: f"got {json.dumps({key: value})} from the server",
    lambda key, value: repr(json.dumps({key: value})),
    lambda key, value: json.dumps({"n": 1, key: [value, "x" * 50]})[:-30],
    lambda key, value: repr(as_object(key, value)),
    lambda key, value: f"user='ann' {key}={value!r} n=1",
    lambda key, value: f"host=db {key}={quote(value, safe='')} port=5432",
]


def secret(tail):
    return f"{CORE}{tail}{CORE}"


def draw(random, holders):
    """Return a value with a secret planted in it."""
    key = random.choice(SPELLINGS)(random.choice(KEYS))
    value = random.choice(holders)(key, secret(random.choice(TAILS)))
    for _ in range(random.randrange(4)):
        can_be_json = type(value) in (str, dict, list) and is_json(value)
        value = random.choice(JSON_NESTINGS[: 4 if can_be_json else 2])(value)
    return value


def is_json(value):
    try:
        json.dumps(value)
    except TypeError:
        return False
    return True
