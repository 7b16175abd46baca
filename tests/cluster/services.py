"""Redis, workers, the web app and rsyslog, as real processes that reach only each other."""

import contextlib
import http.client
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from support.processes import ROOT, environment, serve
from support.records import wait_for

#: The ways to queue a call that every set-up is tested with.
WAYS = ["delay", "retry", "chain", "chord", "hop"]


def program(name):
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    assert path, f"{name} is missing. On Debian: apt-get install redis-server rsyslog rsyslog-relp"
    return path


@contextlib.contextmanager
def running(command, ready, **variables):
    """Run a command until the block ends, and then kill it. `ready` is given its output."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            command, env=environment(**variables), stdout=log, stderr=log, start_new_session=True
        )

        def is_ready():
            output = Path(log.name).read_text()
            assert process.poll() is None, output
            return ready(output)

        try:
            wait_for(is_ready, 60)
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(Path(log.name).read_text())  # pytest shows it if a test fails


@contextlib.contextmanager
def redis():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        socket = Path(folder, "redis.sock")
        options = ["--port", "0", "--unixsocket", socket, "--save", "", "--dir", folder]
        with running([program("redis-server"), *options], lambda output: socket.exists()):
            yield f"redis+socket://{socket}"


def worker(broker, traces, pool, queue="celery"):
    command = [sys.executable, "-m", "celery", "--app=cluster.shop:queue", "worker"]
    command += [f"--pool={pool}", "--concurrency=2", f"--queues={queue}", f"--hostname={queue}"]
    command += ["--loglevel=INFO", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    return running(
        command, lambda output: " ready." in output, SHOP_REDIS=broker, HIGHBAR_TRACES_URL=traces
    )


def web(broker, traces):
    command = "flask --app=cluster.shop:web run --host=127.0.0.1 --port={port}"
    return serve(command, SHOP_REDIS=broker, HIGHBAR_TRACES_URL=traces)


def post(port, path, headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as client:
        client.request("POST", path, headers=headers)
        assert client.getresponse().read() == b"queued"


def rsyslog(title, folder, replacements):
    """Run the configuration that the docs give under this title, with our paths and addresses."""
    page = (ROOT / "docs/workers.md").read_text()
    config = re.search(rf"```text\n# {title}\n(.*?)```", page, re.DOTALL)[1]
    ours = {"/var/spool/rsyslog": folder, "10.0.0.5": "127.0.0.1", **replacements}
    for old, new in ours.items():
        assert old in config
        config = config.replace(old, str(new))
    assert all(
        each.startswith("127.") for each in re.findall(r'(?:target|address)="(.*?)"', config)
    )
    folder.mkdir(exist_ok=True)
    config_file, pid_file = folder / "rsyslog.conf", folder / "rsyslog.pid"
    config_file.write_text(config)
    pid_file.unlink(missing_ok=True)
    command = [program("rsyslogd"), "-n", "-f", config_file, "-i", pid_file]
    return running(command, lambda output: pid_file.exists())
