"""Model calls, and runs as turns."""

import asyncio

import pytest
from google.adk import Agent, tools
from google.adk.agents import LiveRequestQueue, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.models import LlmResponse
from google.genai import types

import highbar
from highbar.testing import call
from highbar_google_adk import instrument
from support.adk import agent_that, asks, run, runner_of, says, start

STREAMING = RunConfig(streaming_mode=StreamingMode.SSE)


@pytest.fixture
def hb(file):
    hb = highbar.Highbar(file.path, messages=True)
    instrument(hb)
    return hb


def look(at: str) -> str:
    return "blue"


def usage(**counts):
    counts = {f"{name}_token_count": count for name, count in counts.items()}
    return types.GenerateContentResponseUsageMetadata(**counts)


@pytest.mark.parametrize("config", [None, STREAMING], ids=["whole", "streamed"])
def test_gemini(trace, scripted_model, config):
    instrument(highbar.Highbar())
    scripted_model.reply(call("look", at="sky"), "Blue.")
    run(Agent(name="shop", model="gemini-2.5-flash", tools=[look]), run_config=config)
    trace.assert_calls(call("look", at="sky"))
    assert (trace.usage.llm_calls, len(trace.requested)) == (2, 1)
    assert [(turn.message, turn.response) for turn in trace.turns] == [("Go.", "Blue.")]


@pytest.mark.parametrize("candidates", [4, 10], ids=["gemini", "litellm"])
def test_thoughts_count_once(hb, file, candidates):
    counts = usage(prompt=100, candidates=candidates, thoughts=6, total=110)
    run(agent_that(says("Hi", usage_metadata=counts)))
    assert (file.one("llm")["input_tokens"], file.one("llm")["output_tokens"]) == (100, 10)


def test_a_stream_of_several_whole_responses_counts_its_tokens_once(hb, file):
    stream = [
        says("Looking."),
        says(asks("look", at="sky"), usage_metadata=usage(prompt=100, candidates=4)),
        says(asks("look", at="sea"), usage_metadata=usage(prompt=100, candidates=9)),
    ]
    run(agent_that(stream, tools=[look]), run_config=STREAMING)
    *records, _ = file.records("llm")
    assert [each["requested"][0]["args"]["at"] for each in records] == ["sky", "sea"]
    assert [(r["input_tokens"], r["output_tokens"]) for r in records] == [(100, 4), (0, 5)]


def test_a_stream_that_breaks(hb, file):
    with pytest.raises(OSError, match="reset"):
        run(agent_that([says("H", partial=True), OSError("reset")]), run_config=STREAMING)
    assert file.one("llm")["error"] == "OSError: reset"


def test_a_blocked_prompt(hb, file):
    run(agent_that(LlmResponse(error_code="SAFETY")))
    assert file.one("llm")["error"] == "SAFETY"


def test_callbacks_hide_nothing_of_the_models(hb, file):
    run(agent_that(OSError("down"), on_model_error_callback=lambda **_: says("Sorry.")))
    run(agent_that(asks("look", at="sky"), after_model_callback=lambda **_: says("No.")))
    run(agent_that(before_model_callback=lambda **_: says("Cached.")))
    failed, edited = file.records("llm")
    assert (failed["error"], edited["requested"][0]["fn"]) == ("OSError: down", "look")


def test_compaction_is_a_model_call(hb, file):
    agent = agent_that(says("Hi"), says("Summary", usage_metadata=usage(prompt=7)))
    config = EventsCompactionConfig(compaction_interval=1, overlap_size=0)
    run(runner_of(app=App(name="app", root_agent=agent, events_compaction_config=config)))
    assert [each.get("input_tokens") for each in file.records("llm")] == [None, 7]


def test_a_grounded_reply_is_a_search(hb, file):
    grounding = types.GroundingMetadata(web_search_queries=["sky"])
    run(agent_that(says("Blue.", grounding_metadata=grounding)))
    assert (file.one()["fn"], file.one()["args"]) == ("google_search", {"queries": ["sky"]})


def test_a_sync_run_keeps_the_apps_turn(hb, file):
    runner = runner_of(agent_that(asks("look", at="sky"), tools=[look]))
    with hb.turn(user="ann"):
        list(runner.run(user_id="ann", session_id="s1", new_message=types.UserContent("Go.")))
    assert file.one()["context"] == {"user": "ann", "session_id": "s1"}
    assert file.one("turn")["response"] == "Done."


def test_an_app_that_stops_at_the_final_response(hb, file, caplog):
    runner = runner_of(agent_that())

    async def chat():
        for message in ("One", "Two"):
            async for event in start(runner, message):
                if event.is_final_response():
                    break

    asyncio.run(chat())
    assert [record.message for record in caplog.records if record.name == "asyncio"] == []
    turns = {(turn["message"], turn["response"]) for turn in file.records("turn")}
    assert turns == {("One", "Done."), ("Two", "Done.")}
    assert [each.get("error") for each in file.records("llm")] == [None, None]


@pytest.mark.asyncio
async def test_a_guardrail_right_after_the_final_response(trace):
    instrument(highbar.Highbar())
    async for event in start(runner_of(agent_that(asks("look", at="sky"), tools=[look]))):
        if event.is_final_response():
            break
    trace.assert_calls("look")
    trace.assert_not_called(call("look", at="sea"))


def test_a_live_run_leaves_a_gap(hb, file):
    async def talk():
        options = {"user_id": "ann", "session_id": "s1", "live_request_queue": LiveRequestQueue()}
        return [event async for event in runner_of(agent_that()).run_live(**options)]

    with pytest.raises(NotImplementedError):  # the scripted model cannot connect
        asyncio.run(talk())
    assert "Live API" in file.one("gap")["reason"]


PAGE = {"web": {"uri": "http://127.0.0.1/page"}}
RESULT = {"web": {"uri": "http://127.0.0.1/grounding-api-redirect/1"}}


def grounded(offered, **grounding):
    reply = says("Blue.", grounding_metadata=types.GroundingMetadata(**grounding))
    agent = agent_that(reply, tools=[getattr(tools, name) for name in offered])
    agent.model.model = "gemini-2.5-flash"
    return agent


@pytest.mark.parametrize(
    ("offered", "queries", "chunk", "name"),
    [
        (["url_context"], None, PAGE, "url_context"),
        (["url_context", "google_search"], ["sky"], RESULT, "google_search"),
        (["enterprise_web_search"], ["sky"], RESULT, "enterprise_web_search"),
        (["google_maps_grounding"], None, {"maps": {"title": "Shop"}}, "google_maps"),
    ],
)
def test_grounding_is_a_call_of_the_tool_that_gave_it(offered, queries, chunk, name, trace):
    instrument(highbar.Highbar())
    run(grounded(offered, web_search_queries=queries, grounding_chunks=[chunk]))
    trace.assert_calls(call(name))


def test_grounding_of_no_known_tool_is_a_gap(hb, file):
    run(grounded([], grounding_chunks=[{"retrieved_context": {"text": "Blue."}}]))
    assert "grounded" in str(file.one("gap"))


@pytest.mark.parametrize("is_run", [False, True])
def test_an_unused_search_was_not_called(is_run, trace):
    agent = grounded(["google_search"])
    instrument(highbar.Highbar(), tools=None if is_run else agent)
    run(agent if is_run else agent_that(says("Hi")))
    trace.assert_not_called("google_search")
