"""`highbar-trace show`: each turn of finished files."""

from __future__ import annotations

from collections.abc import Iterable

from .._reading.index import RecordIndex
from .._reading.lines import Record
from .._rules.evidence import MODEL
from .._store.chunks import fill
from .._store.first_step import ANY_TOOL, FileFacts
from .._store.store import Family, Store, open_store
from .._store.workers import Workers
from .._viewer.filters import Filters
from .._viewer.output import Output
from .._viewer.showing import Showing
from .._viewer.status import EXIT_FAILED, EXIT_OK, EXIT_UNUSABLE_PATH, Status
from .._viewer.summary import Summary
from .._viewer.views import views_of
from .files import require_keys


class Show:
    """One run of `show`. Call `read`, or pass it to `follow`, and then call `finish`."""

    def __init__(self, output: Output, filters: Filters, summary: Summary, status: Status) -> None:
        self.summary = summary
        self.status = status
        self.filters = filters
        self.showing = Showing(output, filters, summary)
        self._output = output
        self._has_test = False
        #: The file or folder that the output was last told about.
        self._path: str | None = None

    def read(self, paths: list[str]) -> None:
        with open_store(
            paths, None, Workers(), self.status.show_bytes_read, self.filters.where
        ) as store:
            self._report(store.files)
            if not self.status.problems:
                require_keys(store)
            waiting = sorted(set(store.sections), reverse=True)
            for section, family in store.families():
                while waiting and waiting[-1] <= section:
                    self._begin_section(store.files[waiting.pop()])
                if self._may_match(family, store):
                    size = sum(head.size for head in family)
                    self.showing.show(
                        views_of(self.index_of(store.chunks.records_of(family), size))
                    )
            for section in reversed(waiting):
                self._begin_section(store.files[section])

    def _report(self, files: list[FileFacts]) -> None:
        for facts in files:
            if facts.error is not None:
                code = EXIT_UNUSABLE_PATH if facts.is_missing else EXIT_FAILED
                self.status.report_problem(facts.error, code)
            self.summary.add_file(facts.declarations.ever, facts.called - {ANY_TOOL, MODEL})
            self.summary.add_tests(facts.tests)
            for gap, test, is_standing in facts.gaps:
                self.report_gap(facts.place.path, gap, test, is_standing)
        if empty := self.status.report_damage(files):
            self.status.print_message(empty)

    def report_gap(self, path: str, gap: str, test: str | None, is_standing: bool) -> None:
        if is_standing or self.filters.test in (None, test):
            self.status.report_gap(f"{path}: {gap}")

    def _begin_section(self, facts: FileFacts) -> None:
        place, envelope = facts.place, facts.envelope
        if envelope is not None:
            run = envelope["run"]
            self.summary.may_lack_calls |= bool(run["droppedEvents"]) or not run["complete"]
            self._path = place.path
            self._output.begin_file(place.path, envelope)
        elif place.folder is not None or facts.error is None:
            self.begin_file(place.folder or place.path)

    def begin_file(self, path: str) -> None:
        if path != self._path:
            self._path = path
            self._output.begin_file(path, None)

    def _may_match(self, family: Family, store: Store) -> bool:
        """Whether a family may pass the filters. This rules most out without parsing records."""
        filters = self.filters
        if filters.test is None:  # `--test` must see the test's records, to say that it exists
            if filters.failed and not any(head.may_have_failed for head in family):
                return False
            since, until = filters.since, filters.until
            if since and all(head.end < since.timestamp() for head in family):
                return False
            if until and all(head.start > until.timestamp() for head in family):
                return False
        needle = filters.needle()
        texts = (store.chunks.data_of(head).decode(errors="ignore") for head in family)
        return needle is None or any(needle in text.casefold() for text in texts)

    def index_of(self, records: Iterable[Record], size: int = 0) -> RecordIndex:
        index = RecordIndex()
        if self.filters.test is not None:
            records = filter(self.filters.matches_record, records)
        fill(index, records, size)
        self._has_test |= index.size > 0
        return index

    def finish(self) -> None:
        if self._path is None:  # with nothing read, there is nothing to sum up
            return
        reason = self.summary.why_nothing_matched(self._has_test)
        if reason is not None:
            is_unknown_test = self.filters.test is not None and not self._has_test
            self.status.report_problem(reason, EXIT_FAILED if is_unknown_test else EXIT_OK)
            if is_unknown_test and self.summary.is_for_page:
                return  # an empty page would only mislead
        self.summary.may_lack_calls |= bool(self.status.problems)
        self._output.finish()
