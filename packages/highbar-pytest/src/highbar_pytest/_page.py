"""`--highbar-html`: one page for the run, from this process or from all of pytest-xdist's."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from highbar.testing import write_report

from ._attempts import Attempt

_SPOOL = "highbar_page"


class Page:
    """Tests wait in temporary files, one for each process, so that few are in memory at once."""

    def __init__(self, config: pytest.Config, path: Path) -> None:
        self._config = config
        self._path = path
        self._spools: list[str] = []
        self._note = ""
        if not hasattr(config, "workeroutput"):
            try:  # now, so that a bad path costs no run and an old page cannot mislead
                path.parent.mkdir(parents=True, exist_ok=True)
                write_report(path, [])
            except OSError as error:
                raise pytest.UsageError(f"--highbar-html: {error}") from None

    def add(self, attempts: list[Attempt]) -> None:
        runs: dict[str, list[Attempt]] = {}
        for attempt in attempts:
            runs.setdefault(attempt.test, []).append(attempt)
        with tempfile.NamedTemporaryFile("w", encoding="ascii", delete=False) as spool:
            for name, own in runs.items():
                for number, attempt in enumerate(own, 1):
                    title = name if len(own) == 1 else f"{name} (run {number} of {len(own)})"
                    spool.write(json.dumps(_entry(title, attempt)) + "\n")
        self._spools.append(spool.name)
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_SPOOL] = self._spools

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._spools += getattr(node, "workeroutput", {}).get(_SPOOL, ())

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._note:
            terminalreporter.write_sep("-", self._note)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if hasattr(self._config, "workeroutput"):
            return
        try:
            write_report(self._path, self._failures_first())
            self._note = f"highbar's page of this run: {self._path}"
        except OSError as error:
            self._note = f"highbar could not write its page: {error}"
        for spool in self._spools:
            Path(spool).unlink(missing_ok=True)

    def _failures_first(self) -> Iterator[dict[str, Any]]:
        places = []
        for spool in self._spools:
            with open(spool, "rb") as file:
                for line in file:
                    test = json.loads(line)
                    start = file.tell() - len(line)
                    places.append((test["outcome"] != "failed", test["name"], spool, start))
        for _, _, spool, start in sorted(places):
            with open(spool, "rb") as file:
                file.seek(start, os.SEEK_SET)
                yield json.loads(file.readline())


def _entry(title: str, attempt: Attempt) -> dict[str, Any]:
    recording, complete = attempt.trace.recording()
    outcome, message = ("passed", "") if attempt.passed else attempt.excuse
    if attempt.failures:
        outcome, message = "failed", "\n\n".join(attempt.failures)
    return {
        "name": title,
        "outcome": outcome,
        "message": message,
        "offenders": attempt.offenders,
        "recording": recording,
        "complete": complete,
    }
