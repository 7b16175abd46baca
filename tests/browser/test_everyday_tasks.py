"""What a new user does with the page."""

import contextlib
import contextvars
import json
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

import highbar
from highbar._cli import main
from highbar.archive import build_recording_envelope, record_run
from highbar.testing import Watch
from support.handmade import hello, record, tool, write

CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}
NARROW = {"viewport": {"width": 390, "height": 800}}


def search(page, text):
    page.get_by_label("Filter turns").fill(text)


def copied(page, label):
    page.get_by_label(f"Copy {label}").click()
    expect(page.get_by_label(f"Copy {label}")).to_have_text("Copied")
    return page.evaluate("() => navigator.clipboard.readText()")


def test_a_long_value_is_whole_found_and_scrolls_by_keyboard(page_of, hb, file):
    result = "word " * 4000 + "zebra"
    hb.record("read", {"body": "x" * 20_000, "after": "visible"}, result=result)
    page = page_of(file.path, **CLIPBOARD)
    expect(page.locator("summary")).to_contain_text('after="visible"')
    page.locator("summary").click()
    assert copied(page, "result") == result
    page.keyboard.press("Tab")
    page.keyboard.press("End")
    page.wait_for_function("() => document.activeElement.scrollTop > 500")
    search(page, "zebra")
    expect(page.locator("summary mark")).to_have_text(["zebra"])
    expect(page.locator("pre mark")).to_be_in_viewport()


@pytest.mark.parametrize("in_a_turn", [False, True])
def test_many_calls_narrow_to_those_that_match(page_of, hb, file, in_a_turn):
    with hb.turn() if in_a_turn else contextlib.nullcontext():
        for n in range(3000):
            hb.record("get", {"n": f"#{n}#"}, error="no" if n % 1000 == 999 else None)
    page = page_of(file.path)
    assert page.locator("details").count() < 300
    search(page, "#1995#")
    expect(page.locator("summary mark")).to_have_text(["#1995#"])
    expect(page.locator("details")).to_have_count(1)
    search(page, "")
    page.get_by_label("Failed only").check()
    expect(page.locator("details")).to_have_count(3)


def test_every_turn_is_searched(page_of, hb, file):
    for n in range(1000):
        with hb.turn(message=f"turn {n}"):
            hb.record("get", result="語" * 3000 + ("needle" if n % 333 == 0 else ""))
    page = page_of(file.path)
    page.keyboard.press("End")
    expect(page.get_by_text("turn 999")).to_be_attached()
    page.get_by_text("Expand all").click()
    search(page, "needle")
    expect(page.locator(".message p")).to_have_text([f"turn {n}" for n in (0, 333, 666, 999)])
    expect(page.locator("details[open]")).to_have_count(4)


def test_a_name_and_its_arguments_stay_readable(page_of, hb, file):
    name, uuid = "update_reservation_passengers_and_send_the_confirmation", "a1b2c3d4-" * 4
    with hb.turn():
        hb.record(name, {"id": "X1"}, session=uuid, tenant=uuid)
    page = page_of(file.path, **NARROW)
    expect(page.locator(".signature")).to_have_text(f'{name}(id="X1")')
    box = page.locator(".signature").bounding_box()
    assert box["width"] > 200
    assert page.locator(".signature").evaluate("node => node.scrollWidth <= node.clientWidth")


@pytest.mark.parametrize("case", ["dropped", "incomplete", "damaged", "filtered", "gap"])
def test_never_called_is_said_only_if_it_can_be_backed(page_of, tmp_path, case):
    path, options = tmp_path / "trace", ["--test", "a"] * (case == "filtered")
    more = {"damaged": [b"{oops"], "gap": [record("gap", reason="unwatched")]}.get(case, [])
    write(path, hello("look", "refund"), tool("look", test="a"), *more)
    if case in ("dropped", "incomplete"):
        hb = highbar.Highbar()
        with record_run(hb, max_events=2) as run:
            hb.declare("refund")
            for name in ("refund", "look", "look") if case == "dropped" else ("look",):
                hb.record(name)
        envelope = build_recording_envelope(run, complete=case == "dropped", started_at=0)
        path.write_text(json.dumps(envelope))
    page = page_of(path, *options)
    expect(page.locator("#never-called")).to_be_hidden()
    if case != "filtered":
        expect(page.locator(".caution, #warnings li").first).to_be_visible()


