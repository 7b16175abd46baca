"""With tracing off, a request is still the turn that enforced rules need."""

import asyncio

import flask
import pytest

import highbar
import highbar_flask


def rule_once(trace):
    trace.only("cancel").assert_at_most(calls=1)


def in_flask(hb, view):
    app = flask.Flask(__name__)
    app.add_url_rule("/", view_func=view)
    highbar_flask.Tracing(app, hb=hb)
    return lambda: app.test_client().get("/").close()


def in_asgi(hb, view):
    async def app(scope, receive, send):
        view()

    middleware = highbar.asgi.Middleware(app, hb)
    return lambda: asyncio.run(middleware({"type": "http", "path": "/"}, None, None))


@pytest.mark.parametrize("serve", [in_flask, in_asgi])
def test_each_request_has_its_own_history(serve, complaints):
    hb, outcomes = highbar.Highbar(), []
    cancel = hb.tool(lambda: outcomes.append("ran"), name="cancel")

    def view():
        cancel()
        try:
            cancel()
        except highbar.Refused as refusal:
            outcomes.append(refusal.verified)
        return "ok"

    request = serve(hb, view)
    hb.enforce([rule_once])
    request()
    request()
    assert outcomes == ["ran", True, "ran", True]
    assert "highbar refused" in complaints.take()
