"""The project's tasks. Plain `nox` runs lint, types and tests; `nox -l` lists the rest."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv"
nox.options.error_on_missing_interpreters = True
nox.options.download_python = "never"
nox.options.sessions = ["lint", "types", "tests"]

PYTHONS = ["3.11", "3.12", "3.13"]
RUNNER = "highbar==0.1.0rc3"  # someone else's test runner, which also imports as `highbar`

TEST_TOOLS = ["hypothesis", "pytest", "pytest-asyncio", "pytest-xdist"]
PLUGINS = ["pyfakefs", "pytest-rerunfailures", "pytest-timeout"]  # that ours must get on with
# What each package's tests need, at the latest versions.
LIBRARIES = {
    "core": ["cloudpickle", "fastapi", "httpx", "jsonschema", "sqlmodel", "starlette", "uvicorn"],
    "django": ["django", "gunicorn", "uvicorn"],
    "flask": ["flask", "gevent", "gunicorn", "waitress"],
    "langchain": ["langchain", "langchain-openai", "langgraph"],
    "openai": ["openai", "openai-agents"],
    "pytest": [*PLUGINS, "uvicorn"],
}
# The same with the oldest framework that each adapter claims.
OLDEST = {
    "django": ["django==4.2", "gunicorn", "uvicorn"],
    "flask": ["flask==3.0.0", "gevent", "gunicorn", "waitress"],
    "langchain": [  # LangGraph's parts declare wider ranges than they work with
        *("langchain-core==1.2.0", "langchain", "langchain-openai"),
        *("langgraph==1.0.5", "langgraph-checkpoint<4", "langgraph-prebuilt==1.0.5"),
    ],
    "openai": ["openai==1.55.3"],
    "pytest": ["pytest==8.0.0", *PLUGINS, "pytest-forked", "uvicorn"],
}
NEEDS_LATEST = [f"tests/highbar-openai/test_{name}.py" for name in ("agents_sdk", "client_types")]
EVERYTHING = sorted({*TEST_TOOLS, *(name for names in LIBRARIES.values() for name in names)})

# A pyenv shim answers only for the selected version, so put the real interpreters first.
_pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
_interpreters = [path for v in PYTHONS for path in sorted(_pyenv.glob(f"versions/{v}.*/bin"))]
os.environ["PATH"] = os.pathsep.join([*map(str, _interpreters), os.environ["PATH"]])


def install(session: nox.Session, *libraries: str, stacks: Iterable[str] = LIBRARIES) -> None:
    editables = [f"--editable=packages/highbar-{stack}" for stack in stacks]
    session.install("--compile-bytecode", *editables, *libraries)


def install_runner(session: nox.Session, python: str) -> Path:
    """Install the PyPI runner in an environment of its own, and return that one's `bin`."""
    folder = Path(session.create_tmp(), "runner").absolute()
    shutil.rmtree(folder, ignore_errors=True)
    session.run("uv", "venv", "--quiet", "--no-project", f"--python={python}", folder)
    session.run("uv", "pip", "install", "--quiet", f"--python={folder}", RUNNER)
    return folder / "bin"


@nox.session
def demo(session: nox.Session) -> None:
    """Serve the example agent, talk to it, and show what was recorded."""
    install(session, "flask", "langchain", stacks=["core", "flask", "langchain"])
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
    install(session, "mypy", "django-stubs", "flask", "langgraph", "openai", "pytest")
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after `--` go to pytest."""
    install(session, *EVERYTHING)
    session.run("pytest", *(session.posargs or ["-q", "-n2"]))
    if not session.posargs:
        session.run("pytest", "-q", "examples")


@nox.session
def interop(session: nox.Session) -> None:
    """Have the PyPI runner judge the example agents. Needs Python 3.12 or later as well."""
    install(session, *EVERYTHING)
    runner = install_runner(session, ">=3.12") / "highbar"
    session.run("pytest", "-v", "tests/interop", env={"HIGHBAR_RUNNER": str(runner)})


@nox.session
def browser(session: nox.Session) -> None:
    """Test the HTML page in the Chromium that is on PATH, or that CHROMIUM names."""
    install(session, "playwright", *TEST_TOOLS, stacks=["core"])
    session.run("pytest", "-q", "tests/browser")


@nox.session
def package(session: nox.Session) -> None:
    """Build every wheel and sdist, and try each way of installing them."""
    install(session, *TEST_TOOLS, "pip", "uv", stacks=["core"])
    session.run("pytest", "-v", "-n2", "tests/packaging")


@nox.session
@nox.parametrize(
    "python,stack,age",
    [
        *(nox.param(python, None, "latest", id=python) for python in PYTHONS),
        *(nox.param(PYTHONS[0], stack, "oldest", id=f"{stack}-oldest") for stack in OLDEST),
        *(nox.param(PYTHONS[-1], stack, "latest", id=f"{stack}-latest") for stack in OLDEST),
    ],
)
def matrix(session: nox.Session, stack: str | None, age: str) -> None:
    """Run the tests on each Python, and each adapter alone on its oldest and latest framework."""
    if stack is None:
        return tests(session)
    libraries = OLDEST[stack] if age == "oldest" else LIBRARIES[stack]
    install(session, *TEST_TOOLS, *libraries, stacks=["core", stack])
    ignored = [f"--ignore={path}" for path in NEEDS_LATEST if age == "oldest"]
    session.run("pytest", "-q", "-n2", f"--stack={stack}", *ignored)


@nox.session(python=PYTHONS[1])
def bench(session: nox.Session) -> None:
    """Run the benchmarks, or those named after `--`."""
    install(session, *EVERYTHING, "langfuse", "langsmith", "logfire", "opentelemetry-sdk")
    for name in session.posargs or [
        "peers",
        "adapters",
        "throughput",
        "assertions",
        "growth",
        "viewer",
    ]:
        args = [install_runner(session, PYTHONS[1]) / "python"] if name == "peers" else []
        session.run("python", f"benchmarks/{name}.py", *args)
