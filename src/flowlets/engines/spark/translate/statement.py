"""Translates a relation, with all that it reads, to one statement of Spark SQL."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from flowlets.engines.spark.translate.casts import cast
from flowlets.engines.spark.translate.context import RunSettings
from flowlets.engines.spark.translate.ordering import Term, order_by
from flowlets.engines.spark.translate.queries import Queries
from flowlets.engines.spark.translate.tables import SparkRows, SparkTable, select_list
from flowlets.engines.spark.translate.types import UnknownType, spark_type
from flowlets.engines.spark.translate.values import HERE, name, quoted
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import RELATION_NAME, Relation, order_clause, upstream
from flowlets.model import secrets
from flowlets.model.errors import FlowletsError, TooLarge, error_context
from flowlets.model.names import to_identifier
from flowlets.plan.sql.relation import keeps_order

# What the translation takes for granted. A run sets these, whatever the cluster's defaults are.
SESSION = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.analyzer.maxIterations": "10000",  # it takes a few for each op of a chain
    "spark.sql.analyzer.allowSubqueryExpressionsInLambdasOrHigherOrderFunctions": "true",  # for secrets
    "spark.sql.caseSensitive": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.variant.allowDuplicateKeys": "true",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.parquet.inferTimestampNTZ.enabled": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}


class Statement(NamedTuple):
    sql: str
    relations: Sequence[Relation]  # the one that each line defines, from the first


class Translation:
    """Translates each relation once. `source` gives the SELECT for one that reads no other."""

    def __init__(self, setting: RunSettings, source: Callable[[Relation], str]) -> None:
        self.setting, self._source = setting, source
        self._done: dict[str, str] = {}

    def select(self, relation: Relation) -> str:
        """Translate one relation to a one-line SELECT of all its columns, over the names of its inputs."""
        if relation.key not in self._done:
            with error_context(relation.place):
                try:
                    sql = self._source(relation) if relation.scan else _translated(relation, self.setting)
                except RecursionError:
                    raise TooLarge("the SQL is nested too deeply for Spark", "split it into several ops") from None
            self._done[relation.key] = sql.replace(HERE, relation.name)
        return self._done[relation.key]

    def refusals(self, roots: Sequence[Relation]) -> Iterator[FlowletsError]:
        """List what does not carry over. A type that Spark lacks is named once, where it first appears."""
        types: set[str] = set()
        for relation in upstream(roots, with_checks=True):
            try:
                for column in relation.columns:
                    with error_context(relation.place.at(label=f"column {column.name!r}")):
                        spark_type(column.type)
                if not relation.scan:
                    self.select(relation)
            except UnknownType as error:
                if error.cause not in types:
                    types.add(error.cause)
                    yield error
            except FlowletsError as error:
                yield error

    def statement(self, select: str, reads: Sequence[Relation], held: Container[str] = ()) -> Statement:
        """Put a WITH of `reads` before `select`. A relation that is held is already a view of its own name."""
        relations = [
            relation for relation in upstream(reads, stop=lambda node: node.key in held) if relation.key not in held
        ]
        definitions = ",\n".join(f"{relation.name} AS ({self.select(relation)})" for relation in relations)
        return Statement(f"WITH {definitions}\n{select}" if relations else select, relations)

    def standalone(self, relation: Relation, guards: Sequence[str]) -> str:
        """Write statements for people to read and for plain Spark to run. They fail where a run would."""
        everything = list(upstream([relation], with_checks=True))
        statements = [*(f"SET {key}={value}" for key, value in SESSION.items()), *guards]
        for node in everything:
            if any(map(secrets.is_in, node.values.values())):
                raise FlowletsError("Spark's SQL would show a secret", "give the param another value", node.place)
            for check in (check for check in node.checks if not check.warning):
                message = quoted(f"rows fail the check of {node.place}")
                guard = f"SELECT raise_error({message}) FROM {check.offenders.name} LIMIT 1"
                statements.append(self.statement(guard, [check.offenders]).sql)
        rows = rows_of(relation)
        cells = select_list((column.name, column.value.sql) for column in rows.fields)
        statements.append(self.statement(f"SELECT {cells} FROM {rows.sql}{order_by(rows.arrival)}", [relation]).sql)
        names = {
            relation.name: name(f"{at}_{to_identifier(relation.label)}") for at, relation in enumerate(everything, 1)
        }
        return RELATION_NAME.sub(lambda found: names.get(found[0], found[0]), ";\n".join(statements) + ";")


def rows_of(relation: Relation) -> SparkRows:
    return SparkTable(relation.name, relation.columns, relation.order).rows("t")


def _translated(relation: Relation, setting: RunSettings) -> str:
    assert relation.tree is not None
    queries, tree = Queries(setting, relation.values), relation.tree.copy()
    if relation.streams is None:  # an op, whose tree names the hidden columns itself
        tables = {node.name: SparkTable(node.name, node.all_columns) for node in relation.inputs}
        renumbers = _state_order(tree, relation)
    else:
        tables = {
            key.lower(): SparkTable(node.name, node.columns, node.order) for key, node in relation.streams.items()
        }
        renumbers = True
    table = queries.table(tree, tables)
    wanted = relation.columns if renumbers else relation.all_columns
    if not renumbers and tuple(table.columns) == wanted and not table.order:
        return table.sql[1:-1]
    rows = table.rows("t")
    source, fields = rows.sql, zip(rows.fields, wanted, strict=True)
    cells = [(column.name, cast(field.value, column.type, setting.zone).sql) for field, column in fields]
    if renumbers:
        # A sort into ranges, then numbers that rise from range to range: no partition sees all rows.
        order = rows.arrival if keeps_order(tree) else [Term(column.value) for column in rows.fields]
        source = f"(SELECT * FROM {rows.sql}{order_by(order)}) AS t"
        cells.append((relation.order[0].name, "monotonically_increasing_id()"))
    definitions = f"WITH {', '.join(queries.definitions)} " if queries.definitions else ""
    return f"{definitions}SELECT {select_list(cells)} FROM {source}"


def _state_order(tree: Tree, relation: Relation) -> bool:
    """Give an op's tree the ORDER BY that it implies. True if it folds its many order keys into one row number."""
    if not isinstance(tree, exp.Select):
        return False
    if tree.args.get("limit") and not tree.args.get("order"):
        tree.set("order", order_clause(relation.inputs[0].sorts()))
    if len(relation.order) == 1 and isinstance(key := tree.expressions[-1].unalias(), exp.Window):
        tree.set("order", key.args["order"])
        tree.expressions[-1].pop()
        return True
    return False
