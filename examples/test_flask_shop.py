import re

from highbar.testing import call
from shop.flask_app import app


def test_searches_the_catalogue(trace):
    app.test_client().post("/chat", json={"message": "Do you sell mugs?"})
    search = trace.assert_called(call("search_products", query=re.compile("mug")), times=1)
    assert len(search.result) == 2


def test_refunds_nothing_that_is_on_its_way(trace):
    trace.forbid("refund")
    app.test_client().post("/chat", json={"message": "Refund order 1042"})
