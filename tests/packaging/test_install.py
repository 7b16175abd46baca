"""Each way of installing each package, into a clean environment. `nox -s package` runs these."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.processes import ROOT

CALL = """
import highbar
hb = highbar.Highbar("trace.jsonl")
def look(at: str):
    "Look."
    return at
"""
# How a call is traced with each package.
USES = {
    "core": "hb.tool(look)('sky')",
    "flask": """
import highbar_flask
app = lambda environ, start: (start("200 OK", []), [hb.tool(look)("sky").encode()])[1]
highbar_flask.Middleware(app, hb=hb)({}, lambda status, headers: None)
""",
    "anthropic": """
import highbar_anthropic
block = {"type": "tool_use", "id": "1", "name": "look", "input": {"at": "sky"}}
highbar_anthropic.Dispatcher(hb, [look]).dispatch([block])
""",
    "mcp": """
import asyncio, highbar_mcp, mcp, mcp.server
highbar_mcp.instrument(hb)
server = mcp.server.MCPServer("sky")
server.add_tool(look)
async def main():
    async with mcp.Client(server) as client:
        await client.call_tool("look", {"at": "sky"})
asyncio.run(main())
""",
    "openai-agents": """
import agents, agents.testing as t, highbar_openai_agents
agents.set_tracing_disabled(True)
steps = [[t.function_call("look", '{"at": "sky"}', call_id="1")], [t.assistant_message("ok")]]
agent = agents.Agent("a", model=t.ScriptedModel(steps), tools=[agents.function_tool(look)])
highbar_openai_agents.instrument(hb, tools=agent)
agents.Runner.run_sync(agent, "Go")
""",
    "pydantic-ai": """
import highbar_pydantic_ai, pydantic_ai
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
steps = [TextPart("ok"), ToolCallPart("look", {"at": "sky"})]
agent = pydantic_ai.Agent(FunctionModel(lambda *_: ModelResponse([steps.pop()])), tools=[look])
highbar_pydantic_ai.instrument(hb, tools=agent)
agent.run_sync("Go")
""",
    "crewai": """
import os
os.environ["CREWAI_STORAGE_DIR"] = os.getcwd()
os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false")
import crewai.tools, highbar_crewai
highbar_crewai.instrument(hb)
crewai.tools.tool(look).run(at="sky")
""",
    "strands": """
import highbar_strands, strands, strands.models
class NoModel(strands.models.Model):
    update_config = structured_output = stream = None
    get_config = dict
agent = strands.Agent(NoModel(), tools=[strands.tool(look)])
highbar_strands.instrument(hb, tools=agent)
agent.tool.look(at="sky")
""",
    "google-adk": """
import asyncio, highbar_google_adk
from google.adk.tools import FunctionTool
highbar_google_adk.instrument(hb, tools=look)
asyncio.run(FunctionTool(look).run_async(args={"at": "sky"}, tool_context=None))
""",
    "claude-agent-sdk": """
import asyncio, claude_agent_sdk as sdk, highbar_claude_agent_sdk
@sdk.tool("look", "Look.", {"at": str})
async def handler(args):
    return {"content": [{"type": "text", "text": hb.tool(look)(**args)}]}
servers = {"sky": sdk.create_sdk_mcp_server("sky", tools=[handler])}
highbar_claude_agent_sdk.instrument(hb, tools=sdk.ClaudeAgentOptions(mcp_servers=servers))
asyncio.run(handler.handler({"at": "sky"}))
""",
    "celery": """
import celery, highbar_celery
highbar_celery.instrument(hb)
celery.Celery().task(hb.tool(look)).apply(["sky"])
""",
    "redis": """
import highbar_redis
history = highbar_redis.History("redis://127.0.0.1:1")  # a rule on one call never connects
hb.enforce([lambda trace: trace.forbid("delete")], by="user", history=history)
hb.declare("delete")
hb.tool(look)("sky")
""",
    "otel": """
import highbar_otel
highbar_otel.instrument(hb)
hb.tool(look)("sky")
""",
    "django": """
import django.conf, django.http, django.test, django.urls
urlpatterns = [django.urls.path("", lambda request: django.http.HttpResponse(hb.tool(look)("sky")))]
django.conf.settings.configure(
    MIDDLEWARE=["highbar_django.Middleware"], HIGHBAR="__main__.hb", ROOT_URLCONF="__main__"
)
django.test.Client().get("/")
""",
    "langchain": """
