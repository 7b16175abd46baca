"""The project's tasks. Plain `nox` runs lint, types and tests; `nox -l` lists the rest."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

import nox
from uv import find_uv_bin

nox.options.default_venv_backend = "uv"
nox.options.error_on_missing_interpreters = True
nox.options.download_python = "never"
nox.options.sessions = ["lint", "types", "tests"]

PYTHONS = ["3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]  # 3.14t is free-threaded
OLDEST_PYTHON = "3.11"
NEWEST_PYTHON = "3.15"  # that every framework installs on
BENCH_PYTHON = "3.12"
WINDOWS_PYTHON = "3.12"
CONDA_PYTHONS = Path(".nox/conda").absolute()  # where `nox -s pythons` installs them
RUNNER = "highbar==0.1.0rc3"  # someone else's test runner, which also imports as `highbar`

TEST_TOOLS = ["hypothesis", "pytest", "pytest-asyncio", "pytest-xdist"]
PLUGINS = ["pyfakefs", "pytest-rerunfailures", "pytest-timeout"]  # that ours must get on with
# What each package's tests need, at the latest versions.
LIBRARIES = {
    "anthropic": ["anthropic"],
    "celery": ["celery"],
    "core": ["cloudpickle", "fastapi", "httpx", "jsonschema", "sqlmodel", "starlette", "uvicorn"],
    "django": ["django", "gunicorn", "uvicorn"],
    "flask": ["flask", "gevent", "gunicorn", "waitress"],
    "langchain": ["langchain", "langchain-openai", "langgraph"],
    "mcp": ["fastmcp", "mcp"],
    "openai": ["openai", "openai-agents"],
    "openai-agents": ["openai-agents"],
    "otel": ["opentelemetry-sdk"],
    "pydantic-ai": ["pydantic-ai-slim[openai]"],
    "pytest": [*PLUGINS, "uvicorn"],
    "redis": ["redis"],
}
# The same with the oldest framework that each adapter claims.
OLDEST = {
    "anthropic": ["anthropic==2.2.0"],
    "celery": ["celery==5.3.0"],
    "django": ["django==4.2", "gunicorn", "uvicorn"],
    "flask": ["flask==3.0.0", "gevent", "gunicorn", "waitress"],
    "langchain": [  # LangGraph's parts declare wider ranges than they work with
        *("langchain-core==1.2.0", "langchain", "langchain-openai"),
        *("langgraph==1.0.5", "langgraph-checkpoint<4", "langgraph-prebuilt==1.0.5"),
    ],
    "mcp": ["fastmcp==4.1.1", "mcp==2.0.0"],
    "openai": ["openai==1.55.3"],
    "openai-agents": ["openai-agents==0.27.0"],
    "otel": ["opentelemetry-api==1.27.0", "opentelemetry-sdk==1.27.0"],
    "pydantic-ai": ["pydantic-ai-slim[openai]==2.0.0"],
    "pytest": ["pytest==8.0.0", *PLUGINS, "pytest-forked", "uvicorn"],
}
# These have an environment each, since they are large or pin what others need newer. For each,
# what its tests need at the latest versions, and with the oldest framework that it claims.
APART: dict[str, dict[str, list[str]]] = {
    "crewai": {"latest": ["crewai"], "oldest": ["crewai==1.15.30"]},
    "claude-agent-sdk": {"latest": ["claude-agent-sdk"], "oldest": ["claude-agent-sdk==0.2.160"]},
    "other-stacks": {
        "latest": ["llama-index-core", "llama-index-llms-openai", "smolagents[openai]"],
        "oldest": ["llama-index-core==0.14.26", "llama-index-llms-openai", "smolagents==1.26.0"],
    },
    "strands": {"latest": ["strands-agents"], "oldest": ["strands-agents==1.65.0"]},
    "google-adk": {"latest": ["google-adk", "mcp"], "oldest": ["google-adk==2.15.0", "mcp"]},
}
NEEDS_LATEST = [f"tests/highbar-openai/test_{name}.py" for name in ("agents_sdk", "client_types")]
MODEL_CLIENTS = ["aiohttp", "boto3", "google-genai", "langchain-anthropic", "requests", "tenacity"]
EVERYTHING = sorted(set(TEST_TOOLS).union(MODEL_CLIENTS, *LIBRARIES.values()))
# Core and the plugin, which are tested on every Python and every system.
CORE_STACKS = ["core", "pytest"]
CORE_LIBRARIES = [*TEST_TOOLS, *LIBRARIES["core"], *PLUGINS, "psutil; sys_platform == 'win32'"]
CORE_OPTIONS = ["-q", "-rfEs", "-m", "not slow", *(f"--stack={stack}" for stack in CORE_STACKS)]

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start hundreds of processes

# A pyenv shim answers only for the selected version, so put the real interpreters first.
_pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
_interpreters = [path for v in PYTHONS for path in sorted(_pyenv.glob(f"versions/{v}.*/bin"))]
_interpreters += [CONDA_PYTHONS / "bin"]
os.environ["PATH"] = os.pathsep.join([*map(str, _interpreters), os.environ["PATH"]])


def is_installed(python: str) -> bool:
    """Return whether an interpreter is on PATH and runs, which a pyenv shim may not."""
    program = shutil.which(f"python{python}")
    if program is None:
        return False
    return subprocess.run([program, "-V"], capture_output=True).returncode == 0


def tag(python: str) -> str:
    """Return a name by which `nox -k` can pick, or leave out, one Python's run of the matrix."""
    return f"python_{python.replace('.', '_')}_only"


