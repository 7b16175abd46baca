from conformance.http_drivers import on_gunicorn, on_uvicorn

SITE = "conformance.http_drivers._django_site"

DRIVERS = [on_gunicorn("django", f"{SITE}:wsgi"), on_uvicorn("django", f"{SITE}:asgi")]
