"""The manual's example runs, and a recording of it replays."""

import re

from support.model_server import model_server
from support.pages import write_examples
from support.processes import ROOT

PAGE = ROOT / "docs/google-adk.md"


def gemini(part):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def test_the_example_passes(pytester):
    write_examples(PAGE, pytester.path)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_a_recording_of_the_example_replays(pytester, monkeypatch):
    write_examples(PAGE, pytester.path)
    example = pytester.path / "test_shop.py"
    text = re.sub(r", scripted_model|    scripted_model.*\n", "", example.read_text())
    example.write_text(text.replace("def test_", "import pytest\n@pytest.mark.replay\ndef test_"))
    asked = {"functionCall": {"name": "refund", "args": {"order_id": "1043"}}}
    with model_server(gemini(asked), gemini({"text": "Refunded."})) as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
        pytester.runpytest_subprocess("--highbar-record").assert_outcomes(passed=1)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
