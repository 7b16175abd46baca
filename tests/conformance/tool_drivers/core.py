import copy
from typing import ClassVar

import starlette.requests

from conformance.tool_drivers import INJECTED_SECRET, takes_injected
from conformance.tool_drivers._own_loop import OwnLoop


class CoreDriver(OwnLoop):
    """Core injects nothing. Here a web framework above it hands a tool the HTTP request."""

    injected_type = starlette.requests.Request
    replies_to_the_model = False

    @staticmethod
    def secret_in(injected):
        return injected.headers["authorization"]

    def arguments(self, request):
        if not takes_injected(self.functions[request.name]):
            return request.args
        scope = {"type": "http", "headers": [(b"authorization", INJECTED_SECRET.encode())]}
        return {**request.args, "injected": starlette.requests.Request(scope)}

    def call(self, request):
        return self.functions[request.name](**self.arguments(request))

    async def acall(self, request):
        return await self.functions[request.name](**self.arguments(request))


class Decorator(CoreDriver):
    name = "decorator"
    xfail: ClassVar = {"test_call_has_the_models_id": "a function is not told the model's id"}

    def __init__(self, hb, functions):
        if hb is not None:
            functions = [hb.tool(function) for function in functions]
        super().__init__(hb, functions)


class Funnel(CoreDriver):
    """One function of the host's runs every tool. A subclass says how it records."""

    xfail: ClassVar = {
        "test_defaults_are_filled_in": "a funnel passes no function to read",
        "test_no_guardrail_passes_on_a_default": "the host says that these are all the arguments",
    }
    sees_functions = False

    def __init__(self, hb, functions):
        super().__init__(hb, functions)
        if hb is not None:
            hb.declare(*self.functions)

    def call(self, request):
        if self.hb is None:
            return super().call(request)
        return self.traced(request, self.functions[request.name], self.arguments(request))

    async def acall(self, request):
        if self.hb is None:
            return await super().acall(request)
        return await self.atraced(request, self.functions[request.name], self.arguments(request))


STUB_CASES = (
    "test_a_stubs_answer_is_judged",
    "test_stub_answers_once_in_the_tools_place",
    "test_stub_that_raises_is_a_failed_call",
    "test_stub_holds_when_recording_fails",
)


class StartCall(Funnel):
    name = "start_call"
    can_be_stubbed = False
    xfail: ClassVar = Funnel.xfail | dict.fromkeys(
        (*STUB_CASES, "test_a_stubs_answer_is_judged_by_the_tools_own"),
        "a stub stops the test instead",
    )

    def traced(self, request, function, args):
        with self.hb.start_call(request.name, args, call_id=request.call_id) as call:
            call.result = function(**args)
        return call.result

    async def atraced(self, request, function, args):
        with self.hb.start_call(request.name, args, call_id=request.call_id) as call:
            call.result = await function(**args)
        return call.result


class RunTool(Funnel):
    name = "run_tool"
    xfail: ClassVar = {}
    sees_functions = True

    def traced(self, request, function, args):
        return self.hb.run_tool(request.name, args, function, call_id=request.call_id)

    async def atraced(self, request, function, args):
        return await self.hb.arun_tool(request.name, args, function, call_id=request.call_id)


AFTER_THE_FACT = "hb.record learns of a call only when it is over"


class Record(Funnel):
    name = "record"
    can_refuse = can_be_stubbed = False
    xfail: ClassVar = {
        **Funnel.xfail,
        **dict.fromkeys(STUB_CASES, AFTER_THE_FACT),
        "test_call_has_the_models_id": "hb.record takes no call_id",
        "test_start_is_written_before_the_tool_runs": AFTER_THE_FACT,
        "test_hung_call_is_unfinished_when_its_turn_ends": AFTER_THE_FACT,
        "test_nested_call_names_its_parent": AFTER_THE_FACT,
        "test_decorated_tool_is_recorded_once": AFTER_THE_FACT,
        "test_a_tools_own_wins": AFTER_THE_FACT,
    }

    def traced(self, request, function, args):
        as_passed = copy.deepcopy(args)  # the tool may change them
        try:
            result = function(**args)
        except BaseException as error:
            self.hb.record(request.name, as_passed, error=error)
            raise
        self.hb.record(request.name, as_passed, result=result)
        return result

    async def atraced(self, request, function, args):
        as_passed = copy.deepcopy(args)
        try:
            result = await function(**args)
        except BaseException as error:
            self.hb.record(request.name, as_passed, error=error)
            raise
        self.hb.record(request.name, as_passed, result=result)
        return result


DRIVERS = [Decorator, StartCall, RunTool, Record]
