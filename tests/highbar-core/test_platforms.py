"""What operating systems do differently: variables, paths, appends, open files and consoles."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import highbar
from highbar._reading.follow import Follower, Restart
from highbar._recording import windows
from highbar._recording.file import APPEND, real
from highbar.testing import Watch, load
from support.platforms import needs_linux, windows_only
from support.processes import environment, run_python
from support.records import TraceFile, wait_for

SHOW = [sys.executable, "-m", "highbar", "show"]
NOT_ASCII = "Größe Привет 注文"


def test_the_variable_switches_tracing_on(file, monkeypatch):
    monkeypatch.setenv("HIGHBAR_TRACES_URL", str(file.path))
    highbar.Highbar().record("refund", test="a")
    load(file.path, test="a").assert_called("refund", times=1)


@windows_only
def test_the_variable_may_be_set_in_lower_case(file, monkeypatch):
    monkeypatch.setenv("highbar_traces_url", str(file.path))
    assert highbar.Highbar().enabled


def test_a_process_started_early_moves_to_the_pending_file(file):
    source = """
        import sys, highbar
        hb = highbar.Highbar()
        hb.record("before")
        open(sys.argv[1], "w").close()
        hb.record("after")
    """
    with Watch.pending(file.path):
        run_python(source, file.path)
    assert file.one()["fn"] == "after"


@pytest.mark.parametrize("form", ["path", "URL", "URL with localhost", "URL with encoded colon"])
def test_a_path_that_is_not_ascii(tmp_path, form):
    file = TraceFile(tmp_path / NOT_ASCII / "trace.jsonl")
    url_path = file.path.as_uri().removeprefix("file://")
    forms = {
        "path": str(file.path),
        "URL": f"file://{url_path}",
        "URL with localhost": f"file://localhost{url_path}",
        "URL with encoded colon": "file://" + url_path.replace(":", "%3A"),
    }
    highbar.Highbar(forms[form]).record("refund")
    assert file.one()["fn"] == "refund"


def test_a_null_in_the_path_does_not_cut_it_short(tmp_path, complaints):
    highbar.Highbar(f"{tmp_path}/trace\0.jsonl").record("refund")
    assert "null" in complaints.take()
    assert os.listdir(tmp_path) == []


def test_lines_end_in_a_line_feed_alone(hb, file):
    hb.record("refund")
    hb.record("refund")
    assert file.types() == ["hello", "tool", "tool"]
    assert b"\r" not in file.path.read_bytes()


def test_the_null_device_takes_records():
    hb = highbar.Highbar(os.devnull)
    hb.record("refund")  # a failure would be logged, and that fails any test
    assert hb.enabled


@windows_only
def test_a_named_pipe_is_refused_because_it_could_block(complaints):
    import _winapi

    name = rf"\\.\pipe\highbar-{os.urandom(8).hex()}"
    duplex, instances, size = _winapi.PIPE_ACCESS_DUPLEX, 10, 4096
    pipes = [_winapi.CreateNamedPipe(name, duplex, 0, instances, size, size, 0, 0) for _ in "1234"]
    try:
        highbar.Highbar(name).record("refund", {"text": "x" * 2 * size})
    finally:
        for pipe in pipes:
            _winapi.CloseHandle(pipe)
    assert "a full one would block" in complaints.take()


def test_4_processes_of_4_threads_lose_and_tear_nothing(file, tmp_path):
    source = """
        import os, sys, threading, time
        import highbar
        path, ready, process = sys.argv[1:]
        hb = highbar.Highbar(path)
        def work(thread):
            for n in range(1250):
                hb.record("refund", {"who": f"{process}.{thread}.{n}", "padding": "x" * (n % 200)})
        open(os.path.join(ready, process), "w").close()
        while len(os.listdir(ready)) < 4:  # so that all four write at the same time
            time.sleep(0.01)
        threads = [threading.Thread(target=work, args=[thread]) for thread in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    """
    ready = tmp_path / "ready"
    ready.mkdir()
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda n: run_python(source, file.path, ready, n, timeout=600), range(4))
        assert [done.stderr for done in runs] == [""] * 4
    written = [record["args"]["who"] for record in file.records("tool")]  # raises on a torn line
    assert len(written) == len(set(written)) == 20_000
    load(file.path).assert_called("refund", times=20_000)


def test_the_system_puts_each_write_at_the_end_wherever_the_position_is(file):
    file.path.write_bytes(b"first\n")
    fd = real.open(str(file.path), APPEND | os.O_RDWR)
    try:
        os.lseek(fd, 0, os.SEEK_SET)
        if sys.platform == "win32":
            import _winapi
            import msvcrt

            # Not `os.write`, which would hide a wrong handle by seeking to the end first.
            _winapi.WriteFile(msvcrt.get_osfhandle(fd), b"second\n")
        else:
            os.write(fd, b"second\n")
    finally:
        os.close(fd)
    assert file.path.read_bytes() == b"first\nsecond\n"


@windows_only
def test_under_wine_a_stuck_writer_costs_a_counted_record(hb, file, monkeypatch, complaints):
    if windows._wine_mutex() is None:
        pytest.skip("Windows itself needs no mutex")
    # A mutex of this test's own, so that tests in other processes can go on writing.
    mutex = windows._kernel32().CreateMutexW(None, True, None)
    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(windows, "_wine_mutex", lambda: mutex)
        patch.setattr(windows, "_WINE_WAIT_MS", 10)
        pool.submit(hb.record, "refund").result()
    hb.record("lookup")
    assert "did not finish" in complaints.take()
    assert file.types()[-2:] == ["lost", "tool"]


@needs_linux
def test_a_file_of_another_user_is_written_to(hb, file, monkeypatch):
    def open_as_a_stranger(path, flags, *mode):
        if flags & os.O_NOATIME:
            raise PermissionError("only the owner may ask for this")
        return os.open(path, flags, *mode)

    monkeypatch.setattr(real, "open", open_as_a_stranger)
    hb.record("refund")
    assert file.types() == ["hello", "tool"]


def test_an_ordinary_reader_does_not_lock_writers_out(hb, file):
    with file.path.open("rb") as reader:
        hb.record("refund")
        assert b"refund" in reader.read()


def test_a_file_can_be_rotated_in_the_middle_of_a_write(hb, file, monkeypatch):
    rotated = TraceFile(file.path.with_suffix(".1"))

    def rotate_and_write(fd, data):
        file.path.rename(rotated.path)
        return os.write(fd, data)

    with monkeypatch.context() as patch:
        patch.setattr(real, "write", rotate_and_write)
        hb.record("old")
    hb.record("new")
    assert (rotated.one()["fn"], file.one()["fn"]) == ("old", "new")


def test_a_file_can_be_written_and_rotated_while_it_is_followed(hb, file):
    follower = Follower(str(file.path))
    reading = follower.read()
    assert next(reading)["type"] == "hello"  # the follower has the file open now
    hb.record("old")
    file.path.rename(file.path.with_suffix(".1"))
    hb.record("new")
    list(reading)
    assert TraceFile(file.path.with_suffix(".1")).one()["fn"] == "old"
    restart, hello, call = follower.read()
    assert (restart, hello["type"], call["fn"]) == (Restart(), "hello", "new")


def test_the_viewer_follows_a_file_through_a_rotation(hb, file, tmp_path):
    output = tmp_path / "output"

    def messages():
        return [json.loads(line)["message"] for line in output.read_bytes().split(b"\n")[:-1]]

    with output.open("wb") as stdout:
        command = [*SHOW, file.path, "--follow", "--json"]
        process = subprocess.Popen(command, stdout=stdout, stderr=subprocess.DEVNULL)
    try:
        with hb.turn(message="first"):
            pass
        wait_for(lambda: messages() == ["first"])
        file.path.rename(file.path.with_suffix(".1"))
        with hb.turn(message=NOT_ASCII):
            pass
        wait_for(lambda: messages() == ["first", NOT_ASCII])
    finally:
        process.kill()
        process.wait()


def test_the_viewer_prints_any_text_to_a_pipe(hb, file):
    with hb.turn(message=NOT_ASCII):
        hb.record("refund")
    env = environment(PYTHONIOENCODING="", PYTHONUTF8="")
    done = subprocess.run([*SHOW, file.path, f"{NOT_ASCII}.jsonl"], capture_output=True, env=env)
    assert NOT_ASCII in done.stdout.decode()
    assert "• refund()" in done.stdout.decode()
    assert f"{NOT_ASCII}.jsonl" in done.stderr.decode()


@windows_only
def test_the_viewer_prints_any_text_to_a_console(hb, file):
    with hb.turn(message="Größe Привет"):
        hb.record("refund")
    source = """if True:
        import ctypes, msvcrt, os, subprocess, sys
        console = os.open("CONOUT$", os.O_RDWR)
        subprocess.run(sys.argv[1:], stdout=console, check=True)
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(console))
        screen, count = ctypes.create_unicode_buffer(2001), ctypes.c_uint32()
        read = ctypes.windll.kernel32.ReadConsoleOutputCharacterW
        assert read(handle, screen, 2000, 0, ctypes.byref(count))
        sys.stdout.buffer.write(screen.value.encode())
    """
    done = subprocess.run(
        [sys.executable, "-c", source, *SHOW, file.path],
        capture_output=True,
        creationflags=subprocess.CREATE_NO_WINDOW,  # a console of its own
        env=environment(NO_COLOR=1),
    )
    assert done.returncode == 0, done.stderr
    assert "Größe Привет" in done.stdout.decode()
    assert "• refund()" in done.stdout.decode()
