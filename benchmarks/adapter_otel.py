"""One recorded call that is also a span, with the SDK's provider and nothing to export it."""

import functools
import tempfile
from collections.abc import Callable

from opentelemetry.sdk.trace import TracerProvider
from workloads import RESULTS, tool_returning

import highbar
import highbar_otel

FOLDER = tempfile.TemporaryDirectory()


def set_up(hb: highbar.Highbar | None) -> Callable[[], object]:
    if hb is None:  # the bare call is recorded too
        hb = highbar.Highbar(f"{FOLDER.name}/trace.jsonl")
    else:
        highbar_otel.instrument(hb, TracerProvider())
    return functools.partial(hb.tool(tool_returning(RESULTS["small"])), "1042")


def tear_down() -> None:
    highbar_otel.uninstrument()
