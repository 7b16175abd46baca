"""Text in JSON: strings that stay on one line, and the steps of a JSON Pointer."""

from json.encoder import encode_basestring


def quote(text: str) -> str:
    """Return text that holds no surrogate as a JSON string."""
    quoted = encode_basestring(text)
    if quoted.isascii():
        return quoted
    return escape_line_breaks(quoted)


def replace_surrogates(text: str) -> str:
    """Return text that UTF-8 can hold: half a surrogate pair becomes U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def escape_line_breaks(text: str) -> str:
    """Escape the characters that JSON allows raw and `str.splitlines` breaks at."""
    return text.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def utf8_size(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text.encode())


def pointer_step(key: str) -> str:
    """Return a key as one step of a JSON Pointer."""
    return key.replace("~", "~0").replace("/", "~1")
