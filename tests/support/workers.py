"""The places where an agent can run a tool. Each is started once, and then runs many jobs.

The tools write a marker file, so that a test knows what ran without asking the trace.
"""

import asyncio
import contextlib
import contextvars
import multiprocessing
import queue
import threading
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import highbar

hb = highbar.Highbar()


@hb.tool
def refund(marker):
    Path(marker).touch()


@hb.tool
def look(marker):
    Path(marker).touch()


def job(tool, marker, own_turn=False):
    with hb.turn() if own_turn else contextlib.nullcontext():
        globals()[tool](marker)


class Inline:
    def run(self, *args):
        job(*args)

    def stop(self):
        pass


class Task:
    """A task on a loop that runs only while a job is being waited for, as in async tests."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self.jobs = asyncio.Queue()
        self.task = self.loop.create_task(self.work())

    async def work(self):
        while (args := await self.jobs.get()) is not None:
            job(*args)
            self.jobs.task_done()

    def run(self, *args):
        self.jobs.put_nowait(args)
        self.loop.run_until_complete(self.jobs.join())

    def stop(self):
        self.jobs.put_nowait(None)
        self.loop.run_until_complete(self.task)
        self.loop.close()


class Thread:
    def __init__(self):
        self.jobs = queue.Queue()
        self.start()

    def start(self):
        threading.Thread(target=self.work, daemon=True).start()

    def work(self):
        while (item := self.jobs.get()) is not None:
            args, done = item
            done.set_result(job(*args))

    def run(self, *args):
        done = Future()
        self.jobs.put((args, done))
        done.result(30)

    def stop(self):
        self.jobs.put(None)


class ThreadWithContext(Thread):
    def start(self):
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=[self.work], daemon=True).start()


class LoopInExecutor(Thread):
    """A worker that is itself one endless job of a pool."""

    def start(self):
        self.pool = ThreadPoolExecutor(1)
        self.pool.submit(self.work)


class ThreadPool:
    def __init__(self):
        self.pool = self.make_pool()
        self.pool.submit(int).result()  # so that its worker starts now

    def make_pool(self):
        return ThreadPoolExecutor(1)

    def run(self, *args):
        self.pool.submit(job, *args).result(30)

    def stop(self):
        self.pool.shutdown()


class ForkedExecutor(ThreadPool):
    def make_pool(self):
        return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork"))


class ForkedPool:
    def __init__(self):
        self.pool = multiprocessing.get_context("fork").Pool(1)

    def run(self, *args):
        self.pool.apply(job, args)

    def stop(self):
        self.pool.terminate()


class BackgroundTask:
    """An ASGI app that runs the job after its response."""

    def __init__(self):
        self.runner = asyncio.Runner()
        self.app = highbar.asgi.Middleware(self.bare_app, hb)

    async def bare_app(self, scope, receive, send):
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})
        await asyncio.to_thread(job, *scope["job"])

    def run(self, *args):
        async def send(message): ...

        self.runner.run(self.app({"type": "http", "job": args}, None, send))

    def stop(self):
        self.runner.close()


KINDS = {
    kind.__name__: kind
    for kind in (
        Inline,
        Task,
        Thread,
        ThreadWithContext,
        LoopInExecutor,
        ThreadPool,
        BackgroundTask,
    )
}
if "fork" in multiprocessing.get_all_start_methods():
    KINDS |= {kind.__name__: kind for kind in (ForkedExecutor, ForkedPool)}
