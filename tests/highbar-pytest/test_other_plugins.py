"""Guardrails and trials beside other plugins, and what the plugin leaves behind."""

import os

import pytest

from highbar.testing import CannotVerify, load
from support.platforms import needs_fork, needs_signals


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("first and refund('1'); trace.assert_not_called('refund')", "A retry passed"),
        ("trace.forbid('refund'); first and refund('1')", "A retry passed"),
        ("first and refund('1'); assert not first; trace.assert_not_called('refund')", "must not"),
        (
            "first and refund(b'1'); trace.assert_not_called(call('refund', order_id='1'))",
            "A retry passed",
        ),
        ("assert not first; trace.assert_not_called('refund')", None),
        ("first and hb.record_llm(error='429'); trace.assert_not_called('refund')", None),
        (
            "refund('1'); pytest.raises(AssertionError, trace.assert_not_called, 'refund');"
            " assert not first",
            None,
        ),
    ],
)
def test_a_retry_does_not_undo_a_forbidden_call(run, body, says):
    source = f"""
        attempts = iter([True, False])

        def test_it(trace):
            first = next(attempts)
            look("1")
            {body}
    """
    done = run(source, "-ppytest_rerunfailures", "--reruns=1")
    assert "1 rerun" in done.output
    assert done.code == (1 if says else 0)
    assert (says or "1 passed") in done.output


@pytest.mark.skipif(pytest.version_tuple[0] > 8, reason="pytest-forked needs pytest 8")
@pytest.mark.parametrize(("tool", "code"), [("refund", 1), ("look", 0)])
def test_a_call_in_teardown_under_pytest_forked(run, tool, code):
    source = f"""
        @pytest.fixture
        def agent():
            yield
            {tool}("1")

        def test_it(trace, agent):
            trace.forbid("refund")
            look("1")
    """
    done = run(source, "-ppytest_forked", "--forked")
    assert (done.code, "must not be called" in done.output) == (code, bool(code))


@needs_signals  # without them, pytest-timeout ends the whole run
def test_each_trial_after_a_failed_one_has_a_timeout(run):
    source = """
        import time
        trials = iter(range(3))

        @pytest.mark.timeout(1)
        @pytest.mark.trials(3, min_pass=1)
        def test_it(trace):
            assert next(trials)
            time.sleep(60)
    """
    failure = run(source, "-ppytest_timeout").failures["test_it"]
    assert "trial 2: Failed: Timeout" in failure
    assert "trial 3: Failed: Timeout" in failure


def test_between_trials_the_next_item_is_an_item_and_wider_fixtures_stay(run, pytester):
    pytester.makepyfile(
        checker="""
        import pytest

        def pytest_runtest_teardown(nextitem):
            assert nextitem is None or isinstance(nextitem, pytest.Item)
        """
    )
    source = """
        set_ups = []

        class TestIt:
            @pytest.fixture(scope="class")
            @staticmethod
            def shared():
                set_ups.append(1)

            @pytest.mark.trials(3)
            def test_it(self, trace, shared):
                assert set_ups == [1]
    """
    assert run(source, "-pchecker").code == 0


def test_a_path_in_the_ini_file_starts_there(run, pytester):
    pytester.makeini("[pytest]\nhighbar_archive = envelopes")
    run("def test_it(trace): assert False", f"--rootdir={pytester.mkdir('root')}", "test_it.py")
    assert len([*(pytester.path / "envelopes").iterdir()]) == 1


def test_a_fake_file_system_changes_no_verdict(run):
    source = """
        def test_good(fs, trace):
            look("1")
            trace.assert_calls("look")

        def test_bad(fs, trace):
            refund("1")
            trace.assert_not_called("refund")

        def test_after(trace):
            look("1")
            trace.assert_not_called("refund")
    """
    failures = run(source, "-ppyfakefs.pytest_plugin").failures
    assert "must not be called" in failures.pop("test_bad")
    assert failures == {"test_good": None, "test_after": None}


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
@pytest.mark.parametrize("uses_trace", [True, False])
def test_a_pool_from_a_conftest_records_only_if_a_test_needs_it(run, pytester, method, uses_trace):
    pytester.makeconftest(f"""
        import multiprocessing
        from support.workers import hb
        pool = multiprocessing.get_context({method!r}).Pool(1)
    """)
    source = f"""
        from conftest import pool
        from support.workers import job

        def test_it({"trace" if uses_trace else ""}):
            pool.apply(job, ["look", "marker"])
            is_on = pool.apply(eval, ["__import__('highbar').Highbar().enabled"])
            assert is_on is hb.enabled is {uses_trace}
            {"trace.assert_calls('look')" if uses_trace else ""}
    """
    assert run(source).code == 0
    assert not [*(pytester.path / "tmp").glob("highbar-*")]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_follows_the_tests_although_a_conftest_named_another_file(run, pytester):
    pytester.makeconftest("""
        import multiprocessing, os
        os.environ["HIGHBAR_TRACES_URL"] = "dev.jsonl"
        pool = multiprocessing.get_context("fork").Pool(1)
    """)
    source = """
        from conftest import pool
        from support.workers import job

        def test_it(trace):
            pool.apply(job, ["look", "marker"])
            trace.assert_calls("look")
    """
    assert run(source).code == 0


@pytest.mark.slow
def test_memory_is_flat_over_passing_tests(run):
    source = """
        import gc, tracemalloc

        @pytest.mark.parametrize("n", range(30))
        def test_large(trace, n):
            tracemalloc.start()
            trace.forbid("refund")
            look("x" * 400_000)
            trace.assert_called("look")

        def test_flat():
            gc.collect()
            assert tracemalloc.get_traced_memory()[0] < 8_000_000
    """
    assert run(source).code == 0


def test_a_gap_at_set_up_reaches_every_test_and_its_envelope(run, pytester):
    source = """
        pay = hb.tool(object(), name="pay")

        def test_another_tool(trace):
            look("1")
            trace.assert_not_called("refund")

        def test_that_tool(trace):
            look("1")
            trace.assert_not_called("pay")

        def test_a_gap_in_a_turn(trace):
            with hb.turn():
                hb.record_gap("an unknown item")
            trace.assert_not_called("refund")

        def test_the_next(trace):
            look("1")
            trace.assert_not_called("refund")
    """
    failures = run(source, "--highbar-archive=kept").failures
    assert "Calls of pay may have gone unrecorded: @hb.tool" in failures.pop("test_that_tool")
    assert "an unknown item" in failures.pop("test_a_gap_in_a_turn")
    assert failures == {"test_another_tool": None, "test_the_next": None}
    (envelope,) = (pytester.path / "kept").glob("*that_tool*")
    with pytest.raises(CannotVerify, match="Calls of pay"):
        load(envelope).assert_calls("look")
