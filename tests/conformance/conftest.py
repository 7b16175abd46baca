import contextlib
import importlib
import pkgutil

import pytest

from conformance.agent import Agent, as_async
from highbar.testing import Watch
from support.pages import APART


def _drivers(config, kind):
    """Import the drivers of the stacks asked for. One that is not installed is an error."""
    package = importlib.import_module(f"conformance.{kind}s")
    stacks = config.getoption("stack")
    for module in pkgutil.iter_modules(package.__path__):
        stack = module.name.replace("_", "-")
        if not module.name.startswith("_") and (stack in stacks if stacks else stack not in APART):
            yield from importlib.import_module(f"{package.__name__}.{module.name}").DRIVERS


def pytest_generate_tests(metafunc):
    if "workers" in metafunc.fixturenames:
        drivers = _drivers(metafunc.config, "http_driver")
        cases = [pytest.param(d, w, id=f"{d.name} {w}") for d in drivers for w in d.workers]
        metafunc.parametrize("http_driver,workers", cases)
        return
    for kind in ("tool_driver", "http_driver"):
        if kind in metafunc.fixturenames:
            cases = []
            needs = getattr(metafunc.function, "needs", None)
            for driver in _drivers(metafunc.config, kind):
                if needs is not None and not getattr(driver, needs):
                    continue
                reason = driver.xfail.get(metafunc.function.__name__)
                marks = [pytest.mark.xfail(reason=reason, strict=True)] if reason else []
                cases.append(pytest.param(driver, id=driver.name, marks=marks))
            metafunc.parametrize(kind, cases, scope="session")


def pytest_collection_modifyitems(config, items):
    """A stack with no driver of one kind has none of its cases, rather than skipped ones."""
    items[:] = [i for i in items if "empty parameter set" not in str(i.get_closest_marker("skip"))]


@pytest.fixture
def watch(file):
    with contextlib.closing(Watch(file.path, timeout=0.1)) as watch:
        yield watch


@pytest.fixture
def set_up(tool_driver):
    with contextlib.ExitStack() as stack:
        yield lambda *args: stack.enter_context(contextlib.closing(tool_driver(*args)))


@pytest.fixture(params=["sync", "async"])
def is_async(request):
    return request.param == "async"


@pytest.fixture
def in_mode(is_async):
    """Turn a sync function into the kind of tool that this mode runs."""
    return as_async if is_async else lambda function: function


@pytest.fixture
def agent_with(set_up, hb, is_async, in_mode):
    def build(*functions, hb=hb):
        return Agent(set_up(hb, [in_mode(function) for function in functions]), is_async)

    return build
