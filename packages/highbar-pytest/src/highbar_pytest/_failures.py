"""The text of a failure for the HTML page: where it was raised, and every cause."""

from __future__ import annotations

import textwrap
import traceback
from pathlib import Path
from types import FrameType

import pytest

_RUNNERS = ("_pytest", "pluggy", "highbar", "highbar_pytest", "pytest_asyncio")


def message_of(report: pytest.TestReport, item: pytest.Item, error: BaseException | None) -> str:
    parts = []
    if reason := getattr(report, "wasxfail", None):
        parts.append(f"Expected to fail: {reason.removeprefix('reason: ')}")
    if error is None:
        parts.append(report.longreprtext)
    elif isinstance(report.longrepr, tuple):  # a skip's file, line and reason
        parts.append(report.longrepr[2])
    elif not isinstance(error, pytest.xfail.Exception):
        path, line, _ = item.location
        # With no frame to show, as when a guardrail fails after the body, point at the test.
        if line is not None and not _places(error, item):
            parts.append(f"{path}:{line + 1}")
        parts.append(_describe(error, item, set()))
    return "\n".join(filter(None, parts))


def _describe(error: BaseException, item: pytest.Item, seen: set[int]) -> str:
    seen.add(id(error))
    lines = [*_places(error, item), "".join(traceback.format_exception_only(error)).strip()]
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            lines += ["", textwrap.indent(_describe(member, item, seen), "    ")]
    if error.__suppress_context__:
        cause, lead = error.__cause__, "Caused by:"
    else:
        cause, lead = error.__context__, "Raised while handling:"
    if cause is not None and id(cause) not in seen:
        lines += ["", lead, _describe(cause, item, seen)]
    return "\n".join(lines)


def _places(error: BaseException, item: pytest.Item) -> list[str]:
    """Return the last line that ran in the test's file, and the line that raised."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [(Path(frame.f_code.co_filename), line) for frame, line in frames if _is_shown(frame)]
    own = [place for place in places if place[0] == item.path]
    root = item.config.rootpath
    return [
        f"{path.relative_to(root) if path.is_relative_to(root) else path}:{line}"
        for path, line in dict.fromkeys(own[-1:] + places[-1:])
    ]


def _is_shown(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _RUNNERS and "__tracebackhide__" not in frame.f_code.co_varnames
