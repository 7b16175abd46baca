import os

import pytest

import highbar_strands
from highbar.testing import Watch


@pytest.fixture(autouse=True)
def no_real_aws(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "ACCESS_KEY_ID": "none",
        "SECRET_ACCESS_KEY": "none",
        "REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "ENDPOINT_URL_BEDROCK_RUNTIME": "http://127.0.0.1:1",
        "CONFIG_FILE": tmp_path / "none",
        "SHARED_CREDENTIALS_FILE": tmp_path / "none",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", str(value))


@pytest.fixture(autouse=True)
def instrumented(hb):
    highbar_strands.instrument(hb)
    yield
    highbar_strands.uninstrument()


@pytest.fixture
def watched(hb, file):
    watch = Watch(file.path, timeout=0.1)
    yield watch.begin()
    watch.close()
