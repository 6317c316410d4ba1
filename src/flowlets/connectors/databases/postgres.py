"""Reads and writes PostgreSQL.

The driver changes some values in silence, so each SELECT is written from the catalog, and only types that are known to
arrive whole pass as they are. Any other comes as PostgreSQL's own text.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from flowlets.connectors.databases.adbc import AdbcDriver
from flowlets.connectors.databases.driver import (
    SIGNATURE,
    Changes,
    Existing,
    Rows,
    TableInfo,
    TryAgain,
    refuse_first,
    subquery,
    would_change,
)
from flowlets.engines.duckdb.engine import EngineError, translating
from flowlets.model.digest import digest
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name, quote_text
from flowlets.model.tables import Column, Query
from flowlets.model.types import INSTANT, is_decimal, is_list, is_nested, item_type

if TYPE_CHECKING:
    from flowlets.model.source import Source

_URL_DEFAULTS = {
    "application_name": "flowlets",
    "client_encoding": "UTF8",
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "keepalives_count": "4",
}
_SESSION = (
    "SELECT set_config('DateStyle', 'ISO', false), set_config('extra_float_digits', '3', false), "
    "set_config('standard_conforming_strings', 'on', false), set_config('IntervalStyle', 'postgres', false)"
)
_PLAIN = {
    "bool": "BOOLEAN",
    "int2": "SMALLINT",
    "int4": "INTEGER",
    "int8": "BIGINT",
    "float4": "FLOAT",
    "float8": "DOUBLE",
    "text": "VARCHAR",
    "varchar": "VARCHAR",
    "bpchar": "VARCHAR",
    "bytea": "BLOB",
    "uuid": "UUID",
    "time": "TIME",
}
_MOMENTS = {"date": "DATE", "timestamp": "TIMESTAMP", "timestamptz": INSTANT}
_LONE_SURROGATE = r"\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]"  # which DuckDB's JSON refuses
_ODD = "flowlets:odd-value"  # in the error that a SELECT raises at a value which needs the careful way
# For each type of DuckDB: the column that holds it, and how it is sent where that is not as it is.
_WRITTEN: dict[str, tuple[str, str | None]] = {
    "BOOLEAN": ("boolean", None),
    **dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT"), ("smallint", "SMALLINT")),
    **dict.fromkeys(("USMALLINT", "INTEGER"), ("integer", "INTEGER")),
    **dict.fromkeys(("UINTEGER", "BIGINT"), ("bigint", "BIGINT")),
    "UBIGINT": ("numeric(20,0)", "DECIMAL(20,0)"),
    **dict.fromkeys(("HUGEINT", "UHUGEINT", "BIGNUM"), ("numeric", "VARCHAR")),
    "FLOAT": ("real", None),
    "DOUBLE": ("double precision", None),
    "VARCHAR": ("text", None),
    "BLOB": ("bytea", None),
    "DATE": ("date", None),
    **dict.fromkeys(
        ("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), ("timestamp without time zone", "TIMESTAMP")
    ),
    INSTANT: ("timestamp with time zone", None),
    "TIME": ("time without time zone", "VARCHAR"),
    "TIME WITH TIME ZONE": ("time with time zone", "VARCHAR"),
    "INTERVAL": ("interval", "VARCHAR"),
    "UUID": ("uuid", "VARCHAR"),
    "JSON": ("json", "VARCHAR"),
    "BIT": ("bit varying", "VARCHAR"),
    '"NULL"': ("text", "VARCHAR"),
}
_BASE_TYPE = """(
    WITH RECURSIVE chain(id, modifier, depth) AS (
        SELECT {type}, {modifier}, 0 UNION ALL
        SELECT typbasetype, typtypmod, depth + 1 FROM chain JOIN pg_type ON oid = id WHERE typtype = 'd')
    SELECT {told} FROM chain JOIN pg_type ON oid = id ORDER BY depth DESC LIMIT 1)"""
_KIND = (
    "CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname::text "
    "WHEN typcategory = 'A' THEN '_' ELSE '' END || ' ' || modifier"
)
_TREE = "(SELECT {0}::oid UNION SELECT relid::oid FROM pg_partition_tree({0}::oid))"


class _Field(NamedTuple):
    """A column as the catalog has it."""

    name: str
    type: str  # the built-in type under any domains; else `_` for an array, or nothing
    modifier: int


class _Reading(NamedTuple):
    cell: str  # PostgreSQL's expression
    type: str  # DuckDB's
    odd: str | None = None  # the condition for a value that would not arrive whole
    loose: str | None = None


class _Relation(NamedTuple):
    oid: int
    sql_name: str
    kind: str


class Postgres(AdbcDriver):
    _stages = 0

    def connect(self, sources: Sequence[Source]) -> None:
        self._open()
        self.execute("SET default_transaction_read_only = on")
        found = [self._find(source.table_name) for source in sources if source.table_name]
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # Before the snapshot: to an older one, a table that is truncated or rewritten looks empty.
        if names := sorted({table.sql_name for table in found if table and table.kind in "rp"}):
            self.execute(f"LOCK {', '.join(names)} IN ACCESS SHARE MODE")

    def tables(self) -> list[TableInfo]:
        found = self.fetch(
            "SELECT format('%I.%I', nspname, relname), CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END, "
            "CASE WHEN reltuples > 0 THEN reltuples::int8 END "
            "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition "
            "AND nspname !~ '^(pg_|information_schema$)' "
            "AND has_table_privilege(c.oid, 'SELECT') ORDER BY nspname, relname"
        )
        return [TableInfo(*row) for row in found]

    def read(self, source: Source) -> Rows:
        if source.query:
            return self._select(subquery(source.query), self._query_fields(subquery(source.query)))
        table = self._require(source)
        fields, key = self._fields(table), self._key(table)
        mark = self._mark(table, fields) if key else None
        return self._select(table.sql_name, fields, mark=mark)._replace(key=key)

    def changes(self, source: Source, mark: Any) -> Changes | None:
        """Read the rows of every transaction that the last snapshot could not see. `xmin` tells which wrote a row."""
        table = self._require(source)
        fields, key = self._fields(table), self._key(table)
        now = self._mark(table, fields)
        if not now or now["shape"] != mark["shape"] or not 0 <= now["xmax"] - mark["xmin"] < 2**30:
            return None
        if now["snapshot"] and now["snapshot"] == mark["snapshot"]:
            return Changes(None)
        scanned = f"SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int8 FROM {_TREE.format(table.oid)} AS t(oid)"
        ((before,),) = self.fetch(scanned)

        def has_rows(count: int) -> bool:
            """Use the server's count of the rows that were scanned, if it keeps one. A retry scans twice."""
            is_sure = not self.is_retry and self.fetch(scanned) == [(before + count,)]
            return is_sure or self.fetch(f"SELECT count(*) FROM {table.sql_name}") == [(count,)]

        # Not pg_visible_in_snapshot, which misjudges a row that was written under a savepoint.
        recent = f"age(xmin) <= (SELECT age('{mark['xmin'] % 2**32}'::xid))"
        changed = f"(SELECT * FROM {table.sql_name} WHERE {recent} OFFSET 0)"  # so that no other row is unpacked
        return Changes(self._select(changed, fields, mark=now, as_text=mark["as_text"])._replace(key=key), has_rows)

    def keys(self, source: Source) -> Rows:
        table = self._require(source)
        key = self._key(table)
        fields = [field for field in self._fields(table) if field.name in key]
        return self._select(f"(SELECT {_names(fields)} FROM {table.sql_name})", fields)

    def confirm(self) -> None:
        """Look for a table behind a view or a query that was replaced after the snapshot was taken."""
        if self.fetch(
            "SELECT 1 FROM pg_locks LEFT JOIN pg_class c ON c.oid = relation WHERE pid = pg_backend_pid() "
            "AND locktype = 'relation' AND relation >= 16384 AND (c.oid IS NULL OR "
            "relkind IN ('r', 'm') AND relfilenode <> pg_relation_filenode(relation))"
        ):
            raise TryAgain("its tables keep being rewritten while they are read", "pull when that is done")

    def reworded(self, error: FlowletsError) -> FlowletsError:
        if _ODD in error.cause:
            return TryAgain("the query gives different values each time it runs")
        if isinstance(error, EngineError) and "libpq" in error.cause:
            return FlowletsError(self.explain(Exception(error.cause.partition("[libpq] ")[2])), place=error.place)
        return error

    def tune(self, statement: Any) -> None:
        statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(2**21)})

    def begin(self, timezone: str) -> None:
        self._open()
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.execute(f"SET LOCAL TimeZone = {quote_text(timezone)}")
        self.execute("SET LOCAL random_page_cost = 1.1")  # so that a few changes go by the index, not by a scan

    def inspect(self, table: str) -> Existing | None:
        self.execute(f"SELECT pg_advisory_xact_lock(hashtext('flowlets'), hashtext({quote_text(table)}))")
        if not (found := self._find(table)):
            return None
        if found.kind not in "rp":
            raise FlowletsError(f"{table} is a view or a foreign table", "write to a plain table")
        self.execute(f"LOCK {found.sql_name} IN SHARE ROW EXCLUSIVE MODE")  # readers go on
        base = _BASE_TYPE.format(type="atttypid", modifier="atttypmod", told="format_type(id, modifier)")
        types = self.fetch(f"SELECT attname::text, {base} {_attributes(found)}")
        ((database, comment, has_rows),) = self.fetch(
            f"SELECT current_database()::text, obj_description({found.oid}, 'pg_class'), "
            f"EXISTS (TABLE {found.sql_name})"
        )
        identity = digest([re.sub("//.*@|[?].*", "", self.url), database, found.oid])
        return Existing(found.sql_name, dict(types), identity, comment == SIGNATURE, has_rows)

    def create(self, table: str, columns: Sequence[Column], key: Sequence[str]) -> None:
        for name in (*_name_parts(table), *(column.name for column in columns)):
            if len(name.encode()) > 63:
                raise FlowletsError(f"PostgreSQL would cut the name {name!r} to 63 bytes", "choose a shorter one")
        name = ".".join(map(quote_name, _name_parts(table)))
        lines = [f"{quote_name(column.name)} {self.type_for(column)}" for column in columns]
        lines += [f"PRIMARY KEY ({', '.join(map(quote_name, key))})"] if key else []
        self.execute(f"CREATE TABLE {name} ({', '.join(lines)})")
        self.execute(f"COMMENT ON TABLE {name} IS '{SIGNATURE}'")

    def type_for(self, column: Column) -> str:
        return _written(column)[0]

    def clear(self, table: Existing) -> None:
        for (other,) in self.fetch(
            "SELECT conrelid::regclass::text FROM pg_constraint WHERE confdeltype IN ('c', 'n', 'd') "
            f"AND confrelid = {quote_text(table.sql_name)}::regclass AND conrelid <> confrelid LIMIT 1"
        ):
            cause = f"emptying {table.sql_name} would delete or change the rows of {other} that refer to it"
            raise FlowletsError(cause, "give the write a `key`, so that rows which stay are not deleted")
        super().clear(table)

    def insert(self, rows: Query, table: Existing, key: Sequence[str]) -> None:
        select, sent = self._sendable(rows)
        if all(
            table.types[column.name] == type_name == self.type_for(column)
            for column, type_name in zip(rows.columns, sent, strict=True)
        ):
            schema, name = _name_parts(table.sql_name)
            self.ingest(select, name, [("target_db_schema", schema)])
        else:
            super().insert(rows, table, key)

    def insert_selected(self, table: Existing, names: Sequence[str], select: str) -> None:
        super().insert_selected(table, names, f"OVERRIDING SYSTEM VALUE {select}")

    def stage(self, rows: Query, table: Existing, key: Sequence[str]) -> str:
        self._stages += 1
        stage, (select, sent) = f"flowlets_stage_{self._stages}", self._sendable(rows)
        lines = (f"{quote_name(column.name)} {type_name}" for column, type_name in zip(rows.columns, sent, strict=True))
        self.execute(f"CREATE TEMP TABLE {stage} ({', '.join(lines)}) ON COMMIT DROP")
        self.ingest(select, stage, [("temporary", "true")])
        cells = {}
        for column in rows.columns:
            name, own, to = quote_name(column.name), self.type_for(column), table.types[column.name]
            cells[column.name], changed = _converted(f"CAST({name} AS {own})", own, to)
            if changed:
                self._refuse(f"SELECT {name}::text FROM {stage} WHERE {changed} LIMIT 1", column.name, to)
        if key:
            self.execute(f"ANALYZE {stage} ({', '.join(map(quote_name, key))})")
        if any(table.types[column.name] != self.type_for(column) for column in rows.columns if column.name in key):
            keys = ", ".join(cells[name] for name in key)
            for (value,) in self.fetch(
                f"SELECT ROW({keys})::text FROM {stage} GROUP BY {keys} HAVING count(*) > 1 LIMIT 1"
            ):
                raise FlowletsError(
                    f"as the table compares keys, the key {value} is repeated", "dedupe before the write"
                )
        return f"SELECT {', '.join(f'{cell} AS {quote_name(name)}' for name, cell in cells.items())} FROM {stage}"

    def differs(self, names: Sequence[str]) -> str:
        held, given = (", ".join(f"{row}.{quote_name(name)}" for name in names) for row in ("held", "given"))
        return f"ROW({held})::text <> ROW({given})::text"

    def stamp(self, table: str) -> str | None:
        """Digest where each row is and which transaction wrote it: no cheaper sign of change is sound."""
        if not (found := self._find(table)):
            return None
        rows = f"SELECT count(*), sum(hashtidextended(ctid, xmin::text::int8))::text FROM {found.sql_name}"
        return digest([found.oid, self._fields(found), self.fetch(rows)])

    def _refuse(self, query: str, column: str, to: str) -> None:
        """Refuse the value that a query finds, or that makes it fail."""
        try:
            with translating():
                found = self.fetch(query)
        except (self.errors[0], EngineError) as error:
            cause = self.reworded(error).cause if isinstance(error, EngineError) else self.explain(error)
            raise FlowletsError(f"the column {column!r} is {to}: {cause}", "cast it in the pipeline") from None
        if found:
            raise would_change(found[0][0], column, to)

    def _open(self) -> None:
        given = {**_URL_DEFAULTS, "password": self.connection and self.connection.value("password")}
        added = [
            f"{key}={quote(value, safe='')}" for key, value in given.items() if value and f"{key}=" not in self.url
        ]
        self.open("postgres", "adbc_driver_postgresql", self.url + ("&" if "?" in self.url else "?") + "&".join(added))
        self.execute(_SESSION)

    def _find(self, table: str) -> _Relation | None:
        """Find a table by its name as SQL reads it, or else just as it is written."""
        folded = ".".join(map(quote_name, _name_parts(table)))
        exact = ".".join(map(quote_name, table.split(".", 1)))
        found = self.fetch(
            "SELECT c.oid::int8, format('%I.%I', nspname, relname), relkind::text FROM pg_class c "
            f"JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = coalesce(to_regclass({quote_text(folded)}), "
            f"to_regclass({quote_text(exact)}))"
        )
        return _Relation(*found[0]) if found else None

    def _require(self, source: Source) -> _Relation:
        if not (table := self._find(source.table_name or "")):
            raise self.no_table(source.table_name or "")
        return table

    def _fields(self, table: _Relation) -> list[_Field]:
        base = _BASE_TYPE.format(type="atttypid", modifier="atttypmod", told=_KIND)
        return [_field(*row) for row in self.fetch(f"SELECT attname::text, {base} {_attributes(table)}")]

    def _query_fields(self, query: str) -> list[_Field]:
        empty = f"(SELECT) AS one LEFT JOIN (SELECT * FROM {query} AS t LIMIT 0) AS t"
        row = f"SELECT row_to_json(r) FROM (SELECT t.* FROM {empty} ON true) AS r"
        names = [name for (name,) in self.fetch(f"SELECT json_object_keys(({row}))")]
        types = (
            _BASE_TYPE.format(type=f"pg_typeof(c{at})::oid", modifier="-1", told=_KIND) for at in range(len(names))
        )
        found = self.fetch(f"SELECT {', '.join(types)} FROM {empty}({_numbered(names)}) ON true")[0] if names else ()
        return [_field(name, text) for name, text in zip(names, found, strict=True)]

    def _key(self, table: _Relation) -> list[str]:
        """Find the primary key. That of a table with heirs does not hold for their rows."""
        found = self.fetch(
            "SELECT attname::text FROM pg_constraint JOIN pg_class c ON c.oid = conrelid, "
            "unnest(conkey) WITH ORDINALITY AS k(number, at), pg_attribute "
            f"WHERE conrelid = {table.oid} AND contype = 'p' AND attrelid = conrelid AND attnum = number "
            "AND (relkind = 'p' OR NOT relhassubclass) ORDER BY at"
        )
        return [name for (name,) in found]

    def _mark(self, table: _Relation, fields: Sequence[_Field]) -> dict[str, Any] | None:
        """Note the snapshot, and all that can change a table's rows and leave their `xmin` as it was."""
        tree = _TREE.format(table.oid)
        ((snapshot, is_replica, unsound, *shape),) = self.fetch(
            f"SELECT txid_current_snapshot()::text, pg_is_in_recovery(), "
            f"EXISTS (SELECT FROM pg_class WHERE oid IN {tree} AND "
            "(relrowsecurity OR relpersistence <> 'p' OR relkind NOT IN ('r', 'p'))), "
            "extract(epoch FROM pg_postmaster_start_time())::text, current_database()::text, "
            "current_setting('lc_monetary'), current_setting('TimeZone'), "
            f"(SELECT string_agg(oid || ':' || relfilenode, ' ' ORDER BY oid) FROM pg_class WHERE oid IN {tree}), "
            "(SELECT md5(string_agg(attnum || ':' || xmin::text, ' ' ORDER BY attrelid, attnum)) FROM pg_attribute "
            f"WHERE attrelid IN {tree}), "
            "(SELECT md5(string_agg(oid || enumlabel::text, ' ' ORDER BY oid)) FROM pg_enum), "
            "(SELECT md5(string_agg(a.xmin::text, ' ' ORDER BY attrelid, attnum)) FROM pg_attribute a "
            "JOIN pg_class c ON c.oid = attrelid WHERE relkind = 'c')"
        )
        if unsound or any(field.type.lstrip("_").startswith(("reg", "aclitem")) for field in fields):
            return None
        xmin, xmax, _ = snapshot.split(":")
        whole = None if is_replica else snapshot  # a replica's does not list the open transactions
        return {"snapshot": whole, "xmin": int(xmin), "xmax": int(xmax), "shape": digest([shape, fields])}

    def _select(
        self, rows: str, fields: Sequence[_Field], mark: dict[str, Any] | None = None, as_text: Sequence[str] = ()
    ) -> Rows:
        """Start the stream. An odd value stops it, and the retry first looks which columns must come as text."""
        if not fields:
            raise FlowletsError("it has no columns")
        rows = f"{rows} AS t({_numbered(fields)})"
        readings = [_reading(field, f"c{at}") for at, field in enumerate(fields)]
        if self.is_retry and (risky := {at: reading.odd for at, reading in enumerate(readings) if reading.odd}):
            (found,) = self.fetch(f"SELECT {', '.join(f'bool_or({odd})' for odd in risky.values())} FROM {rows}")
            as_text = [*as_text, *(fields[at].name for at, is_odd in zip(risky, found, strict=True) if is_odd)]
        for at, field in enumerate(fields):
            if field.name in as_text:
                readings[at] = _Reading(f"c{at}::text", "VARCHAR", loose=_MOMENTS.get(field.type))
        sql = f"SELECT {', '.join(f'{reading.cell} AS c{at}' for at, reading in enumerate(readings))} FROM {rows}"
        if odd := " OR ".join(reading.odd for reading in readings if reading.odd):
            sql += f" WHERE CASE WHEN {odd} THEN ('{_ODD}' || random())::bool ELSE true END"
        pairs = list(zip(fields, readings, strict=True))
        cells = (
            f"CAST(c{at} AS {reading.type}) AS {quote_name(field.name)}" for at, (field, reading) in enumerate(pairs)
        )
        return Rows(
            f"SELECT {', '.join(cells)} FROM {self.stream(sql)}",
            [Column(field.name, reading.type) for field, reading in pairs],
            loose={field.name: reading.loose for field, reading in pairs if reading.loose},
            mark=mark and mark | {"as_text": sorted(set(as_text))},
        )

    def _sendable(self, rows: Query) -> tuple[str, list[str]]:
        """Write the SELECT of the rows as they can be sent whole, and list the types that they then have there."""
        nanos = [(name, quote_name(name)) for name, type_name in rows.columns if type_name == "TIMESTAMP_NS"]
        refuse_first(
            self.cursor, rows, [(name, "timestamp", f"nanosecond({cell}) % 1000 <> 0") for name, cell in nanos]
        )
        moments = [name for name, type_name in rows.columns if re.fullmatch(r"(DATE|TIMESTAMP)[\w ]*", type_name)]
        infinite = "".join(f", bool_or(isinf({quote_name(name)}))" for name in moments)
        _, *found = self.cursor.execute(f"SELECT count(*){infinite} FROM ({rows.sql})").fetchall()[0]
        as_text = {name for name, is_infinite in zip(moments, found, strict=True) if is_infinite}
        cells, types = [], []
        for column in rows.columns:
            (own, sent), cell = _written(column), quote_name(column.name)
            if column.name in as_text or sent == "VARCHAR":
                value, own = _as_text(cell, column.type), "text"
            elif sent == "VARCHAR[]":
                value, own = f"list_transform({cell}, lambda x: {_as_text('x', item_type(column.type))})", "text[]"
            else:
                value = f"CAST({cell} AS {sent or column.type})"
            cells.append(f"{value} AS {cell}")
            types.append(own)
        return f"SELECT {', '.join(cells)} FROM ({rows.sql})", types


