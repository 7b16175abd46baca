"""The real child, with in-process tools. It is slow to start, so runs borrow one that is idle."""

import asyncio
import atexit
import contextlib
import inspect
import json
import os
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import ClassVar

import claude_agent_sdk as sdk
import pytest

import highbar_claude_agent_sdk
from conformance.tool_drivers import INJECTED_SECRET, MODEL, ToolDriver, takes_injected
from support import claude_child

RESOURCES = contextlib.ExitStack()
atexit.register(RESOURCES.close)
#: By whether they have hooks, which a child is told of only once.
IDLE = {False: [], True: []}
STARTING = threading.Lock()
SERVERS = {"shop": {"type": "sdk", "name": "shop"}}
TYPES = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}


class Child:
    def __init__(self):
        self.script, self.results, self.greeting, self.deliver = [], [], None, None
        with STARTING, pytest.MonkeyPatch.context() as patch:
            home = RESOURCES.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            server = RESOURCES.enter_context(claude_child.model_server(self.answer))
            claude_child.isolate(patch, home, server.url)
            environment = os.environ | {"CLAUDE_CODE_ENTRYPOINT": "sdk-py"}
        command = [Path(sdk.__file__).parent / "_bundled/claude", "--verbose", "--tools="]
        command += ["--input-format=stream-json", "--output-format=stream-json"]
        command += ["--include-partial-messages", "--allowedTools=mcp__shop", f"--model={MODEL}"]
        command += ["--system-prompt=", "--mcp-config", json.dumps({"mcpServers": SERVERS})]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, cwd=home, env=environment, text=True, **pipes)
        RESOURCES.callback(self.stop)
        threading.Thread(target=self.read, daemon=True).start()

    def answer(self, request):
        script, self.script = self.script, []
        self.results = claude_child.results_in(request)
        return script

    def read(self):
        with self.process.stdout as lines:
            for line in lines:
                with contextlib.suppress(RuntimeError):  # the borrower's loop has closed
                    self.deliver(json.loads(line))

    def write(self, frame):
        self.process.stdin.write(json.dumps(frame) + "\n")
        self.process.stdin.flush()

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()


class Borrowed(sdk.Transport):
    """Claude makes up a UUID for every session. This gives it the case's id, or none."""

    def __init__(self, session):
        self.session, self.frames, self.child = session, asyncio.Queue(), None
        self.is_idle, self.cleared = False, None

    async def connect(self):
        self.loop = asyncio.get_running_loop()

    def borrow(self, request):
        self.pool = IDLE[bool(request["request"]["hooks"])]
        try:
            self.child = self.pool.pop()
        except IndexError:
            self.child = Child()
        self.is_used = self.child.greeting is not None
        self.child.deliver = lambda f: self.loop.call_soon_threadsafe(self.frames.put_nowait, f)
        if not self.is_used:
            self.child.greeting = request
            return self.child.write(request)
        answer = {"subtype": "success", "request_id": request["request_id"], "response": {}}
        return self.child.deliver({"type": "control_response", "response": answer})

    async def write(self, data):
        frame = json.loads(data)
        self.child.write(frame) if self.child else self.borrow(frame)

    async def clear(self):
        self.cleared = asyncio.Event()
        self.child.write({"type": "user", "message": {"role": "user", "content": "/clear"}})
        await self.cleared.wait()

    async def read_messages(self):
        while True:
            frame = await self.frames.get()
            if self.cleared and not self.cleared.is_set():
                if frame["type"] == "result":
                    self.cleared.set()
                continue
            self.is_idle |= frame["type"] == "result"
            yield frame | {"session_id": self.session}

    async def close(self):
        if self.is_idle:
            self.child.deliver = lambda frame: None
            self.pool.append(self.child)
        elif self.child:
            self.child.stop()

    def is_ready(self):
        return True

    async def end_input(self):
        pass


def as_tool(function):
    parameters = dict(inspect.signature(function).parameters)
    parameters.pop("injected", None)
    schema = {"type": "object", "properties": {}, "required": []}
    for name, each in parameters.items():
        schema["properties"][name] = {"type": TYPES[each.annotation]}
        if each.default is each.empty:
            schema["required"].append(name)
        else:
            schema["properties"][name]["default"] = each.default
    injected = {"injected": INJECTED_SECRET} if takes_injected(function) else {}

    async def handler(args):
        if inspect.iscoroutinefunction(function):
            result = await function(**args, **injected)
        else:
            result = await asyncio.to_thread(function, **args, **injected)
        text = result if isinstance(result, str) else json.dumps(result)
        return {"content": [{"type": "text", "text": text}]}

    in_parallel = sdk.ToolAnnotations(readOnlyHint=function.__name__ == "meet")
    return sdk.tool(function.__name__, function.__doc__, schema, in_parallel)(handler)


class Client(ToolDriver):
    name = "claude-agent-sdk"
    xfail: ClassVar = {
        "test_a_result_keeps_its_types": "a handler must return text",
        "test_injected_context_of_a_decorated_tool": "the SDK injects nothing into a handler",
    }
    injected_type = str
    sees_functions = False  # it sees the handlers, which tests/highbar-claude-agent-sdk covers
    is_instrumented = runs_an_agent = has_sessions = True

    def __init__(self, hb, functions):
        server = sdk.create_sdk_mcp_server("shop", tools=[as_tool(each) for each in functions])
        self.options = sdk.ClaudeAgentOptions(mcp_servers={"shop": server})
        if hb is not None:
            highbar_claude_agent_sdk.instrument(hb, tools=self.options)

    def run(self, *requests):
        return asyncio.run(self.arun(*requests))

    async def arun(self, *requests):
        transport = Borrowed(self.session)
        async with sdk.ClaudeSDKClient(self.options, transport) as client:
            child = transport.child
            if transport.is_used:
                await transport.clear()
                for servers in ({}, SERVERS):  # so that it asks for this case's tools
                    request = {"subtype": "mcp_set_servers", "servers": servers}
                    await client._query._send_control_request(request)
            child.script = [
                claude_child.use(f"mcp__shop__{each.name}", each.call_id, **each.args)
                for each in requests
            ]
            await client.query(self.prompt())
            async for _ in client.receive_response():
                pass
            results = {each["tool_use_id"]: claude_child.text_of(each) for each in child.results}
        return [results[each.call_id] for each in requests]

    def close(self):
        highbar_claude_agent_sdk.uninstrument()


DRIVERS = [Client]
