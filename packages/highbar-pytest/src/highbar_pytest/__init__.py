"""The pytest plugin for highbar: its fixtures, its markers and their reports."""

from ._plugin import (
    pytest_addoption,
    pytest_configure,
    pytest_load_initial_conftests,
    scripted_model,
    trace,
)

__all__ = [
    "pytest_addoption",
    "pytest_configure",
    "pytest_load_initial_conftests",
    "scripted_model",
    "trace",
]