def _attributes(table: _Relation) -> str:
    return f"FROM pg_attribute WHERE attrelid = {table.oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"


def _field(name: str, described: str) -> _Field:
    type_name, _, modifier = described.rpartition(" ")
    return _Field(name, type_name, int(modifier))


def _names(fields: Sequence[_Field]) -> str:
    return ", ".join(quote_name(field.name) for field in fields)


def _numbered(columns: Sequence[object]) -> str:
    return ", ".join(f"c{at}" for at in range(len(columns)))


def _name_parts(table: str) -> list[str]:
    """Split `schema.table` as SQL does: a name in quotes keeps its case and its dots."""
    found = re.findall(r'"((?:[^"]|"")+)"|([^."]+)', table)
    if not 1 <= len(found) <= 2:
        raise FlowletsError(f"{table!r} is not a valid table name", "write table or schema.table")
    return [quoted.replace('""', '"') or plain.lower() for quoted, plain in found]


def _reading(field: _Field, cell: str) -> _Reading:
    kind = field.type
    if kind in _PLAIN:
        return _Reading(f"{cell}::{kind}", _PLAIN[kind])
    if kind in _MOMENTS:
        return _Reading(f"{cell}::{kind}", _MOMENTS[kind], f"{cell} = '-infinity' OR {cell} > '290000-01-01'")
    if kind == "interval":
        hours = f"abs(extract(hour FROM {cell}))"
        return _Reading(f"{cell}::interval", "INTERVAL", f"{hours} > 2500000")
    if kind in ("numeric", "money", "_numeric"):
        digits, scale = divmod(field.modifier - 4, 2**16)
        is_declared = field.modifier >= 4 and scale <= digits <= 38
        if kind != "_numeric" and is_declared:
            return _Reading(f"{cell}::text", f"DECIMAL({digits},{scale})", f"{cell} = 'NaN'")
        if kind != "_numeric":
            return _Reading(f"{cell}::numeric::text", "VARCHAR", loose="DECIMAL")
        if is_declared:
            odd = f"{_not_flat(cell)} OR 'NaN' = ANY({cell})"
            return _Reading(f"{cell}::text[]", f"DECIMAL({digits},{scale})[]", odd)
    if kind == "json":
        odd = f"strpos({cell}::text, '\\u') > 0 AND {cell}::text ~* '{_LONE_SURROGATE}'"
        return _Reading(f"{cell}::text", "JSON", odd)
    if kind == "jsonb":
        return _Reading(f"{cell}::text", "JSON")
    if kind == "oid":
        return _Reading(f"{cell}::int8", "BIGINT")
    if kind.startswith("_"):
        item = kind[1:] if kind[1:] in _PLAIN else "text"
        return _Reading(f"{cell}::{item}[]", f"{_PLAIN[item]}[]", _not_flat(cell))
    # The type's own output, which its cast to text is not: that adds /32 to an inet.
    return _Reading(f"CASE WHEN num_nonnulls({cell}) = 1 THEN format('%s', {cell}) END", "VARCHAR")


