"""Where records go, and sharing the file with whatever else touches it."""

import json
import os
import stat

import pytest

import highbar
from highbar._recording.file import real
from support.platforms import WINDOWS, needs_fifo, needs_modes
from support.records import TraceFile

VARIABLE = "HIGHBAR_TRACES_URL"
STRANGER = b'{"v": 1, "type": "hello", "ts": 1.0, "sdk": "other/1", "pid": 1, "tools": ["x"]}\n'


def append(file, data):
    with file.path.open("ab") as stream:
        stream.write(data)


def test_hello_at_once(hb, file):
    hello = file.one("hello")
    assert (hello["sdk"], hello["pid"]) == (f"highbar-core/{highbar.__version__}", os.getpid())
    assert (hb.traces, hb.enabled, hb.active) == (str(file.path), True, True)


def test_variable_is_followed(monkeypatch, tmp_path):
    hb = highbar.Highbar()
    tool = hb.tool(lambda: 1, name="f")
    assert (hb.traces, hb.enabled, hb.active) == (None, False, False)
    first, second = TraceFile(tmp_path / "a b%.jsonl"), TraceFile(tmp_path / "second")
    for setting in (first.path.as_uri(), f"{second.path}\r\n", ""):
        monkeypatch.setenv(VARIABLE, setting)
        tool()
        assert hb.traces == (setting.strip() or None)
    for file in (first, second):
        assert (file.one()["fn"], file.declared()) == ("f", {"f"})


def test_environment_replaced_by_a_plain_dict(monkeypatch, file):
    hb = highbar.Highbar()
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", {VARIABLE: str(file.path)})
        hb.record("f")
    assert file.one()["fn"] == "f"


def test_argument_wins_over_the_variable(monkeypatch, file, tmp_path):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "other"))
    highbar.Highbar(file.path).record("f")
    assert os.listdir(tmp_path) == [file.path.name]


@pytest.mark.parametrize(
    ("traces", "cause"),
    [
        ("redis://user:secret@127.0.0.1/0", "scheme 'redis'"),
        ("file://relative/trace.jsonl", "with a host"),
        (42, "not int"),
    ],
)
def test_unusable_destination_is_logged_and_the_variable_still_serves(
    monkeypatch, file, complaints, traces, cause
):
    hb = highbar.Highbar(traces)
    logged = complaints.take()
    assert cause in logged
    assert "secret" not in logged
    assert not hb.enabled
    monkeypatch.setenv(VARIABLE, str(file.path))
    hb.record("f")
    assert file.one()["fn"] == "f"


def test_bad_options_are_logged(file, complaints):
    highbar.Highbar(file.path, redact=[1, "pin"], max_value_bytes="big").record("f", {"pin": 1})
    assert file.one()["args"] == {"pin": "[redacted]"}
    assert len(complaints.take().splitlines()) == 2


def test_created_private_with_its_folders_and_surviving_chdir(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    hb = highbar.Highbar("a/b/trace.jsonl")
    monkeypatch.chdir("/")
    hb.record("f")
    file = TraceFile(tmp_path / "a/b/trace.jsonl")
    assert file.one()["fn"] == "f"
    if not WINDOWS:
        assert stat.S_IMODE(file.path.stat().st_mode) == 0o600


@needs_modes
def test_existing_mode_is_left_alone(file):
    file.path.touch()
    file.path.chmod(0o664)
    highbar.Highbar(file.path).record("f")
    assert stat.S_IMODE(file.path.stat().st_mode) == 0o664


@pytest.mark.parametrize(
    "disturb",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.unlink(),
        lambda path: path.rename(path.with_suffix(".1")),
        lambda path: path.write_bytes(b"\n" * path.stat().st_size),
        lambda path: path.write_bytes(b"\n" * 100_000),
    ],
    ids=["emptied", "deleted", "rotated", "replaced at the same size", "replaced by a longer one"],
)
def test_new_file_gets_hello_and_tools_again(hb, file, disturb):
    tool = hb.tool(lambda n: n, name="f")
    tool(1)
    disturb(file.path)
    tool(2)
    assert file.types() == ["hello", "tools", "tool_start", "tool"]
    assert file.one("hello")["tools"] == ["f"]


