"""The command as a real process: terminals, pipes, signals and memory."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

import highbar
from support.handmade import record, tool, write
from support.platforms import needs_fifo, needs_linux, needs_pty, needs_signals
from support.processes import environment, run_python
from support.records import wait_for

SHOW = [sys.executable, "-m", "highbar", "show"]


def on_a_terminal(command, **variables):
    ours, theirs = os.openpty()
    env = environment(**{"TERM": "xterm", "NO_COLOR": ""} | variables)
    output = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                output += chunk
    return output.decode()


@needs_pty
def test_colour_only_on_a_terminal_that_wants_it(path):
    command = [*SHOW, write(path, tool("look"))]
    assert "\x1b[1;36mlook\x1b[0m" in on_a_terminal(command)
    for plain in (on_a_terminal(command, NO_COLOR=1), subprocess.check_output(command).decode()):
        assert "look()" in plain
        assert "\x1b" not in plain


@needs_pty
def test_a_long_read_shows_progress_on_a_terminal_and_clears_it(path):
    source = (
        "from highbar._viewer import status; status._PROGRESS_DELAY_SECONDS = 0;"
        " import highbar.__main__"
    )
    command = [sys.executable, "-c", source, "show", write(path, tool("a", result="x" * 10**6))]
    assert "\rread 1 of 1 MB\r\x1b[K" in on_a_terminal(command)
    assert subprocess.run(command, capture_output=True).stderr == b""


def test_a_closed_pipe_is_quiet(path):
    write(path, *[tool("look")] * 20_000)
    with subprocess.Popen([*SHOW, path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@needs_fifo
def test_a_pipe_in_and_ascii_out(path):
    done = subprocess.run(
        [*SHOW, "/dev/stdin"],
        input=write(path, tool("é")).read_bytes(),
        capture_output=True,
        env=environment(PYTHONIOENCODING="ascii"),
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\xe9()" in done.stdout


@needs_signals
def test_follow(path, tmp_path):
    out, err = tmp_path / "out", tmp_path / "err"

    def messages():
        return [json.loads(line).get("message") for line in out.read_text().split("\n")[:-1]]

    with out.open("w") as stdout, err.open("w") as stderr:
        process = subprocess.Popen(
            [*SHOW, path, "--follow", "--json"],
            stdout=stdout,
            stderr=stderr,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
    try:
        wait_for(lambda: "waiting for it" in err.read_text())
        hb = highbar.Highbar(path)
        with hb.turn(message="first"):
            hb.record("look")
        wait_for(lambda: messages() == ["first"])
        path.unlink()
        with hb.turn(message="open"):
            with hb.turn(message="after rotation"):
                pass
            wait_for(lambda: messages() == ["first", "after rotation"])
            with path.open("a") as file:
                file.write('{"v":1,"type":"tu')  # a writer in mid-line is no damage
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
    finally:
        process.kill()
    assert messages() == ["first", "after rotation", "open"]


@pytest.mark.parametrize("shape", ["one turn", "turns that never end", "no turn"])
@needs_linux
@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(path, shape):
    def line(n):
        fields = {"one turn": {"turn_id": "1"}, "no turn": {}}.get(shape, {"turn_id": str(n)})
        return tool("look", result=[{"n": n}] * 40, id=str(n), **fields)

    write(path, record("turn_start", turn_id="1"), *map(line, range(25_000)))
    source = """
        import sys
        from highbar._cli import main
        main(["show", sys.argv[1], "--failed"])
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(run_python(source, path).stdout.split()[-1]) < 100_000
