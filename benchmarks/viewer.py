"""The viewer's CPU time and peak memory on long traces."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from traffic import write_traffic

SIZES = (50, 200)
MAX_MB = 100


def measure(path: Path, arguments: list[str]) -> tuple[float, float]:
    """Return the CPU seconds and peak MB of `highbar-trace`. The path goes before any option."""
    words = list(itertools.takewhile(lambda word: not word.startswith("--"), arguments))
    command = [sys.executable, "-m", "highbar", *words, path, *arguments[len(words) :]]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=path.parent, **quiet).pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    print("| show | 50 MB | 200 MB | time ratio | peak memory |\n|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            write_traffic(Path(folder, str(size)), size)
        for options in ("", "--json", "--failed", "--test test-9"):
            words = ["show", *options.split()]
            (short, _), (long, mb) = (measure(Path(folder, str(n)), words) for n in SIZES)
            label = f"`{options}`" if options else "everything"
            print(f"| {label} | {short:.1f} s | {long:.1f} s | {long / short:.1f} | {mb:.0f} MB |")
            if mb > MAX_MB:
                sys.exit(f"over the limit of {MAX_MB} MB")
