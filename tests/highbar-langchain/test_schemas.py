"""Tools whose schema, class or result is more than their function shows."""

from typing import Annotated

import pytest
from langchain_core.tools import BaseTool, InjectedToolArg, tool
from langgraph.types import Command
from pydantic import BaseModel, Field

from highbar_langchain import instrument
from support.scripted_langchain import agent, asking, tool_calls


def test_what_only_the_schema_injects_is_not_recorded(hb, file):
    class Arguments(BaseModel):
        order_id: str
        token: Annotated[str, InjectedToolArg]

    @tool(args_schema=Arguments, description="Refund.")
    @hb.tool
    def refund(order_id, token):
        return len(token)

    instrument(hb, tools=[refund])
    refund.invoke({"order_id": "7", "token": "s3cret"})
    assert (file.one()["args"], file.one()["result"]) == ({"order_id": "7"}, 6)
    assert "s3cret" not in file.path.read_text()


def test_omit_holds_for_a_tool_that_was_not_passed(hb, file):
    pay = tool("pay", description="Pay.")(hb.tool(lambda card: "paid", name="pay", omit="card"))
    agent([pay]).invoke(asking(("pay", {"card": "s3cret"})))
    assert file.one()["result"] == "paid"
    assert "s3cret" not in file.path.read_text()


def test_decorated_run_method_is_one_record(hb, file):
    class Refund(BaseTool):
        name: str = "refund"
        description: str = "Refund."

        @hb.tool
        def _run(self, amount: int = 3) -> int:
            return amount

    instrument(hb, tools=[Refund()])
    Refund().invoke({})
    assert (file.one()["fn"], file.one()["args"]) == ("refund", {"amount": 3})


def searching(description, most):
    return tool("search", description=description)(lambda limit=most: str(limit))


@pytest.mark.parametrize("descriptions", ["AB", "AA"])
def test_namesakes_each_have_their_own_default(file, descriptions):
    first, second = (agent([searching(*each)]) for each in zip(descriptions, [1, 2], strict=True))
    for built in (first, second, first):
        built.invoke(asking(("search", {})))
    assert [record["args"]["limit"] for record in file.records("tool")] == [1, 2, 1]


def test_default_from_a_factory_is_recorded(hb, file):
    class Arguments(BaseModel):
        tags: list[str] = Field(default_factory=list)

    search = tool("search", args_schema=Arguments, description="Search.")(lambda tags=(): "")
    instrument(hb, tools=[search])
    search.invoke({})
    assert (file.one()["args"], file.one().get("degraded")) == ({"tags": []}, None)


@pytest.mark.parametrize("decorated", [False, True])
@pytest.mark.parametrize("replies", [True, False])
def test_hand_over_records_its_reply_and_never_the_state(hb, file, decorated, replies):
    def transfer():
        """Hand over."""
        reply = [{"role": "tool", "content": "over", "tool_call_id": "call_0"}] * replies
        update = {"key": "s3cret", "messages": [("user", "s3cret"), *reply]}
        return Command(goto="billing", update=update, graph=Command.PARENT)

    tool(hb.tool(transfer) if decorated else transfer).invoke(tool_calls(("transfer", {}))[0])
    expected = "over" if replies else {"goto": "billing", "update": "<Withheld>"}
    assert file.one()["result"] == expected
    assert "s3cret" not in file.path.read_text()
