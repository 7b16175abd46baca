"""The examples in the manual's pages."""

import re
import runpy

from .processes import ROOT

APART = runpy.run_path(str(ROOT / "conftest.py"))["APART"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def write_examples(page, folder):
    """A Python block that begins with a file's name is that file. The others are one script."""
    for block in blocks(page, "python"):
        named = re.match(r"# (\w+\.py)\n", block)
        with (folder / (named[1] if named else "script.py")).open("a") as file:
            file.write(block)
