"""Points each child process's model clients at the relay, a loopback server in this process."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..._children import add_to_children
from ..addresses import BASE_URL_VARIABLES
from ..intercept import Interceptor


def _variables(environment: Mapping[Any, Any], interceptor: Interceptor) -> dict[str, str]:
    from ..relay import CHILD, CHILD_WITH_DEFAULT, relay_for

    if not interceptor.is_on:
        return {}
    relay = relay_for(interceptor)
    given = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
    region = given.get("AWS_REGION") or given.get("AWS_DEFAULT_REGION") or "us-east-1"
    variables = {}
    for name, default in BASE_URL_VARIABLES.items():
        base = given.get(name) or (name.startswith("AWS") and given.get("AWS_ENDPOINT_URL"))
        if base:
            variables[name] = relay.url_for(base.rstrip("/"), CHILD)
        elif default:
            variables[name] = relay.url_for(default.format(region=region), CHILD_WITH_DEFAULT)
    direct = given.get("no_proxy") or given.get("NO_PROXY")
    if direct != "*" and {"http_proxy", "all_proxy"} & set(map(str.lower, given)):
        variables["no_proxy"] = variables["NO_PROXY"] = f"{direct or ''},127.0.0.1".lstrip(",")
    return variables


def hook(library: Any, interceptor: Interceptor) -> None:
    """`library` is `os`."""
    add_to_children(interceptor.patches, lambda given: _variables(given, interceptor))
    if not hasattr(library, "fork"):
        return
    original = library.fork

    def fork() -> int:
        """Have the fork ask its parent for replies, or it would use up a copy of the script."""
        if interceptor.is_on:
            from ..relay import fork_with_relay

            return fork_with_relay(original, interceptor)
        return int(original())

    interceptor.patches.setattr(library, "fork", fork)
