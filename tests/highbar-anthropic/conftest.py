import pytest

import highbar_anthropic


@pytest.fixture(autouse=True)
def uninstrument():
    yield
    highbar_anthropic.uninstrument()
