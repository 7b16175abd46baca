"""The `highbar-trace` command."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Sequence
from datetime import datetime

from ._bridge import is_closed_pipe, prefer_utf8
from ._commands.check import Options, check
from ._commands.follow import follow
from ._commands.show import Show
from ._commands.stats import stats
from ._commands.to_test import Request, to_test
from ._reading.text import escape_controls
from ._store.store import NoRoomError
from ._store.workers import WorkersError, start_workers
from ._version import VERSION
from ._viewer.filters import Filters, read_time
from ._viewer.json_lines import JsonLinesOutput
from ._viewer.output import Output
from ._viewer.page import PageOutput, may_be_overwritten
from ._viewer.status import EXIT_FAILED, EXIT_OK, EXIT_UNUSABLE_PATH, Status, UsageError
from ._viewer.summary import Summary
from ._viewer.terminal import TerminalOutput

_PATH_HELP = "a trace, an envelope, a folder with a file for each host, or - for standard input"
_EXIT_INTERRUPTED = 130  # as a shell reports SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    args = _parse_arguments(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            prefer_utf8(stream)
            stream.reconfigure(errors="backslashreplace")  # its encoding may still not be UTF-8

    status = Status()
    out_of_memory = None
    try:
        args.run(args, status)
        sys.stdout.flush()
    except (NoRoomError, UsageError, WorkersError) as error:
        status.report_problem(str(error), EXIT_UNUSABLE_PATH)
    except OSError as error:
        if is_closed_pipe(error):
            # The reader has gone, as with `| head`. Python's own flush at exit would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        else:
            where = error.filename or "the output"
            status.report_problem(f"{where}: {error.strerror}", EXIT_UNUSABLE_PATH)
    except MemoryError as error:
        out_of_memory = str(error)  # reported below, once the traceback has let go of the data
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    finally:
        status.close()
    if out_of_memory is not None:
        advice = (
            "Make the groups smaller with --by" if args.run is _check else "One turn is too large"
        )
        cause = out_of_memory or f"there is not enough memory. {advice}"
        status.report_problem(cause, EXIT_UNUSABLE_PATH)
    return status.exit_code


def _show(args: argparse.Namespace, status: Status) -> None:
    filters = Filters(
        args.test, args.tool, args.failed, args.grep, args.since, args.until, tuple(args.where)
    )
    summary = Summary(filters, is_for_page=args.html is not None)
    show = Show(_make_output(args, status, summary), filters, summary, status)
    if args.follow:
        follow(show, args.paths)
    else:
        show.read(args.paths)
    show.finish()


def _check(args: argparse.Namespace, status: Status) -> None:
    # Until all are checked, a pipe that closes must not look like success.
    status.exit_code = EXIT_FAILED
    options = Options(args.rules, args.paths, args.by, args.json, args.html, tuple(args.where))
    with start_workers(args.jobs, args.dask) as workers:
        if check(options, workers, status) and not status.has_damage:
            status.exit_code = EXIT_OK


def _stats(args: argparse.Namespace, status: Status) -> None:
    with start_workers(args.jobs, args.dask) as workers:
        stats(args.paths, args.by, tuple(args.where), args.json, workers, status)


def _to_test(args: argparse.Namespace, status: Status) -> None:
    with start_workers(1, None) as workers:
        to_test(Request(args.paths, args.turn, args.agent, args.rules, args.by), workers, status)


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
        description="Show each turn of traces and envelopes.",
        epilog="Exit status: 1 if something is damaged, 2 for a usage error or an unusable path.",
    )
    show.add_argument("paths", nargs="+", metavar="PATH", help=_PATH_HELP)
    show.add_argument("--test", metavar="ID", help="only what is tagged with this test")
    show.add_argument("--tool", metavar="NAME", help="only turns that call or request this tool")
    show.add_argument("--failed", action="store_true", help="only turns in which something failed")
    show.add_argument("--grep", metavar="TEXT", help="only turns that hold this text, in any case")
    show.add_argument("--since", metavar="TIME", type=_time, help="only turns that began from then")
    show.add_argument("--until", metavar="TIME", type=_time, help="only turns that began by then")
    show.add_argument("--follow", action="store_true", help="keep showing turns as they end")
    output = show.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print one JSON object for each turn")
    output.add_argument("--html", metavar="OUT", help="write one offline page to this file")
    show.set_defaults(run=_show)

    checking = commands.add_parser(
        "check",
        help="run policy rules on traces",
        description="Run each function named rule_* on the traces.",
        epilog="Exit status: 0 if all held, 1 if not, 2 for a usage error or an unusable file.",
    )
    checking.add_argument("rules", metavar="RULES.py", help="a Python file of rules")
    checking.add_argument("--html", metavar="OUT", help="write a page of what did not hold")
    checking.set_defaults(run=_check)
    counting = commands.add_parser(
        "stats",
        help="count calls, failures, times and tokens",
        description="Give each tool's calls, failures and times, and model calls and tokens.",
    )
    counting.set_defaults(run=_stats, html=None)
    for command in (checking, counting):
        command.add_argument("paths", nargs="+", metavar="PATH", help=_PATH_HELP)
        by = "group records by this context key" + ", by `turn`, or `none`" * (command is checking)
        command.add_argument("--by", metavar="KEY", help=by)
        where = command.add_mutually_exclusive_group()
        where.add_argument("--jobs", metavar="N", type=_jobs, default=1, help="use N processes")
        where.add_argument("--dask", metavar="ADDRESS", help="use the Dask cluster there")
        command.add_argument("--json", action="store_true", help="print JSON Lines")
    for command in (show, checking, counting):
        command.add_argument(
            "--where",
            metavar="KEY=VALUE",
            type=_pair,
            action="append",
            default=[],
            help="only what has this context value",
        )

    testing = commands.add_parser(
        "to-test",
        help="print a pytest file that plays a turn again",
        description="Print a pytest file that scripts a turn's model and stubs its tools.",
        epilog="Exit status: 1 if the turn alone shows no breach of --rules, 2 for a usage error.",
    )
    testing.add_argument("paths", nargs="+", metavar="PATH", help=_PATH_HELP)
    testing.add_argument("--turn", metavar="ID", required=True, help="its id, or a unique prefix")
    testing.add_argument(
        "--agent", metavar="MODULE:FUNCTION", required=True, help="what to call with the message"
    )
    testing.add_argument("--rules", metavar="RULES.py", help="apply those that the turn broke")
    testing.add_argument("--by", metavar="KEY", help="judge it with the turns that share this key")
    testing.set_defaults(run=_to_test, html=None)

    args = parser.parse_args(argv)
    refuse = show.error if args.run is _show else checking.error
    if args.html is not None:
        if getattr(args, "follow", False):
            refuse("--html writes one finished page, so it cannot be used with --follow")
        if _may_be_a_trace(args.html, args.paths):
            name = escape_controls(args.html)
            refuse(f"--html would overwrite {name}, which may be a trace; name another file")
        with contextlib.suppress(OSError):  # writing will report it
            if not may_be_overwritten(args.html):
                name = escape_controls(args.html)
                refuse(f"{name} exists and is no page of highbar's; name another file")
    return args


def _jobs(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no number of processes")
    return int(text)


def _pair(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not (key and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as session_id=42")
    return key, value


def _time(text: str) -> datetime:
    try:
        return read_time(text)
    except (ValueError, OverflowError, OSError):
        message = f"{text!r} is no time. Write it as 2026-03-01T14:30 (UTC), or in epoch seconds"
        raise argparse.ArgumentTypeError(message) from None


def _may_be_a_trace(path: str, input_paths: Sequence[str]) -> bool:
    """Catch a slip such as `show --html a.jsonl b.jsonl`, which would destroy `a.jsonl`."""
    if path.endswith((".json", ".jsonl")):
        return True
    return os.path.realpath(path) in map(os.path.realpath, input_paths)
