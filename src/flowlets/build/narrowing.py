"""Plans a run so that, of a large CSV source, no text is kept that the run does not read.

Which columns it reads shows only in a plan, so the first one is made on the head of the file.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from flowlets.build.planning import Targets
from flowlets.build.session import Session
from flowlets.connectors import registry
from flowlets.connectors.files import FileConnector
from flowlets.engines.duckdb.engine import Cursor
from flowlets.ir.relation import Relation
from flowlets.model.errors import FlowletsError, NeedsData
from flowlets.model.source import Source
from flowlets.model.tables import Scan
from flowlets.plan.planner import Plan
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Node

Columns = Mapping[str, Collection[str] | None]  # by the name of a source, in lower case


class _NarrowSession(Session):
    """Reads of a source the columns that `wanted` lists, or all of them if it says None, or else what is at hand."""

    def __init__(self, targets: Targets, cursor: Cursor, wanted: Columns) -> None:
        super().__init__(targets.project, targets.job, cursor, targets)
        self._wanted = wanted
        self.omitted: dict[str, Collection[str] | None] = {}  # None for a source that stands in by its head

    def scan(self, source: Loaded[Source]) -> Scan:
        name = source.name.lower()
        connector = None if source.value.is_stored else registry.connector(self.project, source)
        if isinstance(connector, FileConnector) and self._wanted.get(name, ()) is not None:
            files = connector.files(self.job)
            # Another pipeline would need other columns, and then the file is parsed twice.
            pays = files.is_long_csv() and len(self.graph.readers(Node("source", source.name))) <= 1
            if pays and (found := files.read_narrowly(self._wanted.get(name))):
                self.omitted[name] = None if found.scan.is_sample else found.omitted
                return found.scan
        return super().scan(source)

    def peek(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        if self.omitted:
            raise NeedsData("the plan depends on rows that may not be here")
        return super().peek(relation, most)

    def lacking(self, read: Sequence[Relation], checked: Sequence[Relation]) -> Columns:
        """For each source that does not have all that the plan needs, give what to want of it."""
        if not self.omitted:
            return {}
        from flowlets.ir.lineage import needed_columns

        needed = needed_columns(read, [*checked, *(rows for _, _, rows in self.planner.rejects_upstream.values())])
        lacking: dict[str, Collection[str] | None] = {}
        for name, omitted in self.omitted.items():
            rows = self.sources[name]
            texts = {column.name for column in rows.columns[1:] if column.type == "VARCHAR"}
            if omitted is None or needed[rows.key].intersection(omitted):
                lacking[name] = None if texts <= needed[rows.key] else needed[rows.key]
        return lacking


def plan_narrowly(
    targets: Targets, cursor: Cursor, plan_on: Callable[[Session], Plan], stream: str | None
) -> tuple[Session, Plan]:
    """Plan a pipeline. The session is good only for one `stream` of that plan, or else for its result and writes."""
    wanted: Columns = {}
    for _ in range(2):
        session = _NarrowSession(targets, cursor, wanted)
        try:
            plan = plan_on(session)
            read = [plan.stream(stream)] if stream else [*(output.rows for output in plan.outputs()), plan.result()]
            wanted = session.lacking(read, [] if stream else list(plan.all_streams().values()))
        except FlowletsError:
            if not session.omitted:
                raise
            break  # it may be only the head that the plan does not fit
        if not wanted:
            return session, plan
    whole = Session(targets.project, targets.job, cursor, targets)
    return whole, plan_on(whole)
