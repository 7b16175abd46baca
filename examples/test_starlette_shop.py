from starlette.testclient import TestClient

from highbar.testing import call
from shop.starlette_app import app

client = TestClient(app)


def test_looks_the_order_up(trace):
    client.post("/chat", json={"message": "Where is 1042?"})
    trace.assert_called(call("get_order", order_id="1042").returning({"status": "in transit"}))
    trace.assert_not_called("refund")


def test_small_talk_needs_no_tool(trace):
    client.post("/chat", json={"message": "Good morning"})
    trace.assert_calls()
