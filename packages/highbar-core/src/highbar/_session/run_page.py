"""`write_report`: one page for a run of tests."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from .._reading.index import RecordIndex
from .._reading.lines import Record
from .._reading.render import describe_gap


def write_report(
    path: str | os.PathLike[str],
    tests: Iterable[Mapping[str, Any]],
    *,
    headline: str | None = None,
    passed: bool | None = None,
) -> None:
    """Write one offline page of tests, each with its calls, for a test runner's plugin.

    Args:
        path: The page. `FileExistsError` is raised if something else than a page is there.
        tests: In the order in which to show them. Each has a `name`, an `outcome` such as "failed"
            and a `message`. One with a trace has the `recording` and `complete` that
            `WatchedTrace.recording` returns. `offenders` and `suspects` may list the ids of calls
            to mark, and a `note` stands beside the name. A test that ran several times has `runs`,
            each in the form of a test.
        headline: The runner's own summary. By default the tests' outcomes are counted.
        passed: Whether the run passed as a whole. Only then is the headline green.
    """
    # Imported here, since most test runs write no page.
    from .._viewer.filters import Filters
    from .._viewer.page import PageOutput, may_be_overwritten
    from .._viewer.showing import Showing
    from .._viewer.status import Status
    from .._viewer.summary import Summary
    from .._viewer.views import views_of

    path = os.fspath(path)
    if not may_be_overwritten(path):
        raise FileExistsError(f"{path} exists and is no page of highbar's; name another file")
    status, summary = Status(is_quiet=True), Summary(Filters(), is_for_page=True)
    page = PageOutput(path, status, summary)
    page.headline, page.passed = headline, passed
    for test in tests:
        for entry in (test, *test.get("runs", ())):
            records = entry["recording"]["events"] if "recording" in entry else []
            facts = {key: entry[key] for key in ("name", "outcome", "message")}
            facts["note"], facts["isRun"] = entry.get("note"), entry is not test
            facts["cautions"] = _cautions(records, entry.get("complete", True))
            page.begin_test(facts, set(entry.get("offenders", ())), set(entry.get("suspects", ())))
            index = RecordIndex()
            for record in records:
                index.add(record)
            Showing(page, Filters(), summary).show(views_of(index))
    page.finish()


def _cautions(records: list[Record], is_complete: bool) -> list[str]:
    cautions = [f"{describe_gap(record)}." for record in records if record["type"] == "gap"]
    if not is_complete:
        cautions.append("This test's trace is incomplete: calls may be missing.")
    return list(dict.fromkeys(cautions))
