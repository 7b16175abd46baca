"""Real Python processes, and real servers on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from support.platforms import WINDOWS
from support.records import wait_for

ROOT = Path(__file__).parents[2]


def environment(**variables):
    folders = [ROOT / "tests", ROOT / "examples", os.environ.get("PYTHONPATH")]
    paths = os.pathsep.join(map(str, filter(None, folders)))
    return {**os.environ, "PYTHONPATH": paths, **{k: str(v) for k, v in variables.items()}}


def run_python(source, *args, check=True, timeout=120, **variables):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source), *map(str, args)],
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, port, process, log):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.process = process
        self._log = log

    def output(self):
        return self._log.read_text(errors="replace")

    def is_listening(self):
        assert self.process.poll() is None, f"the server exited:\n{self.output()}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextlib.contextmanager
def serve(command, **variables):
    """Run `python -m <command>` on a free loopback port, which `{port}` stands for."""
    port = free_port()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        log = Path(folder, "server.log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", *command.format(port=port).split()],
                env=environment(**variables),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            server = Server(port, process, log)
            wait_for(server.is_listening, 90)
            yield server
        finally:
            _kill_with_children(process)
            process.wait()


def _kill_with_children(process):
    if WINDOWS:
        import psutil  # Windows has no process groups to kill

        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            for member in [parent, *parent.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
    else:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
