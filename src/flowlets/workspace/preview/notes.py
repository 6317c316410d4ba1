"""What a count alone hides: the rows that a NULL condition dropped, and those that a join missed or multiplied."""

from __future__ import annotations

from sqlglot import exp

from flowlets.ops.dialect import to_sql
from flowlets.ops.relation import Relation
from flowlets.workspace.preview.reader import Reader


def note_on(reader: Reader, rows: Relation) -> str:
    """`rows` are those that an op gives."""
    if (note := reader.known("note", rows)) is None:
        note = _about_nulls(reader, rows) or _about_matches(reader, rows)
        reader.remember("note", rows, note)
    return str(note)


def dropped_by_null(reader: Reader, rows: Relation, among: Relation) -> int:
    """How many rows of `among`, which is all or part of the input of `rows`, made its condition NULL."""
    where = rows.tree.args.get("where") if rows.tree and rows.streams is None else None
    if not where or rows.random or rows.inputs[0].all_columns != among.all_columns:
        return 0
    select = f"SELECT count(*) FROM {among.name} WHERE ({to_sql(where.this)}) IS NULL"
    return int(reader.ask(select, [among], rows.values)[0][0])


def _about_nulls(reader: Reader, rows: Relation) -> str:
    if len(rows.inputs) != 1 or not rows.row_wise or reader.count(rows) == reader.count(rows.inputs[0]):
        return ""
    dropped = dropped_by_null(reader, rows, rows.inputs[0])
    return f"{dropped:,} dropped by NULL" if dropped else ""


def _about_matches(reader: Reader, rows: Relation) -> str:
    joins = rows.tree.args.get("joins") if rows.tree and rows.streams is None else None
    if not joins or len(rows.inputs) != 2 or joins[0].method == "ASOF" or joins[0].kind in ("SEMI", "ANTI"):
        return ""
    left, right = rows.inputs
    pairs = [(to_sql(each.this), to_sql(each.expression)) for each in joins[0].args["on"].find_all(exp.EQ)]
    keys = ", ".join(f"{theirs} AS key{index}" for index, (_, theirs) in enumerate(pairs))
    on = " AND ".join(f"{ours} = r.key{index}" for index, (ours, _) in enumerate(pairs))
    matches = f"SELECT {keys}, count(*) AS matches FROM {right.name} AS r GROUP BY ALL"
    [(multiplied, unmatched)] = reader.ask(
        "SELECT count(*) FILTER (r.matches > 1), count(*) FILTER (r.matches IS NULL) "
        f"FROM {left.name} AS l LEFT JOIN ({matches}) AS r ON {on}",
        [left, right],
    )
    counts = {"multiplied": multiplied, "unmatched": unmatched}
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
