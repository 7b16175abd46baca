"""What is particular to WSGI. The conformance suite has the rest, on real servers."""

import io
import threading
from wsgiref.util import FileWrapper

import pytest

import highbar
from highbar_flask import Middleware
from support.processes import run_python


def request(app, hb, write=None, **environ):
    environ = {"REQUEST_METHOD": "GET", "HTTP_X_HIGHBAR_TEST": "t", **environ}
    return Middleware(app, hb=hb)(environ, lambda *args, **kwargs: write)


def returning(body, *headers):
    def app(environ, start_response):
        start_response("200 OK", list(headers))
        return body

    return app


def test_importing_needs_no_flask():
    source = "import sys, highbar_flask; print({'flask', 'werkzeug'} & set(sys.modules))"
    assert run_python(source).stdout == "set()\n"


def test_list_and_file_bodies_are_returned_as_they_are(hb, file):
    with file.path.open("rb") as opened:
        cases = [
            ([b"a", b"b"], FileWrapper),
            (FileWrapper(io.BytesIO(b"a")), FileWrapper),
            (opened, lambda given: given),  # uWSGI, which compares pointers
        ]
        for turns, (body, wrapper) in enumerate(cases, 1):
            assert request(returning(body), hb, **{"wsgi.file_wrapper": wrapper}) is body
            assert len(file.records("turn")) == turns


def test_body_of_one_chunk_keeps_its_length(hb, file):
    class Body(list):
        pass

    body = request(returning(Body([b"a"])), hb)
    assert (len(body), next(iter(body)), file.one("turn")["status"]) == (1, b"a", 200)
    assert not hasattr(request(returning(iter([b"a"])), hb), "__len__")


def test_turn_ends_before_the_write_that_completes_the_length(hb, file):
    turns = []

    def app(environ, start_response):
        write = start_response("200 OK", [("content-length", "2")])
        write(b"a")
        write(b"b")
        return []

    request(app, hb, lambda data: turns.append(len(file.records("turn"))))
    assert turns == [0, 1]


def test_second_start_response_sets_the_status(hb, file):
    def app(environ, start_response):
        start_response("204 No Content", [])
        start_response("500 Oops", [], exc_info=(None, None, None))
        yield b"sorry"

    assert list(request(app, hb)) == [b"sorry"]
    assert file.one("turn")["status"] == 500


def test_stream_leaves_no_context_and_may_change_threads(hb, file):
    def body():
        try:
            while True:
                yield hb.record("step") or b"x"
        finally:
            hb.record("clean_up")

    chunks = request(returning(body()), hb)
    next(chunks)
    hb.record("next_request")
    for step in (chunks.__next__, chunks.close, chunks.close):
        thread = threading.Thread(target=step)
        thread.start()
        thread.join()
    assert [(r["fn"], "context" in r) for r in file.records("tool")] == [
        ("step", True),
        ("next_request", False),
        ("step", True),
        ("clean_up", True),
    ]
    assert "error" not in file.one("turn")


def test_close_of_an_unread_body_is_passed_on(hb, file):
    body = io.BytesIO(b"a")
    request(returning(body), hb).close()
    assert body.closed
    assert file.one("turn")["status"] == 200


def test_installed_twice_is_one_turn(hb, file):
    assert list(request(Middleware(returning(iter([b"a"])), hb=hb), hb)) == [b"a"]
    assert file.types(test="t") == ["turn_start", "turn"]


def test_exception_propagates(hb, file):
    with pytest.raises(ZeroDivisionError):
        request(lambda environ, start_response: 1 / 0, hb)
    assert file.one("turn")["error"] == "ZeroDivisionError: division by zero"


def test_off_passes_straight_through():
    body = iter([b"a"])
    assert request(returning(body), highbar.Highbar()) is body
