"""Reads JSON and NDJSON. One pass finds every key and what it holds, and a second takes the values out as text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import groupby

from flowlets.connectors.readers import json_shapes
from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.header import FileColumn, Kind, column_names
from flowlets.connectors.readers.json_files import JsonFile
from flowlets.connectors.readers.json_shapes import NUMBER, TEXT, TRUTH, JsonShape, TooDeep, plain_keys
from flowlets.connectors.readers.reader import Reader, RowRange, Unreadable, fetched
from flowlets.engines.duckdb.paths import path_list, read_parquet
from flowlets.model.errors import FlowletsError
from flowlets.model.names import name_key, quote_text
from flowlets.model.source import ColumnSettings
from flowlets.model.types import is_nested, is_number, is_temporal, leaf_types

_Columns = list[tuple[list[str], JsonShape]]  # each with its keys

_PATH = "\0path "  # marks a path among keys
_PATH_STEP = re.compile(r'\.([^.\["]+)|\."([^"]*)"|\[(\d+|\*)\]')


_PLAIN = ("VARCHAR", "BOOLEAN", "TIME", "UUID", "JSON", "INTERVAL")


class JsonReader(Reader):
    has_fixed_columns = False

    def __init__(self, context: ReadContext) -> None:
        super().__init__(context)
        self._files = [JsonFile(context, position) for position in range(len(context.files))]
        self._path = context.scratch / "cells.parquet"
        self._staging = ""  # SQL that gives the cells as text, as they are in `_path`
        self._cells: dict[int, str] = {}
        self._keys: dict[int, set[str]] = {}  # by file
        self._names: list[str] = []  # of columns that there are even if no row has them
        self._take_meta()
        self.mending(self._stage)

    def select(self) -> str:
        return f"SELECT {self.lined_up('file', self._cells)} FROM {read_parquet([self._path])}"

    def standalone(self) -> str | None:
        if any(file.is_mended for file in self._files):
            return None
        return f"SELECT {self.lined_up('file', self._cells)} FROM ({self._staging})"

    def stretches(self) -> Iterator[RowRange]:
        return (RowRange(file.position, *document) for file in self._files for document in file.rows())

    def mend(self) -> bool:
        refused = [file for file in self._files if not file.is_mended]
        for file in refused:
            file.mend()
        return bool(refused)

    def _take_meta(self) -> None:
        """Read results that Flowlets wrote with the types that they list, as if those were declared."""
        meta, context = self._files[0].meta, self.context
        if not meta or any(file.meta != meta for file in self._files):
            return
        for name, type_name in meta:
            is_exact = all(is_number(leaf) or is_temporal(leaf) or leaf in _PLAIN for leaf in leaf_types(type_name))
            if is_exact and name_key(name) not in context.declared:
                context.listed.setdefault(name_key(name), (name, ColumnSettings()))
                context.declared[name_key(name)] = type_name
        self._names = [name for name, _ in meta]

    def _documents(self, function: str = "read_json_objects", options: str = "") -> str:
        selects = []
        for own, run in groupby(self._files, lambda file: file.options):
            first, *_ = files = list(run)
            position = f"{first.position} + file_index" if len(files) > 1 else first.position
            table = f"{function}({path_list(file.path for file in files)}, {own}{options})"
            selects.append(f"SELECT * FROM {table}" if options else f"SELECT {position} AS file, json FROM {table}")
        return f"({' UNION ALL '.join(selects)})"

    def _stage(self) -> None:
        structures = self._structures()
        row = JsonShape(fields={name: JsonShape() for name in self._names})
        columns = self._with_paths(_columns(structures, row), row)
        self.place(column_names([keys[0] for keys, _ in columns], self.context.notice, trim=False))
        places = {key: at for at, (keys, _) in enumerate(columns) for key in keys}
        self.fields_by_file = {
            file: {places[key] for key in keys if key in places} for file, keys in self._keys.items()
        }
        wanted = [(keys, shape, self._structure(at, shape)) for at, (keys, shape) in enumerate(columns)]
        plain = plain_keys(row.fields)
        all_plain = len(plain) == len(row.fields)
        plain -= {keys[0] for keys, _ in columns if keys[-1].startswith(_PATH)}
        together = {keys[0]: structure for keys, _, structure in wanted if keys[0] in plain}
        self._refuse_repeated_keys(together, all_plain=all_plain)
        ranks = {key: rank for rank, key in enumerate(together, 1)}
        cells = [
            f"struct_extract_at(cells, {ranks[keys[0]]})" if keys[0] in plain else _by_pointer(keys, structure)
            for keys, _, structure in wanted
        ]
        documents = f"(SELECT file, {json_shapes.marked('json')} AS document FROM {self._documents()})"
        if together:
            documents = f"(SELECT *, from_json(document, {quote_text(json.dumps(together))}) AS cells FROM {documents})"
        self._staging = f"SELECT {''.join(f'{cell} AS t{at}, ' for at, cell in enumerate(cells))}file FROM {documents}"
        self.copy(self._staging, self._path)
        for at, (_, shape, structure) in enumerate(wanted):
            self.fields[at], self._cells[at] = self._typed(self.fields[at].name, shape, structure, f"t{at}")
        if nested := {at: shape for at, (_, shape, own) in enumerate(wanted) if own not in ("JSON", "VARCHAR")}:
            rows, named = read_parquet([self._path]), [(self.fields[at].name, f"t{at}", nested[at]) for at in nested]
            values = json_shapes.typed(self.context, named, rows)
            types = self.context.cursor.execute(f"SELECT {', '.join(values)} FROM {rows} LIMIT 0").description
            for at, value, (_, type_name, *_) in zip(nested, values, types, strict=True):
                self.fields[at], self._cells[at] = FileColumn(self.fields[at].name, Kind.TYPED, str(type_name)), value

    def _with_paths(self, columns: _Columns, row: JsonShape) -> _Columns:
        """Add the columns that have a `path`, which take the place of the keys that they reach into."""
        listed, found, reached = (
            self.context.listed,
            {name_key(keys[0]): (keys, shape) for keys, shape in columns},
            set(),
        )
        nested = {key: (name, own.path) for key, (name, own) in listed.items() if own.path}
        for key, (name, path) in nested.items():
            first, shape = _shape_at(row, path)
            keys, own_shape = found.get(key, ([name], JsonShape()))
            is_own = name_key(first) != key  # a row may also have the value under the column's name
            found[key] = [*keys, _PATH + path], JsonShape.union([shape, own_shape]) if is_own else shape
            reached.add(name_key(first))
            for keys_of_file in self._keys.values():
                keys_of_file.add(name)
        others = [column for column in columns if name_key(column[0][0]) not in {*nested, *(reached - listed.keys())}]
        return [*others, *(found[key] for key in nested)]

    def _structures(self) -> Iterator[object]:
        """Each different structure of a row, in the order of the files."""
        path = self.context.scratch / "structures.parquet"  # to number the rows as they are read takes one thread
        self.copy(f"SELECT json_structure(json) AS structure, file FROM {self._documents()}", path)
        self.context.cursor.execute(
            f"SELECT CAST(structure AS VARCHAR), list(DISTINCT file) FROM {read_parquet([path])}"
            " GROUP BY 1 ORDER BY min(file_row_number)"
        )
        for text, files in fetched(self.context.cursor):
            self.context.job.raise_if_cancelled()
            if not text.startswith(("{", '"JSON"')):
                raise Unreadable
            try:
                structure = json.loads(text)
            except RecursionError:
                raise Unreadable from None
            for file in files:
                self._keys.setdefault(file, set()).update(structure if isinstance(structure, dict) else ())
            yield structure

    def _structure(self, at: int, shape: JsonShape) -> object:
        declared = self._declared(at)
        if declared and is_nested(declared):
            shape.expect(self.context.cursor.sqltype(declared))
            return shape.as_text()
        if shape.is_scalar:
            return "JSON" if declared == "JSON" else "VARCHAR"
        return "JSON" if declared else shape.as_text()

    def _declared(self, at: int) -> str | None:
        return self.context.column(self.fields[at].name).type

    def _refuse_repeated_keys(self, structure: dict[str, object], *, all_plain: bool) -> None:
        """Fail on an object with a key twice. from_json would keep one value; read_json fails, at any depth."""
        cursor = self.context.cursor
        if structure:
            query = f"SELECT from_json('{{}}', {quote_text(json.dumps(structure))}) LIMIT 0"
            fields = cursor.execute(query).description[0][1].children
            types = ", ".join(f"{quote_text(name)}: {quote_text(str(type_name))}" for name, type_name in fields)
            rows = self._documents("read_json", f", records=true, columns={{{types}}}")
            cursor.execute(f"SELECT count(COLUMNS(*)) FROM {rows}").fetchall()
        repeated = f"SELECT 1 FROM {self._documents()} WHERE len(json_keys(json)) > list_unique(json_keys(json))"
        if not all_plain and cursor.execute(f"{repeated} LIMIT 1").fetchall():
            raise Unreadable

    def _typed(self, name: str, shape: JsonShape, structure: object, cell: str) -> tuple[FileColumn, str]:
        declared = self.context.column(name).type
        if structure == "JSON" and declared and declared != "JSON" and not is_nested(declared):
            text = json_shapes.json_text(cell)
            return FileColumn(name, Kind.MIXED), f"""if(starts_with({text}, '"'), {text} ->> '$', {text})"""
        if structure == "JSON":
            return FileColumn(name, Kind.TYPED, "JSON"), f"CAST({json_shapes.json_text(cell)} AS JSON)"
        if shape.kind == TRUTH and not declared:
            return FileColumn(name, Kind.TYPED, "BOOLEAN"), f"CAST({cell} AS BOOLEAN)"
        kinds = {TEXT: Kind.STRING, NUMBER: Kind.NUMBER}
        kind = kinds.get(shape.kind, Kind.POINTED if self.context.column(name).nulls else Kind.MIXED)
        return FileColumn(name, kind), json_shapes.scalar_text(cell) if NUMBER in shape.kinds else cell


def _columns(structures: Iterator[object], row: JsonShape) -> _Columns:
    """The keys of each column, and its shape. Keys that differ in letter case are one, unless a row has both."""
    apart: set[str] = set()
    try:
        for structure in structures:
            row.absorb(structure)
            if isinstance(structure, dict) and len(set(map(name_key, structure))) < len(structure):
                apart.update(name_key(key) for key in structure.keys() - plain_keys(structure))
    except TooDeep:
        raise Unreadable from None
    columns: dict[str, list[str]] = {}
    for key in row.fields:
        columns.setdefault(key if name_key(key) in apart else name_key(key), []).append(key)
    return [(keys, JsonShape.union([row.fields[key] for key in keys])) for keys in columns.values()]


def _shape_at(row: JsonShape, path: str) -> tuple[str, JsonShape]:
    """The first key of a path such as $.items[*].id, and the shape of what it finds."""
    if _PATH_STEP.sub("", path) != "$":
        raise FlowletsError(f"{path!r} is not a path into JSON", "write one such as $.timing.ms, or $.items[0].id")
    steps, shape = _PATH_STEP.findall(path), row
    for plain, quoted, index in steps:
        shape = (shape.item if index else shape.fields.get(plain or quoted)) or JsonShape()
    return steps[0][0] or steps[0][1], JsonShape({json_shapes.LIST}, item=shape) if "[*]" in path else shape


def _by_pointer(keys: list[str], structure: object) -> str:
    """SQL for the value of a key that from_json cannot name, or of a path."""
    pointers = [
        key.removeprefix(_PATH) if key.startswith(_PATH) else "/" + key.replace("~", "~0").replace("/", "~1")
        for key in sorted(keys, key=lambda key: not key.startswith(_PATH))
    ]
    found = [f"json_extract(document, {quote_text(pointer)})" for pointer in pointers]
    if keys[-1].startswith(_PATH) and "[*]" in keys[-1]:  # it gives a list, which is empty where there is nothing
        found[0] = f"nullif(to_json({found[0]}), '[]')"
        found.append("'[]'")
    return f"from_json(coalesce({', '.join(found)}), {quote_text(json.dumps(structure))})"
