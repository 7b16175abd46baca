"""What lets one tool case run on any driver, sync and async."""

import asyncio
import functools
import inspect

from conformance.tool_drivers import Request


def get_order(order_id: str, verbose: bool = False) -> dict:
    """Look up an order."""
    return {"id": order_id, "items": [{"sku": "A1", "price": 9.5}], "paid": True}


def as_async(function):
    if inspect.iscoroutinefunction(function):
        return function

    @functools.wraps(function)
    async def coroutine(*args, **kwargs):
        return function(*args, **kwargs)

    return coroutine


def needs(ability):
    """Run a case only on the drivers that have this attribute set."""

    def mark(case):
        case.needs = ability
        return case

    return mark


def requests(*calls):
    """Give each `(name, args)` an id."""
    return [Request(name, args, f"call_{number}") for number, (name, args) in enumerate(calls)]


class Agent:
    """A driver, called the same way in either mode."""

    def __init__(self, driver, is_async):
        self.driver = driver
        self.is_async = is_async

    def call(self, name, **args):
        return self.run((name, args))

    def run(self, *calls):
        return self.respond(*requests(*calls))

    def respond(self, *requests):
        if self.is_async:
            return asyncio.run(self.driver.arun(*requests))
        return self.driver.run(*requests)
