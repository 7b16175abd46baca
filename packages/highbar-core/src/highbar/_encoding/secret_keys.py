"""Which keys have a secret as their value: credentials, and those that the user names."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from .text import quote

#: A key that is one of these, or ends in one as a word, holds a credential.
_CREDENTIAL_ENDINGS = (
    *("password", "passwd", "passphrase", "secret", "secretkey", "privatekey", "apikey"),
    *("accesstoken", "refreshtoken", "idtoken", "authtoken", "sessiontoken", "clientsecret"),
)
#: These count only as the whole key, unlike in `prior_authorization` or `fortune_cookie`.
_CREDENTIAL_HEADERS = ("authorization", "proxyauthorization", "cookie", "setcookie")
CREDENTIAL_NAMES = frozenset(_CREDENTIAL_ENDINGS + _CREDENTIAL_HEADERS)

# The words of `db_password`, `dbPassword` and `DBPassword`.
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+"
_MAX_REMEMBERED_KEYS = 2_000
_MAX_REMEMBERED_LENGTH = 100


def fold(key: str) -> str:
    """Return one spelling for `card_number`, `Card-Number` and `cardNumber`."""
    return key.casefold().replace("_", "").replace("-", "").replace(" ", "")


def _last_part(key: str) -> str:
    """Return `card` for a form's `user[card]`, and for the clashing keyword `kwargs.card`."""
    return fold(key).removesuffix("]").replace("[", ".").rpartition(".")[2]


@functools.lru_cache(64)
def _without_longer_forms(names: frozenset[str]) -> list[str]:
    return [name for name in names if not any(other in name for other in names - {name})]


class SecretKeys:
    """The keys in `redact`, and those of credentials apart from the ones in `keep`."""

    __slots__ = ("_names", "_secret", "keep", "ordinary", "redact", "with_credentials")

    def __init__(
        self, redact: Iterable[str] = (), keep: Iterable[str] = (), with_credentials: bool = True
    ) -> None:
        self.redact = frozenset(map(fold, redact))
        self.keep = frozenset(map(fold, keep))
        self.with_credentials = with_credentials
        #: Keys that were found neither to be secret nor to hold one. Most values have no others.
        self.ordinary: set[str] = set()
        self._secret: set[str] = set()
        # A text that holds a secret key holds one of these, once it is folded.
        names = self.redact | {fold(quote(key)[1:-1]) for key in self.redact}
        if with_credentials:
            names |= CREDENTIAL_NAMES
        self._names = _without_longer_forms(names)

    def __bool__(self) -> bool:
        return bool(self._names)

    def combined_with(self, other: SecretKeys) -> SecretKeys:
        """Return the keys that are secret to either."""
        if other.redact <= self.redact and other.keep >= self.keep:
            return self
        return SecretKeys(self.redact | other.redact, self.keep & other.keep)

    def __contains__(self, key: str) -> bool:
        if key in self.ordinary:
            return False
        if key in self._secret:
            return True
        is_secret = self._is_redacted(key) or self._is_credential(key)
        if len(key) <= _MAX_REMEMBERED_LENGTH and not self.may_be_in_text(key):
            remembered = self._secret if is_secret else self.ordinary
            if len(remembered) >= _MAX_REMEMBERED_KEYS:
                remembered.clear()
            remembered.add(key)
        return is_secret

    def hides(self, key: str, value: object) -> bool:
        """Whether this value is withheld. `has_password=True` gives no credential away."""
        if key not in self:
            return False
        return not (value is None or type(value) is bool) or self._is_redacted(key)

    def _is_redacted(self, key: str) -> bool:
        return fold(key) in self.redact or _last_part(key) in self.redact

    def _is_credential(self, key: str) -> bool:
        folded, last_part = fold(key), _last_part(key)
        if not self.with_credentials or folded in self.keep or last_part in self.keep:
            return False
        if last_part in CREDENTIAL_NAMES:
            return True
        if not last_part.endswith(_CREDENTIAL_ENDINGS):
            return False
        words = re.findall(_WORD, key[-_MAX_REMEMBERED_LENGTH:])
        return any("".join(words[-count:]).lower() in _CREDENTIAL_ENDINGS for count in (1, 2))

    def are_ordinary(self, keys: set[str]) -> bool:
        """Whether none of these is secret."""
        if keys <= self.ordinary:
            return True
        # Thousands of keys are data, such as ids, and are looked through in one go.
        if len(keys) > _MAX_REMEMBERED_KEYS // 10 and not self.is_named_in("\n".join(keys)):
            return True
        return not any(key in self for key in keys)

    def is_named_in(self, text: str) -> bool:
        """Whether a secret key may stand anywhere in a text."""
        folded = fold(text)
        return any(name in folded for name in self._names)

    def is_word_in(self, text: str) -> bool:
        """Whether a secret key stands in a text, with any punctuation around it."""
        if not self.is_named_in(text):
            return False
        return any(word in self for word in re.findall(r"\\\w|[\w-]+", text))

    def may_be_in_text(self, text: str) -> bool:
        """A quick test for a secret inside a text. False is certain; True is not."""
        if "@" in text and ("://" in text or ":\\" in text) and self.with_credentials:
            return True
        if "=" in text or '"' in text or "'" in text:
            return self.is_named_in(text) or ("\\u" in text and bool(self))
        return False

    def may_be_in_strings_of(self, encoded: str) -> bool:
        """As `may_be_in_text`, for all the strings in some JSON text at once.

        Python finds one character far more quickly than two, so single ones are tested first.
        """
        if "@" in encoded and ("://" in encoded or ":\\" in encoded) and self.with_credentials:
            return True
        if "\\" in encoded and '\\"' in encoded:
            return self.is_named_in(encoded) or ("\\\\u" in encoded and bool(self))
        if "=" in encoded or ("'" in encoded and ("':" in encoded or "'," in encoded)):
            return self.is_named_in(encoded)
        return False


CREDENTIALS = SecretKeys()
NO_KEYS = SecretKeys(with_credentials=False)
