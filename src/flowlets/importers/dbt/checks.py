"""Turns dbt's data tests into checks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from flowlets.importers.dbt.sandbox import as_truth
from flowlets.importers.yaml_files import YamlPart
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.names import quote_name, quote_text

_CONFIGS = [
    "severity",
    "where",
    "enabled",
    "error_if",
    "warn_if",
    "fail_calc",
    "limit",
    "tags",
    "meta",
    "description",
    "store_failures",
    "store_failures_as",
    "database",
    "schema",
    "alias",
]
_COUNTING = ("error_if", "warn_if", "fail_calc")


class GenericTest(NamedTuple):
    """A test that a YAML file lists under a model, a seed, a source or one of their columns."""

    kind: str  # such as unique, or dbt_utils.equality
    name: str
    arguments: dict[str, Any]
    config: dict[str, Any]
    place: Location

    def as_op(self, config: dict[str, Any], arguments: dict[str, Any]) -> Table | None:
        """Returns the test as an assert on the model's own rows, if it looks at nothing else."""
        column = re.fullmatch(r'(\w+)|"([^"$]+)"', str(arguments.get("column_name")))
        if not column or any(config.get(key) for key in ("where", *_COUNTING)):
            return None
        name, values = column[1] or column[2], arguments.get("values")
        if self.kind == "unique":
            check: Table = {"unique": [name]}
        elif self.kind == "not_null":
            check = {"that": f"{quote_name(name)} IS NOT NULL"}
        elif self.kind == "accepted_values" and isinstance(values, list) and values and "${" not in str(values):
            is_quoted = as_truth(arguments.get("quote", True))
            listed = (quote_text(str(value).replace("''", "'")) if is_quoted else str(value) for value in values)
            check = {"that": f"{quote_name(name)} IS NULL OR {quote_name(name)} IN ({', '.join(listed)})"}
        else:
            return None
        return {"op": "assert", **check, **_severity(config)}


def tests_in(properties: YamlPart, subject: str) -> Iterator[GenericTest]:
    for holder in (properties, *properties.at("columns").items()):
        column = None if holder is properties else str(holder.at("name").value)
        column = quote_name(column) if column and holder.at("quote").value else column
        for entry in (*holder.at("tests").items(), *holder.at("data_tests").items()):
            yield _test(entry, subject, column)


def _test(entry: YamlPart, subject: str, column: str | None) -> GenericTest:
    if isinstance(entry.value, str):
        kind, given = entry.value, {}
    elif "test_name" in entry.table():
        given = dict(entry.table())
        kind = given.pop("test_name")
    elif len(entry.table()) == 1:
        (kind,) = entry.table()
        given = dict(entry.at(kind).table())
    else:
        raise FlowletsError("a test is a name, or a name with its arguments under it", place=entry.place)
    arguments, config = given.pop("arguments", None) or {}, given.pop("config", None) or {}
    if not isinstance(arguments, dict) or not isinstance(config, dict):
        raise FlowletsError("a test's `arguments` and `config` are tables", place=entry.place)
    config = {key: given.pop(key) for key in _CONFIGS if key in given} | config
    own_name = given.pop("name", None)
    arguments = {**({"column_name": column} if column else {}), **given, **arguments}
    name = own_name or "_".join(map(str, (str(kind).rpartition(".")[2], subject, arguments.get("column_name", ""))))
    return GenericTest(str(kind), str(name), arguments, config, entry.place)


def failing_ops(name: str, config: dict[str, Any]) -> list[Table]:
    """Returns the ops that judge the rows that a test's query finds."""
    message = f"the test {name} finds a row"
    if not any(config.get(key) for key in _COUNTING):
        return [{"op": "assert", "that": "false", "message": message, **_severity(config)}]
    limits = [("warn_if", {"on_error": "warn"}), *([] if _severity(config) else [("error_if", {})])]
    return [
        {"op": "aggregate", "measures": {"failures": str(config.get("fail_calc") or "count(*)")}},
        *(
            {"op": "assert", "that": f"NOT coalesce(failures {config.get(key) or '!= 0'}, false)", **rest}
            for key, rest in limits
        ),
    ]


def _severity(config: dict[str, Any]) -> Table:
    return {"on_error": "warn"} if str(config.get("severity")).strip().lower() == "warn" else {}
