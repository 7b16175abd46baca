import contextlib
import os

import pytest

import highbar
import highbar_mcp
from highbar.testing import Watch

os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_LOG_ENABLED="false")


@pytest.fixture
def trace(file):
    with contextlib.closing(Watch(file.path, timeout=10)) as watch:
        yield watch.begin()


@pytest.fixture
def hb(trace):
    hb = highbar.Highbar()
    highbar_mcp.instrument(hb)
    yield hb
    highbar_mcp.uninstrument()