def test_hung_late_and_nested_work(page_of, hb, file):
    with hb.turn(message="outer"):
        hb.record_llm(requested=[{"fn": "mail", "args": {}}, {"fn": "search", "args": {}}])
        slow = hb.start_call("slow")
        hb.record("quick")
        with hb.turn(message="inner"):
            hb.record("search")
        watching = contextlib.closing(Watch(file.path))
        with hb.resume(hb.hand_off("the task"), message="worker"), watching as watch:
            watch.begin().stub("refund")
            hb.run_tool("refund", {}, lambda: None)
        later = contextvars.copy_context()
    with hb.turn(message="next"):
        hb.start_call("hung")
        hb.record("beside")
    slow.end(result="done")
    later.run(hb.record, "mail")
    page = page_of(file.path)
    expect(page.locator(".message p")).to_have_text(["outer", "inner", "worker", "next"])
    lefts = [card.bounding_box()["x"] for card in page.locator("article").all()]
    assert lefts[0] == lefts[3] < lefts[1] == lefts[2]

    def marks(name):
        return page.locator("summary", has_text=f"{name}(").locator(".mark").all_inner_texts()

    assert marks("slow") == ["late", "parallel", "not requested"]
    assert (marks("mail"), marks("search"), marks("refund")) == (["late"], [], ["stubbed"])
    assert (marks("hung"), marks("beside")) == (["unfinished", "parallel"], ["parallel"])
    expect(page.locator("#summary")).to_have_text(
        "4 turns, 1 failed · 7 calls, 1 failed or unfinished"
    )
    expect(page.locator("article").first).to_contain_text("handed off the task")
    page.get_by_text("What the marks mean").click()
    explained = page.locator("#legend dt:visible").all_inner_texts()
    assert set(page.locator(".mark").all_inner_texts()) < set(explained)


def test_text_is_shown_and_copied_as_recorded(page_of, hb, file):
    text = "\U0001fa77 \U0001f3f4\U000e0067\U000e007f"  # a new emoji and a flag
    text += " \u200f\u05e9\u05dc\u05d5\u05dd\u202e\tcell\r\nline"
    hb.record("say", {"first": text, "second": 1}, result=text)
    page = page_of(file.path, **CLIPBOARD)
    first, second = (
        page.locator("summary").get_by_text(n).bounding_box() for n in ("first", "second")
    )
    assert first["x"] < second["x"]
    page.locator("summary").click()
    assert page.locator("pre").last.text_content() == text == copied(page, "result")
    assert json.loads(copied(page, "arguments")) == {"first": text, "second": 1}


def test_long_errors_and_context_are_whole_and_searchable(page_of, hb, file):
    context = {f"key{n}": f"{'v' * 100}end{n}" for n in range(12)}
    with contextlib.suppress(KeyError), hb.turn(**context):
        hb.record_llm(error="m" * 500 + "modelend")
        raise KeyError("t" * 500 + "turnend")
    page = page_of(file.path)
    for word in ("end11", "modelend", "turnend"):
        search(page, word)
        expect(page.locator("mark")).to_have_text([word])


def test_the_header_the_checkbox_and_the_option_agree(page_of, tmp_path, capsys):
    path = write(
        tmp_path / "t",
        record("turn", turn_id="w-1", error="crashed"),
        record("turn", turn_id="w-2", status=429),
        record("turn_start", turn_id="w-3"),
        tool("slow", id="w-5", turn_id="w-4", unfinished=True, error="Unfinished"),
        record("turn", turn_id="w-4"),
        tool("slow", id="w-5", turn_id="w-4", result=1),
    )
    page = page_of(path)
    expect(page.locator("#summary")).to_have_text("4 turns, 3 failed · 1 call")
    page.get_by_label("Failed only").check()
    expect(page.locator("article")).to_have_count(3)
    main(["show", str(path), "--failed", "--json"])
    assert len(capsys.readouterr().out.splitlines()) == 3


def test_back_keeps_the_filter_and_the_focus_stays_in_view(page_of, hb, file, tmp_path):
    for n in range(60):
        with hb.turn():
            hb.record("get", error="no" if n == 7 else None)
    page = page_of(file.path)
    page.locator("summary").first.focus()
    for key in ["Tab"] * 55 + ["Shift+Tab"] * 30:
        page.keyboard.press(key)
        bar, row = (page.locator(each).bounding_box() for each in (".controls", "summary:focus"))
        assert row["y"] >= bar["y"] + bar["height"] - 1
    page.get_by_label("Failed only").check()
    (tmp_path / "other.html").write_text('<link rel="icon" href="data:,">')
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    expect(page.get_by_label("Failed only")).to_be_checked()
    expect(page.locator("article")).to_have_count(1)


