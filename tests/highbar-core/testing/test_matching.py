"""`assert_calls` against an oracle that tries every order of the calls."""

import random
import re
from itertools import combinations, permutations

import pytest

from highbar.testing import call
from support.handmade import hello, record, tool


def scenario(rng):
    calls, now = [], 0
    for number in range(rng.randint(0, 6)):
        now += 2
        span = {"started_at": now, "ended_at": now + rng.choice([1, 1, 1, 3, 5])}
        calls.append(tool(rng.choice("ab"), {"n": rng.randint(0, 1)}, call_id=str(number), **span))
    responses = [rng.choice([None, None, 0, 1]) for _ in calls]
    shuffled = sorted(calls, key=lambda each: each["started_at"] + rng.choice([0, 0, 3, 7]))
    pattern = [...] * (rng.random() < 0.3)
    for each in shuffled:
        if rng.random() < 0.8:
            pattern.append((each["fn"], rng.choice([None, each["args"]["n"], rng.randint(0, 1)])))
        if rng.random() < 0.3:
            pattern.append(...)
    return calls, responses, pattern


def oracle(calls, responses, pattern, ordered):
    def precedes(a, b):
        together = responses[a] is not None and responses[a] == responses[b]
        return calls[a]["ended_at"] < calls[b]["started_at"] and not together

    parts = (".*" if p is ... else p[0] + ("." if p[1] is None else str(p[1])) for p in pattern)
    regex = re.compile("".join(parts))
    return any(
        regex.fullmatch("".join(f"{calls[n]['fn']}{calls[n]['args']['n']}" for n in order))
        for order in permutations(range(len(calls)))
        if not ordered or not any(precedes(b, a) for a, b in combinations(order, 2))
    )


@pytest.mark.parametrize("seed", range(4))
def test_matching_agrees_with_brute_force(trace_of, verdict, seed):
    rng, outcomes = random.Random(seed), []
    for _ in range(400):
        calls, responses, pattern = scenario(rng)
        asked = [
            record("llm", requested=[c for c, r in zip(calls, responses, strict=True) if r == n])
            for n in (0, 1)
        ]
        trace = trace_of(hello("a", "b"), *asked, *calls)
        expected = [
            p if p is ... else p[0] if p[1] is None else call(p[0], n=p[1]) for p in pattern
        ]
        for ordered in (True, False):
            outcome = verdict(trace.assert_calls, *expected, ordered=ordered).partition(":")[0]
            holds = oracle(calls, responses, pattern, ordered)
            assert outcome == ("pass" if holds else "AssertionError"), (calls, responses, pattern)
            outcomes.append(holds)
    assert 0.25 < sum(outcomes) / len(outcomes) < 0.75
