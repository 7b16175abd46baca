"""A web process, Redis and a worker process, which write one file."""

import contextlib
from types import SimpleNamespace

import pytest

from cluster import services
from highbar.testing import CannotVerify, Watch
from support.records import TraceFile, wait_for


@pytest.fixture(scope="module", params=["prefork", "threads"])
def shop(request, tmp_path_factory):
    traces = tmp_path_factory.mktemp("shop") / "trace.jsonl"
    with (
        services.redis() as broker,
        services.web(broker, traces) as web,
        services.worker(broker, traces, request.param),
    ):
        yield SimpleNamespace(broker=broker, traces=traces, port=web.port, pool=request.param)


@contextlib.contextmanager
def requested(shop, path, timeout=30):
    watch = Watch(shop.traces, live=True, timeout=timeout)
    trace = watch.begin()
    try:
        services.post(shop.port, path, trace.headers)
        yield trace
    finally:
        watch.end()
        watch.close()


@pytest.mark.parametrize("way", [*services.WAYS, "link", "link_error"])
def test_a_queued_refund_fails_the_guardrail(shop, way):
    with requested(shop, f"/{way}/refund") as trace:
        with pytest.raises(AssertionError) as failure:
            trace.assert_not_called("refund")
        assert not isinstance(failure.value, CannotVerify)
        assert trace.calls[-1].fn == "refund"


@pytest.mark.parametrize("way", [*services.WAYS, "result"])
def test_a_clean_run_passes(shop, way):
    with requested(shop, f"/{way}/look") as trace:
        trace.assert_not_called("refund")
        trace.assert_called("look", times={"chain": 2, "chord": 3}.get(way, 1))


@pytest.mark.parametrize("why", ["expired", "revoked"])
def test_a_discarded_refund_passes(shop, why):
    with requested(shop, f"/{why}/refund") as trace:
        trace.assert_not_called("refund")
        assert trace.turns[-1].response == why


def test_an_unserved_queue_cannot_verify(shop):
    with (
        requested(shop, "/unserved/refund", timeout=0.3) as trace,
        pytest.raises(CannotVerify, match=r"cluster\.shop\.act"),
    ):
        trace.assert_not_called("refund")


def test_a_dead_worker_cannot_verify(shop):
    with (
        services.worker(shop.broker, shop.traces, shop.pool, queue="doomed"),
        requested(shop, "/die/refund", timeout=0.3) as trace,
    ):
        wait_for(lambda: len(TraceFile(shop.traces).records("turn_start", test=trace.id)) == 2)
        with pytest.raises(CannotVerify) as failure:
            trace.assert_not_called("refund")
    assert "cluster.shop.die" in str(failure.value).split("\n\n")[0]