def _not_flat(array: str) -> str:
    return f"array_ndims({array}) > 1 OR array_lower({array}, 1) <> 1"


def _written(column: Column) -> tuple[str, str | None]:
    """Return the type in PostgreSQL that holds a column, and the type of DuckDB in which it is sent."""
    name, kind = column
    if is_decimal(kind):
        return f"numeric{kind.removeprefix('DECIMAL')}", None
    if is_list(kind) and not is_nested(item := item_type(kind)):
        own, sent = _written(Column(name, item))
        is_plain = item in ("BOOLEAN", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "BLOB")
        return f"{own}[]", f"{sent or item}[]" if is_plain else "VARCHAR[]"
    if is_nested(kind):
        return "json", "VARCHAR"
    if kind.startswith("ENUM"):
        return "text", "VARCHAR"
    if kind not in _WRITTEN:
        raise FlowletsError(f"PostgreSQL has no type for the column {name!r}, a {kind}", "cast it to VARCHAR")
    return _WRITTEN[kind]


def _as_text(cell: str, type_name: str) -> str:
    """Write a value as PostgreSQL reads it."""
    if is_nested(type_name):
        return f"CAST(to_json({cell}) AS VARCHAR)"
    if type_name.startswith(("DATE", "TIMESTAMP")):
        return rf"regexp_replace(CAST({cell} AS VARCHAR), ' \(BC\)(.*)', '\1 BC')"
    if type_name == "INTERVAL":  # a sign before each part, or the first one's may count for all
        months, micros = f"year({cell}) * 12 + month({cell})", f"(hour({cell}) * 60 + minute({cell})) * 60000000"
        return f"printf('%+d months %+d days %+d microseconds', {months}, day({cell}), {micros} + microsecond({cell}))"
    return f"CAST({cell} AS VARCHAR)"


