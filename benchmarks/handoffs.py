"""What a hand-off adds to a Celery task, and reading many hosts' files. Needs celery."""

import gc
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from celery import Celery
from celery.app.trace import trace_task_ret

import highbar
import highbar_celery
from highbar.testing import Watch, load

TASKS = 500
HOSTS = 100
REQUESTS_PER_HOST = 30
REPEATS = 5
MAX_READING_RATIO = 2


def fastest(*functions):
    """Return the least CPU time of each. They take turns, so that noise falls on all alike."""
    times = {function: [] for function in functions}
    for _ in range(REPEATS):
        for function in functions:
            gc.collect()
            start = time.process_time()
            function()
            times[function].append(time.process_time() - start)
    return [min(each) for each in times.values()]


def measure_tasks(folder):
    app = Celery(broker="memory://")

    @app.task(name="shop.settle")
    def task():
        pass

    channel = app.connection().default_channel
    path = folder / "tasks.jsonl"
    hb = highbar.Highbar(path)

    def send_and_run():
        for _ in range(TASKS):
            task.delay()
            message = channel.basic_get("celery", no_ack=True)
            headers = message.headers | {"delivery_info": message.delivery_info}
            content = (message.body, message.content_type, message.content_encoding)
            trace_task_ret(task.name, headers["id"], headers, *content, app=app)

    def traced():
        highbar_celery.instrument(hb)
        with hb.turn(test="benchmark"):
            send_and_run()
        highbar_celery.uninstrument()

    plain, followed = (seconds / TASKS * 1e6 for seconds in fastest(send_and_run, traced))
    trace = load(path, test="benchmark")
    assert len(trace.turns) == REPEATS * (TASKS + 1), "a task was not followed"
    size = path.stat().st_size / (REPEATS * TASKS)
    print("| | untraced | added | ratio | written |\n|---|---:|---:|---:|---:|")
    print(
        f"| An empty task, sent and run | {plain:.0f} µs | {followed - plain:.0f} µs"
        f" | {followed / plain:.2f} | {size:.0f} bytes |\n"
    )


def write_hosts(folder):
    """Each request makes a call, and hands off to the next host, which makes another."""
    folder.mkdir()
    hosts = [highbar.Highbar(folder / f"host-{number}.jsonl") for number in range(HOSTS)]
    for hb in hosts:
        hb.declare("get_order", "refund")
    for number in range(HOSTS * REQUESTS_PER_HOST):
        web, worker = hosts[number % HOSTS], hosts[(number + 1) % HOSTS]
        with web.turn(test=f"test-{number}", message="Where is my order?"):
            web.run_tool("get_order", {"order_id": number}, dict)
            token = web.hand_off("shop.settle")
        with worker.resume(token):
            worker.run_tool("get_order", {"order_id": number}, dict)


def measure_reading(folder):
    """Return the highest ratio of the folder's time to the single file's."""
    hosts, single = folder / "hosts", folder / "single.jsonl"
    write_hosts(hosts)
    single.write_bytes(b"".join(path.read_bytes() for path in sorted(hosts.iterdir())))
    records = single.read_bytes().count(b"\n")

    def check(path, test):
        trace = load(path, test=test)
        trace.assert_not_called("refund")
        assert len(trace.calls) == (2 if test else 2 * HOSTS * REQUESTS_PER_HOST)

    print(f"| {records:,} records | in one file | in {HOSTS} files | ratio |")
    print("|---|---:|---:|---:|")
    ratios = []
    for label, test in [("`load` and a guardrail", None), ("The same for one test", "test-9")]:
        one, many = fastest(lambda t=test: check(single, t), lambda t=test: check(hosts, t))
        ratios.append(many / one)
        print(f"| {label} | {one * 1e3:,.0f} ms | {many * 1e3:,.0f} ms | {many / one:.2f} |")

    tracemalloc.start()
    check(hosts, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"\n`load` of the whole folder peaks at {peak / records:,.0f} bytes a record.")
    print(f"One look for new lines in it takes {measure_polling(hosts) * 1e3:.1f} ms.")
    return max(ratios)


def measure_polling(hosts):
    watch = Watch(hosts, live=True, timeout=0)
    watch.begin()
    (seconds,) = fastest(lambda: (watch.end(), watch.begin()))
    watch.end()
    watch.close()
    return seconds / 2  # a test's end and its beginning each look once


def main():
    with tempfile.TemporaryDirectory() as folder:
        measure_tasks(Path(folder))
        ratio = measure_reading(Path(folder))
    if ratio > MAX_READING_RATIO:
        sys.exit(f"Reading {HOSTS} files took over {MAX_READING_RATIO} times as long as one.")


if __name__ == "__main__":
    main()
