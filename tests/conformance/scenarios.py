"""What the served apps do, written once for every web stack.

A scenario that takes `gate` stalls until the test creates that file.
"""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import highbar

BARE = bool(os.environ.get("CONFORMANCE_BARE"))
EXCLUDE = ["/health"]
hb = highbar.Highbar()


@dataclass
class Reply:
    body: bytes | Iterator[bytes] = b"ok"
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/plain"})
    after: Callable | None = None  # runs when the response is done


@hb.tool
def note(text):
    return text


def stall(gate):
    deadline = time.monotonic() + 30
    while gate and not os.path.exists(gate) and time.monotonic() < deadline:
        time.sleep(0.01)


def plain(text="plain"):
    hb.current_turn.message = text
    hb.current_turn.response = note(text)
    return Reply(text.encode())


def tagged(session):
    note("before")
    hb.current_turn.tag(session_id=session)
    note("after")
    return Reply()


def health(text):
    def body():
        yield note(text).encode()

    note(text)
    return Reply(body(), 404)


def teapot():
    return Reply(b"short and stout", 418, {"Content-Type": "text/plain", "X-Pot": "tea"})


def empty(status, gate=None):
    return Reply(b"", int(status), after=lambda: stall(gate))


def crash():
    note("before the crash")
    raise RuntimeError("boom")


def events(gate=None):
    def body():
        yield f"data: {note('first')}\n\n".encode()
        stall(gate)
        yield f"data: {note('second')}\n\n".encode()

    return Reply(body(), headers={"Content-Type": "text/event-stream"})


def sized(gate=None):
    """Stall after the chunk that completes Content-Length."""

    def body():
        yield b"abc"
        yield note("def").encode()
        stall(gate)

    return Reply(body(), headers={"Content-Type": "text/plain", "Content-Length": "6"})


def broken():
    def body():
        yield b"so far so good"
        raise RuntimeError("midway")

    return Reply(body())


def endless():
    def body():
        for _ in range(500):
            yield b"x" * 1000
            time.sleep(0.01)

    return Reply(body())


def background(gate=None):
    def after():
        stall(gate)
        note("late")

    return Reply(after=after)


def hand_on():
    return Reply(hb.hand_off("the next hop").encode())


SCENARIOS = {
    f"/{scenario.__name__}": scenario
    for scenario in (
        plain,
        tagged,
        health,
        teapot,
        empty,
        crash,
        events,
        sized,
        broken,
        endless,
        background,
        hand_on,
    )
}


def answer(path, query):
    return SCENARIOS[path](**{key: query[key] for key in query})
