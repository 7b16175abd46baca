"""What is particular to ASGI. The conformance suite has the rest, on a real server."""

import asyncio
import contextlib
import contextvars

import pytest
from fastapi import FastAPI, WebSocket
from fastapi.responses import PlainTextResponse
from fastapi.testclient import TestClient

import highbar

START = {"type": "http.response.start", "status": 200}


def shop(hb):
    @contextlib.asynccontextmanager
    async def lifespan(app):
        hb.record("warm_up")
        yield

    app = FastAPI(lifespan=lifespan)

    @app.get("/orders/{order_id}")
    @hb.tool
    def get_order(order_id: int):
        return {"share": 1 / order_id}

    @app.websocket("/chat")
    async def chat(socket: WebSocket):
        await socket.accept()
        with hb.turn(message=await socket.receive_text()):
            hb.record("search")
        await socket.send_text("done")

    @app.exception_handler(500)
    async def apologise(request, error):
        hb.record("page_someone")
        return PlainTextResponse("sorry", 500)

    return app


def call(app, send, headers=()):
    scope = {"type": "http", "method": "GET", "headers": headers}
    asyncio.run(app(scope, None, send))


def test_installed_twice_is_one_turn(hb, file):
    app = shop(hb)
    app.add_middleware(highbar.asgi.Middleware, hb=hb)
    client = TestClient(highbar.asgi.Middleware(app, hb))
    assert client.get("/orders/4", headers={"X-Highbar-Test": "t"}).json() == {"share": 0.25}
    assert file.types(test="t") == ["turn_start", "tool_start", "tool", "turn"]
    assert file.one()["args"] == {"order_id": 4}


def test_wrapping_the_whole_app_tags_the_500_handler(hb, file):
    client = TestClient(highbar.asgi.Middleware(shop(hb), hb), raise_server_exceptions=False)
    assert client.get("/orders/0", headers={"X-Highbar-Test": "t"}).text == "sorry"
    assert [r["fn"] for r in file.records("tool", test="t")] == ["get_order", "page_someone"]
    assert file.one("turn")["status"] == 500


def test_exception_propagates_and_fails_the_turn(hb, file):
    app = shop(hb)
    app.add_middleware(highbar.asgi.Middleware, hb=hb)
    with pytest.raises(ZeroDivisionError):
        TestClient(app).get("/orders/0")
    assert file.one("turn")["error"].startswith("ZeroDivisionError")


def test_websocket_and_lifespan_pass_through(hb, file):
    app = highbar.asgi.Middleware(shop(hb), hb)
    with TestClient(app) as client, client.websocket_connect("/chat") as socket:
        socket.send_text("hi")
        assert socket.receive_text() == "done"
    warm_up, search = file.records("tool")
    assert "turn_id" not in warm_up
    assert (file.one("turn")["message"], file.one("turn")["turn_id"]) == ("hi", search["turn_id"])


@pytest.mark.parametrize(
    "last",
    [
        {"type": "http.response.body"},
        {"type": "http.response.pathsend", "path": "/a"},
        {"type": "http.response.zerocopysend", "file": 0},
    ],
)
def test_turn_ends_before_the_last_message(hb, file, last):
    seen = []

    async def app(scope, receive, send):
        await send(START)
        await send(last)

    async def send(message):
        seen.append((message, len(file.records("turn"))))

    call(highbar.asgi.Middleware(app, hb), send)
    assert seen == [(START, 0), (last, 1)]


def test_request_inherits_no_turn_but_keeps_other_variables(hb, file):
    user = contextvars.ContextVar("user")

    async def app(scope, receive, send):
        hb.record("refund", {"by": user.get(), "headers": len(list(scope["headers"]))})

    user.set("ann")
    with hb.turn(test="earlier"), hb.start_call("earlier"):
        call(highbar.asgi.Middleware(app, hb), None, iter([(b"host", b"shop")]))
    refund = file.records("tool")[0]
    assert refund["args"] == {"by": "ann", "headers": 1}
    assert not {"context", "parent_id"} & refund.keys()


def test_off_passes_straight_through():
    seen = []

    async def app(scope, receive, send):
        seen.append((list(scope), send))

    call(highbar.asgi.Middleware(app, highbar.Highbar()), print)
    assert seen == [(["type", "method", "headers"], print)]


START = {"type": "http.response.start", "status": 200}
PART = {"type": "http.response.body", "body": b"x", "more_body": True}
LAST = {"type": "http.response.body", "body": b"x"}
WITH_TRAILERS = START | {"trailers": True, "headers": [(b"content-length", b"1")]}
TRAILERS = {"type": "http.response.trailers"}


@pytest.mark.parametrize(
    ("steps", "error"),
    [
        ([], "Incomplete: the app returned with no response"),
        ([START, PART], "Incomplete: the app returned before the end of its response"),
        ([START, PART, "receive"], "Incomplete: the client disconnected before the response ended"),
        ([START, "receive", LAST], "Incomplete: the client disconnected before the response ended"),
        ([WITH_TRAILERS, LAST, "raise"], "KeyError"),
        ([WITH_TRAILERS, LAST, TRAILERS | {"more_trailers": True}, "raise"], "KeyError"),
        ([WITH_TRAILERS, LAST, "receive", TRAILERS, "raise"], None),
        ([START, LAST, "receive", "raise"], None),
        ([START, PART | {"body": b"data: [DONE]\n\n"}, "receive"], None),
    ],
)
def test_a_response_that_did_not_reach_its_end_is_a_failed_turn(hb, file, steps, error):
    async def app(scope, receive, send):
        for step in steps:
            if step == "raise":
                raise KeyError
            await (receive() if step == "receive" else send(step))

    async def disconnect():
        return {"type": "http.disconnect"}

    async def send(message): ...

    with contextlib.suppress(KeyError):
        asyncio.run(highbar.asgi.Middleware(app, hb)({"type": "http"}, disconnect, send))
    assert file.one("turn").get("error") == error


@pytest.mark.parametrize("exclude", [["health"], [b"/health"], None])
def test_exclude_takes_paths(hb, exclude):
    with pytest.raises((TypeError, ValueError), match=r"exclude .* paths"):
        highbar.asgi.Middleware(None, hb, exclude=exclude)
