"""The HTML page in a real headless Chromium. `nox -s browser` runs these."""

from playwright.sync_api import expect

import highbar
from support.handmade import tool, write
from support.processes import ROOT

V1 = ROOT / "tests/data/v1"


def messages(page):
    return page.locator("article:visible .message p")


def test_it_shows_the_run(page_of, tmp_path):
    page = page_of(V1 / "envelope.json")
    expect(page.locator("header")).to_contain_text("privacy: full")
    expect(page.locator("#never-called code")).to_have_text(["delete_account"])
    assert {*page.locator(".mark").all_inner_texts()} == {
        *("parallel", "degraded", "interrupted", "late", "untagged"),
        *("requested, not run", "not requested"),
    }
    slow, quick = (page.locator(".bar").nth(n).bounding_box() for n in (0, 1))
    assert slow["x"] <= quick["x"] < quick["x"] + quick["width"] < slow["x"] + slow["width"]
    expect(page.locator("footer")).to_contain_text("first 100,000 calls")
    assert (tmp_path / "page.html").stat().st_mode & 0o777 == 0o600


def test_filtering_and_expanding_by_mouse(page_of):
    page = page_of(V1 / "trace.jsonl")
    page.get_by_label("Failed only").check()
    expect(messages(page)).to_have_count(2)
    page.get_by_label("Filter turns").fill("GATEWAY refund")
    expect(messages(page)).to_have_text(["Refund 1043, then close my account"])
    page.locator("summary:visible").first.click()
    expect(page.locator("pre:visible").first).to_contain_text('"amount": 18.5')
    page.get_by_text("Expand all").click()
    expect(page.locator("details[open]")).to_have_count(5)
    page.get_by_text("Collapse all").click()
    expect(page.locator("pre:visible")).to_have_count(0)
    page.get_by_label("Filter turns").fill("no such thing")
    expect(page.get_by_text("No turn to show.")).to_be_visible()


def test_filtering_and_expanding_by_keyboard(page_of):
    page = page_of(V1 / "trace.jsonl")
    page.keyboard.press("/")
    page.keyboard.type("search_products")
    expect(messages(page)).to_have_text(["マグカップはありますか\uff1f"])
    for key in ("Tab", "Space", "Tab", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Failed only")).to_be_checked()
    expect(page.locator("pre:visible").last).to_contain_text("陶器のマグカップ")
    page.keyboard.press("Space")
    expect(page.locator("pre:visible")).to_have_count(0)


def test_markup_stays_text(page_of, tmp_path):
    text = "</script><!--<img src=x onerror=alert(1)>$data&amp;"
    path = tmp_path / "<img src=x>.jsonl"
    hb = highbar.Highbar(path)
    hb.declare(f"{text}!")
    with hb.turn(message=text, test=text[:30]) as turn:
        hb.record_llm(model=text, error=text, requested=[{"fn": f"{text}?", "args": {text: text}}])
        hb.record(text, {text: [text]}, result=text, error=text)
        turn.response = text
    page = page_of(path)
    page.get_by_text("Expand all").click()
    expect(page.locator("pre")).to_have_count(4)
    for place in (".message", ".reply", ".name", ".usage", ".problem", "pre", "#never-called"):
        expect(page.locator(place).first).to_contain_text(text)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_values_are_exact(page_of, tmp_path):
    page = page_of(write(tmp_path / "t", tool("f", {"id": 2**70 + 1, "text": 'a, "b" [c]'})))
    page.locator("summary").click()
    expect(page.locator("pre")).to_be_visible()
    assert page.locator("pre").inner_text() == (
        f'{{\n  "id": {2**70 + 1},\n  "text": "a, \\"b\\" [c]"\n}}'
    )


def test_it_says_what_it_left_out_and_what_was_damaged(page_of, tmp_path, monkeypatch):
    monkeypatch.setattr("highbar._viewer.page._MAX_CALLS", 20)
    page = page_of(write(tmp_path / "t", b"{oops", *[tool("f")] * 27))
    expect(page.locator("details")).to_have_count(20)
    expect(page.locator("#warnings li")).to_contain_text([":1: not JSON", "7 calls and 0 turns"])


def test_light_dark_and_narrow(page_of, hb, file):
    with hb.turn(message="x" * 999, test="y" * 999):
        hb.record("z" * 99, {"a": "x" * 999}, result="x" * 999)
    brightness = {}
    for scheme in ("light", "dark"):
        narrow = {"width": 340, "height": 700}
        page = page_of(V1 / "trace.jsonl", file.path, color_scheme=scheme, viewport=narrow)
        page.get_by_text("Expand all").click()
        expect(page.locator("pre").last).to_be_visible()
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 340
        colour = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
        brightness[scheme] = int(colour.removeprefix("rgb(").split(",")[0])
    assert brightness["dark"] < 50 < 200 < brightness["light"]
