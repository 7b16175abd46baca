import pytest

import highbar
import highbar_crewai


@pytest.fixture
def hb(trace):
    hb = highbar.Highbar()
    highbar_crewai.instrument(hb)
    yield hb
    highbar_crewai.uninstrument()


@pytest.fixture(params=[True, False], ids=["native", "text"])
def is_native(request):
    return request.param
