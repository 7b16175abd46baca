"""A scripted model: the steps that a test queues, and which request gets which."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from highbar.providers import Answer
from highbar.testing import Expected

from .exchange import Api, ModelRequest, Reply, error_reply
from .script_steps import Calls, Step, describe_step, read_step
from .script_tools import NotOffered, offered_calls

_COMPACTION = "/responses/compact"


class ScriptedModel:
    """The `scripted_model` fixture. It answers each model request of a test with the next step."""

    def __init__(
        self,
        steps: deque[Step],
        requests: list[dict[str, Any]],
        on_allow_unused: Callable[[], None],
    ) -> None:
        self._steps = steps
        self._requests = requests
        self._on_allow_unused = on_allow_unused

    def reply(
        self, *steps: str | Expected | Sequence[Expected] | int, allow_unoffered: bool = False
    ) -> None:
        """Queue one step for each model request, after any that are queued already.

            scripted_model.reply(call("get_order", order_id="1042"), "On its way.")

        Args:
            steps: Each is the text of an answer, a `call(...)` with plain values, a list of
                calls to make in parallel, or an HTTP error status such as 429.
            allow_unoffered: Let these steps ask for a tool that the request does not offer.
        """
        __tracebackhide__ = True
        self._steps.extend([read_step(step, allow_unoffered) for step in steps])

    def allow_unused(self) -> None:
        """Let the test pass with steps left over, as when the agent may stop early."""
        self._on_allow_unused()

    @property
    def requests(self) -> list[dict[str, Any]]:
        """The JSON body of each request so far, retries included."""
        return list(self._requests)


class Script:
    """The state behind one test's `ScriptedModel`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._steps: deque[Step] = deque()
        self._requests: list[dict[str, Any]] = []
        self._problems: list[str] = []
        #: For Anthropic's server-side threads: the whole request so far, by each reply's id.
        self._threads: dict[str, dict[str, Any]] = {}
        self._may_be_unused = threading.Event()
        self.model = ScriptedModel(self._steps, self._requests, self._may_be_unused.set)

    def answer(self, request: ModelRequest) -> Reply:
        """Use up the next step. A fault of the script gets HTTP 400, which no client retries."""
        with self._lock:
            if request.api is Api.OTHER and not request.path.endswith(_COMPACTION):
                return self._refuse(
                    request,
                    f"A script cannot answer the model request {request.describe()}, and it was"
                    " not sent. Stub the code that makes it, or use the `replay` marker",
                )
            self._requests.append(request.body)
            number = len(self._requests)
            if not self._steps:
                return self._refuse(
                    request,
                    f"Model call {number} came after the end of the script ({request.describe()})."
                    " Queue a step for it with scripted_model.reply(...)",
                )
            step = self._steps.popleft()
            if isinstance(step, int):
                return error_reply(request.api, step, f"The script answers with HTTP {step}")
            try:
                return self._write(step, request)
            except NotOffered as problem:
                return self._refuse(request, f"Model call {number}: {problem}")

    def _write(self, step: str | Calls, request: ModelRequest) -> Reply:
        codec, answer = request.api.codec, Answer(request.model or "scripted")
        whole = self._with_its_thread(request.body)
        if isinstance(step, str):
            answer.text = step
        else:
            answer.calls = offered_calls(step, codec.read_tools(whole))
        body = codec.write_reply(answer)
        if request.api is Api.OTHER:
            item = {
                "type": "compaction",
                "id": f"cmp_{body['id']}",
                "encrypted_content": answer.text,
            }
            body |= {"object": "response.compaction", "output": [item]}
        if "thread" in request.body and "id" in body:
            self._threads[body["id"]] = whole
        if request.is_stream:
            return Reply(events=codec.write_stream(body, request.body))
        return Reply(body=body)

    def _with_its_thread(self, body: dict[str, Any]) -> dict[str, Any]:
        """Add the tools and messages that a request leaves out when it continues a thread."""
        thread = body.get("thread")
        if not isinstance(thread, dict) or thread.get("previous_message_id") not in self._threads:
            return body
        earlier = self._threads[thread["previous_message_id"]]
        return earlier | body | {"messages": [*earlier["messages"], *body["messages"]]}

    def problems(self) -> list[str]:
        """Return what fails the test, even if the agent caught the error."""
        with self._lock:
            return list(self._problems)

    def unused(self) -> list[str]:
        """Describe the steps that no request asked for."""
        with self._lock:
            if not self._steps or self._may_be_unused.is_set():
                return []
            left = ", ".join(map(describe_step, list(self._steps)))
            made = len(self._requests)
            return [f"The script has steps left over after {made} model calls: {left}"]

    def _refuse(self, request: ModelRequest, problem: str) -> Reply:
        self._problems.append(problem)
        return error_reply(request.api, 400, problem)
