"""`highbar.adapter.listen`."""

import contextvars
import json
import pickle
import threading

import pytest

import highbar
from highbar.adapter import listen


def test_it_hears_what_the_file_gets_of_that_highbar_alone(tmp_path):
    hb, other, heard = highbar.Highbar(tmp_path / "t"), highbar.Highbar(tmp_path / "other"), []
    listen(hb, heard.append)
    with hb.turn():
        hb.record("log_in", {"password": "hunter2"})
    other.record("look")
    written = map(json.loads, (tmp_path / "t").read_text().splitlines())
    assert heard == [record for record in written if record["type"] != "hello"]
    assert [record["type"] for record in heard] == ["turn_start", "tool", "turn"]


def test_it_runs_in_the_thread_and_context_of_the_record():
    hb, heard, variable = highbar.Highbar(), [], contextvars.ContextVar("variable")
    listen(hb, lambda record: heard.append((threading.current_thread(), variable.get())))
    thread = threading.Thread(target=lambda: (variable.set(1), hb.record("look")))
    thread.start()
    thread.join()
    assert heard == [(thread, 1)]


def test_once_stopped_it_hears_only_the_end_of_what_was_open():
    hb, heard = highbar.Highbar(), []
    stop = listen(hb, heard.append)
    with hb.turn():
        stop()
        stop()
        hb.record("look")
    assert [record["type"] for record in heard] == ["turn_start", "turn"]
    assert not hb.active


def test_its_failure_is_logged_and_a_copy_leaves_it_behind(complaints):
    hb = highbar.Highbar()
    listen(hb, lambda record: 1 / 0)
    assert hb.tool(lambda: 7, name="look")() == 7
    assert "ZeroDivisionError" in complaints.take()
    assert not pickle.loads(pickle.dumps(hb)).active


def test_it_needs_a_function():
    with pytest.raises(TypeError, match="on_record is a function"):
        listen(highbar.Highbar(), [])
