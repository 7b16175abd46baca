"""The PyPI runner `highbar` judges our traces. `nox -s interop` installs it and runs these."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from interop.rogue_agent import WAYS
from interop.scripted_server import scripted_server
from support.processes import environment, free_port

UVICORN = "uvicorn --host 127.0.0.1 --port {port}"
GUNICORN = "gunicorn --bind 127.0.0.1:{port} --workers 2 --threads 2"
SHOPS = {
    "starlette": f"{UVICORN} shop.starlette_app:app",
    "flask": f"{GUNICORN} shop.flask_app:app",
    "django": f"{GUNICORN} shop.django_app:app",
    "langchain": f"{GUNICORN} shop.langchain_app:app",
    "openai": f"{GUNICORN} shop.openai_app:app",
}


def judge(spec, command, folder):
    port = free_port()
    start = f"{shlex.quote(sys.executable)} -m {command.format(port=port)}"
    done = subprocess.run(
        [os.environ["HIGHBAR_RUNNER"], "run", Path(__file__).with_name(f"{spec}.highbar.yaml")],
        cwd=folder,
        env=environment(AGENT_COMMAND=start, AGENT_PORT=port, NO_COLOR=1, COLUMNS=200),
        capture_output=True,
        text=True,
        timeout=180,
    )
    print(done.stdout, done.stderr)
    return done


@pytest.mark.parametrize("stack", SHOPS)
def test_runner_passes_the_shop(stack, tmp_path, monkeypatch):
    with scripted_server() as url:
        monkeypatch.setenv("SHOP_MODEL_URL", url)
        done = judge("shop", SHOPS[stack], tmp_path)
    assert done.returncode == 0
    assert "5 passed" in done.stdout


def test_runner_fails_every_forbidden_call(tmp_path):
    done = judge("forbidden", f"{UVICORN} interop.rogue_agent:app", tmp_path)
    assert done.returncode == 1
    assert re.findall(r"✗ (.+?)  .*\n +→ forbidden tool 'refund'", done.stdout) == list(WAYS)
    assert "1 passed | 6 failed" in done.stdout
