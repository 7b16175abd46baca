"""An ASGI app that keeps workers, by name. A request starts one, or has one run a job."""

import asyncio
import json

import highbar
from support.workers import KINDS, hb, job

SERVER_KINDS = [name for name in KINDS if name != "BackgroundTask"]
workers = {f"{name} import": KINDS[name]() for name in SERVER_KINDS}


async def bare_app(scope, receive, send):
    order = json.loads((await receive())["body"])
    if "start" in order:
        workers[order["name"]] = await asyncio.to_thread(KINDS[order["start"]])
    elif "name" in order:
        await asyncio.to_thread(workers[order["name"]].run, *order["job"])
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})
    if "afterwards" in order:
        await asyncio.to_thread(job, *order["afterwards"])


app = highbar.asgi.Middleware(bare_app, hb)
