"""Drivers that serve `conformance.scenarios`: one module a stack, each with a `DRIVERS` list."""

from dataclasses import dataclass, field

UVICORN = "uvicorn --host 127.0.0.1 --port {port} --no-access-log"
GUNICORN = "gunicorn --bind 127.0.0.1:{port} --keep-alive 30"


@dataclass(frozen=True, eq=False)
class HttpDriver:
    """A command that serves `/<scenario>`, with no middleware when `scenarios.BARE` is set."""

    name: str
    command: str  # follows `python -m`
    workers: tuple = ()  # the same with two worker processes, in each way that the server has
    xfail: dict = field(default_factory=dict)  # the reason, by name of test


def on_uvicorn(stack, app):
    return HttpDriver(f"{stack}-uvicorn", f"{UVICORN} {app}", ("--workers 2",))


def on_gunicorn(stack, app, worker="gthread"):
    command = f"{GUNICORN} --worker-class {worker} {'--threads 8 ' * (worker == 'gthread')}{app}"
    return HttpDriver(f"{stack}-{worker}", command, ("--workers 2", "--workers 2 --preload"))


def on_waitress(stack, app):
    return HttpDriver(f"{stack}-waitress", f"waitress --listen=127.0.0.1:{{port}} {app}")
