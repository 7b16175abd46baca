import pytest

from highbar.testing import load
from support.handmade import write


@pytest.fixture
def trace_of(tmp_path):
    return lambda *lines, test=None: load(write(tmp_path / "t.jsonl", *lines), test=test)


@pytest.fixture(scope="session")
def verdict():
    """Run an assertion. Return "pass", or the exception's class and message."""

    def run(assertion, *args, **kwargs):
        try:
            assertion(*args, **kwargs)
        except AssertionError as error:
            return f"{type(error).__name__}: {error}"
        return "pass"

    return run
