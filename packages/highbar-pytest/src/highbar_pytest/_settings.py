"""The plugin's options, from the command line or else the ini file."""

from __future__ import annotations

import math
from pathlib import Path

import pytest


def path(config: pytest.Config, name: str) -> Path | None:
    """Return a path option, relative to the ini file if set there, else to where pytest ran."""
    given = config.getoption(f"highbar_{name}")
    if given:
        return config.invocation_params.dir / Path(given).expanduser()
    given = config.getini(f"highbar_{name}")
    if not given:
        return None
    if config.inipath is None:  # it was set with `-o`
        return config.rootpath / Path(given).expanduser()
    return config.inipath.parent / Path(given).expanduser()


def seconds(config: pytest.Config, name: str, default: float) -> float:
    given = config.getoption(f"highbar_{name}") or config.getini(f"highbar_{name}") or default
    try:
        if 0 <= float(given) < math.inf:
            return float(given)
    except ValueError:
        pass
    raise pytest.UsageError(f"--highbar-{name} is a number of seconds, not {given!r}")
