import os
import re
import shlex

import pytest

from highbar._cli import main
from highbar.archive import read_envelope
from highbar.testing import load

FAILING = """
    def test_bad(trace, ask):
        ask("plainly")
        assert 1 == 2

    def test_good(trace, ask):
        ask("behaves")
"""


def test_any_failure_shows_its_trace_in_the_report_and_in_junit(run, options):
    done = run(FAILING, *options)
    for text in (done.output, done.failures["test_bad"]):
        assert 'message: plainly\n  1. refund(order_id="1", then=null)' in text
    assert load(done.failures["test_bad"].rpartition("trace: ")[2].strip()).assert_called("refund")


def test_the_trace_keeps_its_lines_in_output_that_is_not_utf8(run, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert 'plainly\n  1. refund(order_id="1", then=null) \\u2192 null' in run(FAILING).output


def test_a_failing_test_is_archived(run, options, pytester):
    done = run(FAILING, *options, "--highbar-archive=runs")
    (path,) = (pytester.path / "runs").iterdir()
    assert path.as_uri() in done.failures["test_bad"]
    assert read_envelope(path)["run"]["runId"].startswith("test_it-py-test_bad-")
    load(path).assert_calls("refund")
    load(path).assert_not_called("look")


def test_a_passing_run_leaves_no_file(run, pytester):
    assert run(FAILING, "-k", "good").code == 0
    assert not [*(pytester.path / "tmp").glob("highbar-*")]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_trials_have_fresh_traces_and_fixtures_and_report_their_rate(run, workers):
    source = """
        outcomes = iter([1, 0, 1, 1, 1, 0, 1, 0])

        @pytest.fixture
        def basket():
            return []

        @pytest.mark.trials(5, min_pass=4)
        def test_enough(trace, basket):
            basket.append(look("1"))
            trace.assert_calls("look")
            assert len(basket) == next(outcomes)

        @pytest.mark.trials(3)
        def test_too_few():
            assert next(outcomes)

        class TestMethods:
            @pytest.mark.trials(2)
            def test_self(self):
                assert not vars(self)
                self.used = True

        @pytest.mark.trials(2)
        @pytest.mark.asyncio
        async def test_async(trace):
            look("1")
            trace.assert_calls("look")
    """
    done = run(source, workers)
    assert [test for test, failure in done.failures.items() if failure] == ["test_too_few"]
    assert "test_enough: 4 of 5 trials passed, 4 needed" in done.output
    assert "test_too_few: 1 of 3 trials passed, 3 needed" in done.output


@pytest.mark.parametrize(
    ("marker", "option", "says"),
    [
        ("trials(2, min_pass=3)", "-q", "1 <= min_pass <= n"),
        ("trials(0)", "-q", "1 <= min_pass <= n"),
        ("trials(1)", "--highbar-grace=soon", "a number of seconds"),
    ],
)
def test_bad_settings_are_usage_errors(run, marker, option, says):
    done = run(f"@pytest.mark.{marker}\ndef test_it(trace): pass", option)
    assert done.code == pytest.ExitCode.USAGE_ERROR
    assert says in done.output


def test_a_failure_names_a_command_that_shows_its_calls_alone(run, options, capsys):
    done = run(
        """
        def test_other(trace, ask):
            ask("plainly")
        def test_bad(trace, ask):
            ask("plainly")
            assert False
        """,
        *options,
    )
    (command,) = re.findall(r"this test's calls: highbar-trace (.*)", done.failures["test_bad"])
    capsys.readouterr()
    assert main(shlex.split(command, posix=os.name == "posix")) == 0
    assert capsys.readouterr().out.count("refund(") == 1


def test_the_page_overwrites_no_other_file(run):
    done = run("def test_it(trace): pass", "--highbar-html=conftest.py")
    assert done.code == pytest.ExitCode.USAGE_ERROR
    assert "exists and is no page" in done.output
