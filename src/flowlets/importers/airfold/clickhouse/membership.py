"""Translates IN. ClickHouse passes over the NULLs of a set, where one would make every NOT IN of DuckDB's unknown."""

from __future__ import annotations

from flowlets.importers.airfold.clickhouse.names import Translated
from flowlets.importers.airfold.clickhouse.operators import alike, compare, connect
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.values import ClickHouseValue, TypeResolver, slots
from flowlets.model.errors import FlowletsError
from flowlets.model.types import is_list


def among(on: TypeResolver, subject: ClickHouseValue, members: list[ClickHouseValue]) -> ClickHouseValue:
    width = len(subject.items) if subject.type.startswith(("STRUCT", "TUPLE")) else 0
    if len(members) == 1 and is_list(members[0].type) and not is_list(subject.type):
        if not members[0].items:
            return on.make("list_contains({1}, {0})", subject, members[0])
        members = list(members[0].items)
    elif len(members) == 1 and members[0].items and not width:
        members = list(members[0].items)
    if not (members := [member for member in members if not member.is_null]):
        return on.make("CASE WHEN {0} IS NOT NULL THEN false END", subject)
    if not width:
        subject, *members = alike(on, subject, *members)
        found = on.make(f"{{0}} IN ({slots(members, start=1)})", subject, *members)
        if subject.nan and any(member.nan and not member.fixed for member in members):
            found = on.make("{0} AND NOT isnan({1})", found, subject)
        if all(member.fixed and not member.nullable for member in members):
            return found
        return on.make(
            "CASE WHEN {0} IS NOT NULL THEN coalesce({1}, false) END", subject, found, nullable=subject.nullable
        )
    rows = [member.items for member in members] if members[0].items else [tuple(members)]
    if any(len(row) != width for row in rows):
        raise FlowletsError("the tuples of IN differ in length")
    equal = [[compare(on, a, b, sign="=") for a, b in zip(subject.items, row, strict=True)] for row in rows]
    either = connect(on, *(connect(on, *tests, word="AND") for tests in equal), word="OR")
    return on.make("coalesce({0}, false)", either, nullable=False)


def in_query(on: TypeResolver, subject: ClickHouseValue, query: Translated) -> ClickHouseValue:
    names = [on.name(name) for name in query.table.columns]
    if len(names) != max(len(subject.items), 1):
        raise Unsupported(f"IN with a subquery of {len(names)} columns")
    present = " AND ".join(f"{name} IS NOT NULL" for name in names)
    members = ClickHouseValue(f"SELECT * FROM ({query.inline}) WHERE {present}", "")
    if not subject.items:
        return on.unless_null(subject, on.make("{0} IN ({1})", subject, members, type="BOOLEAN", fixed=False))
    template = f"coalesce(({slots(subject.items, start=1)}) IN ({{0}}), false)"
    return on.make(template, members, *subject.items, type="BOOLEAN", fixed=False, nullable=False)
