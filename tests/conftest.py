import logging

import pytest

import highbar
from highbar import _guard
from support.records import TraceFile


class Complaints(logging.Handler):
    def __init__(self):
        super().__init__()
        self.messages = []

    def emit(self, record):
        self.messages.append(self.format(record))

    def take(self):
        """Return what highbar has logged as one text, which makes it expected."""
        messages, self.messages = self.messages, []
        return "\n".join(messages)


@pytest.fixture(autouse=True)
def complaints():
    """Fail a test in which highbar logged unexpectedly: its guard would hide our own bugs."""
    handler = Complaints()
    _guard._logged_at.clear()
    logging.getLogger("highbar").addHandler(handler)
    yield handler
    logging.getLogger("highbar").removeHandler(handler)
    assert not handler.messages, handler.take()


@pytest.fixture(autouse=True)
def tracing_is_off(request, monkeypatch):
    """The `trace` fixture of any one test switches tracing on for the whole run."""
    if "trace" not in request.fixturenames:
        monkeypatch.delenv("HIGHBAR_TRACES_URL", raising=False)


@pytest.fixture
def file(tmp_path):
    return TraceFile(tmp_path / "trace.jsonl")


@pytest.fixture
def hb(file):
    return highbar.Highbar(file.path)