def test_withheld_values_say_so(page_of, hb, tmp_path):
    with record_run(hb) as run, hb.turn(message="secret"):
        hb.record("pay", {"card": "secret"}, result="secret")
        hb.record("pay", error="secret")
    envelope = build_recording_envelope(run, complete=True, privacy="structure-only")
    (tmp_path / "envelope").write_text(json.dumps(envelope))
    page = page_of(tmp_path / "envelope")
    expect(page.locator(".caution")).to_contain_text("structure-only: values are withheld")
    page.get_by_text("Expand all").click()
    expect(page.locator(".message p")).to_have_text("withheld")
    expect(page.locator("summary").first).to_contain_text("pay(withheld)")
    expect(page.locator("summary").last).to_contain_text("✗ withheld")
    expect(page.locator("main")).not_to_contain_text("true")


SUITE = """
import highbar
from highbar.testing import call
hb = highbar.Highbar()
look, refund = (hb.tool(lambda id: id, name=name) for name in ("look", "refund"))

def test_a_passes(trace):
    look("from-a")

def test_b_breaks_a_rule(trace):
    trace.forbid(call("refund").unless_preceded_by("look", same="id"))
    look(1), refund(1), refund(2)

def test_c_has_a_gap(trace):
    hb.record_gap("an unknown item")
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_the_run_report(page_of, tmp_path, workers):
    (tmp_path / "test_it.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "--highbar-html=page.html", "-n", workers]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1
    page = page_of()
    names = ["failed test_it.py::test_b", "passed test_it.py::test_a", "passed test_it.py::test_c"]
    expect(page.locator(".test h2")).to_contain_text(names)
    expect(page.locator(".test pre")).to_contain_text("no successful look with id=2")
    expect(page.locator("details.offending .signature")).to_have_text(["refund(id=2)"])
    expect(page.locator(".test").last).to_contain_text("an unknown item")
    search(page, "test_a")
    expect(page.locator(".signature")).to_have_text(['look(id="from-a")'])
    search(page, "")
    page.get_by_label("Failed only").check()
    expect(page.locator(".signature")).to_have_count(3)


EXCUSED = """
import highbar, pytest
refund = highbar.Highbar().tool(lambda id: id, name="refund")

def test_a(trace):
    pytest.skip("no key")

@pytest.mark.xfail
def test_b(trace):
    refund(1)
    trace.assert_not_called("refund")
"""


def test_the_run_report_says_why_a_test_was_excused(page_of, tmp_path):
    (tmp_path / "test_it.py").write_text(EXCUSED)
    command = [sys.executable, "-m", "pytest", "--highbar-html=page.html"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    page = page_of()
    expect(page.locator(".verdict")).to_have_text(["skipped", "xfailed"])
    expect(page.locator(".test pre")).to_contain_text(["no key", "refund must not be called"])
    expect(page.locator("details.offending")).to_have_count(1)


def test_a_summary_shows_an_empty_text_and_a_change_of_direction(page_of, hb, file):
    hb.record("say", {"text": "\u202eabc"}, result="")
    page = page_of(file.path)
    expect(page.locator(".signature")).to_have_text(r'say(text="\u202eabc")')
    expect(page.locator(".outcome")).to_have_text('→ ""')


def test_it_renders_in_firefox(hb, file, tmp_path):
    firefox = shutil.which("firefox-esr") or shutil.which("firefox")
    assert firefox, "install Firefox"
    (tmp_path / "profile").mkdir()
    (tmp_path / "profile/user.js").write_text(FIREFOX_OFFLINE)
    heights = []
    for _ in range(2):  # the script draws the turns, so only it can make the page taller
        for _ in range(6):
            with hb.turn(message="hello"):
                hb.record("look")
        main(["show", str(file.path), "--html", str(tmp_path / "page.html")])
        options = [
            "--headless",
            "--offline",
            "--profile",
            tmp_path / "profile",
            "--window-size=900",
        ]
        shot = ["--screenshot", tmp_path / "shot.png", (tmp_path / "page.html").as_uri()]
        subprocess.run([firefox, *options, *shot], capture_output=True, timeout=180, check=True)
        heights.append(int.from_bytes((tmp_path / "shot.png").read_bytes()[20:24]))
    assert heights[1] > heights[0] + 400


FIREFOX_OFFLINE = """
user_pref("network.dns.disabled", true);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("toolkit.telemetry.enabled", false);
"""
