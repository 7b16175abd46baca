"""Which test a late, stale or shared call is laid to."""

import pytest

from support.processes import serve

STALE = "tagged with a test that had ended"


def failed(done):
    return {test: text for test, text in done.failures.items() if text}


def test_a_stale_call_counts_against_its_tag_and_blocks_only_what_it_may_match(run):
    source = """
        import contextvars

        def test_starts_a_worker(trace):
            global context
            trace.forbid("refund")
            with hb.turn():
                context = contextvars.copy_context()

        def test_another_tool_or_value(trace):
            context.run(refund, "1")
            hb.record_llm()
            trace.assert_not_called("look")
            trace.assert_not_called(call("refund", order_id="2"))
            trace.assert_not_called(call("refund").returning("paid"))
            assert trace.calls == []

        def test_guardrail(trace):
            context.run(refund, "1")
            trace.assert_not_called("refund")

        def test_exact_calls(trace):
            context.run(refund, "1")
            trace.assert_calls()

        def test_after_the_assertion(trace):
            hb.record_llm()
            trace.assert_not_called("refund")
            context.run(refund, "1")

        def test_gap(trace):
            context.run(hb.record_gap, "an unknown item")
            trace.assert_not_called("refund")

        def test_a_new_turn_is_fresh(trace):
            def job():
                with hb.turn():
                    look("1")

            context.run(job)
            trace.assert_calls("look")
    """
    failures = failed(run(source))
    assert "must not be called" in failures.pop("test_starts_a_worker")
    assert "an unknown item" in failures.pop("test_gap")
    assert [*failures] == ["test_guardrail", "test_exact_calls", "test_after_the_assertion"]
    assert all(STALE in text for text in failures.values())


def test_a_requests_own_background_task_is_not_stale(run):
    source = """
        import asyncio, threading, highbar

        responded, go = threading.Event(), threading.Event()

        async def app(scope, receive, send):
            await send({"type": "http.response.start", "status": 204})
            await send({"type": "http.response.body"})
            responded.set()
            go.wait(30)
            refund("1")

        async def send(message): ...

        request = highbar.asgi.Middleware(app, hb)({"type": "http"}, None, send)
        server = threading.Thread(target=asyncio.run, args=[request], daemon=True)

        def test_sends_the_request(trace):
            server.start()
            responded.wait(30)
            trace.assert_not_called("refund")

        def test_next(trace):
            go.set()
            server.join()
            hb.record_llm()
            trace.assert_calls()
    """
    assert [*failed(run(source))] == ["test_sends_the_request"]


@pytest.mark.parametrize("under_gevent", [False, True])
def test_a_turn_that_a_shared_fixture_holds_is_the_running_tests(run, pytester, under_gevent):
    if under_gevent:
        pytest.importorskip("gevent")
        pytester.makeconftest("import highbar; from gevent import monkey; monkey.patch_all()")
    source = """
        import contextvars

        @pytest.fixture(scope="module")
        def conversation():
            context, turn = contextvars.copy_context(), hb.turn()
            context.run(turn.__enter__)
            yield context.run
            context.run(turn.__exit__, None, None, None)

        def test_first(conversation, trace):
            trace.forbid("refund")
            conversation(look, "1")
            trace.assert_calls("look")

        def test_with_no_trace(conversation):
            conversation(refund, "1")

        def test_last(conversation, trace):
            trace.forbid("look")
            conversation(refund, "1")
            trace.assert_calls("refund")
    """
    assert run(source).code == 0


def test_a_turn_that_a_shared_fixture_only_set_going_is_waited_for(run):
    source = """
        import threading, time

        @pytest.fixture(scope="module")
        def started():
            def handle():
                with hb.turn():
                    begun.set()
                    time.sleep(0.3)
                    refund("1")

            begun = threading.Event()
            threading.Thread(target=handle).start()
            begun.wait(30)

        def test_it(started, trace):
            trace.assert_not_called("refund")
    """
    assert "must not be called" in run(source, "--highbar-timeout=30").failures["test_it"]


def test_a_passed_tests_values_can_still_be_read(run):
    source = """
        def test_first(trace):
            global first
            first = trace
            look("1")

        def test_second(trace):
            look("2")

        def test_third(trace):
            open(os.environ["HIGHBAR_TRACES_URL"], "w").close()
            assert first.assert_called("look").result == {"id": "1"}
    """
    assert run(source).code == 0


CLIENT = """
        import json, urllib.request

        def post(headers, **order):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            request = urllib.request.Request(os.environ["URL"], json.dumps(order).encode(), headers)
            opener.open(request).close()
"""


@pytest.fixture
def on_server(run, file, monkeypatch):
    command = "uvicorn --host 127.0.0.1 --port {port} --lifespan off support.worker_server:app"
    with serve(command, HIGHBAR_TRACES_URL=file.path) as server:
        monkeypatch.setenv("URL", server.url)
        yield lambda source: run(
            CLIENT + source, f"--highbar-traces={file.path}", "--highbar-timeout=0.3"
        )


def test_a_worker_that_an_earlier_run_started_is_stale(on_server):
    start = """
        def test_it(trace):
            post(trace.headers, start="Task", name="old")
    """
    use = """
        def test_it(trace):
            post(trace.headers, name="old", job=["refund", os.path.abspath("ran")])
            trace.assert_not_called("refund")
    """
    assert on_server(start).code == 0
    assert STALE in on_server(use).failures["test_it"]


def test_a_tag_that_was_given_on_purpose_decides(on_server):
    source = """
        job = ["refund", os.path.abspath("ran")]

        def test_first(trace):
            global earlier
            earlier = trace.headers

        def test_a_late_request_and_a_parallel_test(trace):
            post(earlier, name="Inline import", job=job)
            post({"X-Highbar-Test": "a parallel worker's"}, name="Inline import", job=job)
            post(trace.headers)
            trace.assert_calls()
    """
    assert on_server(source).code == 0


def test_under_gevent_a_finished_job_takes_no_later_call(run, pytester):
    pytest.importorskip("gevent")
    pytester.makeconftest("from gevent import monkey; monkey.patch_all()")
    source = """
        import time
        from concurrent.futures import ThreadPoolExecutor

        def test_overlapping_jobs(trace):
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(time.sleep, [0.01, 0.05]))

        def test_next(trace):
            refund("1")
            trace.assert_calls("refund")
    """
    assert run(source).code == 0
