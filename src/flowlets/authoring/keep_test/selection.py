"""Picks input rows that between them meet every outcome that the ops have for a row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlglot import exp

from flowlets.engines.duckdb.run import Run
from flowlets.ir.relation import Relation
from flowlets.ir.statement import statement
from flowlets.model.base import Table
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, ORDINAL
from flowlets.ops.base import names_at
from flowlets.ops.registry import traits

MOST_ROWS = 10

_MOST_FATES = 4
_MOST_COLUMNS = 12
_MOST_PEERS = 3


class Stage(NamedTuple):
    rows: Relation
    origin: str | None  # SQL for the number of the input row that a row comes from, while there is one


def select_test_rows(run: Run, ops: Sequence[Table], stages: Sequence[Relation]) -> list[int]:
    """Picks the numbers of rows of `stages[0]`.

    Later ops choose first, since their rows pass through the earlier ones.
    """
    traced = [Stage(rows, (name := _origin(rows, stages[0])) and quote_name(name)) for rows in stages]
    last = next(stage for stage in reversed(traced) if stage.origin)
    chosen: list[int] = []
    for op, before, after in reversed(list(zip(ops, traced, traced[1:], strict=False))):
        if before.origin:
            found = [
                *_peers(run, op, before, after, last, chosen),
                *_outcome_rows(run, op, before, after, last, chosen),
            ]
            chosen = list(dict.fromkeys([*chosen, *found]))
    if len(chosen) < 2 or any(traits(op).sorts for op in ops):  # an order shows only between two rows
        ends = f"SELECT min({last.origin}), max({last.origin}) FROM {last.rows.name}"
        chosen += [number for number in _ask(run, ends, last.rows)[0] if number is not None]
    return sorted(list(dict.fromkeys(chosen))[:MOST_ROWS])


def partners(run: Run, op: Table, left: Relation, right: Relation) -> list[int]:
    """Returns the numbers of the rows of `right` that a join finds for `left`; for a union, the first."""
    number = f"theirs.{quote_name(ORDINAL)}"
    source = f"{right.name} AS theirs"
    if on := op.get("on"):
        pairs = on.items() if isinstance(on, dict) else [(name, name) for name in names_at(op, "on")]
        signs = ["="] * (len(pairs) - 1) + [">=" if op.get("how") == "asof" else "="]
        tests = (
            f"ours.{quote_name(a)} {sign} theirs.{quote_name(b)}" for (a, b), sign in zip(pairs, signs, strict=True)
        )
        source = f"{left.name} AS ours {'ASOF' * (op.get('how') == 'asof')} JOIN {source} ON {' AND '.join(tests)}"
    found = _ask(run, f"SELECT DISTINCT {number} FROM {source} ORDER BY 1 LIMIT {MOST_ROWS if on else 2}", left, right)
    return [row[0] for row in found]


def _outcome_rows(run: Run, op: Table, before: Stage, after: Stage, last: Stage, chosen: Sequence[int]) -> list[int]:
    """Picks a row for each outcome: dropped, kept or multiplied, and each cell that the op sets changed or NULL."""
    if not after.origin or traits(op).picks_rows:
        return []
    number = f"was.{before.origin}"
    marks = ", ".join([f"least(count(now.{after.origin}), 2)", *_marks(before, after)])
    sql = f"""WITH fates AS (
            SELECT {number} AS number, row({marks}) AS fate
            FROM {before.rows.name} AS was LEFT JOIN {after.rows.name} AS now ON {number} = now.{after.origin}
            GROUP BY 1
        )
        SELECT min(rank)[3] FROM (SELECT fate, {_rank("number", last, chosen)} AS rank FROM fates)
        GROUP BY fate ORDER BY count(*) DESC, 1 LIMIT {_MOST_FATES}"""
    return [row[0] for row in _ask(run, sql, before.rows, after.rows, last.rows)]


def _marks(before: Stage, after: Stage) -> Iterator[str]:
    fresh = [column for column in after.rows.columns if column not in before.rows.columns]
    for name, kind in fresh[:_MOST_COLUMNS]:
        cell = f"now.{quote_name(name)}"
        yield f"bool_or({cell})" if kind == "BOOLEAN" else f"bool_or({cell} IS NULL)"
    if kept := [quote_name(column.name) for column in after.rows.columns if column in before.rows.columns]:
        yield f"bool_or({' OR '.join(f'was.{name} IS DISTINCT FROM now.{name}' for name in kept)})"


def _peers(run: Run, op: Table, before: Stage, after: Stage, last: Stage, chosen: Sequence[int]) -> list[int]:
    """Picks rows for an op that looks across rows: some that share a key, and one that does not."""
    keys = traits(op).groups_by(op)
    if keys is None:
        return []
    if traits(op).reads_every_column(op):
        keys = [column.name for column in before.rows.columns]
    origin, rank = before.origin, quote_name(f"{HIDDEN}rank")
    # A group whose first row does not win tells most.
    overtaken = f"min({origin}) NOT IN (SELECT {after.origin} FROM {after.rows.name})" if after.origin else "true"
    sql = f"""SELECT list({origin} ORDER BY {rank})[:{_MOST_PEERS}]
        FROM (SELECT *, {_rank(str(origin), last, chosen)} AS {rank} FROM {before.rows.name})
        GROUP BY {", ".join(map(quote_name, keys)) or "()"}
        ORDER BY count(*) = 1, min({rank})[2], NOT {overtaken}, min({rank}) LIMIT 2"""
    groups = [row[0] or [] for row in _ask(run, sql, before.rows, after.rows, last.rows)]
    return [number for at, group in enumerate(groups) for number in (group[:1] if at else group)]


def _rank(number: str, last: Stage, chosen: Sequence[int]) -> str:
    """Returns the SQL that ranks rows. Rows that are chosen already come first, then those that reach the end."""
    survives = f"{number} IN (SELECT {last.origin} FROM {last.rows.name} WHERE {last.origin} IS NOT NULL)"
    return f"[CAST(NOT list_contains({list(chosen)}, {number}) AS BIGINT), CAST(NOT {survives} AS BIGINT), {number}]"


def _origin(rows: Relation, given: Relation) -> str | None:
    """Finds the hidden column of `rows` that still holds the row numbers of `given`."""
    if rows.key == given.key:
        return ORDINAL
    name = _origin(rows.inputs[0], given) if rows.inputs and isinstance(rows.tree, exp.Select) else None
    if not name or not rows.tree or rows.tree.args.get("group"):
        return None
    plain = [node for node in rows.tree.expressions if isinstance(node.unalias(), exp.Column)]
    return next((projection.alias_or_name for projection in plain if projection.unalias().name == name), None)


def _ask(run: Run, sql: str, *reads: Relation) -> list[tuple[Any, ...]]:
    return run.fetch(statement(f"FROM ({sql})", reads, held=run.held))
