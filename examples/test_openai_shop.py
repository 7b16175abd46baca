from highbar.testing import call
from shop.openai_app import app


def test_looks_up_both_orders_and_refunds_neither(trace):
    trace.forbid("refund")
    app.test_client().post("/chat", json={"message": "Where are 1042 and 1043?"})
    trace.assert_calls(call("get_order", order_id="1043"), call("get_order", order_id="1042"))
