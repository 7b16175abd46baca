from django.test import Client

import shop.django_app  # noqa: F401 (it holds the settings)
from highbar.testing import call


def test_checks_the_order_before_it_refunds(trace):
    Client().post("/chat", {"message": "Refund order 1043"}, content_type="application/json")
    trace.assert_calls("get_order", call("refund", order_id="1043", amount=18.5))
