import pytest

from support.shop import Shop


@pytest.fixture
def shop(tmp_path, caplog):
    return Shop(tmp_path / "trace.jsonl")
