"""Celery for highbar: sending a task is a hand-off, and each run of it is a turn."""

from ._signals import instrument, uninstrument

__all__ = ["instrument", "uninstrument"]
