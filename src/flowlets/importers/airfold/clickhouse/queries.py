"""Translates a SELECT. Each clause or column gets a line, so that a template's variants differ in few lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from sqlglot import exp

from flowlets.importers.airfold.clickhouse import times
from flowlets.importers.airfold.clickhouse.expressions import ExpressionTranslator
from flowlets.importers.airfold.clickhouse.joins import from_lines, indented, spread_lines
from flowlets.importers.airfold.clickhouse.names import ClickHouseTable, OuterScope, SelectScope, Translated
from flowlets.importers.airfold.clickhouse.parsing import PARAM, Unsupported, only, spelling
from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver, as_column
from flowlets.importers.airfold.clickhouse.windows import order_term, sort_keys
from flowlets.model.errors import FlowletsError
from flowlets.model.types import decimal_scale

Columns = dict[str, TypedSql]

_CLAUSES = "with_ distinct expressions from_ joins prewhere where group having windows qualify order offset format"


def translate(node: exp.Expr, outside: OuterScope, fit: Callable[[Columns], Columns] | None = None) -> Translated:
    """Translates a query. `fit` changes the columns to what their target takes."""
    if isinstance(node, exp.Subquery):
        only(node, "this")
        return translate(node.this, outside, fit)
    if isinstance(node, exp.SetOperation) and fit:
        return translate(exp.select("*").from_(exp.Subquery(this=node.copy())), outside, fit)
    if not isinstance(node, exp.Select | exp.Union):
        raise (
            Unsupported(node.key.upper()) if isinstance(node, exp.SetOperation) else FlowletsError("a node is a SELECT")
        )
    head, outside = _with(node, outside)
    body = _select(node, outside, fit) if isinstance(node, exp.Select) else _union(node, outside)
    return body._replace(lines=head + body.lines)


def as_result(on: TypeResolver, query: Translated) -> Translated:
    """Makes a pipe's last query show its times as ClickHouse does. That comes after its DISTINCT and its order."""
    given = {name: as_column(value, on.name(name)) for name, value in query.table.columns.items()}
    shown = {name: times.as_result(on, value) for name, value in given.items()}
    if not (changed := [f"{value.sql} AS {on.name(name)}" for name, value in shown.items() if value != given[name]]):
        return query
    lines = [f"SELECT * REPLACE ({', '.join(changed)})", "FROM (", *indented(query.lines), ")"]
    return Translated(lines, query.table._replace(columns={name: as_column(value) for name, value in shown.items()}))


def _with(node: exp.Expr, outside: OuterScope) -> tuple[list[str], OuterScope]:
    lines: list[str] = []
    if clause := node.args.get("with_"):
        only(clause, "expressions")
        aliases = {cte.alias: cte.this for cte in clause.expressions if cte.args.get("scalar")}
        outside = replace(outside, aliases={**outside.aliases, **aliases})
        for cte in (cte for cte in clause.expressions if not cte.args.get("scalar")):
            if cte.alias_column_names:
                raise Unsupported("a list of columns after a CTE's name")
            inner = outside.subquery(cte.this)
            lines += [f"{'),' if lines else 'WITH'} {outside.on.name(cte.alias)} AS (", *indented(inner.lines)]
            outside = replace(outside, ctes={**outside.ctes, cte.alias.lower(): inner.table})
    return [*lines, ")"] if lines else [], outside


def _union(node: exp.Expr, outside: OuterScope) -> Translated:
    only(node, "this", "expression", "distinct", "with_", "format")
    first, second = outside.subquery(node.this), outside.subquery(node.expression)
    if len(first.table.columns) != len(second.table.columns):
        raise FlowletsError("the parts of UNION differ in their number of columns")
    pairs = zip(first.table.columns.items(), second.table.columns.values(), strict=True)
    columns = {name: _united(outside.on, name, ours, theirs) for (name, ours), theirs in pairs}
    word = "UNION" if node.args.get("distinct") else "UNION ALL"
    head = first.lines if isinstance(node.this, exp.Union) else ["(", *indented(first.lines), ")"]
    return Translated([*head, word, "(", *indented(second.lines), ")"], ClickHouseTable(columns))


