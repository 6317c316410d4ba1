"""Does the costly work that two plans have in common once, and keeps only the columns that either goes on to read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from flowlets.engines.duckdb.run import Run
from flowlets.ir.relation import Relation, content_key, upstream
from flowlets.model.names import quote_name


def share(run: Run, old: Sequence[Relation], new: Sequence[Relation], checked: Sequence[Relation]) -> None:
    """Afterwards `run` is good only for reading `old` and `new`, and for the checks of `checked`."""
    common = {relation.key for relation in upstream(old)} & {relation.key for relation in upstream(new)}
    own = [relation for relation in upstream([*old, *new]) if relation.key not in common]
    forks = {relation.key: relation for relation in (*old, *new, *(node for rows in own for node in rows.inputs))}
    needed = _needed_columns([*old, *new], checked)
    kept = {key: _blanked(fork, needed[key]) for key, fork in forks.items() if key in common and _is_costly(fork)}
    run.prepare(list(kept.values()))
    for key, rows in kept.items():
        if key not in run.held:
            run.hold(rows)
            run.held[key] = run.held[rows.key]


def _is_costly(rows: Relation) -> bool:
    """Row-wise work on a source is quicker done twice than kept."""
    return any(relation.random or not relation.row_wise or len(relation.inputs) > 1 for relation in upstream([rows]))


def _blanked(rows: Relation, needed: set[str]) -> Relation:
    cells = [
        quote_name(name) if name.lower() in needed else f"CAST(NULL AS {kind}) AS {quote_name(name)}"
        for name, kind in rows.all_columns
    ]
    sql = f"SELECT {', '.join(cells)} FROM {rows.name}"
    return replace(rows, key=content_key(sql), sql=sql, tree=None, inputs=(rows,), values={}, checks=(), scan=None)


def _needed_columns(roots: Sequence[Relation], checked: Sequence[Relation]) -> dict[str, set[str]]:
    """In lower case, by relation. A column is spared only if it is just passed on until something leaves it out."""
    everything = list(upstream([*roots, *checked], with_checks=True))
    needed: dict[str, set[str]] = defaultdict(set)
    for rows in (*roots, *(check.offenders for relation in everything for check in relation.checks)):
        needed[rows.key] = _every_column(rows)
    for rows in reversed(list(upstream(everything))):
        names = _names_read(rows, needed[rows.key])
        for source in rows.inputs:
            needed[source.key] |= _every_column(source) if names is None else names
    return needed


def _names_read(rows: Relation, needed: set[str]) -> set[str] | None:
    """None where any column may count: in an author's SQL, under * or DISTINCT, and in a query of several parts."""
    tree = rows.tree
    if rows.streams is not None or not isinstance(tree, exp.Select) or len(list(tree.find_all(exp.Query))) > 1:
        return None
    stars = [star for star in tree.find_all(exp.Star) if not isinstance(star.parent, exp.Func)]
    if stars or tree.args.get("distinct") or tree.find(exp.Pivot):
        return None
    passed = [
        node for node in tree.expressions if isinstance(node.unalias(), exp.Column) and not tree.args.get("group")
    ]
    inside = {id(name) for projection in passed for name in projection.find_all(exp.Identifier)}
    named = {name.name.lower() for name in tree.find_all(exp.Identifier) if id(name) not in inside}
    wanted = needed | named
    return named | {
        projection.unalias().name.lower() for projection in passed if projection.alias_or_name.lower() in wanted
    }


def _every_column(rows: Relation) -> set[str]:
    return {column.name.lower() for column in rows.all_columns}
