"""Maps each DuckDB type to the Spark type that holds its values."""

from __future__ import annotations

from collections.abc import Callable

from flowlets.engines.spark.translate.values import NotPortable, SparkValue, each, let, name, quoted
from flowlets.model.types import (
    INSTANT,
    NULL_TYPE,
    is_list,
    is_struct,
    item_type,
    struct_fields,
    with_leaves,
)

LOCAL_TIMESTAMPS = ("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS")
# Spark has no such types, so they travel as the text that DuckDB prints, which sorts as they do.
AS_TEXT = ("TIME", "UUID", "JSON")

SCALARS = {
    "BOOLEAN": "BOOLEAN",
    "TINYINT": "TINYINT",
    "SMALLINT": "SMALLINT",
    "INTEGER": "INT",
    "BIGINT": "BIGINT",
    "HUGEINT": "DECIMAL(38,0)",
    "UTINYINT": "SMALLINT",
    "USMALLINT": "INT",
    "UINTEGER": "BIGINT",
    "UBIGINT": "DECIMAL(20,0)",
    "FLOAT": "FLOAT",
    "DOUBLE": "DOUBLE",
    "VARCHAR": "STRING",
    "BLOB": "BINARY",
    "DATE": "DATE",
    INSTANT: "TIMESTAMP_LTZ",
    **dict.fromkeys(LOCAL_TIMESTAMPS, "TIMESTAMP_NTZ"),
    **dict.fromkeys(AS_TEXT, "STRING"),
}


class UnknownType(NotPortable):
    """Spark has no type that holds these values."""


def spark_type(type_name: str) -> str:
    if is_list(type_name):
        return f"ARRAY<{spark_type(item_type(type_name))}>"
    if is_struct(type_name):
        return f"STRUCT<{', '.join(f'{name(key)}: {spark_type(held)}' for key, held in struct_fields(type_name))}>"
    if type_name.startswith("DECIMAL("):
        return type_name
    if type_name == NULL_TYPE:
        return "STRING"
    if type_name in SCALARS:
        return SCALARS[type_name]
    fixes = {
        "INTERVAL": "keep its length as a number: epoch(…) gives seconds, and date_diff(…) any unit",
        "TIMESTAMP_NS": "declare the column as TIMESTAMP under the source's [columns]",
    }
    raise UnknownType(f"the type {type_name}", fixes.get(type_name))


def stored_as(type_name: str) -> str:
    """Find the DuckDB type that gives a Parquet file the type that Spark uses."""
    spellings = {"STRING": "VARCHAR", "BINARY": "BLOB", "TIMESTAMP_NTZ": "TIMESTAMP", "TIMESTAMP_LTZ": INSTANT}
    return with_leaves(type_name, lambda leaf: spellings.get(spark_type(leaf), spark_type(leaf)))


def fields_of(struct: SparkValue) -> dict[str, SparkValue]:
    return {key: SparkValue(f"{struct.sql}.{name(key)}", held) for key, held in struct_fields(struct.type)}


def struct_of(fields: dict[str, str]) -> str:
    return f"named_struct({', '.join(f'{quoted(key)}, {sql}' for key, sql in fields.items())})"


def change_leaves(value: SparkValue, change: Callable[[SparkValue], str]) -> str:
    """Apply `change` to each plain value inside a value's lists and structs."""
    if is_list(value.type):
        return each("transform", value.sql, lambda item: change_leaves(SparkValue(item, item_type(value.type)), change))
    if not is_struct(value.type):
        return change(value)

    def rebuilt(x: str) -> str:
        fields = {key: change_leaves(field, change) for key, field in fields_of(SparkValue(x, value.type)).items()}
        return f"if({x} IS NULL, NULL, {struct_of(fields)})"

    return let(value.sql, rebuilt)
