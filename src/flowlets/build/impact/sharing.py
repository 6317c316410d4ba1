"""Does the costly work that two plans have in common once, and keeps only the columns that either goes on to read."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

from flowlets.engines.duckdb.run import Run
from flowlets.ir.lineage import needed_columns
from flowlets.ir.relation import Relation, content_key, upstream
from flowlets.model.names import quote_name

_MOST_STEPS_REDONE = 2


def share(run: Run, old: Sequence[Relation], new: Sequence[Relation], checked: Sequence[Relation]) -> None:
    """Afterwards `run` is good only for reading `old` and `new`, and for the checks of `checked`."""
    common = {relation.key for relation in upstream(old)} & {relation.key for relation in upstream(new)}
    own = [relation for relation in upstream([*old, *new]) if relation.key not in common]
    forks = {relation.key: relation for relation in (*old, *new, *(node for rows in own for node in rows.inputs))}
    needed = needed_columns([*old, *new], checked)
    kept = {
        key: _blanked(fork, needed[key]) for key, fork in forks.items() if key in common and is_costly(fork, run.held)
    }
    run.prepare(list(kept.values()))
    for key, rows in kept.items():
        if key not in run.held:
            run.hold(rows)
            run.held[key] = run.held[rows.key]


def is_costly(rows: Relation, held: Container[str]) -> bool:
    """Tell whether the rows are worth keeping. Row-wise work on a source or a held table is quicker done twice."""
    work = [relation for relation in upstream([rows], stop=lambda known: known.key in held) if relation.key not in held]
    # A SQL step that neither joins, groups nor sorts is row-wise too, but a chain of them is slow to plan again.
    plain = [step for step in work if step.streams and step.in_order and step.tree and not step.tree.args.get("order")]
    return len(plain) > _MOST_STEPS_REDONE or any(
        relation.random or len(relation.inputs) > 1 or not (relation.row_wise or relation in plain) for relation in work
    )


def _blanked(rows: Relation, needed: set[str]) -> Relation:
    cells = [
        quote_name(name) if name in needed else f"CAST(NULL AS {kind}) AS {quote_name(name)}"
        for name, kind in rows.all_columns
    ]
    sql = f"SELECT {', '.join(cells)} FROM {rows.name}"
    return replace(rows, key=content_key(sql), sql=sql, tree=None, inputs=(rows,), values={}, checks=(), scan=None)
