"""`highbar-trace check`: run each rule on a trace, or on each group of its records."""

from __future__ import annotations

import json
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing

from .._reading.files import open_sources
from .._reading.text import escape_controls, short_text
from .._rules.evidence import Evidence
from .._rules.load import read_evidence
from .._rules.verdict import BROKEN, HELD, UNVERIFIED
from .._viewer.status import Status
from .common import GroupKey, table
from .rules import judge, load_rules

#: How many messages are printed for each rule.
_SHOWN = {BROKEN: 3, UNVERIFIED: 1}


def check(rules_path: str, paths: list[str], by: str | None, as_json: bool, status: Status) -> bool:
    """Print the verdicts, and return whether all rules held."""
    rules = load_rules(rules_path)
    counts: dict[str, Counter[str]] = {name: Counter() for name in rules}
    messages: dict[tuple[str, str], list[str]] = defaultdict(list)
    for number, (key, evidence) in enumerate(_groups(paths, by, status), 1):
        status.show_progress(f"checking group {number:,}")
        for name, rule in rules.items():
            verdict = judge(rule, evidence)
            word, message = verdict.status, verdict.message
            counts[name][word] += 1
            if as_json:
                status.clear_progress()
                print(json.dumps({"rule": name, "key": key, "verdict": word, "message": message}))
            elif counts[name][word] <= _SHOWN.get(word, 0):
                where = "" if key is None else f" for {by}={short_text(key, 80)}"
                messages[name, word].append(f"{name} is {word}{where}\n{_indent(message)}\n")
    status.clear_progress()
    if not as_json:
        _print_report(counts, messages)
    return all(each.keys() == {HELD} for each in counts.values())


def _print_report(
    counts: dict[str, Counter[str]], messages: dict[tuple[str, str], list[str]]
) -> None:
    # The counts come last, and what is broken just before them, for the end of a CI log.
    for word in (UNVERIFIED, BROKEN):
        for name in counts:
            for message in messages[name, word]:
                print(message)
    words = (HELD, BROKEN, UNVERIFIED)
    rows = [[name, *(f"{counts[name][word]:,}" for word in words)] for name in counts]
    print(*table([["rule", *words], *rows], text_columns=1), sep="\n")


def _groups(
    paths: list[str], by: str | None, status: Status
) -> Iterator[tuple[str | None, Evidence]]:
    if by is None:
        evidence, complaints = read_evidence(paths, None, False, status.show_bytes_read)
        for complaint in complaints:
            status.report_problem(complaint)
        yield None, evidence
        return
    from .groups import Groups  # here, since only this needs a Python that has sqlite3

    with closing(Groups(GroupKey(by), " ".join(paths), status)) as groups:
        groups.read(open_sources(paths, status.show_bytes_read))
        strays = groups.count_strays()
        if strays:
            status.print_message(f"{strays:,} call(s) have no {by}, so no rule was run on them")
        yield from groups


def _indent(message: str) -> str:
    """A rule's own message may quote anything that was recorded."""
    return textwrap.indent("\n".join(map(escape_controls, message.split("\n"))), "    ")
