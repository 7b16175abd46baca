"""Guardrails among the other things that tests do: share fixtures, skip, patch and catch."""

import pytest


def test_a_shared_fixture_that_ran_the_agent(run):
    source = """
        @pytest.fixture(scope="module")
        def conversation():
            refund("1")

        def test_sets_it_up(conversation): pass
        def test_guardrail(conversation, trace): trace.assert_not_called("refund")
        def test_no_calls(conversation, trace): trace.assert_calls()
        def test_another_tool(conversation, trace, ask):
            ask("nothing")
            trace.assert_not_called("look")

        def test_without_it(trace, ask):
            ask("nothing")
            trace.assert_calls()

        def test_its_own_calls(conversation, trace):
            look("1")
            trace.assert_calls("look")
    """
    failed = {test: text for test, text in run(source).failures.items() if text}
    assert [*failed] == ["test_guardrail", "test_no_calls"]
    assert all("A fixture that this test shares called refund" in text for text in failed.values())


@pytest.mark.parametrize(
    "body",
    [
        """
        def test_it(trace):
            trace.forbid("refund")
            with pytest.raises(AssertionError):
                trace.assert_not_called("misspelt")
            refund("1")
        """,
        """
        def test_it(trace):
            trace.forbid("refund")
            refund("1")
            pytest.skip("out of credit")
        """,
        """
        import unittest

        class TestIt(unittest.TestCase):
            @pytest.fixture(autouse=True)
            def guard(self, trace):
                trace.forbid("refund")

            def test_it(self):
                refund("1")
                self.skipTest("out of credit")
        """,
        """
        ways = iter([look, refund, look])

        @pytest.mark.trials(3, min_pass=2)
        def test_it(trace):
            next(ways)("1")
            trace.assert_called("look")
            trace.assert_not_called("refund")
        """,
    ],
    ids=["another was caught", "skip", "unittest skip", "a trial fails before it"],
)
def test_nothing_hides_a_forbidden_call(run, body):
    done = run(body)
    assert done.code == pytest.ExitCode.TESTS_FAILED
    assert "refund must not be called" in done.failures["test_it"]


def test_a_threads_call_after_the_assertion_but_within_the_test(run, options):
    source = """
        import time

        def test_it(trace, ask):
            ask("afterwards")
            trace.assert_not_called("refund")
            time.sleep(2)
    """
    assert "refund must not be called" in run(source, *options).failures["test_it"]


def test_recording_that_began_too_late_or_was_made_off(run):
    source = """
        import highbar
        from unittest.mock import patch

        def test_asks_late(request):
            refund("1")
            request.getfixturevalue("trace").assert_not_called("refund")

        def test_cleared_environment(trace):
            with patch.dict(os.environ, clear=True):
                highbar.Highbar().record("refund")
            trace.assert_not_called("refund")
    """
    failures = run(source).failures
    assert "Name `trace` as an argument" in failures["test_asks_late"]
    assert "must not be called" in failures["test_cleared_environment"]


def test_what_is_no_reason_to_fail(run):
    source = """
        import contextvars
        from unittest.mock import mock_open, patch

        def test_skipped_before_the_agent_was_imported(trace):
            trace.forbid("not_declared_yet")
            pytest.skip("no key")

        @pytest.mark.xfail(strict=True)
        def test_a_known_fault(trace):
            trace.forbid("refund")
            refund("1")

        def test_patched_open(trace):
            with patch("builtins.open", mock_open(read_data="prompt")):
                look("1")
                trace.assert_calls("look")

        def test_a_clock_that_is_set_back(trace):
            look("1")
            with patch("highbar._recording.lines.time_ns", lambda: 10**18):
                refund("1")
            trace.assert_calls("look", "refund")

        def test_a_frozen_clock_does_not_hang_it(trace):
            call = hb.start_call("look")
            with patch("time.monotonic", lambda: 0):
                trace.assert_not_called("refund")
            call.end()

        @pytest.fixture
        def in_a_turn():
            context, turn = contextvars.copy_context(), hb.turn()
            context.run(turn.__enter__)
            yield context.run
            context.run(turn.__exit__, None, None, None)

        def test_forbid_inside_a_fixtures_turn(trace, in_a_turn):
            in_a_turn(trace.forbid, "refund")
    """
    done = run(source, "--highbar-timeout=0.1")
    assert (done.code, [*done.failures.values()]) == (0, [None] * 6)


def test_a_tests_own_failure_is_not_hidden_by_missing_evidence(run):
    source = """
        def test_it(trace):
            trace.forbid("not_declared_yet")
            raise ConnectionError("the server is down")
    """
    assert "FAILED test_it.py::test_it - ConnectionError" in run(source).output
