"""Whether the stored rows can be read with other columns than they were written with."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, Place
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, Column
from flowlets.runtime.engine import Engine, EngineError
from flowlets.runtime.intake.declared import widens
from flowlets.runtime.job import Job
from flowlets.runtime.store import parts
from flowlets.runtime.store.manifest import Part
from flowlets.runtime.store.table import Snapshot

_MOST_REMEMBERED = 4096

_proven: set[tuple[str, str, str | None, str]] = set()  # a part never changes, so each question is asked once


def require_lossless(engine: Engine, job: Job, snapshot: Snapshot, columns: Sequence[Column]) -> None:
    """Errors are placed at keys of the source's definition."""
    declared = {name.lower(): type_name for name, type_name in columns}
    for part in snapshot.manifest.parts:
        for held in part.columns if part.columns != columns else ():
            wanted = declared.get(held.name.lower())
            question = (part.file, held.name, wanted, engine.timezone)
            if question in _proven or held.name.startswith(HIDDEN) or (wanted and widens(held.type, wanted)):
                continue
            if (value := _first_loss(engine, job, snapshot, part, held, wanted)) is not None:
                raise _refusal(held, wanted, value)
            if len(_proven) >= _MOST_REMEMBERED:
                _proven.clear()
            _proven.add(question)


def _first_loss(
    engine: Engine, job: Job, snapshot: Snapshot, part: Part, held: Column, wanted: str | None
) -> str | None:
    """A value that does not come back from the type `wanted` as it was."""
    cell = quote_name(held.name)
    back = f"TRY_CAST(TRY_CAST({cell} AS {wanted}) AS {held.type})" if wanted else "NULL"
    rows = parts.select(snapshot.folder, [part], [held])
    try:
        with engine.cursor(job) as cursor:
            query = f"SELECT CAST({cell} AS VARCHAR) FROM ({rows}) WHERE {back} IS DISTINCT FROM {cell} LIMIT 1"
            return next((str(value) for (value,) in cursor.execute(query).fetchall()), None)
    except EngineError as error:
        if wanted and error.kind in ("Binder", "Conversion", "Mismatch Type"):  # no such cast exists
            return _first_loss(engine, job, snapshot, part, held, None)
        raise


def _refusal(held: Column, wanted: str | None, value: str) -> FlowletsError:
    if wanted is None:
        cause = f"the column {held.name!r} is gone, but stored rows have values in it, such as {shown(value)}"
        fix = f'put it back under [columns] as "{held.type}"; a pipeline can drop or rename it'
        return FlowletsError(cause, fix, Place(keys=("columns",)))
    cause = f"the column {held.name!r} is stored as {held.type}, and {wanted} would not keep its value {shown(value)}"
    fix = f"set it back to {held.type} or a wider type, or retract the batches with such values"
    return FlowletsError(cause, fix, Place(keys=("columns", held.name)))
