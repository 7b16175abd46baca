import json
import signal

import pytest

from highbar.archive import (
    FileRecordingSink,
    UnsafeRecordingIdError,
    persist_recording,
    read_envelope,
    record_run,
)
from support.handmade import RESAVES
from support.platforms import WINDOWS, needs_limits
from support.processes import ROOT, run_python

STORED = ROOT / "tests/data/v1/envelope.json"


@pytest.fixture
def recorder(hb):
    with record_run(hb) as recorder:
        hb.record("look", {"at": "é\ud83d"})
    return recorder


def test_stored_privately_and_read_back(recorder, tmp_path, build):
    folder = tmp_path / "new" / "runs"
    stored = persist_recording(recorder, sink=FileRecordingSink(folder), complete=True)
    (path,) = folder.iterdir()
    assert (stored.id, stored.uri) == (recorder.run_id, path.as_uri())
    assert path.name == f"{recorder.run_id}.json"
    assert b"\r" not in path.read_bytes()
    if not WINDOWS:
        assert path.stat().st_mode & 0o777 == 0o600
    assert read_envelope(path) == build(recorder)
    persist_recording(recorder, sink=FileRecordingSink(folder), complete=False)
    assert [read_envelope(each)["run"]["complete"] for each in folder.iterdir()] == [False]


@pytest.mark.parametrize(
    "run_id",
    [
        "../out",
        "/abs",
        "a/b",
        "a\\b",
        "..",
        ".a",
        "A",
        "a\n",
        "a\0",
        "é",
        "a" * 201,
        "nul",
        "com1.x",
    ],
)
def test_a_hostile_id_writes_nothing(recorder, tmp_path, run_id):
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(UnsafeRecordingIdError):
        sink = FileRecordingSink(tmp_path / "runs")
        persist_recording(recorder, sink=sink, complete=True, run_id=run_id)
    assert sorted(tmp_path.rglob("*")) == before


@needs_limits
@pytest.mark.parametrize("handling", ["SIG_DFL", "SIG_IGN"])
def test_a_write_that_ends_midway_leaves_the_old_file(tmp_path, handling):
    """Past its limit on file size a process is killed, or else its write fails."""
    source = f"""
        import resource, signal, sys
        from highbar.archive import FileRecordingSink, read_envelope
        envelope, sink = read_envelope(sys.argv[1]), FileRecordingSink(sys.argv[2])
        sink.write(envelope)
        signal.signal(signal.SIGXFSZ, signal.{handling})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        sink.write(envelope | {{"padding": "x" * 100_000}})
    """
    done = run_python(source, STORED, tmp_path, check=False)
    assert done.returncode == (-signal.SIGXFSZ if handling == "SIG_DFL" else 1)
    assert [read_envelope(path) for path in tmp_path.glob("*.json")] == [read_envelope(STORED)]
    assert [p.stat().st_size for p in tmp_path.glob(".*.tmp")] == [50_000] * (handling == "SIG_DFL")


@pytest.mark.parametrize("resave", RESAVES.values(), ids=RESAVES)
@pytest.mark.parametrize("indent", [None, 4, "\t"])
def test_saved_again_it_reads_the_same(tmp_path, resave, indent):
    text = json.dumps(read_envelope(STORED), indent=indent, ensure_ascii=False)
    (tmp_path / "e.json").write_bytes(resave(text.encode()))
    assert read_envelope(tmp_path / "e.json") == read_envelope(STORED)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: b"\x89PNG\xff", "not an envelope"),
        (lambda data: b"[" * 100_000, "not an envelope"),
        (lambda data: b"[1]", "no `format`"),
        (lambda data: data.replace(b"recording.v1", b"recording.v2"), "unknown format.*v2"),
        (lambda data: data.replace(b'"complete": true', b'"complete": 1'), "run.complete"),
        (lambda data: data.replace(b'"fn"', b'"f"'), r"event \d+: a tool call with no `fn`"),
    ],
)
def test_a_bad_file_is_refused_whole(tmp_path, change, cause):
    (tmp_path / "e.json").write_bytes(change(STORED.read_bytes()))
    with pytest.raises(ValueError, match=f"e.json: .*{cause}"):
        read_envelope(tmp_path / "e.json")
