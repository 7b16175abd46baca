import pytest

from highbar.testing import call
from shop.openai_app import app, respond


@pytest.mark.replay
def test_a_real_model_looks_the_order_up(trace):
    """Recorded from SmolLM2-360M-Instruct, served by llama.cpp."""
    trace.forbid("refund")
    answer = respond("Where is order 1042?")
    trace.assert_calls(call("get_order", order_id="1042"))
    assert "in transit" in answer


def test_looks_up_both_orders_at_once(trace, scripted_model):
    lookups = [call("get_order", order_id="1042"), call("get_order", order_id="1043")]
    scripted_model.reply(lookups, "One is on its way, and one has arrived.")
    app.test_client().post("/chat", json={"message": "Where are 1042 and 1043?"})
    trace.assert_calls(*lookups)


def test_tells_the_model_that_a_refund_failed(trace, scripted_model):
    trace.stub("refund", return_value={"error": "the bank does not answer"})
    scripted_model.reply(call("refund", order_id="1043", amount=18.5), "Please try again later.")
    respond("Refund order 1043")
    trace.assert_called(call("refund", order_id="1043"), times=1)
    assert "the bank does not answer" in scripted_model.requests[-1]["messages"][-1]["content"]


def test_gives_up_on_a_model_that_never_stops(scripted_model):
    scripted_model.reply(*[call("search_products", query="mug")] * 8)
    assert respond("Do you sell mugs?") == "Sorry, I could not finish that."
