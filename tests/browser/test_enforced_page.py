"""Refused, flagged, approved and unjudged calls on each kind of page."""

import subprocess
import sys

from playwright.sync_api import expect

from highbar._cli import main
from support.handmade import tool, write
from support.processes import environment
from support.shop import enforced_day

TEST = """
from support.shop import *

def test_it(trace):
    shop = Shop()
    shop.hb.enforce([rule_look_first])
    rule_look_first(trace)
    with shop.hb.turn():
        shop.look_up("X1")
        refusal_of(shop.cancel, "X2")
"""


def test_the_page_of_a_trace(page_of, tmp_path):
    page = page_of(enforced_day(tmp_path / "day.jsonl"))
    summary = "4 turns · 11 calls · 1 refused · 1 flagged · 1 approved"
    expect(page.locator("#summary")).to_have_text(summary)
    expect(page.locator("details.refused")).to_contain_text("rule_look_first: Look a booking up")
    expect(page.locator("details:has(.flagged)")).to_contain_text("flagged by rule_look_first")
    expect(page.locator("details:has(.approved)")).to_contain_text("in spite of rule_look_first")
    expect(page.locator(".failed, .not-run, .refused .not-requested")).to_have_count(0)
    page.get_by_label("Failed only").check()
    expect(page.locator(".message p")).to_have_text(["stopped", "reported"])
    page.get_by_label("Filter turns").fill("came before")
    expect(page.locator(".name")).to_have_text(["look_up", "cancel", "pay"])
    expect(page.locator("#count")).to_have_text("1 of 4 turns · 2 of 11 calls shown")


def test_an_unjudged_call_neither_ran_well_nor_failed(page_of, tmp_path):
    page = page_of(write(tmp_path / "t.jsonl", tool("look", error="it raised", unjudged=True)))
    expect(page.locator("details")).to_have_class("unjudged")
    expect(page.locator("details")).to_contain_text("it raised")


def test_the_page_of_a_check_has_the_breach_first(page_of, tmp_path):
    rules, day = tmp_path / "rules.py", enforced_day(tmp_path / "day.jsonl")
    rules.write_text("from support.shop import rule_look_first")
    main(["check", str(rules), str(day), "--by", "turn", "--html", str(tmp_path / "page.html")])
    page = page_of()
    expect(page.locator("h1")).to_have_text("4 groups: 1 broken, 3 held")
    expect(page.locator(".verdict")).to_have_text(["broken", "held", "held"])
    expect(page.locator("details.offending")).to_contain_text("flagged")
    expect(page.locator("#summary")).to_contain_text("1 refused · 1 flagged · 1 approved")


def test_a_refused_call_is_the_offender_of_a_test(page_of, tmp_path):
    (tmp_path / "test_it.py").write_text(TEST)
    command = [sys.executable, "-m", "pytest", "--highbar-html=page.html"]
    assert (
        subprocess.run(command, cwd=tmp_path, capture_output=True, env=environment()).returncode
        == 1
    )
    page = page_of()
    expect(page.locator("details.offending .mark")).to_have_text(["offending", "refused"])
    expect(page.locator("#summary")).to_have_text("1 turn · 1 call · 1 refused")
