"""Apart from the driver, since importing it configures Django for the whole process."""

import asyncio

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path

from conformance import scenarios


def respond(reply, body):
    class Response(HttpResponse if isinstance(body, bytes) else StreamingHttpResponse):
        def close(self):
            super().close()
            if reply.after:
                reply.after()

    return Response(body, status=reply.status, headers=reply.headers)


def sync_view(request, name):
    request.read()
    reply = scenarios.answer(request.path, request.GET)
    return respond(reply, reply.body)


async def in_threads(chunks):
    while chunk := await asyncio.to_thread(next, chunks, None):
        yield chunk


async def async_view(request, name):
    reply = await asyncio.to_thread(scenarios.answer, request.path, request.GET)
    return respond(reply, reply.body if isinstance(reply.body, bytes) else in_threads(reply.body))


def __getattr__(name):
    if name not in ("wsgi", "asgi"):
        raise AttributeError(name)
    urlpatterns.append(path("<name>", sync_view if name == "wsgi" else async_view))
    return get_wsgi_application() if name == "wsgi" else get_asgi_application()


urlpatterns = []
settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    HIGHBAR="conformance.scenarios.hb",
    HIGHBAR_EXCLUDE=scenarios.EXCLUDE,
    MIDDLEWARE=[
        *([] if scenarios.BARE else ["highbar_django.Middleware"]),
        "django.middleware.common.CommonMiddleware",
    ],
    ROOT_URLCONF=__name__,
    SECRET_KEY="test",  # Django 4.2 reads it to report a crash
)
