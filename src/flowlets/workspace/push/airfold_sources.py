"""An Airfold source as a stored source."""

from __future__ import annotations

import re

from flowlets.compiler.clickhouse.parsing import Unsupported
from flowlets.compiler.clickhouse.types import parse_type
from flowlets.library.documents import document, pair
from flowlets.model.errors import blame
from flowlets.runtime.job import Job
from flowlets.workspace.push.airfold_files import AirfoldSource, Spec

_KEEP_EVERY_ROW = ("mergetree", "log", "tinylog", "stripelog", "memory")
_FOLD_ROWS = ("aggregatingmergetree", "summingmergetree")  # as a target's own aggregate does


def source_text(spec: Spec, source: AirfoldSource, job: Job, timezone: str, *, is_target: bool) -> str:
    with blame(spec.place):
        if source.type.lower() != "table":
            raise Unsupported(f"a source of the type {source.type}")
        _check_settings(source, is_target=is_target)
    if source.settings:
        job.notice(f"{spec.place.file}: the settings of {spec.name!r} are about storage, and were left out")
    columns = {}
    for name, text in source.cols.items():
        with blame(spec.place.at(label=f"column {name!r}")):
            declared = parse_type(text)
            if declared.zone not in (None, timezone):
                fix = f'set timezone = "{declared.zone}" in flowlets.toml, or take the zone out of the type'
                raise Unsupported(f"a column in the zone {declared.zone}, in a project in {timezone},", fix)
        columns[name] = declared.name
    head = document({"description": source.description.strip()} if source.description else {})
    tables = {"columns": columns, "clickhouse": source.cols}
    sections = (f"[{key}]\n" + "".join(pair(*each) for each in table.items()) for key, table in tables.items())
    return "\n".join(filter(None, [head, *sections]))


def _check_settings(source: AirfoldSource, *, is_target: bool) -> None:
    """They are a table, or the text of ClickHouse's ENGINE clause, or a list of such lines."""
    settings = source.settings
    if isinstance(settings, dict):
        engine, words = str(settings.get("engine") or ""), " ".join(f"{key} {part}" for key, part in settings.items())
    else:
        engine = words = " ".join(map(str, settings)) if isinstance(settings, list) else str(settings or "")
    named = re.match(r"\s*(?:ENGINE\s*=?\s*)?(?!ORDER|PARTITION|PRIMARY|SETTINGS)(\w+)", engine, re.IGNORECASE)
    kind = re.sub("^(replicated|shared)", "", named[1].lower()) if named else "mergetree"
    if named and kind not in _KEEP_EVERY_ROW and not (is_target and kind in _FOLD_ROWS):
        fix = "use MergeTree, and say in a pipeline (with dedupe or aggregate) which rows count"
        fix = "push it with the pipe that writes to it" if kind in _FOLD_ROWS else fix
        raise Unsupported(f"the engine {named[1]}, which changes or drops rows,", fix)
    if re.search(r"(?<![`\w])TTL\s", words, re.IGNORECASE):
        raise Unsupported("a TTL, which drops rows,", "leave it out, and filter by time in the pipes that read it")
