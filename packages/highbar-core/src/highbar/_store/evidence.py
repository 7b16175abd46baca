"""A group's evidence: its records, and what its files say of tools and of losses."""

from __future__ import annotations

import functools
import os
import pickle
from functools import partial

from .._reading.counts import RecordCounts
from .._reading.declarations import Declarations
from .._rules.evidence import MODEL, Evidence
from .chunks import Chunks, fill
from .first_step import ANY_TOOL, FileFacts
from .groups import Group, Overlaps, span_of
from .keys import differs
from .store import Store


class StoreFacts:
    """What a worker needs to build any group's evidence. It is saved in the store's folder."""

    def __init__(self, store: Store, where: str, by: str | None, overlaps: Overlaps) -> None:
        self.files: list[FileFacts] = store.files
        self._where = where
        self._by = by
        self._wanted = store.where
        self._overlaps = overlaps
        # A host's tools count as traced even if it got no work. Its newest file lists them.
        in_folders = [
            each for each in store.files if each.place.folder and each.why_no_record is None
        ]
        latest = {each.place.host: each.declarations.since_last_hello for each in in_folders}
        self._everywhere = Declarations.merged(latest.values())
        if by is None:  # the one group may be judged in batches, each lacking some tools
            called = set().union(*(each.called for each in store.files)) - {ANY_TOOL, MODEL}
            self._everywhere.add({"type": "tools", "names": sorted(called)})
        self._ever = Declarations.merged(each.declarations.ever for each in store.files)
        self._with_losses = [n for n, each in enumerate(store.files) if each.last_loss]
        self._losses_by_test = {
            k: v for each in store.files for k, v in each.losses_by_test.items()
        }

    def save(self, folder: str) -> str:
        path = os.path.join(folder, "facts")
        with open(path, "wb") as file:
            pickle.dump(self, file)
        return path

    def open_chunks(self) -> Chunks:
        return Chunks([each.part for each in self.files])

    def evidence_of(self, group: Group, chunks: Chunks) -> Evidence:
        where = self._where
        if group.key is not None:
            where += f", where {self._by} is {group.key}"
        evidence = Evidence(where, None, RecordCounts())
        evidence.ever_declared = [self._ever]
        if self._wanted:
            evidence.is_left_out = lambda call: differs(self._wanted, call.context, call.degraded)
        evidence.in_force[self] = self._everywhere
        evidence.other_handoff_ids = set(group.senders)
        if group.key is not None:
            evidence.lacks_the_key = partial(self._overlaps_with, *span_of(group))
        #: By host, the file and position at which the group begins. It is (-1, -1) unless the group
        #: begins with a turn's start, since earlier losses could then be its own.
        began_at: dict[str, tuple[int, float]] = {}
        for head in sorted(group.heads, key=lambda head: (head.file, head.position)):
            file = self.files[head.file]
            start = (head.file, head.position) if head.has_start else (-1, -1)
            began_at.setdefault(file.place.host, start)
            evidence.in_force |= {(head.file, n): file.since_hello[n] for n in head.hellos}
            evidence.in_force |= file.declarations.of_writer(head.writer)
            evidence.in_force |= file.declarations.of_writer(head.unit)
        evidence.index.is_one_file = len(began_at) <= 1
        has_no_envelope = all(self.files[head.file].envelope is None for head in group.heads)
        records = chunks.records_of(group.heads)
        if has_no_envelope:  # an envelope states what it dropped, and may begin in mid-turn
            records = evidence.counts.counting(records)
        fill(evidence.index, records, sum(head.size for head in group.heads))
        for record in chunks.records_of(group.around):
            evidence.index.add_surrounding(record)
        for turn_id, count in (group.elsewhere or {}).items():
            evidence.counts.add_found(turn_id, count)
        if not group.heads:
            evidence.in_force |= {n: each.since_hello[-1] for n, each in enumerate(self.files)}
        self._add_losses(evidence, group, began_at)
        return evidence

    def _overlaps_with(self, start: float, end: float, tool: str | None) -> bool:
        tools = [None] if tool is None else [tool] if tool == MODEL else [tool, ANY_TOOL]
        return any(self._overlaps.has(start, end, each) for each in tools)

    def _add_losses(
        self, evidence: Evidence, group: Group, began_at: dict[str, tuple[int, float]]
    ) -> None:
        for number in self._with_losses:
            file = self.files[number]
            start = began_at.get(file.place.host, (-1, -1)) if self._by else (-1, -1)
            if file.last_loss is not None and (number, file.last_loss.position) > start:
                evidence.add_loss(file.last_loss.description)
                break
        if group.key is not None and group.key in self._losses_by_test:
            evidence.add_loss(self._losses_by_test[group.key])


@functools.lru_cache(1)
def load_facts(path: str) -> StoreFacts:
    """Unpickling is safe here: this command made the folder, and only its owner can write there."""
    with open(path, "rb") as file:
        facts: StoreFacts = pickle.load(file)
    return facts
