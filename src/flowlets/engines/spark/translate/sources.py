"""Writes Spark SQL that reads a source's files in their order, and changes no value."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from flowlets.engines.spark.translate.casts import cast
from flowlets.engines.spark.translate.formats import parsed
from flowlets.engines.spark.translate.reading import read_text, within
from flowlets.engines.spark.translate.rendering import text_of
from flowlets.engines.spark.translate.tables import select_list
from flowlets.engines.spark.translate.types import spark_type
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, let, matches, name, or_fail
from flowlets.ir.spellings.zones import without_utc
from flowlets.model.tables import ORDINAL, Column
from flowlets.model.types import INSTANT, decimal_scale, is_integer, is_nested, is_number, is_temporal

FILE = "url_decode(replace(f._metadata.file_path, '+', '%2B'))"

_FILE_SHIFT = 42
_FLOAT = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?(?:[012]?\d?\d|30[0-7]))?|(?i:nan|[+-]?inf(?:inity)?)"
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(?::[0-5]\d(?:\.\d{1,6}0*)?)?"


class HadoopPath(NamedTuple):
    """Names files as Hadoop does: by a URI, which may be a folder or a glob."""

    uri: str
    single: bool = False  # known to be one file

    @staticmethod
    def of_files(paths: Sequence[str]) -> HadoopPath | None:
        """Name exactly these absolute local paths; None if Spark would silently skip one."""
        if any(
            ":" in path or path.rpartition("/")[2].startswith((".", "_")) or path.endswith("_COPYING_")
            for path in paths
        ):
            return None
        if len(paths) == 1:
            return HadoopPath(f"file://{without_globs(paths[0])}", single=True)
        if any(without_globs(path) != path for path in paths):  # Hadoop loses escapes between braces
            return None
        return HadoopPath(f"file:///{{{','.join(path.lstrip('/') for path in paths)}}}")

    def table(self, format: str, **options: str) -> str:
        """Write the files as the table `f`, joined with each file's position in name order."""
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in options.items())
        table = f"{format}.{name(self.uri)}{f' WITH ({listed})' if listed else ''} AS f"
        if self.single:
            return table
        paths = f"SELECT f._metadata.file_path AS path, {FILE} AS name FROM binaryFile.{name(self.uri)} AS f"
        ranked = f"SELECT path, rank() OVER (ORDER BY name) AS at FROM ({paths})"
        # Grouped, so that Spark drops the join where nothing needs the order.
        files = f"SELECT path, max(at) AS at FROM ({ranked}) GROUP BY path"
        return f"{table} LEFT JOIN ({files}) AS files ON files.path = f._metadata.file_path"

    def position(self, within: str) -> str:
        """Make a number that rises from file to file, and with `within` inside each."""
        return within if self.single else f"(shiftleft(bigint(files.at), {_FILE_SHIFT}) + {within})"

    def hint(self) -> str:
        return "" if self.single else "/*+ BROADCAST(files) */ "


def without_globs(path: str) -> str:
    return re.sub(r"[\\*?\[\]{},]", r"\\\g<0>", path)


def parquet_rows(location: HadoopPath, cells: Sequence[tuple[Column, Column]], zone: str) -> str:
    """Select the rows of Parquet files.

    `cells` has each column as the files hold it, and as it is wanted. What must be narrowed goes through text.
    """
    listed = []
    for stored, wanted in cells:
        value = SparkValue(f"CAST(f.{name(stored.name)} AS {spark_type(stored.type)})", stored.type)
        listed.append((wanted.name, _narrowed(value, wanted.type, zone)))
    listed.append((ORDINAL, location.position("f._metadata.row_index")))
    options = {} if location.single else {"mergeSchema": "true"}
    return f"SELECT {location.hint()}{select_list(listed)} FROM {location.table('parquet', **options)}"


def _narrowed(value: SparkValue, to: str, zone: str) -> str:
    if is_nested(to) and spark_type(value.type) != spark_type(to):
        raise NotPortable(f"reading {value.type} as {to}", "take it out of [columns], and cast it in a step")
    if value.type == to or is_nested(to):
        return value.sql
    if (value.type, to) == (INSTANT, "TIMESTAMP"):  # Parquet's old timestamps do not say which
        return cast(value, to, "UTC").sql
    if is_integer(value.type) and (to == "BIGINT" or to.startswith("DECIMAL(38")):
        return cast(value, to, zone).sql
    return or_fail(text_of(value, zone), lambda x: read_exactly(x, to, zone), f"its declared type {to}")


def read_exactly(text: str, to: str, zone: str, date_format: str | None = None) -> str:
    """Read a cell as its declared type; NULL unless it is spelt plainly and loses no digit."""
    if to == "VARCHAR":
        return text
    if is_temporal(to) and date_format:
        moment = SparkValue(parsed(text, date_format), "TIMESTAMP")
        moment = cast(moment, INSTANT, "UTC") if "%z" in date_format else moment
        return let(
            moment.sql, lambda x: cast(SparkValue(f"if(year({x}) < 1000, NULL, {x})", moment.type), to, zone).sql
        )
    if is_number(to):
        scale = decimal_scale(to)
        plain = _FLOAT if scale is None else rf"[+-]?(?:\d+(?:\.\d{{0,{scale}}}0*)?|\.\d{{1,{max(scale, 1)}}}0*)"
        plain = r"[+-]?\d+(?:\.0*)?" if scale == 0 else plain
        plain = rf"(?![+-]?0\d)(?:{plain})"  # a code would lose its zeros
        digits = f"substring_index({text}, '.', 1)" if scale == 0 else text
        return f"if({matches(text, plain)}, {within(f'TRY_CAST({digits} AS {spark_type(to)})', to)}, NULL)"
    if to in ("TIMESTAMP", INSTANT):
        local = cast(SparkValue(f"TRY_CAST({text} AS TIMESTAMP_NTZ)", "TIMESTAMP"), to, zone).sql
        zoned = cast(SparkValue(f"TRY_CAST({text} AS TIMESTAMP_LTZ)", INSTANT), to, zone).sql
        offset = r"Z|[+-]\d\d(?::?\d\d)?" if to == INSTANT else r"Z|\+00(?::?00)?" if without_utc(zone) else "(?!)"
        with_offset = rf"{_DAY}[T ]{_CLOCK}(?:{offset})"
        plain = rf"{_DAY}(?:[T ]{_CLOCK})?"
        return f"CASE WHEN {matches(text, plain)} THEN {local} WHEN {matches(text, with_offset)} THEN {zoned} END"
    if to in ("DATE", "BOOLEAN"):
        plain = rf"{_DAY}(?:[T ]00:00:00)?" if to == "DATE" else "(?i)true|false"
        return f"if({matches(text, plain)}, TRY_CAST({text} AS {to}), NULL)"
    value = read_text(text, to, zone)
    return f"if({matches(text, _CLOCK)}, {value}, NULL)" if to == "TIME" else value
