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
from flowlets.preview.reader import Reader
from flowlets.preview.rows import Rows
from flowlets.preview.stats import Census
from flowlets.preview.subject import Spot

SAMPLE_ROWS = 10_000
BIG = 200_000  # rows; on fewer, the exact result is as quick as a sample
_BIG_LOOKUP = 1_000_000  # a lookup that is cut short shows matches as missing, so it is cut only when it has to be


def is_slow(reader: Reader, relation: Relation) -> bool:
    """Whether what is still to compute reads many rows."""
    if relation.scan or reader.is_kept(relation) or reader.was_shown(relation):
        return False
    reached = upstream([relation], stop=reader.is_kept)
    return any(reader.count(each) > BIG for each in reached if each.scan or reader.is_kept(each))


def sampled(reader: Reader, relation: Relation) -> Relation | None:
    """None if no source is big. A sample makes no checks: a row that it lacks could fail one."""
    main = relation
    while main.inputs:
        main = main.inputs[0]
    copies: dict[str, Relation] = {}
    for each in upstream([relation]):
        if each.scan and reader.count(each) > (BIG if each.key == main.key else _BIG_LOOKUP):
            sql = f"SELECT * FROM {each.name} LIMIT {SAMPLE_ROWS}"
            copies[each.key] = replace(each, key=content_key(sql), sql=sql, inputs=(each,), scan=None, row_wise=False)
        elif any(other.key in copies for other in each.inputs):
            inputs, sql = [copies.get(other.key, other) for other in each.inputs], each.sql
            for old, new in zip(each.inputs, inputs, strict=True):
                sql = sql.replace(old.name, new.name)
            copies[each.key] = replace(each, key=content_key(each.key, sql), sql=sql, inputs=tuple(inputs), checks=())
    return copies.get(relation.key)


_REPORT_EVERY = 0.25  # seconds, while counts come in


class Phases:
    def __init__(
        self, census: Census, reader: Reader, report: Callable[[Preview], object], state: Preview, started: float
    ) -> None:
        self.state = state
        self._census, self._subject, self._reader, self._report = census, census.subject, reader, report
        self._started = self._reported = started

    def plan(self, *, hastily: bool) -> Spot | None:
        """`hastily`, it does not wait for a big text file to be parsed."""
        with catching() as caught, self._subject.planning(self._reader, hasty=hastily):
            if step := self.state.step:
                fault = self._census.bind(self._reader, step).fault
                self.state = replace(self.state, step_fault=fault and self._subject.located(fault))
            self.state = replace(self.state, spot=self._subject.spot(self._reader, self.state.selection))
        self._note(caught)
        return self.state.spot

    def show_heads(self) -> None:
        """The types of a file's head may not be those of the whole, so no fault found here is told."""
        self.state = replace(self.state, error=None, step_fault=None)
        with catching():
            if spot := self.state.spot:
                self._show(Rows.fetched(self._reader, spot._replace(before=None), "sample"))

    def show(self) -> None:
        with catching() as caught:
            if spot := self.state.spot:
                self._show_sample(spot)
                self._show(Rows.fetched(self._reader, spot, self._subject.basis(spot.rows)))
                self._reader.compute(spot.rows)
        self._note(caught)
        if error := self.state.error:
            self.state = replace(self.state, rows=None)
            self._publish()
            self._show_last_good(error)

    def count(self) -> None:
        self._reader.job.stage = "counting"
        with catching() as caught:
            for _ in self._census.count_ops(self._reader, self.state.step) if self.state.step else ():
                self._publish_now_and_then()
        if caught and not self.state.step_fault:
            self.state = replace(self.state, step_fault=self._subject.located(caught[0]))
        with catching():
            for _ in self._census.count(self._reader):
                self._publish_now_and_then()
        self.state = replace(self.state, done=True)
        self._publish()

    def _show_sample(self, spot: Spot) -> None:
        with catching():  # the exact rows will say what is wrong
            if is_slow(self._reader, spot.rows) and (sample := sampled(self._reader, spot.rows)):
                self._publish()  # the columns, for a form to complete from
                self._show(Rows.fetched(self._reader, Spot(spot.label, sample), "sample"))

    def _show_last_good(self, error: FlowletsError) -> None:
        """The rows that enter the op at fault. On the way there, an earlier fault may turn up."""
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
                self._show(Rows.fetched(self._reader, spot, self._subject.basis(spot.rows)))
                return
            error = self._subject.located(caught[0])

    def _show(self, rows: Rows) -> None:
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
        self._census.recall(self._reader, self.state.step)
        self.state = replace(
            self.state,
            op_columns=dict(self._census.op_columns),
            op_counts=dict(self._census.op_counts),
            stream_columns=dict(self._census.columns),
            stream_counts=dict(self._census.counts),
            faults=dict(self._census.faults),
            notices=tuple(self._subject.session.notices),
        )
        self._report(self.state)
