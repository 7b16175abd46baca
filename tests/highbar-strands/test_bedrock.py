"""The page's example, on Strands' default model."""

import json
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zlib import crc32

import pytest
from pydantic import BaseModel
from strands import Agent

from support.pages import write_examples
from support.processes import ROOT, environment

USAGE = {"inputTokens": 20, "cacheReadInputTokens": 100, "outputTokens": 30, "totalTokens": 150}
REPLAYED = """
import pytest
from test_shop import agent, call

@pytest.mark.replay
def test_refund(trace):
    assert str(agent("Refund 1043")) == "Done.\\n"
    trace.assert_calls(call("refund", order_id="1043", amount=5))
    assert (trace.usage.llm_calls, trace.usage.input_tokens) == (2, 240)
    assert len(trace.requested) == 1
"""


def frame(kind, data):
    fields = {":event-type": kind, ":message-type": "event", ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = headers + json.dumps(data).encode()
    start = struct.pack(">II", len(body) + 16, len(headers))
    whole = start + struct.pack(">I", crc32(start)) + body
    return whole + struct.pack(">I", crc32(whole))


class Bedrock(BaseHTTPRequestHandler):
    """Asks for the first tool, and then answers."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        first, delta, reason = {"contentBlockIndex": 0}, {"text": "Done."}, "end_turn"
        body = frame("messageStart", {"role": "assistant"})
        if len(request["messages"]) == 1:
            use = {"toolUseId": "t1", "name": request["toolConfig"]["tools"][0]["toolSpec"]["name"]}
            body += frame("contentBlockStart", first | {"start": {"toolUse": use}})
            delta, reason = {"toolUse": {"input": '{"order_id": "1043"}'}}, "tool_use"
        body += frame("contentBlockDelta", first | {"delta": delta})
        body += frame("contentBlockStop", first) + frame("messageStop", {"stopReason": reason})
        body += frame("metadata", {"usage": USAGE, "metrics": {"latencyMs": 1}})
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.amazon.eventstream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def bedrock(monkeypatch, no_real_aws):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bedrock) as server:
        server.requests = []
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run_pytest(folder, *options):
    command = [sys.executable, "-m", "pytest", *options]
    done = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_runs(bedrock, tmp_path):
    write_examples(ROOT / "docs/strands.md", tmp_path)
    run_pytest(tmp_path)
    assert bedrock.requests == []


def test_a_recording_of_the_example_replays(bedrock, tmp_path):
    write_examples(ROOT / "docs/strands.md", tmp_path)
    (tmp_path / "test_replayed.py").write_text(REPLAYED)
    run_pytest(tmp_path, "test_replayed.py", "--highbar-record")
    assert len(bedrock.requests) == 2
    run_pytest(tmp_path, "test_replayed.py")
    assert len(bedrock.requests) == 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_older_structured_output_is_a_turn_with_a_model_call(bedrock, file, watched):
    class Order(BaseModel):
        order_id: str

    agent = Agent(callback_handler=None)
    assert agent.structured_output(Order, "Which?") == Order(order_id="1043")
    assert file.one("llm")["input_tokens"] == 120
    assert file.one("llm")["model"] == agent.model.get_config()["model_id"]
    assert file.one("turn")["response"] == {"order_id": "1043"}
    assert not watched.requested
