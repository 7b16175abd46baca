"""`write_report`: one page for a run of tests."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from .._reading.index import RecordIndex
from .._reading.render import describe_gap


def write_report(path: str | os.PathLike[str], tests: Iterable[Mapping[str, Any]]) -> None:
    """Write one offline page of tests, each with its calls, for a test runner's plugin.

    Args:
        path: The page. `FileExistsError` is raised if something else than a page is there.
        tests: In the order in which to show them. Each has a `name`, an `outcome` such as "failed",
            a `message`, and the `recording` and `complete` that `WatchedTrace.recording` returns.
            `offenders` may list the ids of the calls to mark.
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
    showing = Showing(page, Filters(), summary)
    for test in tests:
        index = RecordIndex()
        for record in test["recording"]["events"]:
            index.add(record)
        cautions = [f"{describe_gap(gap)}." for gap in index.gaps.values()]
        if not test["complete"]:
            cautions.append("This test's trace is incomplete: calls may be missing.")
        offenders = set(test.get("offenders", ()))
        facts = {key: test[key] for key in ("name", "outcome", "message")}
        page.begin_test(facts | {"cautions": list(dict.fromkeys(cautions))}, offenders)
        showing.show(views_of(index))
    page.finish()
