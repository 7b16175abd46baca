"""One recorded call that is also a span, with the SDK's provider and nothing to export it."""

import functools
from collections.abc import Callable

from opentelemetry.sdk.trace import TracerProvider
from workloads import RESULTS, tool_returning

import highbar
import highbar_otel


def set_up(hb: highbar.Highbar | None) -> Callable[[], object]:
    get_order = tool_returning(RESULTS["small"])
    if hb is not None:
        highbar_otel.instrument(hb, TracerProvider())
        get_order = hb.tool(get_order)
    return functools.partial(get_order, "1042")


def tear_down() -> None:
    highbar_otel.uninstrument()
