"""`check --by` and `stats` on a real Dask cluster, on loopback."""

import os
import subprocess
import sys

import pytest
from distributed import LocalCluster

import highbar

RULES = """
import os, pathlib, signal
from highbar.testing import call

def rule_look_first(trace):
    victim = pathlib.Path({marker!r})
    if victim.exists() and trace.calls[0].context["user"] == 150:
        victim.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    trace.forbid(call("cancel").unless_preceded_by("look", same="n"))
"""


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def run(tmp_path):
    hosts = [highbar.Highbar(tmp_path / "traces" / f"host{n}.jsonl") for n in range(6)]
    for user in range(300):
        web, worker = hosts[user % 3], hosts[3 + user % 3]
        with web.turn(user=user):
            web.record("look", {"n": user + (user % 7 == 0)}, result="x" * 20_000)
            token = web.hand_off()
        with worker.resume(token):
            worker.record("cancel", {"n": user})
    for hb in hosts:
        hb.declare("look", "cancel")
    (tmp_path / "rules.py").write_text(RULES.format(marker=str(tmp_path / "kill")))

    def run(words):
        command = [sys.executable, "-m", "highbar", *words.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert len(os.listdir(tmp_path / "traces")) == len(hosts)
        return done.returncode, done.stdout

    return run


@pytest.mark.parametrize("words", ["check rules.py traces --by user", "stats traces --by user"])
def test_the_output_is_the_same_everywhere(run, address, words):
    alone = run(words)
    assert alone[0] == ("check" in words) and "user" in alone[1]
    assert run(f"{words} --jobs 2") == run(f"{words} --dask {address}") == alone


def test_a_killed_worker_changes_nothing(run, address, tmp_path):
    words = "check rules.py traces --by user --json"
    alone = run(words)
    assert alone[1].count('"broken"') == 43
    (tmp_path / "kill").touch()
    assert run(f"{words} --dask {address}") == alone
    assert not (tmp_path / "kill").exists()
    (tmp_path / "kill").touch()
    assert run(f"{words} --jobs 2")[0] == 2
