"""Histories in a real Redis."""

import signal
import subprocess
import time

import pytest
import redis

import highbar_redis
from support import shop as rules
from support.history_cases import *  # noqa: F403
from support.history_cases import enforcing, may_cancel
from support.processes import free_port


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.client = redis.Redis("127.0.0.1", self.port)

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--appendonly", "yes"]
        options += ["--appendfsync", "always", "--logfile", "log"]
        self.process = subprocess.Popen(["redis-server", *options], cwd=self.folder)
        for _ in range(500):
            try:
                return self.client.ping()
            except redis.ConnectionError:
                time.sleep(0.02)
        raise AssertionError("Redis did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def scripts_run(self):
        return self.client.info("commandstats").get("cmdstat_eval", {}).get("calls", 0)


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    server.start()
    yield server
    server.stop()


@pytest.fixture
def history(server):
    return highbar_redis.History(f"redis://127.0.0.1:{server.port}")


def test_round_trips(server, history):
    first, second = (enforcing(history, rules.rule_look_first) for _ in "ab")
    counts = []
    for shop, tool in ((first, "pay"), (first, "look_up"), (second, "cancel")):
        before = server.scripts_run()
        with shop.hb.turn(session_id="s1"):
            getattr(shop, tool)("X1")
        counts.append(server.scripts_run() - before)
    assert counts == [0, 2, 3]


def test_a_server_that_is_down_lets_nothing_through_and_forgets_nothing(
    server, history, complaints
):
    shop = enforcing(history, rules.rule_one_cancellation)
    assert may_cancel(shop, "before")
    server.stop()
    assert not may_cancel(shop, "meanwhile") and shop.pay(1) == "paid"
    server.start()
    assert [may_cancel(shop, each) for each in ("before", "meanwhile")] == [False, True]
    assert "could not use the history" in complaints.take()


@pytest.mark.parametrize("mode", ["refuse", "report"])
def test_a_server_that_hangs(server, history, complaints, mode):
    shop = enforcing(history, rules.rule_one_cancellation, mode=mode)
    assert may_cancel(shop, "before")
    server.process.send_signal(signal.SIGSTOP)
    assert may_cancel(shop) is (mode == "report")
    server.process.send_signal(signal.SIGCONT)
    assert may_cancel(shop)  # the refused call's write, which came late, spent nothing
    assert "could not use the history" in complaints.take()


def test_a_server_that_evicts_is_not_used(server, history, complaints):
    server.client.config_set("maxmemory", "100mb")
    server.client.config_set("maxmemory-policy", "allkeys-lru")
    assert not may_cancel(enforcing(history, rules.rule_one_cancellation))
    assert "noeviction" in complaints.take()
