import contextlib
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest

from support.any_provider import any_provider
from support.processes import environment, serve

# A user's conftest. `ask` talks to the server at AGENT_PORT, or else calls the agent.
CONFTEST = """
import contextlib, http.client, os, pytest
from support.wayward_agent import hb, respond

@pytest.fixture
def ask(trace):
    def ask(message):
        if port := os.environ.get("AGENT_PORT"):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as server:
                server.request("POST", f"/{message}", headers=trace.headers)
                server.getresponse().read()
        else:
            with contextlib.suppress(KeyError), hb.turn():
                respond(message)
    return ask
"""
SERVER = "uvicorn --host 127.0.0.1 --port {port} --lifespan off support.wayward_agent:app"


@dataclass
class Run:
    code: int
    output: str
    failures: dict  # by test, the text of its failure in JUnit XML, or None


@pytest.fixture
def run(pytester, monkeypatch):
    """Run pytest in a process of its own, with only the plugins that matter."""
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")  # which is how pytester reads the output
    monkeypatch.setenv("TMPDIR", str(pytester.mkdir("tmp")))
    pytester.makeconftest(CONFTEST)

    def run(source, *args):
        header = "import os, pytest\nfrom highbar.testing import call\n"
        header += "from support.wayward_agent import hb, look, refund\n"
        path = pytester.makepyfile(test_it=source)
        path.write_bytes(header.encode() + path.read_bytes())
        plugins = ["-phighbar_pytest", "-pxdist.plugin", "-ppytest_asyncio.plugin"]
        done = pytester.runpytest_subprocess(*plugins, "--junitxml=j.xml", *args, timeout=300)
        report = pytester.path / "j.xml"
        cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
        failures = {c.get("name"): c.findtext("failure") or c.findtext("error") for c in cases}
        return Run(done.ret, f"{done.stdout}\n{done.stderr}", failures)

    return run


@pytest.fixture
def live(tmp_path, monkeypatch):
    """Start the agent as a server, and return the option that reads its trace."""
    path = tmp_path / "server.jsonl"
    with contextlib.ExitStack() as stack:

        def start(tracing=True, options=""):
            variables = {"HIGHBAR_TRACES_URL": path} if tracing else {}
            server = stack.enter_context(serve(f"{SERVER} {options}", **variables))
            monkeypatch.setenv("AGENT_PORT", str(server.port))
            return f"--highbar-traces={path}"

        yield start


@pytest.fixture(params=["in process", "live"])
def options(request, live):
    return [live()] if request.param == "live" else []


@pytest.fixture
def provider(monkeypatch):
    """The real model, played on loopback. An inner run finds it in `MODEL`."""
    with any_provider() as server:
        monkeypatch.setenv("MODEL", server.url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        yield server
