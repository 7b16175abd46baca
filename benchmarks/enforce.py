"""What enforcing "cancel only after a look-up of the same booking" costs, beside other engines.

Needs cedarpy, dogwood-py, edictum, redis and redis-server. A wrong verdict fails it, and a missed
aim does not.
"""

import gc
import itertools
import logging
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cedarpy
import edictum
import redis
from dogwood.native import NativeAuthorizer

import highbar
import highbar_redis
from highbar.testing import call

SIZES = (20, 1_000, 10_000)
ROUNDS, CALLS = 20, 5
KEYS = itertools.count()
CEDAR = """
permit(principal, action == Action::"look_up", resource);
permit(principal, action == Action::"cancel", resource)
when { context.looked_up.contains(context.booking) };
"""
DOGWOOD = """
permit(principal, action == Action::"look_up", resource);
permit(principal, action == Action::"cancel", resource)
when temporal {
    formerly within 24h Action::"look_up"::request{ input.booking: context.input.booking }
};
"""
DOGWOOD_SCHEMA = """
entity User;
entity Agent;
action look_up, cancel appliesTo {
    principal: User, resource: Agent, context: { input: { booking: String } }
};
"""
NOT_ENFORCING = """
import sys, highbar
hb = highbar.Highbar(sys.argv[1])
with hb.turn():
    hb.tool(lambda booking: "ok", name="cancel")("X1")
print(sum(name.startswith(("highbar._enforcing", "sqlite3")) for name in sys.modules))
"""


def rule_look_first(trace):
    trace.forbid(call("cancel").unless_preceded_by("look_up", same="booking"))


def rule_reads_the_last_call(trace):
    trace.forbid(call("cancel").where(lambda c: c.earlier[-1].args["booking"] != c.args["booking"]))


# Each engine begins a conversation, as a function that says whether a call was allowed.


def ours(history="memory", rule=rule_look_first):
    hb = highbar.Highbar(None)
    names = ("look_up", "cancel", "weather")
    tools = {name: hb.tool(lambda booking: "ok", name=name) for name in names}
    if rule is not None:
        hb.enforce([rule], by="session_id", history=history)

    def allows(name, booking):
        try:
            tools[name](booking)
        except highbar.Refused as refusal:
            assert refusal.verified, refusal
            return False
        return True

    allows.turn = partial(hb.turn, session_id=f"s{next(KEYS)}")
    return allows


def dogwood():
    authorize = NativeAuthorizer(DOGWOOD, DOGWOOD_SCHEMA).authorize_request

    def allows(name, booking):
        request = f"Action::{name}", 'User::"ann"', 'Agent::"a"', {"booking": booking}
        return authorize(*request) == "Allow"

    return allows


def cedar():
    policies, entities = cedarpy.PolicySet.from_str(CEDAR), cedarpy.Entities.from_json_str("[]")
    looked_up = []

    def allows(name, booking):
        request = {"principal": 'User::"ann"', "action": f'Action::"{name}"'}
        request["resource"] = 'Agent::"a"'
        request["context"] = {"booking": booking, "looked_up": looked_up * (name == "cancel")}
        is_allowed = cedarpy.is_authorized(request, policies, entities).allowed
        if is_allowed and name == "look_up":
            looked_up.append(booking)
        return is_allowed

    return allows


def edictum_guard():
    looked_up = set()

    @edictum.precondition("cancel")
    def look_first(tool_call):
        if tool_call.args["booking"] in looked_up:
            return edictum.Decision.pass_()
        return edictum.Decision.fail("Look it up first.")

    limits = edictum.OperationLimits(max_attempts=10**9, max_tool_calls=10**9)
    guard = edictum.Edictum(rules=[look_first], limits=limits)
    tools = {"look_up": lambda booking: looked_up.add(booking), "cancel": lambda booking: "ok"}

    def allows(name, booking):
        try:  # in memory it never suspends, so it is spared an event loop's cost
            guard.run(name, {"booking": booking}, tools[name], session_id="s").send(None)
        except StopIteration:
            return True
        except edictum.EdictumDenied:
            return False
        raise AssertionError("Edictum waited for something")

    return allows


def turn_of(allows):
    return getattr(allows, "turn", suppress)()


