"""The page of a trace says what is true."""

import contextlib
import functools
import http.server
import threading

import pytest
from playwright.sync_api import expect

from highbar._cli import main
from highbar._viewer.filters import Filters
from highbar._viewer.page import PageOutput
from highbar._viewer.status import Status
from highbar._viewer.summary import Summary
from highbar.testing import write_report
from support.handmade import record, tool, write

CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}


def search(page, text):
    page.get_by_label("Filter turns").fill(text)


def test_a_match_is_shown_with_its_senders_and_its_handed_on_work(page_of, hb, file):
    for name in ("ann", "bob"):
        with hb.turn(message=f"from {name}"):
            tokens = [hb.hand_off("job") for _ in range(2)]
        with hb.resume(tokens[0], message="mailer"):
            hb.record("mail")
        with hb.resume(tokens[1], message="worker"), hb.turn(message="inner"):
            hb.record("refund", {"id": name.upper() + "1"}, error="no" if name == "bob" else None)
    page = page_of(file.path)
    messages = page.locator(".message p")
    search(page, "BOB1")
    expect(messages).to_have_text(["from bob", "worker", "inner"])
    expect(page.locator("article.related")).to_have_count(2)
    search(page, "from ann")
    expect(messages).to_have_text(["from ann", "mailer", "worker", "inner"])
    search(page, "")
    page.get_by_label("Failed only").check()
    expect(messages).to_have_text(["from bob", "worker", "inner"])


def test_search_and_failed_only_narrow_a_long_turn_together(page_of, hb, file):
    with hb.turn(message="refund them all"):
        for n in range(60):
            hb.record("look" if n % 2 else "refund", {"n": f"#{n}#"}, error="no" if n < 2 else None)
        hb.run_tool("outer", {}, lambda: hb.record("nested"))
    page = page_of(file.path)
    search(page, "nested")
    expect(page.locator(".signature")).to_have_text(["outer()", "nested()"])
    page.get_by_label("Failed only").check()
    expect(page.locator("article")).to_have_count(0)
    search(page, "refund")
    expect(page.locator(".signature")).to_have_text(['refund(n="#0#")'])


def test_counts_of_large_concurrent_calls_and_of_a_long_turn(page_of, hb, file):
    with hb.turn():
        for call in [hb.start_call("put", {"body": "x" * 100_000}) for _ in range(40)]:
            call.end(result="ok")
    with hb.turn():
        for _ in range(300):
            hb.record("put", {"body": "x" * 100_000})
    page = page_of(file.path)
    expect(page.locator("#summary")).to_have_text("2 turns · 340 calls")
    search(page, "put")
    expect(page.locator("#count")).to_have_text("2 of 2 turns · 340 of 340 calls shown")


def test_hand_offs_all_nest_and_redelivered_work_too(page_of, hb, file):
    tokens = []
    for n in range(2100):
        with hb.turn(message=f"sender #{n}#"):
            tokens.append(hb.hand_off("job"))
    for n, token in [*enumerate(tokens), (0, tokens[0])]:
        with hb.resume(token, message=f"worker #{n}#"):
            hb.record("work")
    page = page_of(file.path)
    search(page, "#0#")
    expect(page.locator("article.inner .message p")).to_have_text(["worker #0#"] * 2)
    search(page, "not in view")
    expect(page.locator("article")).to_have_count(0)


def test_hand_offs_in_a_folder_are_in_time_order_and_name_their_host(page_of, tmp_path):
    (tmp_path / "hosts").mkdir()
    for host, times in {"alpha": (1, 3), "beta": (2, 4)}.items():
        turns = [
            record(kind, turn_id=f"{host[0]}-{ts}", message=f"at {ts}", ts=ts)
            for ts in times
            for kind in ("turn_start", "turn")
        ]
        write(tmp_path / "hosts" / f"{host}.jsonl", *turns)
    page = page_of(tmp_path / "hosts")
    expect(page.locator(".message p")).to_have_text(["at 1", "at 2", "at 3", "at 4"])
    expect(page.locator("article h2")).to_contain_text(["alpha", "beta", "alpha", "beta"])


