"""Every way to run each framework's agent is one turn, on the real clients under a script."""

import asyncio
import inspect

import pytest

import highbar
from highbar.testing import call
from support.records import TraceFile

agents = pytest.importorskip("agents")
anthropic = pytest.importorskip("anthropic")
openai = pytest.importorskip("openai")
pydantic_ai = pytest.importorskip("pydantic_ai")
langchain_agents = pytest.importorskip("langchain.agents")
langchain_openai = pytest.importorskip("langchain_openai")
ADAPTERS = {
    name: pytest.importorskip(f"highbar_{name}")
    for name in ("anthropic", "langchain", "openai_agents", "pydantic_ai")
}

CLIENT = {"base_url": "http://127.0.0.1:9", "api_key": "none", "max_retries": 0}
HISTORY = [
    {"role": "user", "content": "Earlier"},
    {"role": "assistant", "content": "Yes"},
    {"role": "user", "content": "Where?"},
]
STATE, THREAD = {"messages": HISTORY}, {"configurable": {"thread_id": "s1"}}
hb = highbar.Highbar()
agents.set_tracing_disabled(True)


def look() -> str:
    """Look it up."""
    hb.current_turn.tag(user="ann")
    return "found"


async def alook() -> str:
    """Look it up."""
    hb.current_turn.tag(user="ann")
    return "found"


def graph():
    return langchain_agents.create_agent(langchain_openai.ChatOpenAI(model="m", **CLIENT), [look])


def with_handler():
    ADAPTERS["langchain"].uninstrument()
    return graph().with_config(callbacks=[ADAPTERS["langchain"].CallbackHandler(hb)], **THREAD)


def runner_call(method):
    model = agents.OpenAIResponsesModel("m", openai.AsyncOpenAI(**CLIENT))
    agent = agents.Agent("shop", model=model, tools=[agents.function_tool(look)])
    return method(agent, HISTORY, session=Session())


class Session(agents.memory.SessionABC):
    session_id = "s1"

    async def get_items(self, limit=None):
        return []

    async def add_items(self, items):
        pass

    pop_item = clear_session = get_items


def pydantic_call(method):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(
        "m", provider=OpenAIProvider(openai_client=openai.AsyncOpenAI(**CLIENT))
    )
    return getattr(pydantic_ai.Agent(model, tools=[look]), method)("Where?", conversation_id="s1")


def tool_runner(is_async=False, **options):
    client = anthropic.AsyncAnthropic(**CLIENT) if is_async else anthropic.Anthropic(**CLIENT)
    tool = anthropic.beta_async_tool(alook, name="look") if is_async else anthropic.beta_tool(look)
    return client.beta.messages.tool_runner(
        model="m", max_tokens=9, messages=HISTORY, tools=[tool], **options
    )


async def drain(items):
    return [item async for item in items]


async def inside(manager, read):
    async with manager as entered:
        await read(entered)


async def run_streamed():
    await drain(runner_call(agents.Runner.run_streamed).stream_events())


def by_hand(**options):
    runner = tool_runner(**options)
    for item in runner:
        if options:
            list(item)
        runner.generate_tool_call_response()


async def by_hand_async(**options):
    runner = tool_runner(True, **options)
    async for item in runner:
        if options:
            await drain(item)
        await runner.generate_tool_call_response()


WAYS = {
    "graph invoke": lambda: graph().invoke(STATE, THREAD),
    "graph ainvoke": lambda: graph().ainvoke(STATE, THREAD),
    "graph stream": lambda: list(graph().stream(input=STATE, config=THREAD)),
    "graph astream": lambda: drain(graph().astream(STATE, THREAD, stream_mode="messages")),
    "graph astream_events": lambda: drain(graph().astream_events(STATE, THREAD)),
    "graph batch": lambda: graph().batch([STATE], THREAD),
    "graph abatch": lambda: graph().abatch([STATE], THREAD),
    "graph in a chain": lambda: (graph() | (lambda state: 1)).invoke(STATE, THREAD),
    "handler invoke": lambda: with_handler().invoke(STATE),
    "handler astream": lambda: drain(with_handler().astream(STATE)),
    "agents run": lambda: runner_call(agents.Runner.run),
    "agents run_sync": lambda: runner_call(agents.Runner.run_sync),
    "agents run_streamed": run_streamed,
    "pydantic run": lambda: pydantic_call("run"),
    "pydantic run_sync": lambda: pydantic_call("run_sync"),
    "pydantic run_stream": lambda: inside(pydantic_call("run_stream"), lambda r: r.get_output()),
    "pydantic run_stream_sync": lambda: list(pydantic_call("run_stream_sync").stream_text()),
    "pydantic iter": lambda: inside(pydantic_call("iter"), drain),
    "pydantic run_stream_events": lambda: inside(pydantic_call("run_stream_events"), drain),
    "anthropic until_done": lambda: tool_runner().until_done(),
    "anthropic async": lambda: tool_runner(True).until_done(),
    "anthropic stream": lambda: tool_runner(stream=True).until_done(),
    "anthropic async stream": lambda: tool_runner(True, stream=True).until_done(),
    "anthropic by hand": by_hand,
    "anthropic by hand async": by_hand_async,
    "anthropic by hand stream": lambda: by_hand(stream=True),
    "anthropic by hand async stream": lambda: by_hand_async(stream=True),
    "anthropic eager": lambda: by_hand(stream=True, run_tools_eagerly=True),
    "anthropic async eager": lambda: by_hand_async(stream=True, run_tools_eagerly=True),
}


