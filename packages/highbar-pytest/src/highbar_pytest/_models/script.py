"""A scripted model: the steps that a test queues, and which request gets which."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

from highbar.testing import Expected

from .exchange import Api, ModelRequest, Reply
from .script_chat import chat_reply
from .script_messages import messages_reply
from .script_responses import responses_reply
from .script_steps import Answer, Step, describe_step, read_step
from .script_tools import NotOffered, offered_calls

_WRITERS = {Api.CHAT: chat_reply, Api.RESPONSES: responses_reply, Api.MESSAGES: messages_reply}


class ScriptedModel:
    """The `scripted_model` fixture. It answers each model request of a test with the next step."""

    def __init__(self, steps: deque[Step], requests: list[dict[str, Any]]) -> None:
        self._steps = steps
        self._requests = requests

    def reply(self, *steps: str | Expected | Sequence[Expected] | int) -> None:
        """Queue one step for each model request, after any that are queued already.

        Args:
            steps: Each is the text of an answer, a `call(...)` with plain values, a list of
                calls to make in parallel, or an HTTP error status such as 429.
        """
        __tracebackhide__ = True
        self._steps.extend([read_step(step) for step in steps])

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
        self.model = ScriptedModel(self._steps, self._requests)

    def answer(self, request: ModelRequest) -> Reply:
        """Use up the next step. A fault of the script gets HTTP 400, which no client retries."""
        with self._lock:
            self._requests.append(request.body)
            number = len(self._requests)
            if not self._steps:
                return self._refuse(
                    request,
                    f"Model call {number} came after the end of the script."
                    " Queue a step for it with scripted_model.reply(...)",
                )
            step = self._steps.popleft()
            if isinstance(step, int):
                return _error_reply(request.api, step, f"The script answers with HTTP {step}")

            answer = Answer(str(request.body.get("model") or "scripted"))
            if isinstance(step, str):
                answer.text = step
            else:
                try:
                    answer.calls = offered_calls(step, request)
                except NotOffered as problem:
                    return self._refuse(request, f"Model call {number}: {problem}")
            return _WRITERS[request.api](answer, request)

    def problems(self) -> list[str]:
        """Return what fails the test, even if the agent caught the error."""
        with self._lock:
            return list(self._problems)

    def unused(self) -> list[str]:
        """Describe each step that no request asked for."""
        with self._lock:
            return [describe_step(step) for step in list(self._steps)]

    def _refuse(self, request: ModelRequest, problem: str) -> Reply:
        self._problems.append(problem)
        return _error_reply(request.api, 400, problem)


def _error_reply(api: Api, status: int, message: str) -> Reply:
    error_type = "invalid_request_error"
    if status == 429:
        error_type = "rate_limit_error"
    elif status >= 500:
        error_type = "api_error"
    error = {"type": error_type, "message": message}
    body: dict[str, Any]
    if api is Api.MESSAGES:
        body = {"type": "error", "error": error}
    else:
        body = {"error": {**error, "param": None, "code": None}}
    # The clients take 0 for no advice, and would back off.
    return Reply(status=status, body=body, headers={"retry-after-ms": "1"})
