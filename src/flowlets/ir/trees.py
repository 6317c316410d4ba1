"""Builds small SQL trees."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache

from sqlglot import exp

from flowlets.ir.dialect import Tree, parse
from flowlets.model.tables import Column

_ATOMS = (
    exp.Column,
    exp.Anonymous,
    exp.Cast,
    exp.Literal,
    exp.Paren,
    exp.Placeholder,
    exp.Case,
    exp.DataType,
    exp.Null,
)


DUCKDB_ONLY = "duckdb_only"  # see `duckdb_only`


def name(text: str) -> exp.Identifier:
    return exp.Identifier(this=text, quoted=True)


def column(text: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=name(text), table=name(table)) if table else exp.Column(this=name(text))


def columns(known: Iterable[Column], table: str | None = None) -> dict[str, Tree]:
    return {col.name: column(col.name, table) for col in known}


def table(text: str, alias: str | None = None) -> exp.Table:
    return exp.Table(this=exp.Identifier(this=text, quoted=False), alias=alias and exp.TableAlias(this=name(alias)))


def number(value: int) -> Tree:
    return exp.Literal(this=str(value), is_string=False)


def call(function: str, *arguments: Tree) -> Tree:
    return exp.Anonymous(this=function, expressions=list(arguments))


def data_type(spelling: str) -> exp.DataType:
    """Make a type node that keeps the engine's spelling, since sqlglot does not know every type."""
    node = exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=spelling)
    node.meta["spelling"] = spelling
    return node


def cast(value: Tree, to: str, source_type: str | None = None) -> Tree:
    return value if source_type == to else exp.Cast(this=value, to=data_type(to))


def try_cast(value: Tree, to: str) -> Tree:
    return exp.TryCast(this=value, to=data_type(to), safe=True)


def text_of(known: Column, table: str | None = None) -> Tree:
    return cast(column(known.name, table), "VARCHAR", known.type)


def wrapped(tree: Tree) -> Tree:
    return tree if isinstance(tree, _ATOMS) else exp.Paren(this=tree)


def duckdb_only(tree: Tree, reads: str, type_name: str) -> Tree:
    """Mark a rare branch that converts the column `reads`. Another engine fails on a row that takes it."""
    marked = exp.Paren(this=tree)
    marked.meta[DUCKDB_ONLY] = Column(reads, type_name)
    return marked


def all_of(conditions: Iterable[Tree]) -> Tree:
    first, *rest = [wrapped(condition) for condition in conditions] or [exp.Boolean(this=True)]
    for condition in rest:
        first = exp.And(this=first, expression=condition)
    return first


def truth(condition: Tree) -> Tree:
    """Make a condition true or false, never NULL."""
    return call("coalesce", cast(condition, "BOOLEAN"), exp.Boolean(this=False))


def case(branches: Iterable[tuple[Tree, Tree]], otherwise: Tree | None = None) -> Tree:
    return exp.Case(ifs=[exp.If(this=condition, true=value) for condition, value in branches], default=otherwise)


def sql(template: str, **parts: Tree) -> Tree:
    """Parse the expression `template`, and put a copy of each part in place of its $name."""
    holder = exp.Paren(this=_parsed(template).copy())
    for hole in list(holder.find_all(exp.Placeholder)):
        hole.replace(wrapped(parts[hole.name].copy()))
    tree: Tree = holder.this.pop()
    return tree


def aliased(projections: Mapping[str, Tree]) -> list[Tree]:
    return [
        tree if isinstance(tree, exp.Column) and tree.name == alias else exp.Alias(this=tree, alias=name(alias))
        for alias, tree in projections.items()
    ]


def add_columns(select: Tree, projections: Mapping[str, Tree]) -> None:
    select.set("expressions", [*select.expressions, *aliased(projections)])


@lru_cache(maxsize=512)
def _parsed(template: str) -> Tree:
    return parse(template)[0]