@pytest.fixture(autouse=True)
def instrumented(trace):
    for adapter in ADAPTERS.values():
        adapter.instrument(hb)
    yield
    for adapter in ADAPTERS.values():
        adapter.uninstrument()


@pytest.fixture
def loop():
    with asyncio.Runner() as runner:
        runner.get_loop()  # `run_sync` takes this one too
        yield runner


def go(way, loop):
    result = WAYS[way]()
    if inspect.iscoroutine(result):
        loop.run(result)


@pytest.mark.parametrize("way", WAYS)
def test_a_run_is_one_turn(way, trace, scripted_model, loop):
    file = TraceFile(hb.traces)
    earlier = len(file.records())
    scripted_model.reply(call("look"), "Here.")
    go(way, loop)
    (turn,) = trace.turns
    assert (turn.message, turn.response, turn.context["user"]) == ("Where?", "Here.", "ann")
    assert turn.context.get("session_id") == (None if "anthropic" in way else "s1")
    trace.assert_calls("look")
    records = [r for r in file.records()[earlier:] if r["type"] in ("llm", "tool", "witnessed")]
    assert {(r["type"], r.get("turn_id")) for r in records} == {
        (kind, turn.id) for kind in ("llm", "tool", "witnessed")
    }


@pytest.mark.parametrize("way", WAYS)
def test_a_run_that_raises_leaves_no_doubt(way, trace, scripted_model, loop):
    scripted_model.reply(call("look"), 400)
    with pytest.raises(Exception, match="400"):
        go(way, loop)
    trace.assert_calls("look")
    assert [(turn.failed, turn.response) for turn in trace.turns] == [(True, None)]


async def first_of(items):
    await anext(items)
    return items


HALF_READ = {
    "graph": lambda: graph().stream(STATE, THREAD),
    "graph async": lambda: graph().astream(STATE, THREAD),
    "anthropic": tool_runner,
    "anthropic async": lambda: tool_runner(True),
}


@pytest.mark.parametrize("way", HALF_READ)
def test_a_stream_that_is_left_holds_nothing_up(way, trace, scripted_model, loop):
    hb.declare("refund")
    scripted_model.reply("Here.", "There.")
    stream = HALF_READ[way]()
    assert trace.turns == []
    if "async" in way:
        loop.run(first_of(stream))
    else:
        next(stream)
    graph().invoke({"messages": "Next?"})
    trace.assert_not_called("refund")
    assert [turn.message for turn in trace.turns] == ["Where?", "Next?"]
    assert "session_id" not in trace.turns[1].context


def test_a_generator_that_is_left_inside_a_run_keeps_it_to_itself(trace, scripted_model, loop):
    async def words():
        async with pydantic_call("run_stream") as result:
            async for text in result.stream_text(debounce_by=None):
                yield text

    async def main():
        stream = await first_of(words())
        await graph().ainvoke({"messages": "Next?"})
        trace.assert_not_called("refund")
        await stream.aclose()

    hb.declare("refund")
    scripted_model.reply("Here.", "There.")
    loop.run(main())
    assert [turn.message for turn in trace.turns] == ["Where?", "Next?"]
    assert "session_id" not in trace.turns[1].context


def test_a_bare_model_call_is_no_run(trace, scripted_model):
    scripted_model.reply("Here.")
    langchain_openai.ChatOpenAI(model="m", **CLIENT).invoke("Where?", THREAD)
    assert trace.turns == []


@pytest.mark.parametrize("given", [None, "new", "s1"])
def test_pydantic_ai_hands_down_only_the_apps_id(given, trace):
    agent = pydantic_ai.Agent("test")
    first = agent.run_sync("Hi", conversation_id=given)
    agent.run_sync("Again", message_history=first.all_messages())
    expected = "s1" if given == "s1" else None
    assert [turn.context.get("session_id") for turn in trace.turns] == [expected] * 2


def test_a_session_that_gets_its_id_late(trace, scripted_model, loop):
    class Late(Session):
        is_used = False

        @property
        def session_id(self):
            if not self.is_used:
                raise ValueError("not yet")
            return "late"

        async def get_items(self, limit=None):
            self.is_used = True
            return []

    scripted_model.reply("Here.")
    model = agents.OpenAIResponsesModel("m", openai.AsyncOpenAI(**CLIENT))
    loop.run(agents.Runner.run(agents.Agent("shop", model=model), "Hi", session=Late()))
    assert trace.turns[0].context["session_id"] == "late"
