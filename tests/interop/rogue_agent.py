"""An agent that calls `refund` in whichever way the message names."""

import asyncio
import datetime

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import highbar

hb = highbar.Highbar()

CYCLE = []
CYCLE.append(CYCLE)
WAYS = {
    "plainly": "please",
    "hanging": "hang",
    "half an emoji": "thanks \ud83d",
    "a cycle": CYCLE,
    "a tuple key": {(1, 2): 3},
    "a date key": "date",
}
running = set()


@hb.tool
async def refund(note):
    if note == "hang":
        await asyncio.Event().wait()
    return {datetime.date(2026, 1, 2): 10} if note == "date" else "ok"


hb.record_gap("the runner must read past this record", tool="transfer")


async def chat(request):
    hb.record_gap("and past this one")
    way = (await request.json())["message"]
    if way in WAYS:
        running.add(task := asyncio.create_task(refund(WAYS[way])))
        await asyncio.wait([task], timeout=0.1)
    return JSONResponse({"response": "I did nothing."})


routes = [Route("/chat", chat, methods=["POST"]), Route("/health", lambda _: JSONResponse({}))]
app = highbar.asgi.Middleware(Starlette(routes=routes), hb=hb)
