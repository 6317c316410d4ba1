"""What only Spark can find out about files: which there are, and their columns in DuckDB's types."""

from __future__ import annotations

from typing import Any

from flowlets.engines.duckdb.type_names import canonical_type
from flowlets.engines.spark.cluster import Cluster
from flowlets.engines.spark.translate.sources import HadoopPath
from flowlets.engines.spark.translate.values import NotPortable
from flowlets.model.errors import FlowletsError, NeedsData
from flowlets.model.names import quote_name
from flowlets.model.tables import Column
from flowlets.model.types import INSTANT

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


def files_under(cluster: Cluster, uri: str, *, deep: bool) -> set[str]:
    """Without `deep`, only those that Spark would read. It leaves out names that start with _ or a dot."""
    options = {"recursiveFileLookup": deep}
    return set(cluster.do(lambda spark: spark.read.format("binaryFile").options(**options).load(uri).inputFiles()))


def require_all_read(cluster: Cluster, location: HadoopPath) -> None:
    """Spark passes over the folders inside a folder, unless they are named like day=2024-01-05."""
    everything = files_under(cluster, location.uri, deep=True)
    if not everything:
        raise NeedsData(f"no file matches {location.uri!r}")
    if unread := everything - files_under(cluster, location.uri, deep=False):
        raise FlowletsError(f"Spark would leave out {min(unread)}", "write one * for each level of folders")


def parquet_columns(cluster: Cluster, location: HadoopPath) -> list[Column]:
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
