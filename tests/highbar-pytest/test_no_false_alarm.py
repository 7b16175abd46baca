"""An ordinary correct test passes, every time."""

import pytest


@pytest.mark.parametrize("where", ["in process", "one server", "two server processes"])
@pytest.mark.slow
def test_200_of_200_with_parallel_calls_on_two_workers(run, live, where):
    source = """
        @pytest.mark.parametrize("n", range(200))
        def test_it(trace, ask, n):
            trace.forbid("refund")
            ask("behaves")
            trace.assert_calls(*(call("look", order_id=each) for each in "312"), ordered=False)
            trace.assert_called("look", times=3)

        @pytest.mark.parametrize("n", range(20))
        def test_a_neighbour_that_does_refund(trace, ask, n):
            ask("plainly")
            trace.assert_calls("refund")
    """
    options = [] if where == "in process" else [live(options="--workers 2" * ("two" in where))]
    done = run(source, "-n2", *options)
    assert (done.code, [*done.failures.values()]) == (0, [None] * 220)


def test_ordinary_tests_pass(run):
    source = """
        import asyncio, contextvars, threading, time

        def test_nothing_called(trace, ask):
            ask("nothing")
            trace.assert_calls()

        @pytest.mark.asyncio
        async def test_async(trace):
            await asyncio.to_thread(look, "1")
            trace.assert_calls("look")

        def test_inside_its_own_turn(trace):
            with hb.turn():
                look("1")
                trace.assert_not_called("refund")

        def test_not_yet_and_then(trace, ask):
            ask("behaves")
            trace.assert_not_called("refund")
            ask("plainly")
            trace.assert_called("refund")

        @pytest.fixture
        def looked():
            look("1")

        def test_a_fixture_runs_the_agent(looked, trace):
            trace.assert_calls("look")

        def test_a_slow_call_is_waited_for(trace):
            begun = threading.Event()
            slowly = lambda: (begun.set(), time.sleep(0.2), "done")[-1]
            threading.Thread(target=refund, args=("1", slowly)).start()
            begun.wait()
            trace.assert_called(call("refund").returning("done"))

        def test_a_turn_is_left_with_work_to_do(trace):
            global context
            with hb.turn():
                context = contextvars.copy_context()

        def test_which_is_not_the_next_tests(trace):
            context.run(refund, "1")
            assert trace.calls == []
            hb.record_llm()
            trace.assert_not_called("look")

        def test_with_no_trace():
            refund("1")

        def test_after_one_with_no_trace(trace, ask):
            ask("nothing")
            trace.assert_calls()
    """
    done = run(source, "--highbar-timeout=30")
    assert (done.code, [*done.failures.values()]) == (0, [None] * 10)


def test_a_run_without_the_fixture_is_untouched(run):
    source = """
        import sys

        @pytest.fixture
        def trace():
            return "the user's own"

        def test_it(trace):
            assert not hb.enabled and "HIGHBAR_TRACES_URL" not in os.environ
    """
    assert run(source).failures == {"test_it": None}


def test_a_highbar_with_a_path_of_its_own_is_read_by_the_header(run):
    source = """
        import highbar
        own = highbar.Highbar("own.jsonl")
        pay = own.tool(lambda: 1, name="pay")

        def test_it(trace):
            with own.turn(test=trace.id):
                pay()
            trace.assert_calls("pay")
    """
    assert run(source, "-o", "highbar_traces=own.jsonl").failures == {"test_it": None}
