"""Translates FROM and its joins.

Where an outer join finds no row, ClickHouse has each column's default and not NULL.
"""

from __future__ import annotations

from sqlglot import exp

from flowlets.importers.airfold.clickhouse import times
from flowlets.importers.airfold.clickhouse.expressions import ExpressionTranslator
from flowlets.importers.airfold.clickhouse.names import ClickHouseTable, JoinedTable, SelectScope
from flowlets.importers.airfold.clickhouse.operators import compare
from flowlets.importers.airfold.clickhouse.parsing import Unsupported, only, spelling
from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver, as_column, element

_KINDS = ("", "ALL", "INNER", "OUTER", "CROSS", "ASOF")


def from_lines(select: exp.Select, names: SelectScope) -> list[str]:
    """Returns the lines of the FROM clause, and adds each table to `names`."""
    if not (source := select.args.get("from_")):
        return []
    joins = select.args.get("joins") or []
    lines = _table(source.this, names, qualified=any(join.kind != "ARRAY" for join in joins))
    lines[0] = f"FROM {lines[0]}"
    for join in joins:
        lines += _array_join(join, names) if join.kind == "ARRAY" else _join(join, names)
    return lines


def spread_lines(names: SelectScope, *, first: bool) -> list[str]:
    """Returns the joins for the arrayJoins that were met in the query's expressions."""
    return [
        f"{'FROM' if first and not position else 'CROSS JOIN'} unnest({array}) AS {item}s({item})"
        for position, (array, item) in enumerate(names.spreads.items())
    ]


def indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _table(node: exp.Expr, names: SelectScope, *, qualified: bool) -> list[str]:
    outside, on = names.outside, names.outside.on
    if isinstance(node, exp.Final):
        node = node.this
        if not (isinstance(node, exp.Table) and outside.stream(node.name).is_final):
            raise Unsupported(
                "FINAL, other than on a ReplacingMergeTree,", "leave it out, and group by the table's key"
            )
    only(node, "this", "alias", "db")
    if node.alias_column_names:
        raise Unsupported("a list of columns after a table's alias")
    alias, own = node.alias, ""
    if isinstance(node, exp.Subquery):
        inner = outside.subquery(node.this)
        alias = alias or f"subquery_{len(names.tables) + 1}"
        lines, table = ["(", *indented(inner.lines), f") AS {on.name(alias)}"], inner.table
    elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier) and not node.db:
        own = node.name
        read, table = on.name(own), outside.ctes.get(own.lower()) or outside.stream(own)
        read = on.name(table.stream) if table.stream else read
        if table.is_empty:
            cells = ", ".join(f"CAST(NULL AS {value.type}) AS {on.name(name)}" for name, value in table.columns.items())
            read = f"(SELECT {cells} WHERE false)"
        lines = [read + (f" AS {on.name(alias or own)}" if alias or read != on.name(own) else "")]
    elif isinstance(node.this, exp.Anonymous) and node.this.name.lower() == "numbers" and node.this.expressions[:3]:
        alias, table = alias or "numbers", ClickHouseTable({"number": TypedSql("", "BIGINT")})
        lines = [f"{_numbers(node.this.expressions, names)} AS {on.name(alias)}(number)"]
    else:
        raise Unsupported(f"the table {spelling(node)[:60]}", "read a source, a node or an endpoint by its name")
    # DuckDB, too, lets an alias hide a column in some clauses.
    hiding = {name.lower() for name, meaning in names.aliases.items() if not _is_column(meaning, name)}
    columns = {}
    for name, value in table.columns.items():
        owner = f"{on.name(alias or own)}." if qualified or name.lower() in hiding else ""
        columns[name] = _as_read(on, table, as_column(value, owner + on.name(name)))
    names.tables.append(JoinedTable(tuple(filter(None, (alias, own))), columns, table.is_native))
    return lines