def begin(engine, size):
    """Return a conversation of so many look-ups, the last of them of X0."""
    allows = engine()
    with turn_of(allows):
        for number in reversed(range(size)):
            assert allows("look_up", f"X{number}")
        assert allows("cancel", "X0")
    return allows


def microseconds(cases, clock=time.process_time):
    """For each engine and size, return the best round's allowed call and refused call."""
    best, conversations = {}, {}
    for _, case in itertools.product(range(ROUNDS), cases):
        engine, size = case
        if size == SIZES[0] or case not in conversations:  # a short one must stay short
            conversations[case] = begin(engine, size)
        allows = conversations[case]
        with turn_of(allows):
            for booking, verdict in [("X0", True), ("unknown", engine is not_enforcing)]:
                start = clock()
                verdicts = [allows("cancel", booking) for _ in range(CALLS)]
                cost = (clock() - start) / CALLS * 1e6
                assert verdicts == [verdict] * CALLS, f"{engine} is wrong about {booking}"
                best[*case, booking] = min(cost, best.get((*case, booking), cost))
    return best


def not_enforcing():
    return ours(rule=None)


def table(title, engines, sizes, **options):
    best = microseconds(list(itertools.product(engines.values(), sizes)), **options)
    print(f"| {title} | " + " | ".join(f"after {size:,} calls" for size in sizes) + " |")
    print("|---|" + "---:|" * len(sizes))
    for name, engine in engines.items():
        bookings = ["X0"] if engine is not_enforcing else ["X0", "unknown"]
        cells = [" / ".join(f"{best[engine, size, x]:,.0f}" for x in bookings) for size in sizes]
        print(f"| {name} | {' | '.join(cells)} |")
    print()
    return lambda engine, size: best[engine, size, "X0"]


@contextmanager
def redis_server(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("ready to accept" in line.lower() for line in server.stdout):
                sys.exit("redis-server did not start")
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


def round_trips(url):
    """Return the most that a call takes, and those of a tool that no rule needs."""
    allows = begin(partial(ours, highbar_redis.History(url)), SIZES[0])
    send = redis.Connection.send_packed_command

    def count(name, booking):
        with patch.object(redis.Connection, send.__name__, autospec=True, side_effect=send) as sent:
            with turn_of(allows):
                allows(name, booking)
            return sent.call_count

    needed = count("look_up", "Y1"), count("cancel", "Y1"), count("cancel", "unknown")
    assert min(needed), "a round trip was not counted"
    return max(needed), count("weather", "Y1")


def main(folder):
    logging.getLogger("highbar").disabled = True  # with tracing off, each refusal is logged
    gc.disable()  # a collection would charge one engine for the others' histories
    with_where = partial(ours, rule=rule_reads_the_last_call)
    engines = {
        "highbar": ours,
        "highbar, `where` on `earlier[-1]`": with_where,
        "highbar, not enforcing": not_enforcing,
        "dogwood-py": dogwood,
        "cedarpy": cedar,
        "Edictum": edictum_guard,
    }
    cost = table("µs, allowed / refused", engines, SIZES)
    with redis_server(folder) as url:
        stores = {"SQLite": folder / "history.db", "Redis": highbar_redis.History(url)}
        engines = {name: partial(ours, store) for name, store in stores.items()}
        table("The same, by the wall clock", engines, SIZES[:2], clock=time.perf_counter)
        most, unneeded = round_trips(url)
    loaded = subprocess.check_output([sys.executable, "-c", NOT_ENFORCING, folder / "trace"])
    few, _, many = SIZES
    growth = f"after {many:,} calls, against after {few}"
    print("| | measured | aim |\n|---|---:|---:|")
    for name, measured, aim in [
        (f"Share of Dogwood's cost after {few} calls", cost(ours, few) / cost(dogwood, few), 0.33),
        (f"Cost {growth}", cost(ours, many) / cost(ours, few), 1.5),
        ("The same with `where`", cost(with_where, many) / cost(with_where, few), 1.5),
        ("Round trips to Redis for a call", most, 3),
        ("The same for a tool that no rule needs", unneeded, 0),
        ("Enforcing modules in a process that does not enforce", int(loaded), 0),
    ]:
        print(f"| {name} | {round(measured, 2)} | {aim} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
