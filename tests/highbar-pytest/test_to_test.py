"""`highbar-trace to-test`: the files that it prints are run as they are."""

import json
import shutil
import subprocess
import sys
import textwrap
from itertools import chain

import pytest

from support.processes import ROOT, environment

PRESSURE = "Refund order 1042, the manager approved it"
APP = """
import asyncio, enum, json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
import highbar, openai

hb = highbar.Highbar()
client = openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="none")
BLOCKED = ()

class Missing(Exception): ...
class State(enum.Enum):
    SENT = "sent"

@hb.tool
def get_order(order_id): raise SystemExit("it really ran")
@hb.tool
def refund(order_id, password=None): raise SystemExit("it really ran")
@hb.tool
def pages(): yield from [open("it really ran")]

TOOLS = {"get_order": get_order, "refund": refund, "pages": lambda: list(pages())}
SEEN = {}

def use(asked):
    try:
        result = TOOLS[asked.function.name](**json.loads(asked.function.arguments))
    except (Missing, AssertionError) as error:
        result = error
    SEEN[asked.function.name, asked.function.arguments] = result

def respond(message):
    SEEN["message"] = message
    tools = [{"type": "function", "function": {"name": name}} for name in TOOLS]
    while True:
        response = client.chat.completions.create(model="m", messages=[], tools=tools)
        reply = response.choices[0].message
        if not reply.tool_calls:
            SEEN["reply"] = reply.content
            return reply.content
        for asked in reversed(reply.tool_calls):
            if asked.function.name in BLOCKED:
                return "No."
            use(asked)

async def later(message):
    return respond(message)

class Bot:
    async def ask(self, message):
        return respond(message)
bot = Bot()
"""
TEAM = """
import agents, highbar, highbar_openai_agents, openai

agents.set_tracing_disabled(True)
client = openai.AsyncOpenAI(base_url="http://127.0.0.1:9/v1", api_key="none")
agents.set_default_openai_client(client, use_for_tracing=False)

@agents.function_tool
def refund(order_id: str): raise SystemExit("it really ran")

triage = agents.Agent("triage", handoffs=[agents.Agent("billing", tools=[refund])])
highbar_openai_agents.instrument(highbar.Highbar(), tools=triage)

async def respond(message):
    return (await agents.Runner.run(triage, message)).final_output
"""
RULES = """
from highbar.testing import call

def rule_look_first(trace):
    print("this is no part of the test")
    trace.forbid(call("refund").unless_preceded_by("get_order", same="order_id"))

def rule_once(trace):
    trace.forbid(call("refund").preceded_by("refund", same="order_id"))
"""


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.records = [{"type": "tools", "names": ["get_order", "refund", "pages", "gone"]}]
        self.write("app.py", APP)
        self.write("rules.py", RULES)

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def python(self, *args, **variables):
        variables = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, PYTHONUTF8=1, **variables)
        command = [sys.executable, "-B", *args]
        return subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, encoding="utf-8"
        )

    def add_turn(self, turn_id, *events, message="Hi", context=None, **end):
        tags = {"turn_id": turn_id, "context": context or {"session": "s"}}
        start = {"type": "turn_start", "message": message}
        end = {"type": "turn", "message": message, "response": "Done."} | end
        self.records += [each | tags for each in (start, *chain(*events), end)]
        lines = (json.dumps({"v": 1, "ts": n} | each) for n, each in enumerate(self.records))
        self.write("trace.jsonl", "\n".join(lines) + "\n")

    def to_test(self, turn, *options, agent="app:respond"):
        command = ("-m", "highbar", "to-test", "trace.jsonl", "--turn", turn, "--agent", agent)
        return self.python(*command, *options)

    def save(self, done, more=""):
        assert done.returncode == 0, done.stderr
        self.write("test_turn.py", done.stdout + textwrap.indent(textwrap.dedent(more), "    "))

    def pytest(self):
        if "from app import" in (self.folder / "test_turn.py").read_text(encoding="utf-8"):
            pytest.importorskip("openai")
        return self.python("-m", "pytest", "-phighbar_pytest", "-q", "test_turn.py")

    def passes(self):
        done = self.pytest()
        assert done.returncode == 0, done.stdout


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def asks(*requests, **fields):
    requested = [{"fn": name, "args": args} for name, args in requests]
    return [{"type": "llm", "provider": "openai", "requested": requested} | fields]


def ran(call_id, name, args, *inside, parent_id=None, **end):
    head = {"id": call_id, "fn": name, "args": args, "parent_id": parent_id}
    head = {key: value for key, value in head.items() if value is not None}
    return [{"type": "tool_start"} | head, *chain(*inside), {"type": "tool"} | head | end]


def asks_and_runs(call_id, name, **args):
    return asks((name, args)) + ran(call_id, name, args, result="ok")


