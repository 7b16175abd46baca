"""Listing trace files by host. A file and its rotated parts belong to one host."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable
from typing import NamedTuple

#: What logrotate and Python's logging add: a number or a date, and perhaps `.gz`.
_ROTATED = re.compile(r"(.+?)(?:\.(\d{1,4})|[.-](\d{4}-?\d\d-?\d\d[\d_T-]*))?(\.gz)?")
_EXTENSIONS = (".jsonl", ".json", ".ndjson", ".log")


class TraceFile(NamedTuple):
    path: str
    #: The folder that the user named, if the file was found by listing one.
    folder: str | None = None
    #: The file's name without any rotation suffix.
    host: str = ""
    is_one_of_several: bool = False


def host_and_age(name: str, beside: Container[str]) -> tuple[str, tuple[int, int, str]]:
    """Return a file's host, and a key by which that host's files sort oldest first."""
    match = _ROTATED.fullmatch(name)
    if match is None:
        return name, (1, 0, "")
    base, number, date, compressed = match.groups()
    # `10.0.0.5` and `web.2` are hosts of their own.
    if (number or date) and (base.endswith(_EXTENSIONS) or base in beside):
        return base, (0, -int(number or 0), date or "")
    return name.removesuffix(".gz"), (1, -bool(compressed), "")


def files_in(folder: str) -> list[TraceFile]:
    """List a folder's traces, without hidden files, which are system files or partial copies."""
    names = {name for name in os.listdir(folder) if name[0] != "." and name != "lost+found"}
    ordered = sorted((*host_and_age(name, names), name) for name in names)
    return [TraceFile(os.path.join(folder, name), folder, host) for host, _, name in ordered]


def trace_files(paths: Iterable[str]) -> list[TraceFile]:
    """Return each file once, with folders expanded and each host's files oldest first."""
    paths = list(paths)
    by_host: dict[str, dict[str, tuple[object, TraceFile]]] = {}
    folder_of: dict[str, str] = {}
    named = set(paths)
    for path in paths:
        if not os.path.isdir(path):
            host, age = host_and_age(path, named)
            by_host.setdefault(host, {}).setdefault(path, (age, TraceFile(path, None, host)))
            continue
        for age_number, file in enumerate(files_in(path)):
            host = os.path.join(path, file.host)
            if folder_of.setdefault(file.host, path) != path:  # another folder has that name too
                file = file._replace(host=host)
            by_host.setdefault(host, {})[file.path] = ((2, age_number, ""), file)
    files = [file for parts in by_host.values() for _, file in sorted(parts.values())]
    return [file._replace(is_one_of_several=True) for file in files] if len(files) > 1 else files
