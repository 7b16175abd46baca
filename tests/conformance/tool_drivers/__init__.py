"""Drivers that run scripted tool calls: one module a stack, each with a `DRIVERS` list."""

from typing import ClassVar


class ToolDriver:
    """Sets a stack up with plain functions as its tools, as a user would."""

    name: ClassVar[str]
    xfail: ClassVar[dict[str, str]] = {}  # the reason, by name of test

    def __init__(self, hb, functions):
        self.hb = hb
        self.functions = {function.__name__: function for function in functions}

    def run(self, *calls):
        """Run `(name, args)` calls as if one model response had asked for them.

        A tool's exception may propagate or be handled, as the stack has it.
        """
        raise NotImplementedError

    async def arun(self, *calls):
        """The same for async tools, which run concurrently."""
        raise NotImplementedError

    def close(self):
        """Undo whatever is process-wide."""
