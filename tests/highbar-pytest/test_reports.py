import errno
import os
import re
import shlex
import sys

import pytest

from highbar._cli import main
from highbar.archive import read_envelope
from highbar.testing import load, write_report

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


def test_the_file_of_one_test_can_be_checked(run, tmp_path, monkeypatch):
    done = run('def test_bad(trace):\n    refund("1")\n    assert False')
    (command,) = re.findall(r"this test's calls: highbar-trace (.*)", done.failures["test_bad"])
    file = shlex.split(command, posix=os.name == "posix")[-1]
    monkeypatch.setattr("sys.path", sys.path.copy())
    (tmp_path / "looks.py").write_text('def rule_no_look(trace): trace.forbid("look")')
    assert main(["check", str(tmp_path / "looks.py"), file]) == 0


def test_the_page_overwrites_no_other_file(run):
    done = run("def test_it(trace): pass", "--highbar-html=conftest.py")
    assert done.code == pytest.ExitCode.USAGE_ERROR
    assert "exists and is no page" in done.output


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_run_that_collected_nothing_leaves_the_last_page(run, pytester, workers):
    source, page = "def test_it(trace): pass", pytester.path / "out/page.html"
    run(source, f"--highbar-html={page}", workers)
    last = page.read_bytes()
    assert b"1 passed" in last
    for option in ("-knothing", "--collect-only", "missing.py"):
        run(source, f"--highbar-html={page}", workers, option)
        assert page.read_bytes() == last
        assert os.listdir(page.parent) == ["page.html"]
    assert not [*(pytester.path / "tmp").glob("highbar-page-*")]


@pytest.mark.parametrize("source", ["os._exit(9)", "def test_it(): os._exit(9)"])
def test_a_killed_run_leaves_no_green_page(run, pytester, source):
    page = pytester.path / "page.html"
    write_report(page, [], headline="1 passed", passed=True)
    assert run(source, "--highbar-html=page.html").code == 9
    assert b'"This run has not finished","passed":false' in page.read_bytes()


def test_a_page_that_cannot_be_written_is_a_usage_error(run):
    done = run("def test_it(trace): pass", "--highbar-html=conftest.py/page.html")
    assert done.code == pytest.ExitCode.USAGE_ERROR


def test_a_full_disk_leaves_the_earlier_page_whole(tmp_path, monkeypatch):
    def fill(source, target):
        raise OSError(errno.ENOSPC, "No space left on device")

    page = tmp_path / "page.html"
    write_report(page, [])
    earlier = page.read_bytes()
    monkeypatch.setattr("shutil.copyfileobj", fill)
    with pytest.raises(OSError, match="No space") as raised:
        write_report(page, [], headline="later")
    assert raised.value.filename == str(page)
    assert (os.listdir(tmp_path), page.read_bytes()) == (["page.html"], earlier)


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")
def test_a_page_can_go_to_standard_output(capfd):
    write_report("/dev/stdout", [])
    assert capfd.readouterr().out.startswith("<!doctype html>")
