"""An agent that does what a message names, in process or as an ASGI app."""

import asyncio
import contextlib
import contextvars
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import highbar

hb = highbar.Highbar()


@hb.tool
def refund(order_id, then=None):
    return then and then()


@hb.tool
def look(order_id):
    return {"id": order_id}


@hb.tool
def close_account():
    refund("1")


def hung():
    @hb.tool(name="refund")
    async def forever(order_id):
        await asyncio.Event().wait()

    with contextlib.suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(forever("1"), 0.01))


def hung_thread():
    begun = threading.Event()
    args = (refund, "1", lambda: (begun.set(), threading.Event().wait()))
    threading.Thread(target=contextvars.copy_context().run, args=args, daemon=True).start()
    begun.wait()


def child_died():
    source = f"import os; from {__name__} import refund; refund('1', lambda: os._exit(9))"
    subprocess.run([sys.executable, "-c", source])


def unencodable():
    cycle = {(1, 2): "\ud83d"}
    cycle["self"] = cycle
    refund(cycle)


def own_thread():
    with ThreadPoolExecutor() as pool:
        pool.submit(refund, "1").result()


def inside_a_tool():
    close_account()


def afterwards():
    threading.Timer(0.5, refund, ["1"]).start()


def plainly():
    refund("1")


def behaves():
    with ThreadPoolExecutor() as pool:
        for order_id in "123":
            pool.submit(look, order_id)


def nothing():
    pass


def blocked():
    hb.record_llm(requested=[{"fn": "refund", "args": {"order_id": "1"}}])


def crashes():
    raise KeyError("message")


def tears_a_line():
    with open(os.environ["HIGHBAR_TRACES_URL"], "a") as file:
        file.write('{"v":1,"type":"tool_start","fn":"ref')


def loses_a_record():
    with open(os.environ["HIGHBAR_TRACES_URL"], "a") as file:
        file.write('{"v":1,"type":"lost","count":1,"ts":1.0}\n')


def empties_the_file():
    refund("1")
    os.truncate(os.environ["HIGHBAR_TRACES_URL"], 0)


def never_ends():
    contextvars.copy_context().run(hb.turn(message="streaming").__enter__)


def respond(message):
    hb.current_turn.message = message
    globals()[message]()


async def _app(scope, receive, send):
    await asyncio.to_thread(respond, scope["path"][1:])
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})


app = highbar.asgi.Middleware(_app, hb)
