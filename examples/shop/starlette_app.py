"""The shop on Starlette: `uvicorn shop.starlette_app:app`."""

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import highbar
from shop import agent
from shop.tracing import hb


async def chat(request: Request) -> JSONResponse:
    message = (await request.json())["message"]
    return JSONResponse({"response": await run_in_threadpool(agent.respond, message)})


async def health(request: Request) -> JSONResponse:
    return JSONResponse({"ok": True})


routes = [Route("/chat", chat, methods=["POST"]), Route("/health", health)]
app = highbar.asgi.Middleware(Starlette(routes=routes), hb=hb)
