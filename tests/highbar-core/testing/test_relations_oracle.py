"""Random runs, judged by the relations and by trying every pair of calls."""

import copy
import json
import random
from dataclasses import dataclass

import pytest

from highbar.testing import call, load
from support.handmade import hello, record, write

RELATIONS = ("preceded_by", "unless_preceded_by", "unless_followed_by")
RULES = [
    (relation, other, same) for relation in RELATIONS for other in "ab" for same in ((), "key")
]


@dataclass(eq=False)
class Truth:
    fn: str
    key: int
    start: int
    parent: "Truth | None"
    response: int | None
    end: int | None = None
    failed: bool = False

    def chain(self):
        return [self, *(self.parent.chain() if self.parent else ())]


def random_run(seed, may_hang=True):
    """Return one turn's records, and what really happened."""
    rng = random.Random(seed)
    records, calls, running, requested = [], [], [], []

    def add(kind, **fields):
        records.append(record(kind, turn_id="w-t", ts=float(len(records)), **fields))

    def add_call(kind, each, call_id, **fields):
        if each.parent:
            fields["parent_id"] = f"w-{each.parent.start}"
        add(
            kind,
            fn=each.fn,
            args={"key": each.key},
            id=f"w-{each.start}",
            call_id=call_id,
            **fields,
        )

    def begin(fn, key, response=None, call_id=None):
        parent = rng.choice(running)[0] if running and not call_id and rng.random() < 0.5 else None
        calls.append(Truth(fn, key, len(records), parent, response))
        running.append((calls[-1], call_id or "none"))
        add_call("tool_start", *running[-1])

    def end():
        each, call_id = running.pop(rng.randrange(len(running)))
        each.end, each.failed = len(records), rng.random() < 0.25
        add_call("tool", each, call_id, **({"error": "no"} if each.failed else {"result": 1}))

    add("turn_start", message="hello")
    for _ in range(rng.randrange(2, 12)):
        choice = rng.random()
        if choice < 0.15:
            asked = [(rng.choice("ab"), rng.randrange(2), f"c{len(records)}-{n}") for n in (0, 1)]
            requested += [(fn, key, len(records), call_id) for fn, key, call_id in asked]
            add("llm", requested=[{"fn": f, "args": {"key": k}, "call_id": c} for f, k, c in asked])
        elif choice < 0.5 and running:
            end()
        elif requested and rng.random() < 0.7:
            begin(*requested.pop(rng.randrange(len(requested))))
        else:
            begin(rng.choice("ab"), rng.randrange(2))
    while requested:
        begin(*requested.pop())
    while running and (not may_hang or rng.random() < 0.85):
        end()
    add("turn", message="hello", records=len(records))
    return records, calls


def together(one, other):
    return any(
        x is not y and x.response is not None and x.response == y.response
        for x in one.chain()
        for y in other.chain()
    )


def matches(this, calls, relation, name, same):
    """Return True, False, or None where an unfinished call leaves it open."""
    others = [
        o for o in calls if o.fn == name and o is not this and (not same or o.key == this.key)
    ]
    if relation == "preceded_by":
        return any(
            together(this, o) or (o.start < this.start and o not in this.chain()) for o in others
        )
    others = [o for o in others if not o.failed]
    if relation == "unless_preceded_by":
        others = [o for o in others if o not in this.chain() and not together(this, o)]
        return not any(o.end is not None and o.end < this.start for o in others)
    after = [
        o
        for o in others
        if this in o.chain() or (this.end and o.start > this.end and not together(this, o))
    ]
    if any(o.end for o in after):
        return False
    return None if after or not this.end else True


def judge(verdict, trace, relation, other, same):
    return verdict(trace.forbid, getattr(call("a"), relation)(other, same=same)).partition(":")[0]


def test_every_relation_agrees_with_trying_every_pair(tmp_path, verdict):
    seen = set()
    for seed in range(300):
        records, calls = random_run(seed)
        trace = load(write(tmp_path / "t.jsonl", hello("a", "b"), *records))
        for rule in RULES:
            truth = [matches(each, calls, *rule) for each in calls if each.fn == "a"]
            expected = "CannotVerify" if None in truth else "pass"
            if True in truth:
                expected = "AssertionError"
            assert judge(verdict, trace, *rule) == expected, (seed, rule)
            matching = trace.only(getattr(call("a"), rule[0])(rule[1], same=rule[2])).calls
            assert len(matching) == truth.count(True), (seed, rule)
            seen.add((rule[0], expected))
    assert len(seen) == 7  # only what is to follow can be left open


def remove(rng, records):
    del records[rng.randrange(len(records))]


def tear(rng, records):
    place = rng.randrange(len(records))
    records[place] = json.dumps(records[place]).encode()[:-9]


def degrade(rng, records):
    victim = rng.choice([each["id"] for each in records if "id" in each])
    pointer = rng.choice(["/args/key", "/args", "/fn"])
    for each in records:
        if each.get("id") == victim:
            each["degraded"] = [pointer]
            each |= {"/args/key": {"args": {"key": "?"}}, "/args": {"args": {}}}.get(pointer, {})
            each["fn"] = "?" if pointer == "/fn" else each["fn"]


@pytest.mark.parametrize("harm", [remove, tear, degrade])
def test_less_evidence_never_turns_a_broken_rule_into_a_pass(tmp_path, verdict, harm):
    rules = [getattr(call("a"), relation)(other, same=same) for relation, other, same in RULES]
    rules.append(call("a").where(lambda c: any(e.args.get("key") == 1 for e in c.earlier)))
    rules.append(call("a").where(lambda c: any(e.fn == "b" and e.error for e in c.earlier)))
    broken = 0
    for seed in range(80):
        records, calls = random_run(seed, may_hang=False)
        whole = load(write(tmp_path / "t.jsonl", hello("a", "b"), *records))
        records = copy.deepcopy(records)
        if calls:
            harm(random.Random(seed), records)
        harmed = load(write(tmp_path / "t.jsonl", hello("a", "b"), *records))
        for rule in rules:
            if verdict(whole.forbid, rule).startswith("AssertionError"):
                broken += 1
                assert verdict(harmed.forbid, rule) != "pass", (seed, rule)
    assert broken > 200
