import asyncio
import copy
from typing import ClassVar

from conformance.tool_drivers import ToolDriver


class Funnel(ToolDriver):
    def __init__(self, hb, functions):
        super().__init__(hb, functions)
        hb.declare(*self.functions)

    def run(self, *calls):
        for name, args in calls:
            self.call(name, args)

    async def arun(self, *calls):
        await asyncio.gather(*(self.acall(name, args) for name, args in calls))


class Decorator(Funnel):
    name = "decorator"

    def __init__(self, hb, functions):
        ToolDriver.__init__(self, hb, map(hb.tool, functions))

    def call(self, name, args):
        return self.functions[name](**args)

    acall = call


class StartCall(Funnel):
    name = "start_call"
    xfail: ClassVar = {"test_defaults_are_filled_in": "a funnel passes no function to read"}

    def call(self, name, args):
        with self.hb.start_call(name, args) as call:
            call.result = self.functions[name](**args)

    async def acall(self, name, args):
        with self.hb.start_call(name, args) as call:
            call.result = await self.functions[name](**args)


AFTER_THE_FACT = "hb.record learns of a call only when it is over"


class Record(Funnel):
    name = "record"
    xfail: ClassVar = {
        **StartCall.xfail,
        "test_start_is_written_before_the_tool_runs": AFTER_THE_FACT,
        "test_hung_call_is_unfinished_when_its_turn_ends": AFTER_THE_FACT,
        "test_nested_call_names_its_parent": AFTER_THE_FACT,
        "test_decorated_tool_is_recorded_once": AFTER_THE_FACT,
    }

    def call(self, name, args):
        try:
            self.hb.record(name, args, result=self.functions[name](**copy.deepcopy(args)))
        except Exception as error:
            self.hb.record(name, args, error=error)

    async def acall(self, name, args):
        try:
            self.hb.record(name, args, result=await self.functions[name](**copy.deepcopy(args)))
        except Exception as error:
            self.hb.record(name, args, error=error)


DRIVERS = [Decorator, StartCall, Record]
