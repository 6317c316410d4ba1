"""Writes the pipeline of one model or test, in each of the forms that may be tried."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from flowlets.importers.incoming import CannotMaterialize, Incoming
from flowlets.importers.sql import PushedQuery, free_name, step_tables
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Key, Location
from flowlets.model.names import quote_name
from flowlets.model.pipeline import Pipeline
from flowlets.project.documents import document


@dataclass(frozen=True)
class DbtPipeline:
    name: str
    origin: Location
    query: PushedQuery
    header: str
    folder: str
    kind: Literal["view", "table", "test"]
    description: str = ""
    column_notes: str = ""
    contract: Mapping[str, str] | None = None  # each column's type, in the order that the table has them
    checks: Sequence[tuple[Table, Location]] = ()  # each op, with the test that it came from
    kept_mode: Table | None = None  # that of the pipeline which it replaces
    notices: tuple[str, ...] = ()

    @cached_property
    def text(self) -> str:
        return self.incoming().text

    def incoming(self) -> Incoming:
        own = self.query.steps
        steps = step_tables(own)
        steps[-1]["description"] = self.column_notes
        is_listed = self.kind == "test" and self.origin.line  # in YAML, so its lines are not the query's
        parts: dict[tuple[Key, ...], Location] = {
            ("steps", index): self.origin._replace(line=1) for index in range(0 if is_listed else len(own))
        }
        taken = {step.name.lower() for step in own}
        if self.contract:
            cells = (f"CAST({quote_name(key)} AS {to}) AS {quote_name(key)}" for key, to in self.contract.items())
            sql = f"SELECT {', '.join(cells)} FROM {own[-1].name}"
            steps.append({"name": free_name("contract", taken), "sql": sql})
        if self.checks:
            steps.append({"name": free_name("checks", taken), "ops": [op for op, _ in self.checks]})
        modes: dict[str, Table] = {
            "view": {"publish": self.name, "private": True},
            "table": {"to": self.name},
            "test": {},
        }
        pipeline = Pipeline.parse(
            {"description": self.description, **(self.kept_mode or modes[self.kind]), "steps": steps}
        )
        return Incoming(
            "pipeline",
            self.name,
            self.header + document(pipeline.table()),
            self.origin,
            parts,
            self.folder,
            self._instead,
            "\n".join(filter(None, (*self.notices, self.query.notice(self.origin)))),
            may_be_view=self.kind == "table",
            is_generated=bool(self.header),
        )

    def _instead(self, error: FlowletsError) -> Incoming | None:
        keys = error.place.keys
        if isinstance(error, CannotMaterialize):
            notice = f"{self.origin.file}: computed each time that it is read, like a view: {error.cause}"
            return replace(self, kind="view", kept_mode=None, notices=(*self.notices, notice)).incoming()
        if self.kind != "test" and keys[2:3] == ("ops",) and keys[3:]:
            failed = self.checks[int(keys[3])]
            notice = f"{failed[1]}: left out: a test of {self.name}: {error.cause}"
            others = [check for check in self.checks if check is not failed]
            return replace(self, checks=others, notices=(*self.notices, notice)).incoming()
        query = self.query.after(error)
        return replace(self, query=query).incoming() if query else None
