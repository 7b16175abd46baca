"""Histories in memory and in SQLite."""

import asyncio
import pickle
import shutil
import sqlite3
import sys
import threading
import time
from pathlib import Path

import pytest

import highbar
from support import shop as rules
from support.history_cases import *  # noqa: F403
from support.history_cases import enforcing, may_cancel
from support.shop import Shop, refusal_of


@pytest.fixture(params=["memory", "sqlite"])
def history(request, tmp_path):
    return "memory" if request.param == "memory" else str(tmp_path / "new" / "policy.db")


def test_the_file_is_private_and_has_no_key_or_secret(tmp_path):
    shop, path = Shop(redact=["pin"]), tmp_path / "policy.db"
    shop.hb.enforce([rules.rule_look_first], by="session_id", history=path)
    with shop.hb.turn(session_id="the-session"):
        shop.look_up("X1", {"pin": "987654", "seat": "12A"})
    content = path.read_bytes()
    assert (b"12A" in content, b"987654" in content, b"the-session" in content) == (
        True,
        False,
        False,
    )
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600


def test_a_released_history_opens(tmp_path):
    path = shutil.copy(Path(__file__).parents[2] / "data/v1/history.db", tmp_path)
    shop = enforcing(path, rules.rule_look_first, rules.rule_cap)
    with shop.hb.turn(session_id="s1"):
        assert [bool(refusal_of(shop.pay, amount)) for amount in (41, 40)] == [True, False]
    assert [may_cancel(shop, each) for each in ("s1", "s2")] == [True, False]


@pytest.mark.parametrize("mode", ["refuse", "report"])
def test_a_store_that_is_damaged(tmp_path, complaints, mode):
    (tmp_path / "policy.db").write_text("no database" * 100)
    shop = enforcing(tmp_path / "policy.db", rules.rule_one_cancellation, mode=mode)
    assert may_cancel(shop) is (mode == "report")
    assert shop.pay(1) == "paid"
    assert "could not use the history" in complaints.take()
    shop.hb.enforce(None)


def test_waiting_for_a_store_leaves_the_event_loop_free(tmp_path):
    shop = enforcing(tmp_path / "policy.db", rules.rule_one_cancellation)
    blocker = sqlite3.connect(tmp_path / "policy.db", isolation_level=None)
    blocker.execute("BEGIN EXCLUSIVE")

    @shop.hb.tool
    async def cancel(booking):
        return "cancelled"

    async def main():
        asyncio.get_running_loop().call_later(0.05, blocker.close)
        with shop.hb.turn(session_id="s1"):
            return await cancel("X1")

    assert asyncio.run(main()) == "cancelled"


def test_a_store_that_hangs_is_given_up_on(complaints):
    class Hanging:
        def append(self, *args, **kwargs):
            released.wait()
            return "", []

    released = threading.Event()
    assert may_cancel(enforcing(Hanging(), rules.rule_one_cancellation, mode="report"))
    released.set()
    assert "did not answer in time" in complaints.take()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_calls_end_is_stored_before_it_returns_while_the_store_is_busy(is_async):
    class Slow:
        def append(self, key, entries, **options):
            is_busy.set()
            time.sleep(0.05)
            stored.extend(entries)
            return "one", []

    def look_up(booking):
        is_busy.clear()
        other.start()
        assert is_busy.wait(60)
        return "the end"

    async def look_up_async(booking):
        return look_up(booking)

    is_busy, stored = threading.Event(), []
    shop = enforcing(Slow(), rules.rule_look_first)
    other = threading.Thread(target=shop.look_up, args=["X2"])
    tool = shop.hb.tool(look_up_async if is_async else look_up, name="look_up")
    with shop.hb.turn(session_id="s1"):
        asyncio.run(tool("X1")) if is_async else tool("X1")
        assert "the end" in "".join(stored)
        other.join()


def test_without_by_handed_off_work_has_no_history(shop, complaints):
    shop.hb.enforce([rules.rule_one_cancellation])
    with shop.hb.turn(), shop.hb.resume(shop.hb.hand_off()):
        assert refusal_of(shop.cancel, "X1").verified is False
    assert "handed off" in complaints.take()


def test_a_copy_for_a_worker_enforces_too(shop):
    shop.hb.enforce([rules.rule_not_to_eve])
    with pytest.raises(highbar.Refused):
        pickle.loads(pickle.dumps(shop.hb)).run_tool("pay", {"to": "eve@example.com"}, dict)
