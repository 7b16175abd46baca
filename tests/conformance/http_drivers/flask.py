from http import HTTPStatus
from urllib.parse import parse_qsl

import flask
from werkzeug.wsgi import ClosingIterator

import highbar_flask
from conformance import scenarios
from conformance.http_drivers import on_gunicorn, on_waitress


def wsgi_app(environ, start_response):
    environ["wsgi.input"].read()
    reply = scenarios.answer(environ["PATH_INFO"], dict(parse_qsl(environ["QUERY_STRING"])))
    headers, body = reply.headers, reply.body
    if isinstance(body, bytes):
        if reply.status == 200:
            headers = {**headers, "Content-Length": str(len(body))}
        body = [b"" if environ["REQUEST_METHOD"] == "HEAD" else body]
    start_response(f"{reply.status} {HTTPStatus(reply.status).phrase}", list(headers.items()))
    return ClosingIterator(body, reply.after) if reply.after else body


app = flask.Flask(__name__)


@app.route("/<name>", methods=["GET", "POST"])
def view(name):
    flask.request.get_data()
    reply = scenarios.answer(flask.request.path, flask.request.args)
    body = reply.body if isinstance(reply.body, bytes) else flask.stream_with_context(reply.body)
    response = flask.Response(body, reply.status, reply.headers)
    if reply.after:
        response.call_on_close(reply.after)
    return response


if not scenarios.BARE:
    wsgi_app = highbar_flask.Middleware(wsgi_app, hb=scenarios.hb, exclude=scenarios.EXCLUDE)
    highbar_flask.Tracing(app, hb=scenarios.hb, exclude=scenarios.EXCLUDE)

DRIVERS = [
    driver
    for stack, target in (("wsgi", f"{__name__}:wsgi_app"), ("flask", f"{__name__}:app"))
    for driver in (
        on_gunicorn(stack, target),
        on_gunicorn(stack, target, "gevent"),
        on_waitress(stack, target),
    )
]
