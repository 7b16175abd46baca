"""What is particular to Django. Each case has a process, since settings are process-wide."""

import textwrap

import pytest

from support.processes import run_python

URLS = """
import asyncio, io
from django.http import FileResponse, HttpResponse, StreamingHttpResponse
from django.urls import path
from tracing import hb

@hb.tool
def note(text):
    return text

async def parts():
    try:
        yield note("a")
        yield note("b")
    finally:
        note("finally")

urlpatterns = [
    path("plain", lambda request: HttpResponse(note("plain"))),
    path("sync", lambda request: StreamingHttpResponse(map(note, "ab"))),
    path("async", lambda request: StreamingHttpResponse(parts())),
    path("file", lambda request: FileResponse(io.BytesIO(b"abc"))),
]
"""
SET_UP = """
import asyncio, sys, warnings
sys.path.insert(0, sys.argv[1])
import django
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.test import AsyncClient, Client, RequestFactory
import highbar, highbar.http
from tracing import hb
HEADERS = {{"X-Highbar-Test": "t"}}
settings.configure(ROOT_URLCONF="urls", ALLOWED_HOSTS=["*"], **{settings!r})
django.setup()
"""
OURS = "highbar_django.Middleware"
KINDS = ("tool", "turn")


@pytest.fixture
def run(tmp_path, file):
    (tmp_path / "tracing.py").write_text("import highbar\nhb = highbar.Highbar()\n")
    (tmp_path / "urls.py").write_text(URLS)

    def run(source, check=True, traces=file.path, **changes):
        settings = {"HIGHBAR": "tracing.hb", "MIDDLEWARE": [OURS]} | changes
        settings = {key: value for key, value in settings.items() if value is not None}
        source = SET_UP.format(settings=settings) + textwrap.dedent(source)
        done = run_python(source, tmp_path, check=check, HIGHBAR_TRACES_URL=traces)
        assert "highbar could not" not in done.stderr
        return done

    return run


def story(file):
    return [r.get("result", "turn") for r in file.records(test="t") if r["type"] in KINDS]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "is missing"),
        ({"traces": "x"}, "is a dict"),
        ("hb", "cannot be imported"),
        (".hb", "cannot be imported"),
        ("nowhere.hb", "No module named 'nowhere'"),
        ("tracing.nothing", "cannot be imported"),
        ("tracing.highbar", "names a module"),
    ],
)
def test_wrong_setting_stops_start_up(run, value, cause):
    last_line = run("get_wsgi_application()", check=False, HIGHBAR=value).stderr.splitlines()[-1]
    assert "ImproperlyConfigured" in last_line
    assert cause in last_line
    assert 'HIGHBAR = "shop.tracing.hb"' in last_line


def test_tools_are_declared_at_start_up_only_when_tracing_is_on(run, file):
    source = "get_asgi_application(); print('urls' in sys.modules)"
    assert run(source, traces="").stdout == "False\n"
    assert run(source).stdout == "True\n"
    assert file.declared() == {"note"}


def test_test_client(run, file):
    run("""
        assert Client().get("/plain", headers=HEADERS).content == b"plain"
        assert Client().get("/sync", headers=HEADERS).getvalue() == b"ab"
        Client().head("/sync", headers=HEADERS)
    """)
    assert story(file) == ["plain", "turn", "a", "b", "turn", "turn"]


def test_async_test_client_and_each_kind_of_stream(run, file):
    run("""
        async def main():
            assert (await AsyncClient().get("/plain", headers=HEADERS)).content == b"plain"
            response = await AsyncClient().get("/async", headers=HEADERS)
            assert [part async for part in response.streaming_content] == [b"a", b"b"]
            response = await AsyncClient().get("/sync", headers=HEADERS)
            assert list(response.streaming_content) == [b"a", b"b"]
        asyncio.run(main())
    """)
    assert story(file) == ["plain", "turn", "a", "b", "finally", "turn", "a", "b", "turn"]


def test_async_stream_under_wsgi(run, file):
    run("""
        environ = RequestFactory().get("/async", headers=HEADERS).environ
        assert list(get_wsgi_application()(environ, print)) == [b"a", b"b"]
    """)
    assert story(file) == ["a", "b", "finally", "turn"]


def test_abandoned_async_stream_ends_its_turn_and_its_clean_up_is_recorded(run, file):
    run("""
        async def main():
            response = await AsyncClient().get("/async", headers=HEADERS)
            assert await anext(response.streaming_content) == b"a"
            del response
            import gc; gc.collect()
            await asyncio.sleep(0.2)
        asyncio.run(main())
    """)
    assert story(file)[:2] == ["a", "turn"]
    assert [r["result"] for r in file.records("tool")] == ["a", "finally"]


def test_file_response_reaches_the_servers_file_wrapper(run, file):
    run("""
        from wsgiref.util import FileWrapper
        environ = RequestFactory().get("/file", headers=HEADERS).environ
        body = get_wsgi_application()({**environ, "wsgi.file_wrapper": FileWrapper}, print)
        assert type(body) is FileWrapper
        assert b'"turn"' in open(hb.traces, "rb").read()
        assert list(body) == [b"abc"]
        body.close()
    """)
    assert story(file) == ["turn"]


def test_listed_twice_and_inside_asgi_middleware_is_one_turn(run, file):
    run(
        """
        async def main():
            messages = asyncio.Queue()
            messages.put_nowait({"type": "http.request"})
            headers = [(b"x-highbar-test", b"t"), (b"host", b"shop")]
            scope = {"type": "http", "method": "GET", "path": "/plain", "headers": headers}
            app = highbar.asgi.Middleware(get_asgi_application(), hb)
            await app(scope, messages.get, asyncio.Queue().put)
        asyncio.run(main())
        """,
        MIDDLEWARE=[OURS, OURS],
    )
    assert story(file) == ["plain", "turn"]


def test_inside_wsgi_middleware_is_one_turn(run, file):
    run("""
        environ = RequestFactory().get("/plain", headers=HEADERS).environ
        outer = highbar.http.begin(hb, environ, "GET", "t")  # as any WSGI middleware does
        with outer:
            get_wsgi_application()(environ, print)
        outer.end()
    """)
    assert story(file) == ["plain", "turn"]


def test_cache_middleware_further_out_can_pickle_the_response(run, file):
    cache = "django.middleware.cache"
    run(
        """
        for _ in range(2):
            assert Client().get("/plain", headers=HEADERS).content == b"plain"
        """,
        MIDDLEWARE=[f"{cache}.UpdateCacheMiddleware", OURS, f"{cache}.FetchFromCacheMiddleware"],
    )
    assert story(file) == ["plain", "turn", "turn"]
