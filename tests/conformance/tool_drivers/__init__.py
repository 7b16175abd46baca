"""Drivers that run scripted tool calls: one module a stack, each with a `DRIVERS` list."""

import inspect
from typing import ClassVar, NamedTuple

# What the scripted model reports with each response that a driver gives it.
MODEL = "scripted-model"
INPUT_TOKENS = 120  # the cached ones included
CACHE_TOKENS = 100
OUTPUT_TOKENS = 30

# A credential of the host's, which reaches a tool only by injection.
INJECTED_SECRET = "injected-s3cret"


class Request(NamedTuple):
    """One tool call that the model asks for."""

    name: str
    args: dict
    call_id: str


class ToolDriver:
    """Sets a stack up with plain functions as its tools, as a user would, and runs it.

    A subclass sets `name` and `injected_type`, and writes `__init__`, `run` and `arun`.
    """

    #: The driver's part of each test id.
    name: ClassVar[str]
    #: The cases that the stack cannot meet: the reason, by name of test.
    xfail: ClassVar[dict[str, str]] = {}
    #: The annotation by which a tool asks the stack for its context. Where a tool has a parameter
    #: named `injected`, the driver has the stack fill it with something that holds INJECTED_SECRET.
    injected_type: ClassVar[object]
    #: Whether the stack turns what the model sent into the annotated types, and refuses the rest.
    validates: ClassVar[bool] = False
    #: Whether the stack is shown the tools' functions, and not just their names.
    sees_functions: ClassVar[bool] = True
    #: Whether `close` takes an adapter off.
    is_instrumented: ClassVar[bool] = False
    #: Whether `run` is a framework's run of an agent, which answers "Done." if nothing is asked.
    runs_an_agent: ClassVar[bool] = False
    #: Whether the framework has conversations, and `run` gives it `session` as the id of one.
    has_sessions: ClassVar[bool] = False
    #: Whether the stack comes to highbar before a tool runs, and lets a stub take its place.
    can_refuse: ClassVar[bool] = True
    can_be_stubbed: ClassVar[bool] = True
    #: Whether a refusal becomes a reply. If not, the host's own code calls the tool, and it raises.
    replies_to_the_model: ClassVar[bool] = True
    #: Whether cancelling the host's task reaches an async tool.
    can_cancel: ClassVar[bool] = True
    session = None

    def __init__(self, hb, functions):
        """Make a tool of each function, and record through `hb`.

        If `hb` is None, set the same stack up with no highbar in it: cases compare the two runs.
        The functions have docstrings and type hints, and some are already under `@hb.tool`.
        """
        self.hb = hb
        self.functions = {function.__name__: function for function in functions}

    def run(self, *requests):
        """Have the model send one response with these requests, or with none, and run them.

        The response reports MODEL and the token counts above. Return a list with one item a
        request, in order: the result as the host got it, or else the reply that the model got.
        Take out only what differs from run to run, such as a random id. Let whatever the stack
        raises propagate. Cases call this from several threads at once, and from inside a tool.
        """
        raise NotImplementedError

    async def arun(self, *requests):
        """The same for async tools, which run concurrently."""
        raise NotImplementedError

    @staticmethod
    def prompt(*requests):
        """Return the user's message in a run of an agent."""
        return "Go."

    @staticmethod
    def secret_in(injected):
        """Return the secret from what a tool got as `injected`. By default it is that itself."""
        return injected

    def close(self):
        """Undo whatever is process-wide."""


def takes_injected(function):
    """Whether a tool asks for context. For stacks that leave it to the host to find out."""
    return "injected" in inspect.signature(function).parameters
