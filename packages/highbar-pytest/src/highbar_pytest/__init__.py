"""The pytest plugin for highbar: the `trace` fixture, the `trials` marker, and their reports."""

from ._plugin import pytest_addoption, pytest_configure, pytest_load_initial_conftests, trace

__all__ = ["pytest_addoption", "pytest_configure", "pytest_load_initial_conftests", "trace"]
