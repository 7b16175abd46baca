import pytest

import highbar_langchain


@pytest.fixture(autouse=True)
def _instrumented(hb):
    highbar_langchain.instrument(hb)
    yield
    highbar_langchain.uninstrument()
