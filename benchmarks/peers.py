"""Compare what tracers add to a tool call: `peers.py PYTHON_WITH_THE_PYPI_SDK`.

Each tracer has a process of its own. They take turns at short rounds, and the best round counts.
The run fails if a tracer did not record every call, or if we miss a limit that we promise.
"""

import contextlib
import gzip
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from workloads import LAST, RESULTS

ROUNDS = 30
CALLS = {name: 200 if name == "small" else 20 for name in RESULTS} | {"off": 1000}
LIMITS = {"small": 4.0, "100 rows": 1.8, "off": 0.3, "import and first tool": 0.6}


class Tracer(NamedTuple):
    set_up: str  # a function in tracers.py
    distribution: str | None
    first_tool: str  # the least that imports it and decorates a function named `tool`


HIGHBAR = "import highbar; highbar.Highbar().tool(tool)"
TRACERS = {
    "floor": Tracer("floor", None, "pass"),
    "highbar-core": Tracer("highbar", "highbar-core", HIGHBAR),
    "PyPI highbar SDK": Tracer("highbar", None, HIGHBAR),
    "OpenTelemetry SDK": Tracer(
        "opentelemetry",
        "opentelemetry-sdk",
        "from opentelemetry.sdk.trace import TracerProvider, export;"
        " TracerProvider().get_tracer('shop').start_as_current_span('tool')(tool)",
    ),
    "Logfire": Tracer("logfire", "logfire", "import logfire; logfire.instrument()(tool)"),
    "Langfuse": Tracer("langfuse", "langfuse", "import langfuse; langfuse.observe()(tool)"),
    "LangSmith": Tracer("langsmith", "langsmith", "import langsmith; langsmith.traceable(tool)"),
}
# Every agent has loaded these three modules before it imports a tracer.
FIRST_TOOL = """
import asyncio, logging, time, typing

def tool(order_id: str, limit: int = 10) -> dict: ...

start = time.process_time()
{}
print(time.process_time() - start)
"""
# No setting of the user's can send a peer's traces anywhere but to the file or the stub.
ENVIRONMENT = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}


@contextlib.contextmanager
def stub(path: Path) -> Iterator[str]:
    """Serve on loopback, and append the body of every request to a file."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with path.open("ab") as out:
                out.write(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)
            reply = b"" if "protobuf" in self.headers.get("Content-Type", "") else b"{}"
            self.wfile.write(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply)
            )

        do_GET = do_PATCH = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def time_calls(pythons: dict[str, str], folder: Path) -> dict[str, dict[str, float]]:
    best: dict[str, dict[str, float]] = {label: {} for label in TRACERS}
    with contextlib.ExitStack() as stack:
        workers = {}
        for label, tracer in TRACERS.items():
            url = stack.enter_context(stub(folder / label))
            for mode in ("on", "off"):
                script = Path(__file__).with_name("tracers.py")
                workers[label, mode] = stack.enter_context(
                    subprocess.Popen(
                        [pythons[label], script, tracer.set_up, folder / label, url, mode],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        text=True,
                        cwd=folder,
                        env=ENVIRONMENT,
                    )
                )
        for _ in range(ROUNDS):
            for case, calls in CALLS.items():
                for label in TRACERS:
                    worker = workers[label, "off" if case == "off" else "on"]
                    request = json.dumps(["small" if case == "off" else case, calls])
                    print(request, file=worker.stdin, flush=True)
                    us = float(worker.stdout.readline())
                    best[label][case] = min(us, best[label].get(case, us))
    return best


def check_recorded(label: str, exported: bytes) -> None:
    expected = ROUNDS * sum(CALLS[name] for name in RESULTS)
    calls = len(set(re.findall(rb"ord_\d{7}", exported)))
    results = exported.count(LAST.encode())
    if calls != expected or results < expected:
        sys.exit(f"{label} recorded {calls} calls and {results} whole results, of {expected}")


def first_tool_ms(python: str, tracer: Tracer) -> float:
    source = FIRST_TOOL.format(tracer.first_tool)
    return float(subprocess.check_output([python, "-c", source], env=ENVIRONMENT)) * 1000


def main(sdk_python: str) -> None:
    pythons = dict.fromkeys(TRACERS, sys.executable) | {"PyPI highbar SDK": sdk_python}
    with tempfile.TemporaryDirectory() as folder:
        us = time_calls(pythons, Path(folder))
        for label in TRACERS:
            check_recorded(label, Path(folder, label).read_bytes())
    imports = [
        {label: first_tool_ms(pythons[label], tracer) for label, tracer in TRACERS.items()}
        for _ in range(ROUNDS)
    ]
    import_ms = {label: min(each[label] for each in imports) for label in TRACERS}
    floor = us.pop("floor")
    floor["off"] = floor["small"]
    rows = {
        label: {case: times[case] / floor[case] for case in CALLS}
        | {"import and first tool": import_ms[label] / import_ms["PyPI highbar SDK"]}
        for label, times in us.items()
    }
    print(f"Python {platform.python_version()}. Multiples of the floor.")
    print(f"The last column is in multiples of {import_ms['PyPI highbar SDK']:.0f} ms.\n")
    print("| |", " | ".join(CALLS), "| import and first tool |\n|---|" + "---:|" * (len(CALLS) + 1))
    print("| floor |", " | ".join(f"{floor[case]:.1f} µs" for case in CALLS), "| |")
    for label, row in rows.items():
        distribution = TRACERS[label].distribution
        name = f"{label} {version(distribution)}" if distribution else label
        print(f"| {name} |", " | ".join(f"{x:.{2 if x < 10 else 0}f}" for x in row.values()), "|")
    if missed := [case for case, limit in LIMITS.items() if rows["highbar-core"][case] > limit]:
        sys.exit(f"over the limit: {', '.join(missed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
