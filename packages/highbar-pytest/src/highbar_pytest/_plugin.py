"""What pytest loads: the options and the fixtures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from highbar.testing import WatchedTrace

from . import _settings
from ._misses import Misses
from ._model_tests import ModelTests
from ._page import Page
from ._run import Run
from ._saving import Saving
from ._summary import Summary
from ._trace_file import temporary_trace
from ._trials import Trials
from ._unused import Unused

if TYPE_CHECKING:
    from ._models.script import ScriptedModel

_RUN = pytest.StashKey[Run]()
_MODEL_TESTS = pytest.StashKey[ModelTests]()
_OPTIONS = {
    "traces": (
        "PATH",
        "read the trace file that a live server writes, or a folder of hosts' files",
    ),
    "archive": ("DIR", "store an envelope of each failing test in this folder"),
    "html": ("FILE", "write one page of the run's tests and their calls"),
    "grace": ("SECONDS", "wait this long for late calls when the run ends (default: 0)"),
    "timeout": (
        "SECONDS",
        "wait this long for open turns and calls, and a test's threads (default: 2)",
    ),
}
# Not in the ini file, where they would make every run call the real model.
_FLAGS = {
    "record": "let `replay` tests call the real model, and save those that pass or xfail",
    "live": "let `replay` tests call the real model, and save nothing",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the options to the command line, and those with a value to the ini file too."""
    group = parser.getgroup("highbar")
    for name, (metavar, meaning) in _OPTIONS.items():
        group.addoption(f"--highbar-{name}", metavar=metavar, help=meaning)
        parser.addini(f"highbar_{name}", meaning)
    for name, meaning in _FLAGS.items():
        group.addoption(f"--highbar-{name}", action="store_true", help=meaning)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Choose the trace file's path this early, since importing a conftest may fork a pool."""
    temporary_trace(early_config)


def pytest_configure(config: pytest.Config) -> None:
    """Register the markers, and the objects whose hooks do the work."""
    config.addinivalue_line(
        "markers", "trials(n, min_pass=n): run the test n times, on fresh traces and fixtures"
    )
    config.addinivalue_line(
        "markers", "replay(vary=[]): answer the test's model calls from its recording"
    )
    summary = Summary()
    page_path = _settings.path(config, "html")
    page = None
    if page_path is not None:
        page = Page(config, page_path)
        config.pluginmanager.register(page, "highbar-page")
    run = config.stash[_RUN] = Run(config, summary, page)
    saving, misses = Saving(summary), Misses()
    model_tests = config.stash[_MODEL_TESTS] = ModelTests(config, run, saving, misses, summary)
    # In this order, since the hook wrappers of each go around those of the earlier ones.
    plugins = {
        "run": run,
        "model-tests": model_tests,
        "saving": saving,
        "trials": Trials(run, model_tests),
        "misses": misses,
        "unused": Unused(config, model_tests),
        "summary": summary,
    }
    for name, plugin in plugins.items():
        config.pluginmanager.register(plugin, f"highbar-{name}")


@pytest.fixture
def trace(request: pytest.FixtureRequest) -> WatchedTrace:
    """What the agent's tools did in this test, with assertions on it."""
    return request.config.stash[_RUN].trace_of(request.node)


@pytest.fixture
def scripted_model(request: pytest.FixtureRequest) -> ScriptedModel:
    """A model that gives the replies which the test queues with `reply(...)`."""
    return request.config.stash[_MODEL_TESTS].scripted_model_of(request.node)
