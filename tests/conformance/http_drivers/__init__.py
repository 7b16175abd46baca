"""Drivers that serve `conformance.scenarios`: one module a stack, each with a `DRIVERS` list."""

from dataclasses import dataclass, field

UVICORN = "uvicorn --host 127.0.0.1 --port {port} --no-access-log"


@dataclass(frozen=True, eq=False)
class HttpDriver:
    """A command that serves `/<scenario>`, with no middleware when `scenarios.BARE` is set."""

    name: str
    command: str  # follows `python -m`
    xfail: dict = field(default_factory=dict)  # the reason, by name of test
