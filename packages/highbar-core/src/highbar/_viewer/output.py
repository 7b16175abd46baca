"""The interface that the terminal, JSON lines and the page have in common."""

from __future__ import annotations

from typing import Protocol

from .._reading.envelopes import Envelope
from .turn_view import TurnView


class Output(Protocol):
    def begin_file(self, path: str, envelope: Envelope | None) -> None:
        """Say which file the next views come from. `envelope` is None for a trace."""

    def show(self, view: TurnView) -> None:
        """Show one view, or keep it for `finish`."""

    def finish(self) -> None:
        """Write whatever comes after the last view."""
