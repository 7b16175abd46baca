"""A web app that queues its work, and the Celery app that does it."""

import os
import signal
import threading
import time
import urllib.request

import flask
from celery import Celery, chain, chord, uuid

import highbar
import highbar_celery
import highbar_flask

hb = highbar.Highbar()
queue = Celery("shop", broker=os.environ["SHOP_REDIS"], backend=os.environ["SHOP_REDIS"])
web = flask.Flask(__name__)
highbar_celery.instrument(hb)
highbar_flask.Tracing(web, hb=hb)


@hb.tool
def look():
    return 'naïve "notes"\n' * 2000  # far over rsyslog's default limit of 8 kB


@hb.tool
def refund():
    return "refunded"


@queue.task
def act(tool):
    time.sleep(0.1)  # so that an assertion that does not wait would miss the call
    {"look": look, "refund": refund}[tool]()


@queue.task(bind=True)
def act_on_retry(self, tool):
    if not self.request.retries:
        raise self.retry(countdown=0.1)
    act(tool)


@queue.task
def fail():
    raise ValueError("no stock")


@queue.task
def die():
    os.kill(os.getpid(), signal.SIGKILL)


def hop(tool):
    """Call a service, and do not wait for its reply."""
    url = f"{flask.request.host_url}delay/{tool}"
    headers = {"X-Highbar-Handoff": hb.hand_off("the hop")}
    threading.Timer(0.1, post, [url, headers]).start()


def post(url, headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(urllib.request.Request(url, b"", headers), timeout=30).close()


def send_revoked(tool):
    task_id = uuid()
    queue.control.revoke(task_id, reply=True, limit=1, timeout=30)
    act.apply_async([tool], task_id=task_id)


WAYS = {
    "delay": act.delay,
    "retry": act_on_retry.delay,
    "chain": lambda tool: chain(act.si("look"), act.si(tool)).delay(),
    "chord": lambda tool: chord([act.si("look"), act.si("look")])(act.si(tool)),
    "hop": hop,
    "link": lambda tool: act.apply_async(["look"], link=act.si(tool)),
    "link_error": lambda tool: fail.apply_async(link_error=act.si(tool)),
    "result": lambda tool: act.delay(tool).get(timeout=30),
    "expired": lambda tool: act.apply_async([tool], countdown=0.2, expires=0.1),
    "revoked": send_revoked,
    "unserved": lambda tool: act.apply_async([tool], queue="unserved"),
    "die": lambda tool: die.apply_async(queue="doomed"),
}


@web.post("/<way>/<tool>")
def send(way, tool):
    WAYS[way](tool)
    return "queued"