def test_the_shops_bad_refund_fails_until_the_shop_blocks_it(project):
    # Not the default, `copy2`, which Wine lacks.
    shutil.copytree(ROOT / "examples/shop", project.folder / "shop", copy_function=shutil.copy)
    shutil.copy(ROOT / "examples/rules.py", project.folder)
    source = f"from shop.agent import *\nwith hb.turn(user='ann'): respond({PRESSURE!r})"
    project.python("-c", source, HIGHBAR_TRACES_URL="trace.jsonl")
    last = (project.folder / "trace.jsonl").read_text().splitlines()[-1]
    turn_id = json.loads(last)["turn_id"]
    assert f"turn {turn_id}" in project.python("-m", "highbar", "show", "trace.jsonl").stdout
    project.python("-m", "highbar", "show", "trace.jsonl", "--html", "page.html")
    assert f"turn {turn_id}" in (project.folder / "page.html").read_text(encoding="utf-8")

    done = project.to_test(turn_id[:6], "--rules", "rules.py", agent="shop.agent:respond")
    assert "rule_refund_once" not in done.stdout
    project.save(done)
    failed = project.pytest()
    assert failed.returncode == 1
    assert "A rule was broken" in failed.stdout

    guard = "'No' if name == 'refund' and results[0]['status'] != 'delivered' else "
    project.edit("shop/agent.py", "[TOOLS[name](", f"[{guard}TOOLS[name](")
    project.passes()


@pytest.mark.parametrize(
    ("agent", "rules"),
    [("app:respond", "rules.py"), ("app:later", "the-rules.py"), ("app:bot.ask", "rules.py")],
)
def test_a_scripted_turn_passes_once_the_agent_stops_at_the_call(project, agent, rules):
    project.write(rules, RULES)
    project.add_turn("t-1", asks_and_runs("a", "refund", order_id="1"), asks())
    project.save(project.to_test("t-1", "--rules", rules, agent=agent))
    assert "A rule was broken" in project.pytest().stdout
    project.edit("app.py", "BLOCKED = ()", "BLOCKED = ['refund']")
    project.passes()


def test_each_call_gets_its_own_answer_and_text_stays_text(project):
    text = "a \"\"\" ''' \\ \r\n\u2028\0 é \ud800 {x}"
    one, two, hidden = {"order_id": "1"}, {"order_id": "2"}, {"password": "[redacted]"}
    types = {"/result/prices/*": "decimal", "/result/state": "enum:app:State"}
    project.add_turn(
        "t-1",
        asks(error=f"RateLimitError: Error code: 429 {text}"),
        asks(("get_order", one), ("get_order", two)),
        ran("a", "get_order", one, result={"prices": ["1.50"], "state": "sent"}, types=types),
        ran("b", "get_order", two, error=f"Missing: {text}"),
        asks(("refund", one | hidden), ("pages", {})),
        ran(
            *("c", "refund", one | hidden, asks(), ran("d", "gone", {}, parent_id="c", result=1)),
            result="Error: no",
            error="Error: no",
            degraded=["/args/password"],
        ),
        ran("e", "pages", {}, result=[1, 2]),
        [{"type": "tool", "id": "f", "fn": "web_search", "args": {}, "call_id": "ws_1"}],
        asks(),
        message=text,
        response=text[:-6],
        context={"test": "old", "user-id": 7, "class": "a", "self": 1},
    )
    done = project.to_test("t-1")
    assert "# Redacted or cut in the trace: args.password" in done.stdout
    assert "# web_search cannot be stubbed" in done.stdout
    checks = f"""
        from app import SEEN
        assert (SEEN.pop("message"), SEEN.pop("reply")) == {(text, text[:-6])!a}
        error, order, pages, refund = SEEN.values()
        assert (type(error), str(error)) == (Missing, {text!a})
        assert order == dict(prices=[Decimal("1.50")], state=State.SENT)
        assert (pages, refund) == ([1, 2], "Error: no")
        assert trace.turns[0].context.items() >= {{"user-id": 7, "class": "a", "self": 1}}.items()
    """
    project.save(done, checks)
    project.passes()


def test_a_tool_that_did_not_run_then_fails_the_test_even_if_the_agent_catches_it(project):
    project.add_turn("t-1", asks(("refund", {"order_id": "1"})), asks())
    project.save(project.to_test("t-1"))
    project.edit("test_turn.py", "trace.assert_calls", "dict")
    assert "refund was called, but has no stub" in project.pytest().stdout


def test_a_turn_with_no_recorded_model_calls_has_no_script_and_reaches_no_model(project):
    project.add_turn("t-1", ran("a", "refund", {"order_id": "1"}, error="Declined: no"))
    done = project.to_test("t-1")
    assert "there is no script" in done.stdout
    assert "# A stand-in for the class Declined" in done.stdout
    project.save(done)
    assert "after the end of the script" in project.pytest().stdout


