"""The shop on Django, as a project in one file: `gunicorn shop.django_app:app`."""

import json

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from shop import agent

settings.configure(
    MIDDLEWARE=["highbar_django.Middleware"],
    HIGHBAR="shop.tracing.hb",
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1", "localhost", "testserver"],
)


@require_POST
def chat(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"response": agent.respond(json.loads(request.body)["message"])})


def health(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"ok": True})


urlpatterns = [path("chat", chat), path("health", health)]
app = get_wsgi_application()
