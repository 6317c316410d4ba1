"""The columns of Parquet files that only Spark can reach, in DuckDB's types."""

from __future__ import annotations

from typing import Any

from flowlets.compiler.spark.sources import Location
from flowlets.compiler.spark.types import INSTANT
from flowlets.compiler.spark.values import NotPortable
from flowlets.model.names import quote_name
from flowlets.model.tables import Column
from flowlets.runtime.intake.declared import canonical_type
from flowlets.runtime.spark.cluster import Cluster

_TYPES = {
    "byte": "TINYINT",
    "short": "SMALLINT",
    "integer": "INTEGER",
    "long": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "boolean": "BOOLEAN",
    "string": "VARCHAR",
    "binary": "BLOB",
    "date": "DATE",
    "timestamp": INSTANT,
    "timestamp_ntz": "TIMESTAMP",
}


def parquet_columns(cluster: Cluster, location: Location) -> list[Column]:
    schema = cluster.do(lambda spark: spark.read.option("mergeSchema", "true").parquet(location.uri).schema.jsonValue())
    return [Column(field["name"], canonical_type(_spelt(field["type"]))) for field in schema["fields"]]


def _spelt(described: Any) -> str:
    kind = described if isinstance(described, str) else described["type"]
    if kind == "array":
        return _spelt(described["elementType"]) + "[]"
    if kind == "struct":
        fields = (f"{quote_name(field['name'])} {_spelt(field['type'])}" for field in described["fields"])
        return f"STRUCT({', '.join(fields)})"
    if kind not in _TYPES and not kind.startswith("decimal("):
        raise NotPortable(f"a Parquet column of the type {kind}", "write the files without it")
    return _TYPES.get(kind, kind.upper())
