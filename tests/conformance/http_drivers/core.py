from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

import highbar
from conformance import scenarios
from conformance.http_drivers import on_uvicorn


async def endpoint(request):
    await request.body()
    reply = await run_in_threadpool(scenarios.answer, request.url.path, request.query_params)
    kind = Response if isinstance(reply.body, bytes) else StreamingResponse
    after = reply.after and BackgroundTask(reply.after)
    return kind(reply.body, reply.status, reply.headers, background=after)


app = Starlette(routes=[Route("/{name}", endpoint, methods=["GET", "POST"])])
if not scenarios.BARE:
    app.add_middleware(highbar.asgi.Middleware, hb=scenarios.hb, exclude=scenarios.EXCLUDE)

DRIVERS = [on_uvicorn("starlette", f"{__name__}:app")]
