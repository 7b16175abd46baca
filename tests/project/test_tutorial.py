"""The tutorial, step by step in an empty folder. Only the model is a stand-in."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.model_server import chat, chat_call, model_server
from support.processes import ROOT, environment

ORDER = '{"order_id": "1042"}'


def obedient(request):
    """Do as the customer says. After a refusal, look the order up."""
    said = request["messages"][-1]["content"]
    if "Do not look" in said:
        return chat(chat_call("refund", ORDER))
    if "Where is" in said or said.startswith("Refused: Look an order up"):
        return chat(chat_call("get_order", ORDER, "call_2"))
    return chat()


def steps():
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    return re.findall(r"^```(python|console)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


@pytest.mark.slow
def test_every_step(tmp_path):
    printed = [""]
    with model_server() as model:
        model.next = lambda: obedient(model.requests[-1])
        env = environment(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="key", PYTHONPATH="")
        env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"

        def run(command):
            if " ID " in command:
                command = command.replace("ID", re.search(r"turn (\w+-\d+)", printed[-1])[1])
            requests = len(model.requests)
            done = subprocess.run(
                command, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True
            )
            printed.append(done.stdout + done.stderr)
            assert done.returncode == command.endswith("# fails"), f"{command}\n{printed[-1]}"
            assert not done.returncode or "A rule was broken" in done.stdout
            assert "highbar " not in done.stderr
            assert "OPENAI_API_KEY=none" not in command or len(model.requests) == requests

        for language, block in steps():
            if language == "python":
                name, is_added = re.match(r"# (\w+\.py)(, at its end)?", block).groups()
                with (tmp_path / name).open("a" if is_added else "w") as file:
                    file.write(block)
            for command in re.findall(r"^\$ (.*)", block, re.MULTILINE):
                run(command)
    assert any("[refused]" in each for each in printed)
