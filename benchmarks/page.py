"""A page of 50,000 calls: writing it, and then opening and searching it in Chromium."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from readers import measure
from workloads import RESULTS

import highbar

CALLS, MAX_SECONDS, MAX_MB = 50_000, 2, 200
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def write_day(path: Path) -> None:
    hb = highbar.Highbar(path)
    for number in range(CALLS // 2):
        with hb.turn(message=f"Where is order {number}?", session_id=number // 5) as turn:
            hb.run_tool("get_order", {"order_id": f"#{number}#"}, lambda order_id: RESULTS["small"])
            hb.run_tool("search", {"query": "mug"}, lambda query: RESULTS["100 rows"][:8])
            turn.response = "It is on its way."


def open_and_search(path: Path) -> tuple[float, float]:
    """Return the seconds, by the wall clock, until the first turn and then the last hit show."""
    executable = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=OFFLINE)
        page = browser.new_context(offline=True).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.locator("summary").first.wait_for()
        opened = time.perf_counter()
        page.get_by_label("Filter turns").fill(f"#{CALLS // 2 - 1}#")
        page.locator("mark").wait_for()
        return opened - start, time.perf_counter() - opened


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        trace, page = Path(name, "trace"), Path(name, "page.html")
        write_day(trace)
        seconds, mb = measure(trace, ["show", "--html", page.name])
        opening, searching = map(min, zip(*(open_and_search(page) for _ in range(3)), strict=True))
        print("| 50,000 calls | measured | limit |\n|---|---:|---:|")
        print(f"| writing a page of {page.stat().st_size / 1e6:.0f} MB | {seconds:.1f} s | |")
        print(f"| peak memory meanwhile | {mb:.0f} MB | {MAX_MB} MB |")
        print(f"| opening it | {opening:.2f} s | {MAX_SECONDS} s |")
        print(f"| searching it | {searching:.2f} s | {MAX_SECONDS} s |")
    sys.exit("over the limit" if mb > MAX_MB or max(opening, searching) > MAX_SECONDS else 0)
