"""JSON laid out for reading in a diff: what is short stays on one line."""

from __future__ import annotations

import json
from typing import Any

_WIDTH = 160


def lay_out(value: Any, indent: str = "") -> str:
    line = json.dumps(value, ensure_ascii=False)
    if len(indent) + len(line) <= _WIDTH or not isinstance(value, dict | list):
        return line
    inner = indent + " "
    if isinstance(value, dict):
        members = [f"{inner}{lay_out(key)}: {lay_out(item, inner)}" for key, item in value.items()]
    elif all(isinstance(item, int | float) for item in value):
        return line
    else:
        members = [inner + lay_out(item, inner) for item in value]
    return f"{line[0]}\n" + ",\n".join(members) + f"\n{indent}{line[-1]}"