def test_calls_after_a_killed_process_are_not_parallel(page_of, tmp_path):
    killed = record("tool_start", fn="killed", args={}, id="a-1", ts=1)
    after = [tool("after", id=f"b-{n}", started_at=n, ended_at=n + 0.5) for n in (2, 3)]
    page = page_of(write(tmp_path / "t", killed, *after))
    expect(page.locator("details")).to_have_count(3)
    expect(page.locator(".mark.parallel")).to_have_count(0)


def test_a_string_and_a_number_look_different(page_of, hb, file):
    for value in ("42", 42):
        with hb.turn(user=value):
            hb.record("get", {"id": value}, result=value)
    page = page_of(file.path)
    expect(page.locator(".signature")).to_have_text(['get(id="42")', "get(id=42)"])
    expect(page.locator(".outcome")).to_have_text(['→ "42"', "→ 42"])
    expect(page.locator("article p.facts")).to_have_text(['user="42"', "user=42"])


def test_search_finds_what_a_row_shows_and_not_every_date(page_of, tmp_path):
    lines = []
    for n, order in enumerate(["1700", 1700, "2026"]):
        where = {"turn_id": f"w-{n}", "ts": 1_780_000_000 + 60 * n}
        lines += [tool("look", {"order_id": order}, **where), record("turn", **where)]
    page = page_of(write(tmp_path / "t", *lines))
    for text, order in {
        'look(order_id="1700")': '"1700"',
        "order_id=1700": "1700",
        "2026": '"2026"',
        "2026-05-28 20:27": "1700",
        'order_id="1700"': '"1700"',
    }.items():
        search(page, text)
        expect(page.locator(".signature")).to_have_text([f"look(order_id={order})"])
    expect(page.locator("mark")).to_have_text(['order_id="1700"'])


@contextlib.contextmanager
def serving(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("has_clipboard", [True, False])
def test_copying_an_argument_a_message_and_a_reply(browser, hb, file, tmp_path, has_clipboard):
    with hb.turn(message="the\nmessage") as turn:
        hb.record("get", {"id": 'a "b"', "big": 2**70 + 1})
        turn.response = "the reply"
    main(["show", str(file.path), "--html", str(tmp_path / "page.html")])
    with serving(tmp_path) as url, browser.new_context(**CLIPBOARD) as context:
        page = context.new_page()
        page.goto(f"{url}/page.html")
        page.evaluate("() => { window.clipboard = navigator.clipboard }")
        if not has_clipboard:  # as over plain HTTP from any host but this one
            page.evaluate("() => { delete Navigator.prototype.clipboard }")
        page.locator("summary").click()
        for label, text in {
            "argument id": 'a "b"',
            "argument big": str(2**70 + 1),
            "message": "the\nmessage",
            "reply": "the reply",
        }.items():
            button = page.get_by_label(f"Copy {label}")
            button.click()
            expect(button).to_have_text("Copied")
            assert page.evaluate("() => window.clipboard.readText()") == text
        expect(button).to_have_text("Copy")


def test_groups_that_did_not_hold(page_of, tmp_path):
    groups = [
        {
            "name": f"user={outcome}",
            "outcome": outcome,
            "message": "rule_refunds",
            "recording": {"events": [tool("refund", id="w-1")]},
            "offenders": ["w-1"],
        }
        for outcome in ("broken", "unverified")
    ]
    write_report(tmp_path / "page.html", groups)
    page = page_of()
    expect(page.locator("h1")).to_have_text("Groups: 1 broken, 1 unverified")
    expect(page.locator(".mark:not(.untagged)")).to_have_text(["offending", "suspect"])


def test_a_headline_with_nothing_under_it(page_of, tmp_path):
    output = PageOutput(str(tmp_path / "page.html"), Status(), Summary(Filters(), is_for_page=True))
    output.headline = "All 3 groups held"
    output.finish()
    expect(page_of().locator("h1")).to_have_text("All 3 groups held")