def _as_read(on: TypeResolver, table: ClickHouseTable, value: TypedSql) -> TypedSql:
    """Returns a column with what ClickHouse would have stored in it."""
    if table.unfilled and not value.state:
        value = (on.throughout if table.unfilled == "all" else on.inside)(value, on.or_default)
    return on.throughout(value, lambda part: times.at_zone(on, part, part.zone) if part.zone else part)


def _is_column(node: exp.Expr, name: str) -> bool:
    return isinstance(node, exp.Column) and node.name == name


def _numbers(arguments: list[exp.Expr], names: SelectScope) -> str:
    on = names.outside.on
    bounds = [on.cast(ExpressionTranslator(names).read(argument), "BIGINT") for argument in arguments]
    if len(bounds) > 2:
        raise Unsupported("numbers with a step")
    return on.make("range({0}, {0} + {1})" if bounds[1:] else "range({0})", *bounds).sql


def _join(join: exp.Join, names: SelectScope) -> list[str]:
    only(join, "this", "side", "kind", "method", "on", "using", "global_")
    kind = join.kind if join.method in ("", "GLOBAL") else join.method
    filters = kind in ("SEMI", "ANTI") and join.side in ("", "LEFT")
    if kind not in _KINDS and not filters:
        raise Unsupported(" ".join(filter(None, (join.side, kind, "JOIN"))))
    lines = _table(join.this, names, qualified=True)
    *earlier, joined = names.tables
    on, reader = names.outside.on, ExpressionTranslator(names, of_rows=True)
    keys = [key.name for key in join.args.get("using") or ()]
    if keys and kind == "ASOF":
        raise Unsupported("ASOF JOIN with USING", "write ON")
    pairs = {key: (_left_key(names, key), names.require(key, joined.names[0])) for key in keys}
    tests = [compare(on, *pair, sign="=") for pair in pairs.values()]
    tests += [on.condition(reader.read(condition))] if (condition := join.args.get("on")) else []
    words = [kind] if filters else ["ASOF" * (kind == "ASOF"), join.side or "CROSS" * (not tests)]
    lines[0] = " ".join(filter(None, (*words, "JOIN", lines[0])))
    lines[-1] += f" ON {' AND '.join(test.sql for test in tests)}" if tests else ""
    joined.hidden = {str(joined.find(key)) for key in keys}
    if filters:
        names.tables.pop()
        return lines
    for table in (*(earlier if join.side in ("RIGHT", "FULL") else ()), *[joined] * (join.side in ("LEFT", "FULL"))):
        table.columns = {name: _or_missing(names, table, value) for name, value in table.columns.items()}
    if join.side in ("RIGHT", "FULL"):
        names.merged = {name: _or_missing(names, earlier[0], value) for name, value in names.merged.items()}
        names.merged |= {key: on.make("coalesce({0}, {1})", *pair) for key, pair in pairs.items()}
    return lines


def _left_key(names: SelectScope, key: str) -> TypedSql:
    joined = names.tables.pop()
    try:
        return ExpressionTranslator(names, of_rows=True).read(exp.column(key))
    finally:
        names.tables.append(joined)


def _or_missing(names: SelectScope, table: JoinedTable, value: TypedSql) -> TypedSql:
    if table.is_native:
        return value.but(nullable=True)
    return value if value.state else names.outside.on.or_default(value)  # merge() needs a state as it is


def _array_join(join: exp.Join, names: SelectScope) -> list[str]:
    if join.expressions:
        raise Unsupported("ARRAY JOIN of several arrays")
    on, node = names.outside.on, join.this
    array = ExpressionTranslator(names, of_rows=True).read(node.unalias())
    item = element(array, f"joined_item_{len(names.merged) + 1}")
    if join.side:  # an empty array still gives a row
        array = on.make("CASE WHEN len({0}) > 0 THEN {0} ELSE [{1}] END", array, on.default(item), type=array.type)
    names.merged[node.alias_or_name] = item
    return [f"CROSS JOIN unnest({array.sql}) AS {item.sql}s({item.sql})"]
