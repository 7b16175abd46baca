"""Points each child process's model clients at the relay, and no client of this process."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import pytest

from ..addresses import BASE_URL_VARIABLES
from ..intercept import Interceptor

_POSITION_OF_ENV = 11  # in `Popen.__init__`


def _variables(environment: Mapping[Any, Any], interceptor: Interceptor) -> dict[str, str]:
    from ..relay import CHILD, CHILD_WITH_DEFAULT, relay_for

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
    return given | variables


def hook_subprocess(library: Any, interceptor: Interceptor) -> None:
    original = library.Popen.__init__

    @wraps(original)
    def start(*args: Any, **kwargs: Any) -> None:
        if interceptor.is_on and len(args) <= _POSITION_OF_ENV:
            given = kwargs.get("env")
            kwargs["env"] = _variables(os.environ if given is None else given, interceptor)
        original(*args, **kwargs)

    if isinstance(library.Popen, type):  # and not a test's mock
        interceptor.patches.setattr(library.Popen, "__init__", start)


def hook_multiprocessing(library: Any, interceptor: Interceptor) -> None:
    process = library.BaseProcess
    interceptor.patches.setattr(process, "start", _with_variables(process.start, interceptor))


def hook_os(library: Any, interceptor: Interceptor) -> None:
    interceptor.patches.setattr(library, "system", _with_variables(library.system, interceptor))
    if not hasattr(library, "fork"):
        return
    original = library.fork

    def fork() -> int:
        """A fork has its parent's clients and hooks, but would use up a copy of the script."""
        if interceptor.is_on:
            from ..relay import fork_with_relay

            return fork_with_relay(original, interceptor)
        return int(original())

    interceptor.patches.setattr(library, "fork", fork)


def _with_variables(start: Callable[..., Any], interceptor: Interceptor) -> Callable[..., Any]:
    """These take no environment, so this process's own is changed while they start a child."""

    @wraps(start)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with pytest.MonkeyPatch.context() as patches:
            if interceptor.is_on:
                for name, value in _variables(os.environ, interceptor).items():
                    if os.environ.get(name) != value:
                        patches.setenv(name, value)
            return start(*args, **kwargs)

    return wrapper
