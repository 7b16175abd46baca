"""Long traces give the right verdicts in memory that grows linearly. benchmarks/ has the times."""

import json
import sys
import tracemalloc

import pytest

from highbar.testing import call
from support.handmade import hello, record, tool
from support.platforms import FREE_THREADED
from support.processes import run_python


def calls(count, overlap):
    return [tool("get", {"n": n}, started_at=n, ended_at=n + overlap) for n in range(count)]


@pytest.mark.parametrize("overlap", [0.5, 3.5])
@pytest.mark.slow
def test_an_ordered_pattern_takes_linear_memory(trace_of, verdict, overlap):
    def peak(count):
        parent = tool("agent", started_at=-1, ended_at=count + 9)
        trace = trace_of(parent, *calls(count, overlap))
        first, last = call("get", n=0), call("get", n=count - 1)
        tracemalloc.start()
        try:
            trace.assert_calls(first, ..., last)
            trace.assert_calls("get", ..., "get", "get")
            assert "another order" in verdict(trace.assert_calls, ..., last, ..., first, ...)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10_000) < 15 * peak(1_000)


def test_requests_pair_with_the_calls_that_have_their_arguments_first(trace_of):
    asked = [{"fn": "get", "args": {"q": q}} for q in ({"n": "1"}, {"n": 2}, [3], {"n": 2})]
    made = [tool("get", {"q": q, "more": 0}) for q in ([3.0], {"n": 1}, {"n": 2})]
    trace = trace_of(hello("get"), record("llm", requested=asked), *made)
    answers = [request.call and request.call.args["q"] for request in trace.requested]
    assert answers == [{"n": 1}, {"n": 2}, [3.0], None]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on a process's memory")
@pytest.mark.skipif(FREE_THREADED, reason="its allocator reserves more than the limit at start")
@pytest.mark.parametrize("kind", ["line", "envelope"])
def test_what_does_not_fit_in_memory_is_refused_in_one_line(tmp_path, kind):
    many = "[" + "{}," * 7_000_000 + "{}]"
    line = json.dumps(tool("get", result="MANY"))
    text = line if kind == "line" else '{\n"recording": "MANY"}'
    (tmp_path / "huge").write_text(text.replace('"MANY"', many) + "\n")
    source = """
        import resource, sys
        from highbar._cli import main
        resource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))
        sys.exit(main(["show", sys.argv[1]]))
    """
    done = run_python(source, tmp_path / "huge", check=False)
    (message,) = done.stderr.splitlines()
    assert (done.returncode, "not enough memory" in message) == (2, True)
