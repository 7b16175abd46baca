"""The tool suite is the contract that an adapter inherits, so it must notice a broken one."""

import subprocess
import sys
from pathlib import Path

import pytest

from conformance.faults import FAULTS, NOTICED
from support.processes import ROOT, environment

pytestmark = pytest.mark.slow

TOOL_SUITE = sorted(Path(__file__).parent.glob("test_tool*.py"))


def pytest_generate_tests(metafunc):
    selected = metafunc.config.getoption("stack")
    faults = [fault for fault in FAULTS if not selected or fault.stack in selected]
    if "fault" in metafunc.fixturenames:
        metafunc.parametrize("fault", faults, ids=[fault.name for fault in faults])
    if "stack" in metafunc.fixturenames:
        metafunc.parametrize("stack", sorted({fault.stack for fault in faults}))


@pytest.fixture
def run_tool_suite(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-x", "-q", f"--basetemp={tmp_path / 'runs'}"]
        plugins = ["-p", "conformance.faults", "-p", "no:cacheprovider"]
        return subprocess.run(
            [*command, *plugins, *arguments],
            cwd=ROOT,
            # The suite needs no other plugin, and loading them would take most of the time.
            env=environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, PYTEST_ADDOPTS=""),
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


def test_suite_passes_with_no_fault(run_tool_suite, stack):
    done = run_tool_suite(f"--stack={stack}", *TOOL_SUITE)
    assert done.returncode == pytest.ExitCode.OK, done.stdout + done.stderr


def test_suite_notices(run_tool_suite, fault):
    cases = Path(__file__).with_name(fault.noticed_in)
    done = run_tool_suite(f"--stack={fault.stack}", f"--fault={fault.name}", cases)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout + done.stderr
    assert f"{NOTICED} tests/conformance/{fault.noticed_in}::" in done.stdout, done.stdout
