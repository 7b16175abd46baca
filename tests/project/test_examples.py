"""What the examples' own tests leave out: a named model, and one live shop for many tests."""

import subprocess
import sys

import pytest

from support.model_server import chat, chat_call, model_server
from support.processes import ROOT, environment, run_python, serve

LIVE_TESTS = """
import os, httpx, pytest
from highbar.testing import call

client = httpx.Client(base_url=os.environ["SHOP_URL"], trust_env=False, timeout=60)

@pytest.mark.parametrize("n", range(200))
def test_both_orders(trace, n):
    trace.forbid("refund")
    client.post("/chat", json={"message": "Where are 1042 and 1043?"}, headers=trace.headers)
    trace.assert_calls(call("get_order", order_id="1043"), call("get_order", order_id="1042"))
"""


def test_the_openai_shop_asks_the_model_that_is_named(file):
    with model_server(chat(chat_call("get_order", '{"order_id": "1043"}')), chat()) as server:
        done = run_python(
            "from shop.openai_app import respond; print(respond('Hello'))",
            OPENAI_API_KEY="none",
            OPENAI_BASE_URL=server.url,
            SHOP_MODEL="named",
            HIGHBAR_TRACES_URL=file.path,
        )
    assert done.stdout == "Done.\n"
    assert [request["model"] for request in server.requests] == ["named"] * 2
    assert file.one()["result"]["status"] == "delivered"


@pytest.mark.slow
def test_the_demo_ends_with_the_bad_refund_refused(tmp_path):
    command = [sys.executable, str(ROOT / "examples/demo.py")]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ending = done.stdout.partition("\n4. ")[2]
    assert 'refund(order_id="1042", amount=89.0)  [refused]' in ending
    assert "I can't refund order 1042" in ending


@pytest.mark.slow
def test_200_tests_on_two_workers_share_one_live_shop(file, pytester, monkeypatch):
    command = "gunicorn --bind 127.0.0.1:{port} --workers 2 --threads 4 shop.langchain_app:app"
    with serve(command, HIGHBAR_TRACES_URL=file.path) as server:
        monkeypatch.setenv("SHOP_URL", server.url)
        pytester.makepyfile(LIVE_TESTS)
        done = pytester.runpytest_subprocess("-n2", f"--highbar-traces={file.path}")
    assert done.ret == pytest.ExitCode.OK
    done.assert_outcomes(passed=200)