def _converted(value: str, own: str, to: str) -> tuple[str, str | None]:
    """Write a value in the column's type, and the condition under which that changes it."""
    if own == to:
        return value, None
    is_number = re.match("smallint|integer|bigint|numeric|real|double|money", to)
    if is_number and own in ("real", "double precision") and to.startswith("numeric"):
        return f"CAST({value}::text AS {to})", f"CAST({value}::text AS {to}) <> {value}::text::numeric"
    cast = f"CAST({value} AS {to})"
    if to == "jsonb":  # of a repeated key it keeps the last
        keys = "length({0}::text) - length(regexp_replace({0}::text, '(\"\\s*):', '\\1', 'g'))"
        return cast, f"{keys.format(cast)} < {keys.format(value)}"
    if own == "json" or to == "json":
        return cast, f"{cast}::text <> {value}::text"
    if to.startswith("character(") and not to.endswith("]"):  # its padding means nothing
        return cast, f"{cast} <> {value}::text::bpchar"
    if own == "text" and is_number and not to.endswith("]"):
        number = f"{cast}::numeric" if to == "money" else f"{cast}::text::numeric"
        return cast, f"{number} <> {value}::numeric OR {value} ~ '^[+-]?0[0-9]'"
    if own == "text" and to == "uuid":
        return cast, f"{cast} IS NULL AND {value} IS NOT NULL"  # any spelling will do
    if own == "text":
        return cast, f"format('%s', {cast}) <> {value}"
    if own.startswith("numeric") and to in ("real", "double precision"):
        return cast, f"{cast}::text::numeric <> {value}"
    return cast, f"CAST({cast} AS {re.sub('[(].*[)]', '', own)}) <> {value}"
