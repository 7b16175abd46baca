import json
from types import SimpleNamespace

import pytest

from highbar._cli import main


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.jsonl"


@pytest.fixture
def show(capsys, monkeypatch):
    def show(*args, columns=100):
        monkeypatch.setenv("COLUMNS", str(columns))
        try:
            code = main(["show", *map(str, args)])
        except SystemExit as usage:
            code = usage.code
        out, err = capsys.readouterr()
        turns = [*map(json.loads, out.splitlines())] if "--json" in args else None
        return SimpleNamespace(code=code, out=out, err=err, turns=turns)

    return show