import highbar_langchain, langchain_core.tools
highbar_langchain.instrument(hb)
langchain_core.tools.tool(look).invoke({"at": "sky"})
""",
    "openai": """
import highbar_openai
call = {"id": "1", "function": {"name": "look", "arguments": '{"at": "sky"}'}}
highbar_openai.Dispatcher(hb, [look]).dispatch(call)
""",
    "pytest": """
def test_it(trace):
    with hb.turn(test=trace.id):
        hb.tool(look)("sky")
    trace.assert_calls("look")
if __name__ == "__main__":
    import pytest
    raise SystemExit(pytest.main([__file__, "--highbar-traces=trace.jsonl"]))
""",
}


def run(*command, cwd):
    env = {
        key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "VIRTUAL_ENV")
    }
    done = subprocess.run([*map(str, command)], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The packages as they are now, committed or not, in a git repository of their own."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "packages", folder / "packages")
    for name in ("pyproject.toml", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Packages"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def dist(repository):
    """Each wheel is built from its sdist, so that both are tried."""
    for name in USES:
        run("uv", "build", "--out-dir=dist", f"packages/highbar-{name}", cwd=repository)
    return repository / "dist"


def install(installer, wanted, folder):
    """Return the Python of a new environment that has these requirements."""
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    python = folder / "env/bin/python"
    if installer == "pip":
        run(sys.executable, "-m", "pip", f"--python={python}", "install", *wanted, cwd=folder)
    else:
        run("uv", "pip", "install", f"--python={python}", *wanted, cwd=folder)
    return python


def built(dist, name, suffix):
    return list(dist.glob(f"highbar_{name.replace('-', '_')}-*.{suffix}"))


@pytest.mark.parametrize("name", USES)
def test_a_wheel_holds_its_whole_package_and_no_more(dist, name):
    (wheel,), (_,) = built(dist, name, "whl"), built(dist, name, "tar.gz")
    source = ROOT / f"packages/highbar-{name}/src"
    files = [path for path in source.rglob("*.*") if "__pycache__" not in path.parts]
    with zipfile.ZipFile(wheel) as archive:
        held = archive.namelist()
    assert {each for each in held if ".dist-info" not in each} == {
        str(path.relative_to(source)) for path in files
    }
    assert {"py.typed", "LICENSE"} <= {each.rpartition("/")[2] for each in held}


# The packages are all laid out alike, and pip is slow on a framework. So it gets a small one.
@pytest.mark.parametrize(
    ("name", "origin", "installer"),
    [
        *itertools.product(USES, ["wheels", "git"], ["uv"]),
        *itertools.product(["core", "flask"], ["wheels", "git"], ["pip"]),
    ],
)
def test_installed_it_traces_a_call_and_shows_it(request, tmp_path, name, origin, installer):
    names = dict.fromkeys(["core", name])
    if origin == "wheels":
        dist = request.getfixturevalue("dist")
        wanted = [built(dist, each, "whl")[0] for each in names]
    else:
        url = f"git+{request.getfixturevalue('repository').as_uri()}"
        wanted = [f"highbar-{each} @ {url}#subdirectory=packages/highbar-{each}" for each in names]
    python = install(installer, wanted, tmp_path)

    (tmp_path / "test_use.py").write_text(CALL + USES[name])
    run(python, "test_use.py", cwd=tmp_path)
    show = [python.with_name("highbar-trace"), "show", "trace.jsonl"]
    assert 'look(at="sky") → "sky"' in run(*show, cwd=tmp_path)
    run(*show, "--html=page.html", cwd=tmp_path)
    assert '"name":"look"' in (tmp_path / "page.html").read_text()
    if name in ("core", "flask", "openai"):
        listed = run("uv", "pip", "list", "--format=json", f"--python={python}", cwd=tmp_path)
        assert {each["name"] for each in json.loads(listed)} == {f"highbar-{n}" for n in names}


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_install_from_a_clone_outlives_the_clone(repository, tmp_path, installer):
    run("git", "clone", "-q", repository, "clone", cwd=tmp_path)
    wanted = [tmp_path / f"clone/packages/highbar-{name}" for name in ("core", "flask")]
    python = install(installer, wanted, tmp_path)
    shutil.rmtree(tmp_path / "clone")
    (tmp_path / "use.py").write_text(CALL + USES["flask"])
    run(python, "use.py", cwd=tmp_path)
    assert '"fn":"look"' in (tmp_path / "trace.jsonl").read_text()
