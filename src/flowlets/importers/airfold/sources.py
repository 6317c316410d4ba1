"""Turns an Airfold source into ours: its columns, and what its engine does to rows."""

from __future__ import annotations

import re
from typing import NamedTuple

from sqlglot import exp

from flowlets.build.stored import source_text
from flowlets.engines.instances import engine_of
from flowlets.importers.airfold.clickhouse.expressions import ExpressionTranslator
from flowlets.importers.airfold.clickhouse.names import ClickHouseTable, JoinedTable, OuterScope, SelectScope
from flowlets.importers.airfold.clickhouse.parsing import Unsupported, parse
from flowlets.importers.airfold.clickhouse.types import Type, parse_type, split_arguments
from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver, column
from flowlets.importers.airfold.files import AirfoldSource, Spec
from flowlets.importers.incoming import Incoming, Staging, as_identifier, placed
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Key, Location
from flowlets.model.source import LatestRows, Source
from flowlets.project.documents import pair

ENGINE = "(engine)"  # under [clickhouse], beside the columns

_KEEP_EVERY_ROW = ("mergetree", "log", "tinylog", "stripelog", "memory", "null")
_FOLD_ROWS = ("aggregatingmergetree", "summingmergetree")  # as a target's own aggregate does
_CLAUSE = r"\b(?:ORDER\s+BY|PARTITION\s+BY|PRIMARY\s+KEY|SAMPLE\s+BY|SETTINGS|TTL)\b"
_PATH = re.compile(r"\s+[`'\"]?(\$[.\[][^\s`'\"]*)[`'\"]?")


class _TableEngine(NamedTuple):
    name: str
    arguments: list[str]
    key: str

    @property
    def kind(self) -> str:
        return re.sub("^(replicated|shared)", "", self.name.lower())


def from_source(staging: Staging, spec: Spec, source: AirfoldSource, on: TypeResolver, *, is_target: bool) -> Incoming:
    types, columns, spellings = _columns(staging, spec, source)
    table: Table = {"description": (source.description or "").strip(), "columns": columns}
    try:
        engine = _engine_of(source, is_target=is_target)
        latest = _latest(engine, types, on) if engine.kind == "replacingmergetree" else None
    except FlowletsError as error:
        raise placed(error, spec.part.place_of("settings")) from None
    if source.type.lower() != "table":
        table |= _connected(staging, spec, source)
    if latest and "table" not in table:  # a database's copy has one row for each key anyway
        table["latest"] = latest.table()
    if engine.kind == "null":
        staging.job.notice(f"{spec.place.file}: {spec.name!r} keeps its rows, so that its targets can be made again")
    elif source.settings and not latest:
        staging.job.notice(f"{spec.place.file}: the settings of {spec.name!r} are about storage, and were left out")
    spellings |= {ENGINE: "Null"} if engine.kind == "null" else {}
    is_ingested = source.type.lower() == "table" and not is_target
    sections = {"defaults": _defaults(staging, types, on) if is_ingested else {}, "clickhouse": spellings}
    text = source_text(Source.parse(table)) + "".join(
        f"\n[{name}]\n" + "".join(pair(*item) for item in keys.items()) for name, keys in sections.items() if keys
    )
    parts: dict[tuple[Key, ...], Location] = {("columns", name): spec.part.place_of("cols", name) for name in columns}
    return Incoming("source", spec.name, text, spec.place, parts)


def _columns(staging: Staging, spec: Spec, source: AirfoldSource) -> tuple[dict[str, Type], Table, dict[str, str]]:
    """Returns each column's type, its entry under [columns], and its type as ClickHouse spells it."""
    types, columns, spellings, errors = {}, Table(), {}, []
    timezone = staging.project.settings.timezone
    for name, text in source.cols.items():
        path, spellings[name] = _PATH.search(text), _PATH.sub("", text)
        try:
            declared = types[name] = parse_type(spellings[name])
            if declared.zone not in (None, timezone):
                fix = f'set timezone = "{declared.zone}" in flowlets.toml, or take the zone out of the type'
                raise Unsupported(f"a column in the zone {declared.zone}, in a project in {timezone},", fix)
        except FlowletsError as error:
            errors.append(placed(error, spec.part.place_of("cols", name).at(label=f"column {name!r}")))
            continue
        is_nested = path and path[1] != f"$.{name}"
        columns[name] = (
            {"type": declared.name, "path": path[1].replace("[:]", "[*]")} if path and is_nested else declared.name
        )
    for later in errors[1:]:
        staging.refuse(later)
    if errors:
        raise errors[0]
    return types, columns, spellings


def _defaults(staging: Staging, types: dict[str, Type], on: TypeResolver) -> dict[str, str]:
    """Returns what ClickHouse stores in each column that is not Nullable, where a row has no value for it."""
    values = {name: on.default(column("", own)) for name, own in types.items() if not (own.nullable or own.state)}
    cells = ", ".join(f"CAST({value.sql} AS VARCHAR)" for value in values.values())
    with engine_of(staging.project).cursor(staging.job) as cursor:
        return dict(zip(values, cursor.execute(f"SELECT [{cells}]").fetchall()[0][0], strict=True))


