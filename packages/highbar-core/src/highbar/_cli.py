"""The `highbar-trace` command."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Sequence

from ._reading.text import escape_controls
from ._version import VERSION
from ._viewer.feed import Feed
from ._viewer.json_lines import JsonLines
from ._viewer.page import Page
from ._viewer.selection import Selection
from ._viewer.status import Status
from ._viewer.terminal import Terminal
from ._viewer.view import View


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("highbar-trace", description="See what an agent's tools did.")
    parser.add_argument("--version", action="version", version=f"highbar-core {VERSION}")
    show = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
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
            show.error("--html writes one finished page, so it cannot go with --follow")
        inputs = map(os.path.realpath, args.paths)
        if os.path.realpath(args.html) in inputs or args.html.endswith((".json", ".jsonl")):
            show.error(
                f"--html names the page to write, and {escape_controls(args.html)} may be a trace"
            )
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = _arguments(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status, selection = Status(), Selection(args.test, args.tool, args.failed)
    view: View
    if args.html is not None:
        view = Page(args.html, status, selection)
    else:
        view = JsonLines(status) if args.json else Terminal(status, selection)
    feed = Feed(view, selection, status)
    try:
        if args.follow:
            with contextlib.suppress(KeyboardInterrupt):
                feed.follow(args.paths)
        else:
            for path in args.paths:
                feed.read(path)
        feed.finish()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
    except OSError as error:
        status.fail(f"{error.filename or 'the output'}: {error.strerror}", 2)
    except KeyboardInterrupt:
        return 130
    finally:
        status.close()
    return status.code
