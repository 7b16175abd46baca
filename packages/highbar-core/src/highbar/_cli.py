"""The `highbar-trace` command."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Sequence

from ._bridge import is_closed_pipe, prefer_utf8
from ._reading.text import escape_controls
from ._version import VERSION
from ._viewer.filters import Filters
from ._viewer.json_lines import JsonLinesOutput
from ._viewer.output import Output
from ._viewer.page import PageOutput
from ._viewer.pipeline import Pipeline
from ._viewer.status import EXIT_UNUSABLE_PATH, Status
from ._viewer.summary import Summary
from ._viewer.terminal import TerminalOutput

_EXIT_INTERRUPTED = 130  # as a shell reports SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    args = _parse_arguments(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            prefer_utf8(stream)
            stream.reconfigure(errors="backslashreplace")  # its encoding may still not be UTF-8

    status = Status()
    filters = Filters(test=args.test, tool=args.tool, failed=args.failed)
    summary = Summary(filters)
    pipeline = Pipeline(_make_output(args, status, summary), filters, summary, status)
    out_of_memory = False
    try:
        if args.follow:
            with contextlib.suppress(KeyboardInterrupt):  # Ctrl-C is the normal way to stop
                pipeline.follow(args.paths)
        else:
            for path in args.paths:
                pipeline.read(path)
        pipeline.finish()
        sys.stdout.flush()
    except OSError as error:
        if is_closed_pipe(error):
            # The reader has gone, as with `| head`. Python's own flush at exit would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        else:
            where = error.filename or "the output"
            status.report_problem(f"{where}: {error.strerror}", EXIT_UNUSABLE_PATH)
    except MemoryError:
        out_of_memory = True  # reported below, once the traceback has let go of the data
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    finally:
        status.close()
    if out_of_memory:
        del pipeline
        status.report_problem("there is not enough memory to show this: one record is very large")
    return status.exit_code


def _make_output(args: argparse.Namespace, status: Status, summary: Summary) -> Output:
    if args.html is not None:
        return PageOutput(args.html, status, summary)
    if args.json:
        return JsonLinesOutput(status)
    return TerminalOutput(status, summary)


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("highbar-trace", description="See what an agent's tools did.")
    parser.add_argument("--version", action="version", version=f"highbar-core {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    show = commands.add_parser(
        "show",
        help="show traces and envelopes",
        description="Show each turn of traces and recording envelopes.",
        epilog="Exit status: 1 if something is damaged, 2 for a usage error or an unusable path.",
    )
    show.add_argument("paths", nargs="+", metavar="PATH", help="a trace or an envelope")
    show.add_argument("--test", metavar="ID", help="only what is tagged with this test")
    show.add_argument("--tool", metavar="NAME", help="only turns that call or request this tool")
    show.add_argument("--failed", action="store_true", help="only turns in which something failed")
    show.add_argument("--follow", action="store_true", help="keep showing turns as they end")
    output = show.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print one JSON object for each turn")
    output.add_argument("--html", metavar="OUT", help="write one offline page to this file")

    args = parser.parse_args(argv)
    if args.html is not None:
        if args.follow:
            show.error("--html writes one finished page, so it cannot be used with --follow")
        if _may_be_a_trace(args.html, args.paths):
            name = escape_controls(args.html)
            show.error(f"--html would overwrite {name}, which may be a trace; name another file")
    return args


def _may_be_a_trace(path: str, input_paths: Sequence[str]) -> bool:
    """Catch a slip such as `show --html a.jsonl b.jsonl`, which would destroy `a.jsonl`."""
    if path.endswith((".json", ".jsonl")):
        return True
    return os.path.realpath(path) in map(os.path.realpath, input_paths)
