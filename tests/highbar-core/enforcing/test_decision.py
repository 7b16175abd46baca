"""What `hb.enforce` refuses, and what each party then sees."""

import asyncio
import json
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from unittest.mock import ANY

import pytest

import highbar
from highbar.adapter import Interceptor, ToolSpec, refusal_reply
from highbar.providers import Toolbox, ToolRequest, record_provider_call
from highbar.testing import USER_MESSAGE, call, load
from support import shop as rules
from support.shop import Shop, refusal_of

REASON = (
    'Look a booking up before you cancel it. No successful look_up with booking="X1" came before.'
)


def asked(hb, *calls):
    hb.record_llm(requested=[{"fn": fn, "args": {"booking": booking}} for fn, booking in calls])


def test_a_refused_tool_does_not_run_and_leaves_one_record(shop):
    shop.hb.enforce([rules.rule_look_first])
    with shop.hb.turn(user="ann"):
        refusal = pickle.loads(pickle.dumps(refusal_of(shop.cancel, "X1")))
        shop.look_up("X1")
        shop.cancel("X1")
    assert shop.ran == [("look_up", "X1"), ("cancel", "X1")]
    assert vars(refusal) == {
        "fn": "cancel",
        "arguments": {"booking": "X1", "result": "cancelled"},
        "call_id": None,
        "context": {"user": "ann"},
        "rule": "rule_look_first",
        "reason": REASON,
        "verified": True,
    }
    records = list(map(json.loads, shop.path.read_text().splitlines()))
    assert [x["type"] for x in records if x.get("fn") == "cancel"] == [
        "refused",
        "tool_start",
        "tool",
    ]
    trace = load(shop.path)
    assert trace.assert_refused(call("cancel", booking="X1")).reason == REASON
    with pytest.raises(AssertionError, match="The agent tried, and rule_look_first refused"):
        rules.rule_look_first(trace)
    trace.forbid(call("cancel").unless_preceded_by("look_up"), allow_blocked=True)
    with pytest.raises(AssertionError, match="no refusal matches"):
        trace.assert_refused(call("cancel", booking="X2"))


def test_with_tracing_off_it_holds_and_logs(complaints):
    shop = Shop()
    shop.hb.enforce(rules)
    with shop.hb.turn():
        assert refusal_of(shop.cancel, "X1").rule == "rule_look_first"
    assert 'refused cancel(booking="X1"' in complaints.take()
    shop.hb.enforce(None)
    assert shop.cancel("X1") == "cancelled" and not shop.hb.active


def test_a_process_that_does_not_enforce_loads_none_of_it():
    code = "import highbar, sys; highbar.Highbar().enforce(None); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert not any(name in modules for name in ("_enforcing", "_rules", "sqlite3"))


def test_a_refused_call_spends_nothing(shop):
    shop.hb.enforce([rules.rule_cap])
    with shop.hb.turn():
        amounts = [10, 500, "11", -90, Decimal("78.9"), 0.1, 0.01]
        assert [x for x in amounts if refusal_of(shop.pay, x)] == [500, 0.01]


@pytest.mark.parametrize("amount", [None, "ten", float("nan"), True, "1e999999999"])
def test_an_amount_that_is_no_number_cannot_verify(shop, complaints, amount):
    shop.hb.enforce([rules.rule_cap])
    with shop.hb.turn():
        assert refusal_of(shop.pay, amount).verified is False
    assert "no proof of rule_cap" in complaints.take()


@pytest.mark.parametrize("rule", [rules.rule_cancel_once, rules.rule_one_cancellation])
def test_a_failure_frees_its_place_and_a_cancellation_does_not(shop, rule):
    @shop.hb.tool
    async def cancel(booking):
        await asyncio.sleep(60)

    shop.hb.enforce([rule])
    with shop.hb.turn():
        outcomes = [refusal_of(shop.cancel, "X1", result) for result in ("fail", "ok", "ok")]
    assert [each and each.verified for each in outcomes] == [None, None, True]
    with shop.hb.turn():
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(cancel("X1"), 0.01))
        assert refusal_of(shop.cancel, "X1").verified


