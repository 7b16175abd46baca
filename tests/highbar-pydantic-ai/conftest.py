import contextlib

import pytest

import highbar
import highbar_pydantic_ai
from highbar.testing import Watch


@pytest.fixture
def trace(file):
    with contextlib.closing(Watch(file.path, timeout=0.1)) as watch:
        yield watch.begin()


@pytest.fixture(autouse=True)
def hb(trace):
    hb = highbar.Highbar()
    highbar_pydantic_ai.instrument(hb)
    yield hb
    highbar_pydantic_ai.uninstrument()
