"""Each page's examples, run in a new project as a reader would type them.

`console` blocks are commands. The README's test is meant to fail, just as the README shows.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.model_server import chat, chat_call, model_server, response, response_call, streamed
from support.pages import APART, blocks, write_examples
from support.processes import ROOT, environment, run_python

README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [README, *MANUAL]
ORDER = '{"order_id": "1042"}'


def scripted(request):
    """Look the order up, and then answer."""
    if "input" in request:
        reply = response(response_call("get_order", ORDER))
    else:
        asked = request["messages"][-1]["role"] == "user"
        reply = chat(*[chat_call("get_order", ORDER) | {"index": 0}] * asked)
    return streamed(reply) if request.get("stream") else reply


def without_times_and_paths(failure):
    failure = re.sub(r"[\d.]+ m?s$", "TIME", failure, flags=re.MULTILINE)
    return re.sub(r"^trace: .*", "trace: PATH", failure, flags=re.MULTILINE).splitlines()


def test_the_readmes_line_refuses_its_call(tmp_path):
    (line,) = re.findall(r"`(hb.enforce\(\[.*?)`", README.read_text())
    source = f"{blocks(README, 'python')[0]}\n{line}\nwith hb.turn(): refund('1042')"
    assert "highbar.Refused" in run_python(source, check=False).stderr


def test_the_readme_shows_its_tests_real_failure(tmp_path):
    write_examples(README, tmp_path)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--color=no"],
        cwd=tmp_path,
        env=environment(PYTHONPATH="", PYTHONUTF8=1),
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout + done.stderr
    printed = textwrap.dedent("\n".join(re.findall(r"^E( .*|)$", done.stdout, re.MULTILINE)))
    assert without_times_and_paths(printed) == without_times_and_paths(blocks(README, "text")[0])


@pytest.mark.parametrize(
    "page",
    [p for p in MANUAL if blocks(p, "python") and p.stem not in [*APART, "tutorial"]],
    ids=lambda p: p.name,
)
def test_examples_run(page, tmp_path):
    write_examples(page, tmp_path)
    commands = ["python script.py" for _ in tmp_path.glob("script.py")]
    commands += ["pytest"] * any(tmp_path.glob("test_*.py"))
    commands += re.findall(r"^\$ (.*)", "".join(blocks(page, "console")), re.MULTILINE)
    assert commands
    with model_server() as model:
        model.next = lambda: scripted(model.requests[-1])
        env = environment(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="none", PYTHONPATH="")
        env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
        for command in commands:
            done = subprocess.run(
                command, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr
            assert "highbar could not" not in done.stderr


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_install_paths_lead_somewhere(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", text):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in map(anchor_of, headings)
    for folder in re.findall(r"\./(packages/[\w-]+)", text):
        assert (ROOT / folder).is_dir()
    assert page == README or f"(docs/{page.name})" in README.read_text()
