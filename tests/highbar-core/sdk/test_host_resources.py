"""Recording keeps nothing of the host's alive, and neither stops nor races with its threads."""

import asyncio
import contextvars
import copy
import gc
import sys
import threading
import weakref

import pytest

import highbar
from support.processes import run_python


class Reply(str):
    pass


@pytest.mark.parametrize("overlap", [False, True])
def test_a_task_that_starts_its_successor_lets_earlier_turns_go(hb, overlap):
    replies, tasks = [], set()

    async def tick(left, done):
        with hb.turn() as turn:
            turn.response = Reply("nothing new")
            replies.append(weakref.ref(turn.response))
            if not left:
                gc.collect()
                return done.set_result(sum(reply() is not None for reply in replies))
            tasks.add(task := asyncio.create_task(tick(left - 1, done)))
            task.add_done_callback(tasks.discard)
            if overlap:
                await asyncio.sleep(0)

    async def main():
        await tick(300, done := asyncio.Future())
        return await done

    assert asyncio.run(main()) < 10


def test_a_copied_asgi_scope_is_still_one_request(hb, file):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 204})

    async def copying(scope, receive, send):
        await highbar.asgi.Middleware(app, hb)(copy.deepcopy(scope), receive, send)

    async def send(message): ...

    asyncio.run(highbar.asgi.Middleware(copying, hb)({"type": "http"}, None, send))
    assert file.one("turn")["status"] == 204


def test_threads_in_one_turn_lose_no_tokens(hb, file):
    def work():
        for _ in range(1500):
            hb.record_llm(model="m", input_tokens=2)

    with hb.turn():
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=[work]) for _ in "abcd"
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert file.one("turn")["usage"] == {"input_tokens": 12_000, "model": "m", "llm_calls": 6_000}


@pytest.mark.skipif("free-threading" not in sys.version, reason="needs a free-threaded build")
def test_a_call_does_not_stop_every_thread(file):
    source = """
        import sys, highbar
        events = set()
        tool = highbar.Highbar(sys.argv[1], redact=["id"]).tool(lambda rows: rows, name="search")
        sys.addaudithook(lambda event, args: events.add(event))
        tool([{"id": n, "tags": ["a"]} for n in range(5000)])
        assert "gc.get_referents" not in events
    """
    run_python(source, file.path)
    assert len(file.one()["result"]) == 5000
