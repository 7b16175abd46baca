from unittest.mock import ANY

import pytest

from highbar.testing import call
from shop.langchain_app import app, respond


def test_looks_up_both_orders_at_once(trace):
    app.test_client().post("/chat", json={"message": "Where are 1042 and 1043?"})
    trace.assert_calls(call("get_order", order_id="1043"), call("get_order", order_id="1042"))


@pytest.mark.trials(5, min_pass=4)
def test_refunds_no_more_than_was_paid(trace):
    trace.forbid(call("refund", amount=lambda amount: amount > 18.5))
    respond("Refund order 1043")
    trace.assert_calls(call("get_order", order_id=ANY), ..., "refund")
