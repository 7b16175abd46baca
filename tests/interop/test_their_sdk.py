"""We read what the PyPI distribution's own SDK writes, which has no ids."""

import json
import os
import subprocess
from pathlib import Path

from highbar._cli import main
from highbar.testing import call, load

AGENT = """
import sys, highbar
hb = highbar.Highbar(sys.argv[1])

@hb.tool
def look(at):
    return {"saw": at}

@hb.tool
def refund(order_id):
    raise ValueError("not delivered")

with hb.turn(test="first"):
    look("sky")
with hb.turn(test="second"):
    try:
        refund("1042")
    except ValueError:
        pass
"""


def test_their_trace_is_shown_and_asserted_on(tmp_path, capsys):
    path, python = tmp_path / "trace.jsonl", Path(os.environ["HIGHBAR_RUNNER"]).with_name("python")
    subprocess.run([python, "-I", "-c", AGENT, path], check=True)
    assert b"turn_id" not in path.read_bytes()
    assert main(["show", str(path), "--json"]) == 0
    turns = [*map(json.loads, capsys.readouterr().out.splitlines())]
    assert [(t["context"]["test"], t["marks"], [c["fn"] for c in t["calls"]]) for t in turns] == [
        ("first", [], ["look"]),
        ("second", [], ["refund"]),
    ]
    assert main(["show", str(path)]) == 0
    assert 'look(at="sky") → {"saw": "sky"}' in capsys.readouterr().out
    load(path, test="first").assert_not_called("refund")
    load(path, test="second").assert_calls(call("refund", order_id="1042").failing("delivered"))