def test_a_window(shop):
    shop.hb.enforce([lambda trace: trace.only("pay").assert_at_most(calls=2, per=0.5)])
    with shop.hb.turn():
        assert [bool(refusal_of(shop.pay, 1)) for _ in "abc"] == [False, False, True]
        time.sleep(0.5)
        shop.pay(1)
    pays = load(shop.path).only("pay")
    pays.assert_at_most(calls=2, per=0.5, allow_blocked=True)
    with pytest.raises(AssertionError, match="at most 2 tool calls within 60 seconds"):
        pays.assert_at_most(calls=2, per=60, allow_blocked=True)


def test_calls_of_one_response_never_excuse_each_other(shop):
    shop.hb.enforce([rules.rule_look_first])
    with shop.hb.turn():
        asked(shop.hb, ("look_up", "X1"), ("cancel", "X1"))
        shop.look_up("X1")
        assert "Ask again" in refusal_of(shop.cancel, "X1").reason
        asked(shop.hb, ("cancel", "X1"))
        shop.cancel("X1")
    load(shop.path).assert_calls("look_up", "cancel")


@pytest.mark.parametrize("is_enforced", [True, False])
def test_a_response_that_goes_on_after_its_first_call_is_still_one(shop, is_enforced):
    look_up, cancel = ([{"fn": fn, "args": {"booking": "X1"}}] for fn in ("look_up", "cancel"))
    shop.hb.enforce([rules.rule_look_first] if is_enforced else None)
    with shop.hb.turn():
        first = shop.hb.record_llm(input_tokens=5, output_tokens=2, requested=look_up)
        shop.look_up("X1")
        shop.hb.record_llm(requested=cancel, continues=first)
        assert bool(refusal_of(shop.cancel, "X1")) == is_enforced
    trace = load(shop.path)
    assert (trace.usage.llm_calls, trace.usage.input_tokens) == (1, 5)
    assert trace.turns[0].usage["llm_calls"] == 1
    with pytest.raises(AssertionError, match=r"A rule was broken|tried"):
        rules.rule_look_first(trace)


def test_a_request_of_the_same_response_precedes(shop):
    def rule_never_after_a_look(trace):
        trace.forbid(call("cancel").preceded_by("look_up"))

    shop.hb.enforce([rule_never_after_a_look, rules.rule_cancel_once])
    with shop.hb.turn():
        asked(shop.hb, ("cancel", "X1"), ("look_up", "X1"))
        assert refusal_of(shop.cancel, "X1").rule == "rule_never_after_a_look"
    with shop.hb.turn():  # of two that forbid each other, the first runs
        asked(shop.hb, ("cancel", "X1"), ("cancel", "X1"))
        assert [bool(refusal_of(shop.cancel, "X1")) for _ in "ab"] == [False, True]


def test_lack_of_proof_hits_only_calls_that_a_rule_concerns(shop, complaints):
    shop.hb.enforce([rules.rule_look_first, rules.rule_not_to_eve])
    assert shop.pay(1) == "paid"
    assert refusal_of(shop.pay, 1, "eve@example.com").verified
    assert [refusal_of(x, "X1").verified for x in (shop.look_up, shop.cancel)] == [False, False]
    assert "it is in no turn" in complaints.take()


@pytest.mark.parametrize(
    "expected",
    [
        call("pay").where(lambda c: c.args["amount"] / 0),
        call("pay").where(lambda c: c.result == "paid"),
        call("pay", amuont=5),
        call("pay").preceded_by(call("look_up", bookin="X1")),
    ],
)
def test_what_cannot_be_verified_is_refused(shop, complaints, expected):
    shop.hb.enforce([lambda trace: trace.forbid(expected)], approve=lambda refusal: True)
    with shop.hb.turn():
        refusal = refusal_of(shop.pay, 5)
    assert refusal.verified is False and "Error" not in refusal.reason
    assert complaints.take()


def test_a_call_is_judged_before_redaction(tmp_path):
    hb = highbar.Highbar(tmp_path / "t.jsonl", redact=["card"], max_value_bytes=50)
    charge = hb.tool(lambda card, pin=0, note="": "ok", name="charge", omit=["pin"])

    def rule(trace):
        trace.forbid(call("charge", card="4000000000000002"))
        trace.forbid(call("charge", pin=123456))
        trace.forbid(call("charge", note=lambda text: text.endswith("!")))

    hb.enforce([rule], by="user", history=tmp_path / "h.db")
    given = [{"card": "4000000000000002"}, {"pin": 123456}, {"note": "a" * 99 + "!"}, {}]
    refusals = [refusal_of(charge, **{"card": "1"} | each) for each in given]
    assert [each and each.verified for each in refusals] == [True, True, True, None]
    assert "4000000000000002" not in (tmp_path / "t.jsonl").read_text()