def _united(on: TypeResolver, name: str, ours: TypedSql, theirs: TypedSql) -> TypedSql:
    both = on.make("coalesce({0}, {1})", ours, theirs)
    scales = [scale for value in (both, ours, theirs) if (scale := decimal_scale(value.type)) is not None]
    if (ours.zone or on.zone) != (theirs.zone or on.zone) or (len(scales) == 3 and scales[0] < max(scales)):
        raise Unsupported(f"a UNION in which {name!r} differs in its zone or its decimal places", "give both one type")
    return as_column(both)


def _select(node: exp.Select, outside: OuterScope, fit: Callable[[Columns], Columns] | None) -> Translated:
    only(node, *_CLAUSES.split(), "limit_by", "limit_rows")
    part, on = node.args.get, outside.on
    windows = {window.name: window for window in part("windows") or ()}
    names = SelectScope(outside, {**outside.aliases, **_aliases(node)}, windows, grouped=_has_keys(node))
    source, reader = from_lines(node, names), ExpressionTranslator(names)
    given = _columns(node, reader)
    columns = {name: on.shown(value) for name, value in (fit(given) if fit else given).items()}
    clauses = _conditions("WHERE", [part("prewhere"), part("where")], ExpressionTranslator(names, of_rows=True))
    clauses += _group_by(part("group"), reader, given)
    clauses += _conditions("HAVING", [part("having")], reader) + _conditions("QUALIFY", [part("qualify")], reader)
    order = _ordering(part("order"), reader, given)
    clauses += _limit_by(node, reader, given, order)
    if order:
        by_sql = {value.sql: on.name(name) for name, value in columns.items()}
        clauses.append(f"ORDER BY {', '.join(order_term(by_sql.get(sql, sql), term) for sql, term in order)}")
    clauses += _limit(node, reader)
    items = [value.sql + f" AS {on.name(name)}" * (value.sql != on.name(name)) for name, value in columns.items()]
    distinct = part("distinct") and not node.args["distinct"].args.get("on")
    head = ["SELECT DISTINCT" if distinct else "SELECT", *indented([f"{item}," for item in items[:-1]] + items[-1:])]
    table = ClickHouseTable(
        {name: as_column(value) for name, value in columns.items()}, any(joined.is_native for joined in names.tables)
    )
    return Translated([*head, *source, *spread_lines(names, first=not source), *clauses], table)


def _has_keys(node: exp.Select) -> bool:
    group = node.args.get("group")
    return bool(group and group.expressions)


def _aliases(select: exp.Select) -> dict[str, exp.Expr]:
    """Collects a query's aliases. Any expression can name itself, anywhere in the query."""
    parts = select.walk(prune=lambda node: node is not select and isinstance(node, exp.Query | exp.Join | exp.Star))
    return {node.alias: node.this for node in parts if isinstance(node, exp.Alias)}


def _columns(select: exp.Select, reader: ExpressionTranslator) -> Columns:
    columns: Columns = {}
    for node in select.expressions:
        is_star = isinstance(node, exp.Star) or (isinstance(node, exp.Column) and isinstance(node.this, exp.Star))
        for name, value in _star(node, reader) if is_star else [(_name_of(node, reader.names), reader.read(node))]:
            if name.lower() in map(str.lower, columns) and columns.get(name, TypedSql("", "")).sql != value.sql:
                raise FlowletsError(f"two columns are named {name!r} (names ignore case)", "give one another alias")
            columns[name] = value
    if not columns:
        raise FlowletsError("the SELECT has no columns")
    return columns


def _star(node: exp.Expr, reader: ExpressionTranslator) -> Iterator[tuple[str, TypedSql]]:
    star, table = (node, "") if isinstance(node, exp.Star) else (node.this, node.text("table"))
    only(star, "except_", "replace")
    left_out = {column.name for column in star.args.get("except_") or ()}
    replaced = {alias.alias: alias for alias in star.args.get("replace") or ()}
    for name, value in reader.names.everything(table):
        if name not in left_out:
            yield name, reader.read(replaced[name]) if name in replaced else value


def _name_of(node: exp.Expr, names: SelectScope) -> str:
    if isinstance(node, exp.Alias):
        return node.alias
    if isinstance(node, exp.Paren):
        return _name_of(node.this, names)
    text = spelling(node)
    if PARAM.search(text) or not isinstance(node, exp.Column) or isinstance(node.this, exp.Literal):
        return PARAM.sub("?", text).replace("(*)", "()")
    if node.db or (node.table and not names.tables_named(node.table)):  # a field
        return ".".join(part.name for part in node.parts[bool(names.tables_named(node.parts[0].name)) :])
    is_second = node.table and names.column(node.name) != names.column(node.name, node.table)
    return f"{node.table}.{node.name}" if is_second and names.tables_named(node.table) else node.name


