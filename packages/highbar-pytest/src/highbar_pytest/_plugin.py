"""What pytest loads: the options and the fixture."""

from __future__ import annotations

import pytest

from highbar.testing import WatchedTrace

from ._run import Run
from ._summary import Summary
from ._trace_file import temporary_trace
from ._trials import Trials

_RUN = pytest.StashKey[Run]()
_OPTIONS = {
    "traces": ("FILE", "read the trace file that a live server writes, by trace.headers"),
    "archive": ("DIR", "store a recording envelope of each failing test in this folder"),
    "grace": ("SECONDS", "wait this long for late calls when the run ends (default: 0)"),
    "timeout": ("SECONDS", "let assertions wait this long for open turns and calls (default: 2)"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add each option to the command line and to the ini file."""
    group = parser.getgroup("highbar")
    for name, (metavar, meaning) in _OPTIONS.items():
        group.addoption(f"--highbar-{name}", metavar=metavar, help=meaning)
        parser.addini(f"highbar_{name}", meaning)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Announce the trace file this early, since importing a conftest may fork a pool."""
    temporary_trace(early_config)


def pytest_configure(config: pytest.Config) -> None:
    """Register the marker, and the objects whose hooks do the work."""
    config.addinivalue_line(
        "markers", "trials(n, min_pass=n): run the test n times, on fresh traces and fixtures"
    )
    summary = Summary()
    run = config.stash[_RUN] = Run(config, summary)
    for name, plugin in {"run": run, "trials": Trials(run), "summary": summary}.items():
        config.pluginmanager.register(plugin, f"highbar-{name}")


@pytest.fixture
def trace(request: pytest.FixtureRequest) -> WatchedTrace:
    """What the agent's tools did in this test, with assertions on it."""
    return request.config.stash[_RUN].trace_of(request.node)
