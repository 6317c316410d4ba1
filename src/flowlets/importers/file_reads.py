"""Makes a source of a file that a query reads by itself, as in read_csv('orders.csv')."""

from __future__ import annotations

import os
from pathlib import Path

from sqlglot import exp

from flowlets.build.stored import source_text
from flowlets.engines.instances import engine_of
from flowlets.importers.confinement import require_reads_inside
from flowlets.importers.incoming import Incoming, Staging
from flowlets.ir.dialect import Tree, parse, to_sql
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.names import quote_text, scheme_of, to_identifier
from flowlets.model.source import Source

_FORMATS = {
    **dict.fromkeys(("read_csv", "read_csv_auto", ".csv", ".tsv"), "csv"),
    **dict.fromkeys(("read_json", "read_json_auto", "read_ndjson", "read_ndjson_auto"), "json"),
    **dict.fromkeys((".json", ".ndjson", ".jsonl"), "json"),
    **dict.fromkeys(("read_parquet", ".parquet"), "parquet"),
}
# These only change the columns' types, or what the source's keys say too.
_OPTIONS = "all_varchar auto_detect dateformat delim format header nullstr sample_size sep skip types union_by_name"
_BY_HAND = "add the file with `flowlets add`, and read the source by its name"


class FileSources:
    """Adds the sources for one pushed file. Each has the types that DuckDB finds, so the query gives the same rows."""

    def __init__(self, staging: Staging, folder: Path, origin: Location, header: str = "") -> None:
        """Paths start from `folder`. `header` goes at the top of each source's file."""
        self._staging, self._folder, self._origin, self._header = staging, folder, origin, header

    @staticmethod
    def reads_file(function: str) -> bool:
        return function.lower() in _FORMATS

    def name_for(self, read: str, name: str = "") -> str:
        """Returns the name of a source for `read`: a path in quotes, or a call. It takes `name` if one is given."""
        try:
            source = self._source(parse(f"SELECT {read}")[0].expressions[0])
        except FlowletsError as error:
            error.sql_from_here, error.place = read, Location()
            raise
        if not name:
            parts = Path(str(source.path)).parts
            stems = [part.partition(".")[0] for part in parts if not set(part) & set("*?[")]
            name = to_identifier(stems[-1] if stems else "files")
            name = f"{name}_file" if name == Path(str(self._origin.file)).stem.lower() else name
            while self._is_taken(name, source):
                name += "_file"
        if not self._staging.find("source", name) and (self._header or not self._has(name, source)):
            text = self._header + source_text(source)
            self._staging.add(Incoming("source", name, text, self._origin, {}))
        return name

    def _has(self, name: str, source: Source) -> bool:
        catalog = self._staging.overlaid.catalog
        return bool(catalog.find("source", name)) and catalog.source(name).value == source

    def _is_taken(self, name: str, source: Source) -> bool:
        catalog = self._staging.overlaid.catalog
        is_known = catalog.find("source", name) or catalog.find("pipeline", name)
        return bool(is_known) and not self._has(name, source)

    def _source(self, read: Tree) -> Source:
        path, *options = read.expressions if isinstance(read, exp.Anonymous) and read.expressions else [read]
        if not (isinstance(path, exp.Literal) and path.is_string):
            raise FlowletsError(f"{to_sql(read.copy())[:80]} reads no plain path", _BY_HAND)
        kind = _FORMATS.get(Path(path.name.removesuffix(".gz")).suffix.lower() if path is read else read.name.lower())
        if not kind:
            raise FlowletsError(f"{to_sql(read.copy())[:80]} is not CSV, JSON or Parquet", _BY_HAND)
        for option in options:
            is_plain = option.expression and not option.expression.find(exp.Func, exp.Query)
            if not is_plain or option.this.name.lower() not in _OPTIONS.split():
                raise FlowletsError(
                    f"the option {to_sql(option.copy())[:60]} does not carry over to a source", _BY_HAND
                )
        project, is_remote = self._staging.project, scheme_of(path.name) is not None
        inside = os.path.relpath(os.path.abspath(self._folder / os.path.expanduser(path.name)), project.root)
        source = Source(path=path.name if is_remote else inside)
        require_reads_inside(project, source, Location())
        if kind == "parquet":
            return source
        nulls = [option.expression for option in options if option.this.name.lower() == "nullstr"]
        keys = self._detected(kind, quote_text(str(project.root / inside)), options)
        return source.but(**keys, nulls=[text.name for given in nulls for text in given.find_all(exp.Literal)])

    def _detected(self, kind: str, path: str, options: list[Tree]) -> Table:
        """Asks DuckDB how it would read the files."""
        given = {option.this.name.lower(): f", {to_sql(option.copy())}" for option in options}
        with engine_of(self._staging.project).cursor(self._staging.job) as cursor:
            read = f"read_{kind}({path}{''.join(given.values())}, hive_partitioning = false)"
            keys: Table = {
                "columns": {name: held for name, held, *_ in cursor.execute(f"DESCRIBE FROM {read}").fetchall()}
            }
            if kind == "csv":
                (first,) = cursor.execute(f"SELECT min(file) FROM glob({path})").fetchall()[0]
                given.pop("union_by_name", None)
                sniff = f"sniff_csv({quote_text(first)}{''.join(given.values())})"
                found = cursor.execute(f"SELECT Delimiter, HasHeader, SkipRows, DateFormat FROM {sniff}").fetchall()[0]
                keys |= dict(zip(("delimiter", "header", "skip", "date_format"), found, strict=True))
                keys |= {"keep_total": True, "keep_blank": True, "decimal": "."}
                keys["date_format"] = None if keys["date_format"] == "%Y-%m-%d" else keys["date_format"]
        return keys