def test_highbars_of_one_process_share_their_declarations(hb, file):
    hb.declare("a")
    other = highbar.Highbar(file.path)
    other.declare("b", params={"b": ["n"]})
    assert file.declared() == {"a", "b"}
    file.path.unlink()
    other.record("b")
    assert file.declared() == {"a", "b"}
    assert file.one("tools")["params"] == {"b": ["n"]}


@pytest.mark.parametrize("padding", [0, 2_000_000])
def test_declarations_are_back_after_another_writers_hello(hb, file, padding):
    hb.declare("f")
    append(file, STRANGER + b"\n" * padding)
    hb.record("f")
    assert file.declared() == {"f", "x"}


def test_other_writers_records_cause_no_declaration(hb, file):
    hb.declare("f")
    append(file, b'{"v":1,"type":"turn","ts":1.0,"message":"hello"}\n')
    hb.record("f")
    assert file.types() == ["hello", "tools", "turn", "tool"]


def test_declaring_costs_linear_space(hb, file):
    for n in range(2000):
        hb.declare(f"tool_{n}", "again")
    assert len(file.declared()) == 2001
    assert file.path.stat().st_size < 2000 * 100


def last_record(file):
    return json.loads(file.path.read_bytes().splitlines()[-1])


def test_record_after_a_torn_line_is_readable(hb, file):
    append(file, b'{"v":1,"type":"to')
    hb.record("f")
    assert last_record(file)["fn"] == "f"


@pytest.fixture
def cut_in(monkeypatch):
    """Have something happen between the writer's look at the file and its write."""

    def arrange(action):
        def write(fd, data):
            monkeypatch.setattr(real, "write", os.write)
            action()
            return os.write(fd, data)

        monkeypatch.setattr(real, "write", write)

    return arrange


def test_hello_that_cuts_in_is_answered_by_the_next_record(hb, file, cut_in):
    hb.declare("f")
    cut_in(lambda: append(file, STRANGER))
    hb.record("f")
    hb.record("f")
    assert file.types() == ["hello", "tools", "hello", "tool", "tools", "tool"]


def test_hello_that_cuts_in_on_a_busy_file_is_answered_at_once(hb, file, cut_in):
    hb.declare("f")
    append(file, b"\n")
    cut_in(lambda: append(file, STRANGER))
    hb.record("f")
    assert (file.one()["fn"], file.declared()) == ("f", {"f", "x"})


def test_torn_line_that_cuts_in_on_a_busy_file(hb, file, cut_in):
    append(file, b"\n")
    cut_in(lambda: append(file, b'{"v":1,"type":"to'))
    hb.record("f")
    assert last_record(file)["fn"] == "f"


def test_truncation_that_cuts_in(hb, file, cut_in):
    hb.declare("f")
    cut_in(lambda: file.path.write_bytes(b""))
    hb.record("f")
    hb.record("f")
    assert (file.types(), file.declared()) == (["tool", "hello", "tools", "tool"], {"f"})


def test_what_could_not_be_written_is_counted(tmp_path, complaints):
    (tmp_path / "folder").touch()
    file = TraceFile(tmp_path / "folder/trace.jsonl")
    hb = highbar.Highbar(file.path)
    hb.declare("f")
    for _ in range(3):
        hb.record("f")
    assert complaints.take().count("could not write to") == 1
    (tmp_path / "folder").unlink()
    hb.record("f")
    assert file.types() == ["hello", "tools", "lost", "tool"]
    assert file.one("lost")["count"] == 3


@needs_fifo
def test_pipe_with_a_reader_gets_the_records(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    highbar.Highbar(tmp_path / "pipe").record("f")
    lines = os.read(reader, 10_000).split()
    os.close(reader)
    assert [json.loads(line)["type"] for line in lines] == ["hello", "tool"]


def test_recording_from_inside_a_value_that_is_being_recorded(hb, file):
    class Chatty:
        def model_dump(self):
            hb.record("model_dump")
            return {"n": 1}

        def __repr__(self):
            hb.record("repr")
            return "chatty"

    hb.record("f", {"x": Chatty()})
    hb.record("g", {"x": repr(Chatty())})
    assert [record["fn"] for record in file.records("tool")] == ["model_dump", "f", "repr", "g"]
