"""Escaping text for the terminal. A model's output or a test's id may hold any character."""

from __future__ import annotations

import shlex
import subprocess
import sys


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def command_line(words: list[str]) -> str:
    """Return one line that gives a shell these words."""
    if sys.platform == "win32":
        return " ".join(map(_for_windows, words))
    return " ".join(map(_for_posix, words))


def _for_posix(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    octets = word.encode("utf-8", "surrogateescape")
    text = "".join(chr(each) if bytes([each]).isalnum() else f"\\{each:03o}" for each in octets)
    return f"\"$(printf '{text}')\""


def _for_windows(word: str) -> str:
    quoted = subprocess.list2cmdline([word])
    is_special = not quoted.startswith('"') and any(char in word for char in "&|<>^(),;'{}@#")
    return f'"{quoted}"' if is_special else quoted