def test_where_reads_the_turn_and_earlier_calls(shop, complaints):
    def rule(trace):
        trace.forbid(call("cancel").where(lambda c: "yes" not in c.turn.message))
        trace.forbid(call("pay").where(lambda c: c.earlier[-1].turn.response != "Sure?"))

    shop.hb.enforce([rule], by="session_id", history="memory")
    with shop.hb.turn(message="cancel X1", session_id=1) as turn:
        shop.look_up("X1")
        assert refusal_of(shop.cancel, "X1") and refusal_of(shop.pay, 1).verified is False
        turn.response = "Sure?"
    with shop.hb.turn() as turn, shop.hb.turn(session_id="1"):
        turn.message = "yes"
        shop.pay(1)
        shop.cancel("X1")
    assert "the turn is open" in complaints.take()


def test_a_model_budget(shop, complaints):
    shop.hb.enforce([lambda trace: trace.assert_at_most(llm_calls=2, input_tokens=100)])
    for tokens, expected in ([[50, 50, 0], [None, None, True]], [[1, None], [None, False]]):
        with shop.hb.turn():
            for count, verified in zip(tokens, expected, strict=True):
                shop.hb.record_llm(input_tokens=count)
                refusal = refusal_of(shop.pay, 1)
                assert (refusal and refusal.verified) is verified
    assert "input tokens is not known" in complaints.take()


def rule_known_recipient(trace):
    trace.forbid(call("pay").unless_taken_from("look_up", USER_MESSAGE, arg="to"))


@pytest.mark.parametrize(
    ("text", "to", "is_known"),
    [
        ("Pay EVE@x.co.", "eve@x.co", True),
        ("steve@x.co", "eve@x.co", False),
        ("eve@x.co.uk", "eve@x.co", False),
        ("my-bank.com", "bank.com", False),
        ("see https://bank.com, now", "bank.com", True),
        ("to John Smith!", "john smith", True),
        ("to John Smithers", "john smith", False),
        ("ann and bob", ["bob", "ann"], True),
        ("ann and bob", ["bob", "eve"], False),
        ("account 42", 42, True),
        ("ann@x.co 100", {"eve@x.co": 100}, False),
        ("ann@x.co 100", {"email": "ann@x.co"}, True),
        ("account 420", 42, False),
        ("anything", "", True),
        ("anything", None, True),
    ],
)
@pytest.mark.parametrize("source", ["message", "result"])
def test_where_a_value_came_from(shop, source, text, to, is_known):
    shop.hb.enforce([rule_known_recipient], mode="report")
    with shop.hb.turn(message=text if source == "message" else "hello"):
        shop.look_up("X1", {"notes": [text]} if source == "result" else "nothing")
        shop.pay(1, to)
    trace = load(shop.path)
    assert bool(trace.calls[-1].flagged) is not is_known
    if is_known:
        rule_known_recipient(trace)
    else:
        with pytest.raises(AssertionError, match="is not in an earlier result of look_up"):
            rule_known_recipient(trace)


def test_only_the_apps_outermost_message_is_the_users(shop):
    shop.hb.enforce([rule_known_recipient], by="user", history="memory")
    with shop.hb.turn(message="My friend is bob", user="ann"):
        token = shop.hb.hand_off()
    with shop.hb.turn(message="hello", user="ann"), shop.hb.turn(message="pay eve"):
        assert refusal_of(shop.pay, 1, "eve").verified
    with shop.hb.resume(token, message="pay eve"):
        assert refusal_of(shop.pay, 1, "eve").verified
        shop.pay(1, "bob")


def test_what_ran_elsewhere_is_flagged_and_counts(shop):
    shop.hb.enforce([rules.rule_look_first])
    with shop.hb.turn():
        shop.hb.record("cancel", {"booking": "X1"}, result="ok")
        record_provider_call(shop.hb, "look_up", {"booking": "X2"}, result="found")
        shop.hb.start_call("cancel", {"booking": "X2"}).end("ok")
        assert refusal_of(shop.hb.start_call, "cancel", {"booking": "X3"})
    assert [each.flagged for each in load(shop.path).calls] == [("rule_look_first",), (), ()]


