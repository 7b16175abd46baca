"""A long trace, written by the real SDK: turns with a model call and two tool calls each."""

from pathlib import Path

from workloads import RESULTS, tool_returning

import highbar


def write_traffic(path: Path, megabytes: int) -> int:
    """Return the number of turns. The one numbered n is tagged `test-n`."""
    hb = highbar.Highbar(path)
    small = hb.tool(tool_returning(RESULTS["small"]))
    rows = hb.tool(tool_returning(RESULTS["100 rows"][:5]), name="search")
    turns = 0
    while path.stat().st_size < megabytes * 10**6:
        with hb.turn(test=f"test-{turns}", message="Where is my order?") as turn:
            hb.record_llm(model="scripted", input_tokens=120, output_tokens=20)
            small("1042")
            rows("mug")
            turn.response = "It is on its way."
        turns += 1
    return turns