def conda_create(session: nox.Session, folder: Path, *arguments: str) -> None:
    if not shutil.which("micromamba"):
        session.error(f"micromamba is missing. It is needed to install {' '.join(arguments)}")
    options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
    session.run("micromamba", "create", *options, f"--prefix={folder}", *arguments)


def install(session: nox.Session, *libraries: str, stacks: Iterable[str] = LIBRARIES) -> None:
    editables = [f"--editable=packages/highbar-{stack}" for stack in stacks]
    session.install(*editables, *libraries)


def install_runner(session: nox.Session, python: str) -> Path:
    """Install the PyPI runner in an environment of its own, and return that one's `bin`."""
    folder = Path(session.create_tmp(), "runner").absolute()
    shutil.rmtree(folder, ignore_errors=True)
    session.run("uv", "venv", "--quiet", "--no-project", f"--python={python}", folder)
    session.run("uv", "pip", "install", "--quiet", f"--python={folder}", RUNNER)
    return folder / "bin"


@nox.session
def demo(session: nox.Session) -> None:
    """Record the example agent, catch its bad refund in a test, and write the page."""
    install(session, "flask", "langchain", stacks=["core", "flask", "langchain", "pytest"])
    session.run("python", "examples/demo.py")


@nox.session
def lint(session: nox.Session) -> None:
    """Check all code with ruff."""
    session.install("ruff")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def types(session: nox.Session) -> None:
    """Check the packages' source with strict mypy."""
    install(session, "mypy", "django-stubs", *EVERYTHING)
    session.run("mypy", "--num-workers=2")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after `--` go to pytest."""
    install(session, *EVERYTHING)
    session.run("pytest", *(session.posargs or ["-q", "-n2", "-m", "not slow"]))
    if not session.posargs:
        session.run("pytest", "-q", "examples")


@nox.session
def slow(session: nox.Session) -> None:
    """Run the tests that are marked as slow."""
    install(session, *EVERYTHING)
    session.run("pytest", "-q", "-n2", "-m", "slow")


@nox.session
@nox.parametrize("stack", list(APART), ids=list(APART))
def stacks(session: nox.Session, stack: str, age: str = "latest") -> None:
    """Check and test each adapter that needs an environment of its own."""
    packages = [name for name in [stack] if Path(f"packages/highbar-{name}").exists()]
    install(session, "mypy", *TEST_TOOLS, *APART[stack][age], stacks=[*CORE_STACKS, *packages])
    for name in packages if age == "latest" else ():
        # By file, since the settings exclude its folder.
        session.run("mypy", *Path(f"packages/highbar-{name}/src").rglob("*.py"))
    session.run("pytest", "-q", "-n2", "-m", "not slow", f"--stack={stack}", *session.posargs)


@nox.session
def interop(session: nox.Session) -> None:
    """Have the PyPI runner judge the example agents. Needs Python 3.12 or later as well."""
    install(session, *EVERYTHING)
    runner = install_runner(session, ">=3.12") / "highbar"
    session.run("pytest", "-v", "tests/interop", env={"HIGHBAR_RUNNER": str(runner)})


@nox.session
def browser(session: nox.Session) -> None:
    """Test the HTML page in the Chromium that is on PATH, or that CHROMIUM names, and Firefox."""
    install(session, "playwright", *TEST_TOOLS, stacks=CORE_STACKS)
    session.run("pytest", "-q", "tests/browser")


@nox.session
def cluster(session: nox.Session) -> None:
    """Test Celery, Redis, log shipping and Dask. Needs redis-server, rsyslog and rsyslog-relp."""
    stacks = ["core", "celery", "flask", "pytest", "redis"]
    install(session, "celery[redis]", "distributed", "flask", *TEST_TOOLS, stacks=stacks)
    session.run("pytest", "-q", "tests/cluster", *session.posargs)


@nox.session
def package(session: nox.Session) -> None:
    """Build every wheel and sdist, and try each way of installing them."""
    install(session, *TEST_TOOLS, "pip", "uv", stacks=["core"])
    session.run("pytest", "-v", "-n2", "tests/packaging")


@nox.session(venv_backend="none")
def pythons(session: nox.Session) -> None:
    """Install, from conda-forge, each interpreter of the matrix that this machine lacks."""
    for python in PYTHONS:
        if not is_installed(python):
            packages = [f"python={python.removesuffix('t')}"]
            if python.endswith("t"):
                packages.append("python-freethreading")
            conda_create(session, CONDA_PYTHONS / python, *packages)
            # Link only this name: the free-threaded build has a `python3.14` as well.
            link = CONDA_PYTHONS / "bin" / f"python{python}"
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(CONDA_PYTHONS / python / "bin" / link.name)


@nox.session
@nox.parametrize(
    "python,stack,age",
    [
        *(nox.param(python, None, "latest", id=python, tags=[tag(python)]) for python in PYTHONS),
        *(nox.param(OLDEST_PYTHON, stack, "oldest", id=f"{stack}-oldest") for stack in OLDEST),
        *(nox.param(NEWEST_PYTHON, stack, "latest", id=f"{stack}-latest") for stack in OLDEST),
        *(
            nox.param(OLDEST_PYTHON, stack, age, id=f"{stack}-{age}")
            for stack in APART
            for age in ("oldest", "latest")
        ),
    ],
)
def matrix(session: nox.Session, stack: str | None, age: str) -> None:
    """Run the tests on each Python, and each adapter alone on its oldest and latest framework."""
    if stack in APART:
        stacks(session, stack, age)
    elif stack is not None:
        libraries = OLDEST[stack] if age == "oldest" else LIBRARIES[stack]
        install(session, *TEST_TOOLS, *libraries, stacks={*CORE_STACKS, stack})
        ignored = [f"--ignore={path}" for path in NEEDS_LATEST if age == "oldest"]
        session.run("pytest", "-q", "-n2", "-m", "not slow", f"--stack={stack}", *ignored)
    elif session.python in (OLDEST_PYTHON, NEWEST_PYTHON):
        tests(session)
    else:
        core(session)


@nox.session
def core(session: nox.Session) -> None:
    """Run the tests of core and the plugin, with no framework. Works on Windows and macOS too."""
    install(session, *CORE_LIBRARIES, stacks=CORE_STACKS)
    session.run("pytest", *CORE_OPTIONS, *(session.posargs or ["-n2"]))


@nox.session(venv_backend="none")
def windows(session: nox.Session) -> None:
    """Run the tests of core and the plugin on Windows CPython, under Wine."""
    for program in ("wine", "ld"):
        if not shutil.which(program):
            session.error(
                f"`{program}` is missing. On Debian: apt-get install wine wine64 binutils"
            )
    folder = Path(".nox/windows").absolute()
    python = folder / "python"
    if not (python / "python.exe").exists():
        conda_create(session, python, "--platform=win-64", f"python={WINDOWS_PYTHON}")
    session.run(
        *(find_uv_bin(), "pip", "install", "--quiet"),
        *("--python-platform=windows", f"--python-version={WINDOWS_PYTHON}"),
        f"--target={python}/Lib/site-packages",
        *(f"--reinstall-package=highbar-{stack}" for stack in CORE_STACKS),
        *(f"packages/highbar-{stack}" for stack in CORE_STACKS),
        *CORE_LIBRARIES,
    )
    # Wheels written in Rust need this library, which Wine 8 lacks.
    dll = python / "bcryptprimitives.dll"
    session.run("ld", "-mi386pep", "-shared", "-e0", "-o", dll, "tests/support/wine_random.def")
    env = {
        "WINEDEBUG": "-all",
        # No offers to download .NET or a browser, and no WMI: `platform` would crash in Wine's.
        # No debugger, which would wait for ever after a crash.
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;wbemprox=;winedbg.exe=",
        "WINEPATH": f"Z:{python};Z:{python}/Library/bin".replace("/", "\\"),
        "WINEPREFIX": str(folder / "wine"),
    }
    # Python under Wine needs pipes for its standard streams: a file or a closed one fails.
    # A process that is left running would keep the pipe open, so Wine is stopped at the end.
    script = 'echo | { "$@"; status=$?; wineserver --kill; exit $status; } 2>&1 | cat'
    piped = ["bash", "-o", "pipefail", "-c", script, "piped"]
    session.run(*piped, "wine", "winecfg", "-v", "win10", env=env)
    pytest = ["wine", python / "python.exe", "-m", "pytest", *CORE_OPTIONS]
    session.run(*piped, *pytest, *(session.posargs or ["-n2"]), env=env)


@nox.session(python=BENCH_PYTHON)
def bench(session: nox.Session) -> None:
    """Run the benchmarks, or those named after `--`."""
    peers = ["langfuse", "langsmith", "logfire>=6", "opentelemetry-sdk", "vcrpy"]
    peers += ["cedarpy", "dogwood-py", "edictum"]
    install(session, "--compile-bytecode", *EVERYTHING, *peers, "playwright")
    for name in session.posargs or [
        "peers",
        "costs",
        "adapters",
        "throughput",
        "assertions",
        "growth",
        "replay",
        "handoffs",
        "enforce",
        "readers",
        "page",
    ]:
        args = [install_runner(session, BENCH_PYTHON) / "python"] if name == "peers" else []
        session.run("python", f"benchmarks/{name}.py", *args)