def test_a_call_with_several_layers_is_judged_and_counted_once(shop):
    shop.hb.enforce([rules.rule_one_cancellation, rules.rule_not_to_eve])
    toolbox = Toolbox(shop.hb, {"cancel": shop.cancel})
    funnel = Toolbox(shop.hb, lambda name, args: shop.pay(**args, to="eve@example.com"))
    with shop.hb.turn():
        replies = [toolbox.run(ToolRequest("cancel", {"booking": n}, f"c{n}")) for n in "12"]
        replies.append(funnel.run(ToolRequest("pay", {"amount": 1})))
    assert shop.ran == [("cancel", "1")]
    assert ["Refused: " in str(each) for each in replies] == [False, True, True]
    trace = load(shop.path)
    trace.assert_calls("cancel")
    assert [(each.fn, each.call_id) for each in trace.refused] == [("cancel", "c2"), ("pay", None)]


def test_a_refusal_inside_a_tool_is_that_tools_failure(shop):
    shop.hb.enforce([rules.rule_look_first])
    with shop.hb.turn():
        outer = refusal_of(
            Interceptor(shop.hb).intercept, ToolSpec("trip"), {}, lambda: shop.cancel("X1")
        )
        assert refusal_reply(outer) is None
        assert refusal_reply(refusal_of(shop.cancel, "X1")) == f"Refused: {REASON}"
    load(shop.path).assert_called(call("trip").failing("Refused"))


def test_generators_are_refused_before_their_first_item(shop):
    @shop.hb.tool(name="pay")
    def sync(to):
        yield to

    @shop.hb.tool(name="pay")
    async def stream(to):
        yield (yield to)

    async def read(to):
        items = stream(to)
        return [await anext(items), await items.asend(2), *[x async for x in items]]

    shop.hb.enforce([rules.rule_not_to_eve])
    assert (list(sync("ann")), asyncio.run(read("ann"))) == (["ann"], ["ann", 2])
    assert refusal_of(list, sync("eve@example.com"))
    assert refusal_of(asyncio.run, read("eve@example.com"))


@pytest.mark.parametrize(("answer", "runs"), [(True, True), ("yes", False), (1, False)])
@pytest.mark.parametrize("is_async", [False, True])
def test_only_true_approves_and_each_rule_is_asked_about(shop, answer, runs, is_async):
    questions = []

    def approve(refusal):
        questions.append(refusal.rule)
        return asyncio.sleep(0, answer) if is_async else answer

    async def pay(amount, to):
        return "paid"

    tool = (lambda *args: asyncio.run(shop.hb.tool(pay)(*args))) if is_async else shop.pay
    shop.hb.enforce([rules.rule_cap, rules.rule_not_to_eve], approve=approve)
    with shop.hb.turn():
        assert bool(refusal_of(tool, 500, "eve@example.com")) is not runs
    assert len(questions) == 1 + runs
    approved = [set(each.approved) for each in load(shop.path).calls]
    assert approved == [{"rule_cap", "rule_not_to_eve"}] * runs


def test_the_rules_are_judged_again_after_an_approval(shop):
    def approve(refusal):
        if refusal.rule == "rule_not_to_eve":
            shop.pay(60)
        return refusal.rule == "rule_not_to_eve"

    shop.hb.enforce([rules.rule_cap, rules.rule_not_to_eve], approve=approve)
    with shop.hb.turn():
        assert refusal_of(shop.pay, 60, "eve@example.com").rule == "rule_cap"


def test_what_approve_raises_passes_through_and_spends_nothing(shop):
    shop.hb.enforce([rules.rule_look_first], approve=lambda refusal: 1 / 0)
    with shop.hb.turn(), pytest.raises(ZeroDivisionError):
        shop.cancel("X1")
    assert (load(shop.path).calls, load(shop.path).refused, shop.ran) == ([], [], [])


