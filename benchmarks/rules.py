"""How rules grow: a relation over many calls, and `check --by` and `stats` on long traces."""

import sys
import tempfile
from pathlib import Path

from growth import LINEAR, SIZES, best_ms
from traffic import write_traffic
from viewer import measure

import highbar
from highbar.testing import call

MAX_MB = 200
MAX_RATIO = 6  # at four times the size
RELATIONS = {
    "preceded_by": call("cancel").preceded_by("cancel", same="n"),
    "unless_preceded_by": call("cancel").unless_preceded_by("get", same="n"),
    "unless_followed_by": call("get").unless_followed_by("cancel", same="n"),
}
RULES = """
from highbar.testing import call

def rule_search_once(trace):
    trace.forbid(call("search").preceded_by("search"))
"""


def write_pairs(path: Path, count: int) -> Path:
    hb = highbar.Highbar(path)
    with hb.turn():
        for n in range(count // 2):
            for name in ("get", "cancel"):
                hb.run_tool(name, {"n": n}, lambda n: n)
    return path


def commands(folder: Path) -> list[str]:
    print("| | 50 MB | 200 MB | time ratio | peak memory |\n|---|---:|---:|---:|---:|")
    (folder / "rules.py").write_text(RULES)
    for size in (50, 200):
        write_traffic(folder / str(size), size)
    missed = []
    for command in ("check rules.py --by test", "stats"):
        (short, _), (long, mb) = (measure(folder / n, command.split()) for n in ("50", "200"))
        print(f"| `{command}` | {short:.1f} s | {long:.1f} s | {long / short:.1f} | {mb:.0f} MB |")
        if mb > MAX_MB or long / short > MAX_RATIO:
            missed.append(command)
    return missed


def relations(folder: Path) -> list[str]:
    print("\n| `forbid` with | 10,000 calls | 100,000 calls | ratio |\n|---|---:|---:|---:|")
    paths = [write_pairs(folder / f"pairs{size}", size) for size in SIZES]
    missed = []
    for name, rule in RELATIONS.items():
        short, long = (best_ms(path, lambda trace, r=rule: trace.forbid(r)) for path in paths)
        print(f"| `{name}` | {short:,.0f} ms | {long:,.0f} ms | {long / short:.1f} |")
        if long / short > LINEAR:
            missed.append(name)
    return missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        # The commands first: a child's peak memory starts at its parent's.
        missed = commands(Path(name)) + relations(Path(name))
    sys.exit(f"over the limit: {missed}" if missed else 0)
