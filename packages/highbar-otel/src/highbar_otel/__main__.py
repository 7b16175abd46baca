"""`python -m highbar_otel SPANS.json… > trace.jsonl`"""

from __future__ import annotations

import argparse
import json
import os
import sys

from ._converter import convert
from ._otlp import Span, read_file

_MAY_BE_SAMPLED = (
    "this trace was made from spans, which may have been sampled or dropped."
    " If none was, convert them with --complete"
)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m highbar_otel", description="Print OpenTelemetry spans as a highbar trace."
    )
    parser.add_argument("paths", nargs="+", metavar="SPANS.json", help="a file of OTLP JSON")
    parser.add_argument(
        "--complete",
        action="store_true",
        help="nothing was sampled or dropped, so a guardrail may pass on the trace",
    )
    options = parser.parse_intermixed_args()
    spans: list[Span] = []
    damage = []
    for path in options.paths:
        try:
            found, lines = read_file(path)
        except (OSError, ValueError) as error:
            return _fail(f"{path}: {getattr(error, 'strerror', None) or error}")
        spans += found
        damage += [f"{path}:{line}" for line in lines]
    if not spans:
        return _fail(f"{', '.join(options.paths)}: there is no span that can be read")
    doubt = None if options.complete else _MAY_BE_SAMPLED
    if damage:
        more = f", and {len(damage) - 1} more" if damage[1:] else ""
        doubt = f"a line of the spans is damaged ({damage[0]}{more})"
        _say(f"{doubt}, so no guardrail will pass on this trace")
    if not any(span.operation for span in spans):
        _say("no span has the GenAI or OpenInference attributes of an agent, a tool or a model")
    try:
        for record in convert(spans, doubt):
            print(json.dumps(record, separators=(",", ":")))
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting fails again
        if not isinstance(error, BrokenPipeError):  # as under `head`
            return _fail(f"the trace could not be written: {error.strerror}")
    return 0


def _say(message: str) -> None:
    print(f"highbar_otel: {message}", file=sys.stderr)


def _fail(message: str) -> int:
    _say(message)
    return 2


if __name__ == "__main__":
    sys.exit(main())
