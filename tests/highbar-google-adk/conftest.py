import pytest

import highbar_google_adk


@pytest.fixture(autouse=True)
def uninstrumented():
    yield
    highbar_google_adk.uninstrument()


@pytest.fixture(autouse=True)
def gemini_on_loopback(monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "none")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", "http://127.0.0.1:1")
    for name in ("GEMINI_API_KEY", "GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI"):
        monkeypatch.delenv(name, raising=False)
