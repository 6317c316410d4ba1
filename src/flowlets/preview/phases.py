"""Computes one preview, in the order in which people want its answers: a sample first."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from flowlets.authoring.drafts.draft import INPUT, Selection
from flowlets.ir.relation import Relation, content_key, upstream
from flowlets.model.errors import FlowletsError
from flowlets.preview.errors import catching
from flowlets.preview.outcome import Preview
from flowlets.preview.reader import PreviewReader
from flowlets.preview.rows import PreviewRows
from flowlets.preview.stats import PreviewStats
from flowlets.preview.subject import PreviewPoint

SAMPLE_ROWS = 10_000
BIG = 200_000  # rows; on fewer, the exact result is as quick as a sample
_BIG_LOOKUP = 1_000_000  # a lookup that is cut short shows matches as missing, so it is cut only when it has to be


def is_slow(reader: PreviewReader, relation: Relation) -> bool:
    """Whether what is still to compute reads many rows."""
    if relation.scan or reader.is_kept(relation) or reader.was_shown(relation):
        return False
    reached = upstream([relation], stop=reader.is_kept)
    return any(reader.count(relation) > BIG for relation in reached if relation.scan or reader.is_kept(relation))


def sampled(reader: PreviewReader, relation: Relation) -> Relation | None:
    """Sample the rows; None if no source is big. A sample makes no checks: a row that it lacks could fail one."""
    main = relation
    while main.inputs:
        main = main.inputs[0]
    copies: dict[str, Relation] = {}
    for node in upstream([relation]):
        if node.scan and reader.count(node) > (BIG if node.key == main.key else _BIG_LOOKUP):
            sql = f"SELECT * FROM {node.name} LIMIT {SAMPLE_ROWS}"
            copies[node.key] = replace(node, key=content_key(sql), sql=sql, inputs=(node,), scan=None, row_wise=False)
        elif any(other.key in copies for other in node.inputs):
            inputs, sql = [copies.get(other.key, other) for other in node.inputs], node.sql
            for old, new in zip(node.inputs, inputs, strict=True):
                sql = sql.replace(old.name, new.name)
            copies[node.key] = replace(node, key=content_key(node.key, sql), sql=sql, inputs=tuple(inputs), checks=())
    return copies.get(relation.key)


_REPORT_EVERY = 0.25  # seconds, while counts come in


class Phases:
    def __init__(
        self,
        stats: PreviewStats,
        reader: PreviewReader,
        report: Callable[[Preview], object],
        state: Preview,
        started: float,
    ) -> None:
        self.state = state
        self._stats, self._subject, self._reader, self._report = stats, stats.subject, reader, report
        self._started = self._reported = started

    def plan(self, *, hastily: bool) -> PreviewPoint | None:
        """Plan the selected point. `hastily`, it does not wait for a big text file to be parsed."""
        with catching() as caught, self._subject.planning(self._reader, hasty=hastily):
            if step := self.state.step:
                error = self._stats.bind(self._reader, step).error
                self.state = replace(self.state, step_error=error and self._subject.located(error))
            self.state = replace(self.state, spot=self._subject.spot(self._reader, self.state.selection))
        self._note(caught)
        return self.state.spot

    def show_heads(self) -> None:
        """Show rows from the head of each file. Its types may not be the whole's, so no error found here is told."""
        self.state = replace(self.state, error=None, step_error=None)
        with catching():
            if spot := self.state.spot:
                self._show(PreviewRows.fetched(self._reader, spot._replace(before=None), "sample"))

    def show(self) -> None:
        with catching() as caught:
            if spot := self.state.spot:
                self._show_sample(spot)
                self._show(PreviewRows.fetched(self._reader, spot, self._subject.basis(spot.rows)))
                self._reader.compute(spot.rows)
        self._note(caught)
        if error := self.state.error:
            self.state = replace(self.state, rows=None)
            self._publish()
            self._show_last_good(error)

    def count(self) -> None:
        self._reader.job.stage = "counting"
        with catching() as caught:
            for _ in self._stats.count_ops(self._reader, self.state.step) if self.state.step else ():
                self._publish_now_and_then()
        if caught and not self.state.step_error:
            self.state = replace(self.state, step_error=self._subject.located(caught[0]))
        with catching():
            for _ in self._stats.count(self._reader):
                self._publish_now_and_then()
        self.state = replace(self.state, done=True)
        self._publish()

    def _show_sample(self, spot: PreviewPoint) -> None:
        with catching():  # the exact rows will say what is wrong
            if is_slow(self._reader, spot.rows) and (sample := sampled(self._reader, spot.rows)):
                self._publish()  # the columns, for a form to complete from
                self._show(PreviewRows.fetched(self._reader, PreviewPoint(spot.label, sample), "sample"))

    def _show_last_good(self, error: FlowletsError) -> None:
        """Show the rows that enter the op that failed. On the way there, an earlier error may turn up."""
        tried = set()
        while True:
            step, op, _ = self.state.draft.locate(error.place.keys)
            point = Selection(step or self.state.step, INPUT if op is None else op - 1)
            if point in tried or point.step is None:
                return
            tried.add(point)
            with catching() as caught:
                spot = self._subject.spot(self._reader, point)
                spot = spot._replace(label=f"before {point.step if op is None else f'op {op + 1}'}")
                self._show_sample(spot)
                self._show(PreviewRows.fetched(self._reader, spot, self._subject.basis(spot.rows)))
                return
            error = self._subject.located(caught[0])

    def _show(self, rows: PreviewRows) -> None:
        self.state = replace(self.state, rows=rows, seconds=time.monotonic() - self._started)
        self._publish()

    def _note(self, caught: list[FlowletsError]) -> None:
        if caught:
            self.state = replace(self.state, error=self._subject.located(caught[0]))

    def _publish_now_and_then(self) -> None:
        if time.monotonic() - self._reported > _REPORT_EVERY:
            self._publish()

    def _publish(self) -> None:
        self._reported = time.monotonic()
        self._stats.recall(self._reader, self.state.step)
        self.state = replace(
            self.state,
            op_columns=dict(self._stats.op_columns),
            op_counts=dict(self._stats.op_counts),
            stream_columns=dict(self._stats.columns),
            stream_counts=dict(self._stats.counts),
            errors=dict(self._stats.errors),
            notices=tuple(self._subject.session.notices),
            noticed_in=dict(self._subject.session.notices),
        )
        self._report(self.state)
