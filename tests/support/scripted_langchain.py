"""Real LangChain agents and graphs around a scripted model."""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


class ScriptedModel(BaseChatModel):
    """Answers a message from `asking` with the reply that it carries, and then says "Done."."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        reply = messages[-1].additional_kwargs.get("reply", {"content": "Done."})
        return ChatResult(generations=[ChatGeneration(message=AIMessage(**reply))])


def tool_calls(*calls):
    return [
        {"type": "tool_call", "name": name, "args": args, "id": f"call_{number}"}
        for number, (name, args) in enumerate(calls)
    ]


def asking(*calls, **fields):
    reply = {"content": "", "tool_calls": tool_calls(*calls), **fields}
    return {"messages": [HumanMessage("Go.", additional_kwargs={"reply": reply})]}


def agent(tools, **options):
    return create_agent(ScriptedModel(), tools, **options)


def graph(tools):
    model = ScriptedModel().bind_tools(tools)
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode(tools))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    return builder.compile()