def _engine_of(source: AirfoldSource, *, is_target: bool) -> _TableEngine:
    """Reads the settings, and refuses an engine that changes rows in a way that is not kept.

    They are a table, or the text of ClickHouse's ENGINE clause, or a list of such lines.
    """
    settings = source.settings
    if isinstance(settings, dict):
        engine = "Null" if settings.get("engine", "") is None else settings.get("engine") or ""  # YAML's null
        clauses = (
            f"{key.replace('_', ' ')} {_listed(part)}" for key, part in settings.items() if key != "engine" and part
        )
        words = " ".join([str(engine), *clauses])
    else:
        words = " ".join(map(str, settings)) if isinstance(settings, list) else str(settings or "")
    head, *clauses_after = re.split(f"(?<![`\\w])(?={_CLAUSE}\\s)", words, flags=re.IGNORECASE)
    named = re.match(r"\s*(?:ENGINE\s*=?\s*)?(\w+)\s*(?:\((.*)\))?", head, re.IGNORECASE | re.DOTALL)
    found = {
        clause.split()[0].lower(): re.sub(_CLAUSE, "", clause, count=1, flags=re.IGNORECASE) for clause in clauses_after
    }
    arguments = [argument for argument in split_arguments(named[2] or "") if argument[0] != "'"] if named else []
    table_engine = _TableEngine(
        named[1] if named else "MergeTree", arguments, found.get("order") or found.get("primary", "")
    )
    kind = table_engine.kind
    if kind not in (*_KEEP_EVERY_ROW, "replacingmergetree") and not (is_target and kind in _FOLD_ROWS):
        fix = "use MergeTree, and say in a pipeline (with dedupe or aggregate) which rows count"
        fix = "push it with the pipe that writes to it" if kind in _FOLD_ROWS else fix
        raise Unsupported(f"the engine {table_engine.name}, which changes or drops rows,", fix)
    if "ttl" in found:
        raise Unsupported("a TTL, which drops rows,", "leave it out, and filter by time in the pipes that read it")
    return table_engine


def _listed(value: object) -> str:
    return f"({', '.join(map(str, value))})" if isinstance(value, list) else str(value)


def _latest(engine: _TableEngine, types: dict[str, Type], on: TypeResolver) -> LatestRows:
    """Says which rows of a ReplacingMergeTree count: the last of each sorting key, or that of the highest version."""
    key = parse(f"SELECT {engine.key}").expressions[0].unnest() if engine.key.strip() else exp.Tuple()
    is_tuple = isinstance(key, exp.Tuple) or (isinstance(key, exp.Anonymous) and key.name.lower() == "tuple")
    if not (terms := key.expressions if is_tuple else [key]):
        raise Unsupported(f"a {engine.name} with no ORDER BY", "give it the key of its rows")

    def nothing(*_: object) -> ClickHouseTable:
        raise Unsupported("a subquery in a table's ORDER BY")

    scope = SelectScope(OuterScope(on, nothing, nothing, nothing), {}, {}, grouped=False)  # type: ignore[arg-type]
    values: dict[str, TypedSql] = {name: column(on.name(name), declared) for name, declared in types.items()}
    scope.tables.append(JoinedTable(("",), values, is_native=False))
    names = {value.sql: name for name, value in values.items()}
    keys = [names.get(sql := ExpressionTranslator(scope, of_rows=True).read(term).sql, sql) for term in terms]
    version, deleted, *_ = [*(names[scope.require(name.strip('`"')).sql] for name in engine.arguments), None, None]
    return LatestRows(key=keys, version=version, deleted=deleted)


def _connected(staging: Staging, spec: Spec, source: AirfoldSource) -> Table:
    """Returns the keys that read a connector's table through a connection."""
    place, settings = spec.part.place_of("type"), source.connector
    name = as_identifier(str(settings.get("secret") or "database"))
    if source.type == "S3":
        path = f"s3://{settings.get('bucket', 'BUCKET')}/{str(settings.get('path', '')).lstrip('/')}"
        if name in staging.project.settings.connections:  # a new one would send the user's keys to that bucket
            return {"connection": name, "path": path}
        fix = f"add [connections.{name}] for its bucket to flowlets.toml, and push again"
        raise placed(FlowletsError(f"an S3 source needs a connection named {name!r}, to read {path}", fix), place)
    if source.type not in ("PostgreSQL", "MySQL") or "table" not in settings:
        raise placed(Unsupported(f"a source of the type {source.type}", "ingest its rows into a plain Table"), place)
    name = staging.connection_named(name)
    return {"connection": name, "table": ".".join(filter(None, (settings.get("schema"), settings["table"])))}
