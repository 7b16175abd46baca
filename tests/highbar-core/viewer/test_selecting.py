"""`--grep`, `--since` and `--until`, filters that match nothing, and overwriting."""

import pytest

from support.handmade import record, tool, write


@pytest.fixture
def trace(path):
    return write(
        path,
        tool("look", {"note": 'a "Zebra"'}, test="first", turn_id="w-1", ts=10),
        record("turn", test="first", turn_id="w-1", ts=11),
        tool("early", ts=50),
        tool("refund", result="x" * 20_000 + "zebra", ts=86_400),
    )


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--grep", "ZEBRA"], ["look", "refund"]),
        (["--grep", 'a "zebra"'], ["look"]),
        (["--since", "20"], ["early", "refund"]),
        (["--since", "1970-01-02"], ["refund"]),
        (["--until", "1970-01-01 00:00:50 UTC"], ["early", "look"]),
        (["--since", "20", "--until", "1970-01-01T01:01+01:00"], ["early"]),
    ],
)
def test_selecting(show, trace, options, names):
    turns = show(trace, "--json", *options).turns
    assert sorted(call["fn"] for turn in turns for call in turn["calls"]) == names


def test_a_time_that_cannot_be_read(show, trace):
    done = show(trace, "--since", "yesterday")
    assert done.code == 2
    assert "'yesterday' is no time" in done.err


@pytest.mark.parametrize(
    ("options", "code", "hint"),
    [
        (["--test", "test_first"], 1, "The tests are: first"),
        (["--tool", "refnd"], 0, "The called tools are: early, look, refund"),
    ],
)
def test_a_filter_that_matches_nothing_says_so(show, trace, options, code, hint):
    done = show(trace, *options)
    assert done.code == code
    assert f"nothing matches {' '.join(options)}. {hint}" in done.err


def test_only_a_page_is_overwritten(show, trace):
    rotated = write(trace.with_name("t.jsonl.1"), tool("look"))
    before = rotated.read_bytes()
    done = show("--html", rotated, trace)
    assert (done.code, rotated.read_bytes()) == (2, before)
    assert "exists and is no page" in done.err
    assert [show(trace, "--html", trace.with_name("page")).code for _ in range(2)] == [0, 0]


def test_a_late_success_is_no_failure(show, path):
    call = {"id": "w-2", "turn_id": "w-1", "started_at": 1}
    unfinished = tool("slow", unfinished=True, error="Unfinished", **call)
    write(path, unfinished, record("turn", turn_id="w-1", ts=2), tool("slow", ts=3, **call))
    assert show(path).out.endswith("1 turn · 1 call\n")


def test_an_unknown_test_gets_no_page(show, trace):
    page = trace.with_name("page.html")
    assert show(trace, "--test", "nope", "--html", page).code == 1
    assert not page.exists()
