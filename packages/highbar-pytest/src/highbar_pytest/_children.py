"""Adding variables to the environment of each child process, and never to this process's own."""

from __future__ import annotations

import multiprocessing.process
import os
import subprocess
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import pytest

_POSITION_OF_ENV = 11  # in `Popen.__init__`

#: Is given a child's environment, and returns the variables to add or to change.
Variables = Callable[[Mapping[Any, Any]], Mapping[str, str]]


def add_to_children(patches: pytest.MonkeyPatch, variables: Variables) -> None:
    if isinstance(subprocess.Popen, type):  # and not a test's mock
        original = subprocess.Popen.__init__

        @wraps(original)
        def start(*args: Any, **kwargs: Any) -> None:
            given = os.environ if kwargs.get("env") is None else kwargs["env"]
            if len(args) <= _POSITION_OF_ENV and (more := variables(given)):
                kwargs["env"] = {os.fsdecode(name): given[name] for name in given} | dict(more)
            original(*args, **kwargs)

        patches.setattr(subprocess.Popen, "__init__", start)
    for holder, name in ((multiprocessing.process.BaseProcess, "start"), (os, "system")):
        patches.setattr(holder, name, _with_variables(getattr(holder, name), variables))


def _with_variables(start: Callable[..., Any], variables: Variables) -> Callable[..., Any]:
    """Wrap a function that takes no `env`, by changing `os.environ` while it starts a child."""

    @wraps(start)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with pytest.MonkeyPatch.context() as patches:
            for name, value in variables(os.environ).items():
                if os.environ.get(name) != value:
                    patches.setenv(name, value)
            return start(*args, **kwargs)

    return wrapper