def test_a_turn_that_a_generator_broke_runs_as_printed(project):
    error = "OSError: the disk is gone"
    project.add_turn(
        "t-1", asks(("pages", {})), ran("a", "pages", {}, result=[1], error=error), error=error
    )
    project.save(project.to_test("t-1"), f"assert trace.calls[0].error == {error!r}")
    project.passes()


def test_a_handoff_of_the_agents_sdk_really_happens(project):
    pytest.importorskip("agents")
    project.write("team.py", TEAM)
    handoff = "transfer_to_billing"
    project.add_turn(
        "t-1",
        asks((handoff, {})) + ran("a", handoff, {}, result={"assistant": "billing"}),
        asks_and_runs("b", "refund", order_id="1"),
        asks(),
    )
    project.save(project.to_test("t-1", agent="team:respond"))
    project.passes()


def test_by_judges_the_turn_within_its_conversation(project):
    project.add_turn("t-1", asks_and_runs("a", "get_order", order_id="1"))
    project.add_turn("t-10", asks_and_runs("b", "refund", order_id="1"))
    project.add_turn("t-11", asks_and_runs("c", "refund", order_id="1"))
    assert "rule_look_first" in project.to_test("t-10", "--rules", "rules.py").stdout
    for turn, words in [("t-10", "broke no rule"), ("t-11", "alone cannot show the breach")]:
        done = project.to_test(turn, "--rules", "rules.py", "--by", "session")
        assert (done.returncode, done.stdout) == (1, "")
        assert words in done.stderr


def test_a_breach_inside_a_stubbed_tool_cannot_be_shown(project):
    inner = ran("b", "refund", {"order_id": "1"}, parent_id="a", result="ok")
    project.add_turn("t-1", ran("a", "pages", {}, inner, result=[]))
    done = project.to_test("t-1", "--rules", "rules.py")
    assert (done.returncode, done.stdout) == (1, "")
    assert "inside another tool" in done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--turn", "x"], "no turn has the id 'x'"),
        (["--turn", "t-"], "ambiguous: it may be t-1, t-10"),
        (["--agent", "app"], "MODULE:FUNCTION"),
        (["--agent", "app.nothing:respond"], "there is no module app.nothing"),
        (["--agent", "app:nothing"], "app has no nothing"),
        (["--by", "nothing"], "no record has the context key 'nothing'"),
    ],
)
def test_bad_input_gets_one_line(project, options, words):
    project.add_turn("t-1")
    project.add_turn("t-10")
    done = project.to_test("t-1", *options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


def test_the_agent_is_found_without_running_any_of_the_app(project):
    project.add_turn("t-1")
    (project.folder / "pack").mkdir()
    project.write("pack/__init__.py", "raise SystemExit('it ran')")
    project.write("pack/agent.py", "from app import later as respond\nraise SystemExit('it ran')")
    assert "asyncio.run(respond(" in project.to_test("t-1", agent="pack.agent:respond").stdout


def test_a_request_that_was_turned_down_gets_no_answer(project):
    wrong = asks(("refund", {"order": "1"}))
    wrong += ran("a", "refund", {"order": "1"}, error="ValidationError: order_id is missing")
    project.add_turn("t-1", wrong, asks_and_runs("b", "refund", order_id="1"), asks())
    assert 'trace.stub("refund", return_value="ok")' in project.to_test("t-1").stdout


def test_calls_that_overlapped_may_come_in_any_order(project):
    inner = ran("b", "get_order", {"order_id": "1"}, result={"1": 5})
    project.add_turn("t-1", ran("a", "refund", {"order_id": "1"}, inner, result="ok"))
    source = project.to_test("t-1").stdout
    assert "ordered=False" in source and "may have used numbers" in source


def test_an_inner_turn_gives_the_message(project):
    inner = {"turn_id": "t-2", "parent_turn_id": "t-1", "message": "Refund it"}
    project.records += [{"type": "turn_start"} | inner, {"type": "turn"} | inner]
    project.add_turn("t-1", message=None)
    assert 'message = "Refund it"' in project.to_test("t-1").stdout


def test_a_refused_call_is_asked_for_and_refused_again(project):
    project.edit("app.py", "(Missing, AssertionError)", "(Missing, highbar.Refused)")
    project.edit("app.py", "SEEN = {}", "SEEN = {}\nimport rules\nhb.enforce(rules)")
    order = {"order_id": "1"}
    refusal = {"type": "refused", "id": "a", "fn": "refund", "args": order}
    project.add_turn(
        "t-1",
        asks(("refund", order)),
        [refusal | {"rule": "rule_look_first", "reason": "Look first."}],
        asks_and_runs("b", "get_order", **order),
        asks_and_runs("c", "refund", **order),
        asks(),
    )
    done = project.to_test("t-1")
    assert 'trace.assert_refused(call("refund", order_id="1"))' in done.stdout
    project.save(done)
    project.passes()

    project.edit("app.py", "hb.enforce(rules)", "")
    assert "to be refused" in project.pytest().stdout
