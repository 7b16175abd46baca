"""What must hold with any store. A test module imports these, and defines `history`."""

import asyncio
import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from . import shop as rules
from .shop import Shop, refusal_of

LIMITS = [rules.rule_one_cancellation, rules.rule_cancel_once]


def enforcing(history, *given, **options):
    shop = Shop(os.devnull)
    shop.hb.enforce(given, by="session_id", history=history, **options)
    return shop


def may_cancel(shop, session="s1"):
    with shop.hb.turn(session_id=session):
        return refusal_of(shop.cancel, "X1") is None


def cancel_together(history, rule, barrier, results):
    shop = enforcing(history, rule)
    for session in range(5):
        barrier.wait(60)
        results.put((session, may_cancel(shop, session)))


def die_in_a_call(history):
    shop = enforcing(history, rules.rule_one_cancellation)
    with shop.hb.turn(session_id="s1"):
        shop.hb.run_tool("cancel", {"booking": "X1"}, lambda booking: os._exit(9))


def skip_if_in_memory(history):
    if history == "memory":
        pytest.skip("it is one process's")


def test_each_key_has_its_own_history(history):
    shop = enforcing(history, rules.rule_look_first)
    with shop.hb.turn() as turn:
        turn.tag(session_id=42)
        shop.look_up("X1")
    assert [may_cancel(shop, each) for each in ("42", "43")] == [True, False]


@pytest.mark.parametrize("rule", LIMITS)
def test_one_of_many_threads(history, rule):
    shop = enforcing(history, rule)
    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(may_cancel, [shop] * 16)) == 1


def test_one_of_many_tasks(history):
    shop = enforcing(history, rules.rule_one_cancellation)

    @shop.hb.tool
    async def cancel(booking):
        return await asyncio.sleep(0.01, "ran")

    async def main():
        with shop.hb.turn(session_id="s1"):
            return await asyncio.gather(*map(cancel, range(30)), return_exceptions=True)

    assert [each for each in asyncio.run(main()) if not getattr(each, "verified", 0)] == ["ran"]


@pytest.mark.parametrize("rule", LIMITS)
def test_one_of_many_processes(history, rule):
    skip_if_in_memory(history)
    spawn = multiprocessing.get_context("spawn")
    barrier, results = spawn.Barrier(4), spawn.Queue()
    args = history, rule, barrier, results
    processes = [spawn.Process(target=cancel_together, args=args) for _ in range(4)]
    for each in processes:
        each.start()
    answers = [results.get(timeout=60) for _ in range(20)]
    for each in processes:
        each.join()
    assert sorted(session for session, has_run in answers if has_run) == [0, 1, 2, 3, 4]


def test_a_call_whose_process_died_stays_counted(history):
    skip_if_in_memory(history)
    process = multiprocessing.get_context("spawn").Process(target=die_in_a_call, args=[history])
    process.start()
    process.join()
    assert process.exitcode == 9
    assert not may_cancel(enforcing(history, rules.rule_one_cancellation))


def test_another_process_sees_an_async_calls_end(history):
    skip_if_in_memory(history)
    first, second = (enforcing(history, rules.rule_look_first) for _ in "ab")
    assert not may_cancel(second)

    @first.hb.tool
    async def look_up(booking):
        return "found"

    with first.hb.turn(session_id="s1"):
        asyncio.run(look_up("X1"))
    assert may_cancel(second)


def test_a_history_expires(history):
    shop = enforcing(history, rules.rule_one_cancellation, ttl=1)
    assert [may_cancel(shop), may_cancel(shop)] == [True, False]
    time.sleep(1.05)
    assert [may_cancel(shop), may_cancel(shop)] == [True, False]


def test_handed_off_work_counts_under_its_senders_key(history, complaints):
    shop = enforcing(history, rules.rule_one_cancellation)
    worker = shop if history == "memory" else enforcing(history, rules.rule_one_cancellation)
    with shop.hb.turn(session_id="s1"):
        token = shop.hb.hand_off()
    with worker.hb.resume(token):
        onward = worker.hb.hand_off()
    with worker.hb.resume(onward):
        worker.cancel("X1")
    assert not may_cancel(shop)
    with worker.hb.resume(Shop(os.devnull).hb.hand_off()):
        assert refusal_of(worker.cancel, "X1").verified is False
    assert "it has no session_id" in complaints.take()


def test_a_burst_of_conversations_is_let_through(history):
    shop = enforcing(history, rules.rule_one_cancellation)

    @shop.hb.tool
    async def cancel(booking):
        return "ran"

    async def converse(session):
        with shop.hb.turn(session_id=session):
            return await cancel("X1")

    async def main():
        count = 40 if isinstance(history, str) else 300  # more than redis-py's default pool
        return await asyncio.gather(*map(converse, range(count)))

    assert set(asyncio.run(main())) == {"ran"}
