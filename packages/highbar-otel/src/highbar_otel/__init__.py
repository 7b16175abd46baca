"""Send a `Highbar`'s records to OpenTelemetry. `python -m highbar_otel` reads spans back."""

from __future__ import annotations

from collections.abc import Callable

from opentelemetry.trace import TracerProvider, get_tracer

import highbar
from highbar import Highbar
from highbar.adapter import check_highbar, listen

from ._sender import Sender

__all__ = ["instrument", "uninstrument"]

_stops: dict[Highbar, Callable[[], None]] = {}


def instrument(
    hb: Highbar, tracer_provider: TracerProvider | None = None, content: bool = False
) -> None:
    """Send turns, calls, model calls and refusals as GenAI spans, with or without a trace file.

    Args:
        hb: Whose records are sent. The same `hb` again takes the new settings.
        tracer_provider: By default the global one, which may be set later.
        content: Whether to send arguments, results, messages, errors' text and refusals' reasons,
            redacted as in the trace.
    """
    check_highbar(hb)
    if tracer_provider is not None and not hasattr(tracer_provider, "get_tracer"):
        got = type(tracer_provider).__name__
        raise TypeError(f"tracer_provider= takes a TracerProvider, not a {got}")
    if not isinstance(content, bool):  # the text "false" must not send everything
        raise TypeError(f"content= takes True or False, not a {type(content).__name__}")
    sender = Sender(hb, get_tracer("highbar", highbar.__version__, tracer_provider), content)
    if hb in _stops:
        _stops[hb]()
    _stops[hb] = listen(hb, sender.take)


def uninstrument() -> None:
    """Undo every `instrument`. A span that is open still ends with its call or turn."""
    while _stops:
        _stops.popitem()[1]()
