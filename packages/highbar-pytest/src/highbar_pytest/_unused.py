"""After a whole run, the recordings that no test uses."""

from __future__ import annotations

import json
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from ._model_tests import ModelTests
from ._terminal import printable
from ._trials import trial_numbers

_UNUSED = "highbar_unused"
_SELECTING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")


class Unused:
    def __init__(self, config: pytest.Config, model_tests: ModelTests) -> None:
        self._config = config
        self._model_tests = model_tests
        self._items: list[pytest.Item] = []
        self._folders: set[Path] = set()
        self._modules: set[Path] = set()
        self._has_skipped_collectors = False
        self._is_whole = not any(config.getoption(name, None) for name in _SELECTING)
        #: The unused recordings that each process found.
        self._found: list[list[str]] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self._is_whole &= not report.failed
        self._has_skipped_collectors |= report.skipped
        if report.passed and isinstance(collector, pytest.Directory):
            self._folders.add(collector.path)
        elif report.passed and isinstance(collector, pytest.File):
            self._modules.add(collector.path)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._is_whole &= not items

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        config = self._config
        was_whole, self._is_whole = self._is_whole, False  # stays False if the run is cut short
        outcome = yield
        # Only the controller can tell whether paths were given.
        is_worker = hasattr(config, "workeroutput")
        has_paths = config.args_source is pytest.Config.ArgsSource.ARGS and not is_worker
        has_stopped = session.shouldstop or session.shouldfail or config.option.collectonly
        self._is_whole = was_whole and not (has_paths or has_stopped)
        if self._is_whole and self._folders:
            self._found.append(self._find())
            if is_worker:
                config.workeroutput[_UNUSED] = self._found[0]  # type: ignore[attr-defined]
        return outcome

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._found.append(getattr(node, "workeroutput", {}).get(_UNUSED, []))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not (self._is_whole and self._found):
            return
        if unused := sorted(set(self._found[0]).intersection(*self._found)):
            terminalreporter.section("recordings that no test uses")
            for name in unused:
                terminalreporter.line(name)

    def _find(self) -> list[str]:
        here = self._config.invocation_params.dir
        folders = [folder for folder in self._folders if folder.is_relative_to(here)]
        files = {file for folder in folders for file in folder.glob("recordings/*/*.json")}
        if not files:
            return []
        from ._models import paths

        files -= {*self._model_tests.recordings, *self._asked_for()}
        # Nothing is known of the tests in a module that was skipped whole, or left out.
        patterns = self._config.getini("python_files")
        modules = {file for folder in folders for file in folder.glob("*.py")}
        unseen = {file for file in modules - self._modules if any(map(file.match, patterns))}
        spared = set(map(paths.folder_of, unseen))
        if unseen or self._has_skipped_collectors:  # they may ask for a conftest's fixtures
            spared |= set(map(paths.folder_of, modules - self._modules))
        return [
            printable(file.relative_to(here).as_posix())
            for file in files
            if file.parent not in spared and _is_a_recording(file)
        ]

    def _asked_for(self) -> Iterator[Path]:
        from ._models import paths

        for item in self._items:
            yield from paths.fixture_recording_paths(item)
            if item.get_closest_marker("replay") is not None:
                yield from (paths.recording_path(item, trial) for trial in trial_numbers(item))


def _is_a_recording(file: Path) -> bool:
    """Check the content, since a project may keep other files in a `recordings` folder."""
    try:
        document = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(document, dict) and {"version", "calls"} <= document.keys()
