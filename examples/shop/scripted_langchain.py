"""The scripted model as a LangChain chat model."""

import json
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from shop import scripted_model


def _result(message: ToolMessage) -> Any:
    if message.status == "error":
        return {"error": message.text}
    return json.loads(message.content or "[]")


class ScriptedChatModel(BaseChatModel):
    model: str = scripted_model.NAME

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        results = [_result(each) for each in messages if isinstance(each, ToolMessage)]
        step = scripted_model.next_step(messages[0].text, results)
        if isinstance(step, str):
            reply = AIMessage(step)
        else:
            numbered = enumerate(step, len(results))
            calls = [
                {"id": f"call_{n}", "name": name, "args": args} for n, (name, args) in numbered
            ]
            reply = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])