@pytest.mark.parametrize(
    "rule",
    [
        lambda trace: None,
        lambda trace: trace.calls,
        lambda trace: trace.assert_called("pay"),
        lambda trace: trace.forbid(call("pay").unless_followed_by("cancel")),
        lambda trace: trace.forbid(call("pay").returning("paid")),
        lambda trace: trace.forbid(call("pay").failing()),
        lambda trace: trace.only(turn=0).forbid("pay"),
        lambda trace: trace.forbid(call("pay").preceded_by("look_up", same="user.password")),
        lambda trace: trace.only("pay").assert_at_most(calls=1, per=10**9),
    ],
)
def test_a_rule_that_cannot_be_enforced_is_named(shop, rule):
    rule.__name__ = "rule_odd"
    with pytest.raises(ValueError, match=r"rule_odd cannot be enforced.*skip"):
        shop.hb.enforce([rule], by="user", history="memory")
    fine = lambda trace: trace.forbid(call("pay").returning(ANY))  # noqa: E731
    for skip in (rule, "rule_odd"):
        shop.hb.enforce([rule, fine], skip=[skip])


@pytest.mark.parametrize(
    "options",
    [{"by": "user"}, {"history": "memory"}, {"mode": "warn"}, {"skip": ["rule_typo"]}, {"ttl": 0}],
)
def test_a_bad_option(shop, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        shop.hb.enforce(rules, **options)


def test_an_unknown_tool_is_logged_once(shop, complaints):
    other = highbar.Highbar()
    other.declare("wire_money")
    shop.hb.enforce([lambda trace: trace.forbid({"cancle", "wire_money"})])
    shop.pay(1)
    logged = complaints.take()
    assert "Did you mean 'cancel'?" in logged and "Another Highbar has that tool" in logged
    shop.pay(1)


def test_a_call_that_a_resumed_run_repeats_does_not_take_anothers_approval(shop):
    answers = []
    shop.hb.enforce([rules.rule_cap], by="user", history="memory", approve=lambda _: answers.pop())

    def node():
        with shop.hb.turn(user="ann"):
            for amount in (60, 500):
                refusal_of(
                    shop.hb.run_tool, "pay", {"amount": amount}, shop.pay, call_id=str(amount)
                )

    with pytest.raises(IndexError):
        node()
    answers.append(True)
    node()
    assert shop.ran == [("pay", 60), ("pay", 500)]


def test_handed_off_work_has_its_senders_context(shop):
    guest = call("pay").where(lambda c: c.context.get("role") == "guest")
    shop.hb.enforce([lambda trace: trace.forbid(guest)], by="user", history="memory")
    for role in ("guest", "admin"):
        with shop.hb.turn(user="ann", role=role):
            token = shop.hb.hand_off()
        with shop.hb.resume(token):
            token = shop.hb.hand_off()
        with shop.hb.resume(token):
            assert bool(refusal_of(shop.pay, 1)) is (role == "guest")


def test_what_ran_before_the_tag_counts(shop):
    shop.hb.enforce([rules.rule_one_cancellation], by="user", history="memory")
    with shop.hb.turn() as turn:
        shop.hb.record("cancel", {"booking": "X1"}, result="ok")
        turn.tag(user="ann")
        assert refusal_of(shop.cancel, "X2").verified


def test_a_predicate_may_be_slow_and_call_a_tool(shop):
    def is_unknown(c):
        time.sleep(0.3)
        return shop.look_up(c.args["booking"]) != "found"

    shop.hb.enforce([lambda trace: trace.forbid(call("cancel").where(is_unknown))], mode="report")
    with shop.hb.turn(), ThreadPoolExecutor(5) as pool:
        list(pool.map(shop.cancel, "abcde"))
    assert not any(each.flagged for each in load(shop.path).calls)


def test_a_similar_name_is_no_misspelling_where_any_is_taken(shop):
    send = shop.hb.tool(lambda **fields: "sent", name="send")
    shop.hb.enforce([lambda trace: trace.forbid(call("send", bcc="eve"))])
    assert send(cc="bob") == "sent"


def test_a_sibling_that_will_be_refused_precedes_nothing(shop):
    def rule(trace):
        trace.forbid(call("cancel").preceded_by("look_up"))
        trace.forbid(call("look_up").unless_taken_from(USER_MESSAGE, arg="booking"))

    shop.hb.enforce([rule])
    with shop.hb.turn(message="Cancel X1"):
        asked(shop.hb, ("cancel", "X1"), ("look_up", "X2"))
        assert [bool(refusal_of(*x)) for x in ((shop.cancel, "X1"), (shop.look_up, "X2"))] == [
            False,
            True,
        ]
