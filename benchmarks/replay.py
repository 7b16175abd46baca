"""Replay of a 40-step conversation, beside vcrpy matching on the body. Needs openai and vcrpy.

Then 500 exchanges through bare httpx, whose live run has the least CPU to be compared with.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

MAX_RATIO = 0.2
REPEATS = 3
MAX_LONG_RATIO = 3
# Both sides are timed from before the recording is loaded until after the last check.
CONFTEST = """
import time, pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    start = time.process_time()
    outcome = yield
    with open(f"{item.name}.seconds", "a") as file:
        print(time.process_time() - start, file=file)
    return outcome
"""
TESTS = """
import json, os, openai, pytest, vcr

client = openai.OpenAI(base_url=os.environ["MODEL_URL"], api_key="none", max_retries=0)
client.chat.completions  # imported on first use
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": name, "parameters": SCHEMA}}
    for name in ("get_order", "refund", "cancel")
]

def converse():
    messages = [
        {"role": "system", "content": "You handle a shop's orders. Refund only delivered ones."},
        {"role": "user", "content": "Check all my orders."},
    ]
    for _ in range(40):
        reply = client.chat.completions.create(model="m", messages=messages, tools=TOOLS)
        message = reply.choices[0].message
        messages.append(message.to_dict())
        for call in message.tool_calls:
            order = json.loads(call.function.arguments) | {"status": "delivered", "total": 18.5}
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(order)})
    assert len(messages) == 82

@pytest.mark.replay
def test_highbar():
    converse()

def test_vcrpy():
    with vcr.use_cassette("cassette.yaml", match_on=["method", "uri", "body"]):
        converse()
"""
LONG_TEST = """
import os, httpx, pytest

def converse():
    messages = [{"role": "system", "content": os.environ["PROMPT"]}]
    with httpx.Client(base_url=os.environ["MODEL_URL"]) as client:
        for step in range(500):
            messages.append({"role": "user", "content": f"Result {step}: " + "row " * 25})
            reply = client.post("/chat/completions", json={"model": "m", "messages": messages})
            messages.append(reply.raise_for_status().json()["choices"][0]["message"])

def test_live():
    converse()

@pytest.mark.replay
def test_long():
    converse()
"""
# The whole run, since a recording is saved at its end.
LONG_CONFTEST = """
import pathlib, time, pytest

def pytest_collection_finish():
    global start
    start = time.process_time()

def pytest_unconfigure():
    pathlib.Path("seconds").write_text(str(time.process_time() - start))
"""


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests += 1
        step = len(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"])
        function = {"name": "get_order", "arguments": json.dumps({"order_id": str(1000 + step)})}
        call = {"id": f"call_{step:024}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        reply = {
            "id": f"chatcmpl-{step:029}",
            "object": "chat.completion",
            "created": 1_800_000_000 + step,
            "model": "m",
            "choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}],
            "usage": {"prompt_tokens": 30 * step, "completion_tokens": 20},
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def model_server():
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def measure(folder: Path) -> dict[str, tuple[float, float]]:
    """Return each figure for highbar and for vcrpy."""
    (folder / "conftest.py").write_text(CONFTEST)
    (folder / "test_it.py").write_text(TESTS)
    with model_server() as server:
        url = f"http://127.0.0.1:{server.server_port}/v1"
        env = os.environ | {"MODEL_URL": url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-q", "-p", "highbar_pytest"]
        for options in [["--highbar-record"], *[[]] * REPEATS]:
            done = subprocess.run([*command, *options], cwd=folder, env=env, capture_output=True)
            if done.returncode or server.requests != 80:
                sys.exit(f"{server.requests} requests reached the model\n{done.stdout.decode()}")

    def best_ms(test: str) -> float:
        replays = (folder / f"{test}.seconds").read_text().split()[1:]
        return 1000 * min(map(float, replays))

    def kb(name: str) -> float:
        return (folder / name).stat().st_size / 1000

    return {
        "CPU time, ms": (best_ms("test_highbar"), best_ms("test_vcrpy")),
        "File size, KB": (kb("recordings/test_it/test_highbar.json"), kb("cassette.yaml")),
    }


def measure_long(folder: Path) -> dict[str, float]:
    """Return the least CPU seconds of each way to run the long conversation."""
    (folder / "conftest.py").write_text(LONG_CONFTEST)
    (folder / "test_it.py").write_text(LONG_TEST)
    with model_server() as server:
        url = f"http://127.0.0.1:{server.server_port}/v1"
        env = os.environ | {"MODEL_URL": url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

        def seconds(test: str, status: int, *options: str, prompt: str = "Be brief.") -> float:
            command = [sys.executable, "-m", "pytest", "-p", "highbar_pytest", "-k", test, *options]
            done = subprocess.run(
                command, cwd=folder, env=env | {"PROMPT": prompt}, capture_output=True
            )
            if done.returncode != status:
                sys.exit(done.stdout.decode())
            return float((folder / "seconds").read_text())

        def one_round() -> dict[str, float]:
            return {
                "Live": seconds("test_live", 0),
                "Recording": seconds("test_long", 0, "--highbar-record"),
                "Replaying": seconds("test_long", 0),
                "Reporting a miss": seconds("test_long", 1, prompt="Be very brief."),
            }

        rounds = [one_round() for _ in range(REPEATS)]
    return {name: min(each[name] for each in rounds) for name in rounds[0]}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(Path(folder))
    print("| | highbar | vcrpy | ratio |\n|---|---:|---:|---:|")
    missed = []
    for name, (ours, theirs) in figures.items():
        print(f"| {name} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} |")
        if ours / theirs > MAX_RATIO:
            missed.append(name)
    with tempfile.TemporaryDirectory() as folder:
        long = measure_long(Path(folder))
    print("\n| 500 exchanges | CPU time, s | ratio |\n|---|---:|---:|")
    for name, seconds in long.items():
        print(f"| {name} | {seconds:.2f} | {seconds / long['Live']:.2f} |")
        if seconds / long["Live"] > MAX_LONG_RATIO:
            missed.append(name)
    if missed:
        sys.exit(f"Over the limit: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
