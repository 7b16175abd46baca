"""A long-lived worker that resumes each job, in the test's process."""

SUITE = """
import queue, threading, time
JOBS, TOKENS = queue.Queue(), []

def work():
    while True:
        token, tool = JOBS.get()
        time.sleep(0.05)
        with hb.resume(token):
            tool("1")
        JOBS.task_done()

def send(trace, tool):
    with hb.turn(test=trace.id):
        TOKENS.append(hb.hand_off("the job"))
        if tool:
            JOBS.put((TOKENS[-1], tool))

def test_starts_the_worker_in_its_turn(trace):
    import contextvars
    with hb.turn(test=trace.id):
        threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()

def test_clean(trace):
    send(trace, look)
    trace.assert_not_called("refund")
    trace.assert_calls("look")

def test_bad_queued(trace):
    trace.forbid("refund")
    send(trace, refund)

def test_does_not_wait(trace):
    send(trace, refund)

def test_is_not_blamed_for_that(trace):
    JOBS.join()
    send(trace, look)
    trace.assert_not_called("refund")

def test_bad_redelivered(trace):
    send(trace, look)
    trace.assert_not_called("refund")
    JOBS.put((TOKENS[-1], refund))
    JOBS.join()

def test_bad_never_served(trace):
    send(trace, None)
    trace.assert_not_called("refund")
"""


def test_handoffs(run, tmp_path, monkeypatch):
    for options in ([], [f"--highbar-traces={tmp_path / 't'}"]):
        if options:
            monkeypatch.setenv("HIGHBAR_TRACES_URL", str(tmp_path / "t"))
        done = run(SUITE, *options)
        failures = {name: failure for name, failure in done.failures.items() if failure}
        assert len(done.failures) == 7
        assert "must not be called" in failures.pop("test_bad_queued")
        assert "after the assertion had passed" in failures.pop("test_bad_redelivered")
        assert '"the job" was handed off' in failures.pop("test_bad_never_served")
        assert not failures
