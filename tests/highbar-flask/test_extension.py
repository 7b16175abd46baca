import flask
import pytest

from highbar_flask import Tracing

HEADERS = {"X-Highbar-Test": "t"}


@pytest.fixture
def app(hb):
    app = flask.Flask(__name__)
    echo = hb.tool(lambda text: text, name="echo")
    app.add_url_rule("/plain", "plain", lambda: echo("plain"))

    @app.get("/stream")
    def stream():
        return flask.stream_with_context(echo(flask.request.args[key]) for key in "ab")

    Tracing(hb=hb).init_app(app)
    return app


def test_test_client_needs_no_read_or_close(app, file):
    app.test_client().get("/plain", headers=HEADERS)
    assert file.types(test="t") == ["turn_start", "tool_start", "tool", "turn"]


def test_stream_with_context_in_a_with_block_of_the_client(app, file):
    with app.test_client() as client:
        assert client.get("/stream?a=1&b=2", headers=HEADERS).text == "12"
    assert file.types(test="t") == ["turn_start", *["tool_start", "tool"] * 2, "turn"]


def test_unread_stream_is_a_turn_that_is_open(app, file):
    response = app.test_client().get("/stream?a=1&b=2", headers=HEADERS)
    assert file.types(test="t") == ["turn_start", "tool_start", "tool"]
    response.close()
    assert file.types(test="t")[-1] == "turn"


def test_installed_twice_is_one_turn(app, hb, file):
    Tracing(app, hb=hb)
    assert app.test_client().get("/nowhere").status_code == file.one("turn")["status"] == 404


def test_send_file(app, file, tmp_path):
    (tmp_path / "a.txt").write_text("abc")
    app.add_url_rule("/file", "file", lambda: flask.send_file(tmp_path / "a.txt"))
    with app.test_client().get("/file") as response:
        assert (response.text, file.one("turn")["status"]) == ("abc", 200)