def _conditions(word: str, clauses: list[exp.Expr | None], reader: ExpressionTranslator) -> list[str]:
    tops = [clause.this for clause in clauses if clause]
    nodes = [node for top in tops for node in (top.flatten() if isinstance(top, exp.And) else [top])]
    tests = [reader.on.condition(reader.read(node)) for node in nodes]
    texts = [test.operand if " OR " in test.sql and tests[1:] else test.sql for test in tests]
    return [f"{'  AND' if position else word} {text}" for position, text in enumerate(texts)]


def _key(node: exp.Expr, reader: ExpressionTranslator, columns: Columns) -> TypedSql:
    """Translates a key of GROUP BY or ORDER BY. A plain number stands for the column at that position."""
    if not (isinstance(node, exp.Literal) and node.is_int):
        return reader.read(node)
    if not 1 <= int(node.name) <= len(columns):
        raise FlowletsError(f"there is no column at position {node.name}")
    return list(columns.values())[int(node.name) - 1]


def _not_a_position(key: TypedSql) -> str:
    is_constant = key.literal is not None or key.sql.startswith("{{")
    return f"CAST({key.sql} AS {key.type})" if is_constant else key.sql


def _group_by(group: exp.Expr | None, reader: ExpressionTranslator, columns: Columns) -> list[str]:
    if not group:
        return []
    only(group, "expressions", "all")
    nodes = [key for node in group.expressions for key in (node.expressions if isinstance(node, exp.Tuple) else [node])]
    if group.expressions and not nodes:
        raise Unsupported("GROUP BY ()", "leave it out")
    values = [_key(node, replace(reader, of_rows=True), columns) for node in nodes]
    values += [value.raw for value in values if value.raw and value.type == "VARCHAR"]
    keys = [_not_a_position(value) for value in values]
    if group.args.get("all"):
        keys = [key.sql for key in columns.values() if not (key.aggregated or key.fixed or " OVER (" in key.sql)]
    return [f"GROUP BY {', '.join(keys)}"] if keys else []


def _ordering(order: exp.Expr | None, reader: ExpressionTranslator, columns: Columns) -> list[tuple[str, exp.Expr]]:
    keys = []
    for term in order.expressions if order else ():
        if PARAM.fullmatch(term.this.name):
            raise Unsupported("a param in ORDER BY", "choose between columns with {% if %}")
        everything = isinstance(term.this, exp.Var) and term.this.name == "ALL"
        for value in columns.values() if everything else [_key(term.this, reader, columns)]:
            for key in value.items or [value]:
                keys += [(_not_a_position(part), term) for part in sort_keys(reader.on, key, term)]
    return keys


def _limit_by(
    select: exp.Select, reader: ExpressionTranslator, columns: Columns, order: list[tuple[str, exp.Expr]]
) -> list[str]:
    limit, distinct = select.args.get("limit_by"), select.args.get("distinct")
    if distinct and distinct.args.get("on") and not limit:
        limit, distinct = exp.Limit(expression=exp.Literal.number(1), expressions=distinct.args["on"].expressions), None
    if not limit:
        return []
    if distinct or select.args.get("qualify"):
        raise Unsupported("LIMIT BY together with DISTINCT or QUALIFY", "move one of them to the next node")
    only(limit, "expression", "expressions", "offset")
    keys = ", ".join(_key(node, reader, columns).sql for node in limit.expressions)
    by = f" ORDER BY {', '.join(order_term(*term) for term in order)}" if order else ""
    rank, count = f"row_number() OVER (PARTITION BY {keys}{by})", reader.read(limit.expression).operand
    if offset := limit.args.get("offset"):
        return [f"QUALIFY {rank} - {reader.read(offset).operand} BETWEEN 1 AND {count}"]
    return [f"QUALIFY {rank} <= {count}"]


def _limit(select: exp.Select, reader: ExpressionTranslator) -> list[str]:
    limit, offset = select.args.get("limit_rows"), select.args.get("offset")
    if limit:
        only(limit, "expression", "offset")
    counts = {
        "LIMIT": limit and limit.expression,
        "OFFSET": offset.expression if offset else limit and limit.args.get("offset"),
    }
    return [f"{word} {reader.read(count).sql}" for word, count in counts.items() if count]
