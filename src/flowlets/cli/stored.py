"""Commands on stored sources."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from flowlets.cli.common import current_project, name_argument, notice, output_options, print_records, say, working
from flowlets.model.display import counted


@click.command()
@name_argument("source", name="source")
@click.argument("file", type=click.Path(path_type=Path, allow_dash=True, readable=False))
@click.option("--key", help="Names the batch, so that a retry adds nothing.")
def ingest(source: str, file: Path, key: str | None) -> None:
    """Append a file's rows to a stored source.

    All or nothing. FILE may be - for standard input. A missing source is created, and the targets that read it follow.

    \b
      flowlets ingest events monday.csv --key monday
      zcat today.ndjson.gz | flowlets ingest events -
    """
    from flowlets.build import ingest as ingesting
    from flowlets.build.following import update_readers
    from flowlets.connectors.readers.files import rereadable, spool

    project, label = current_project(), str(file)
    with working() as job:
        with ingesting.scratch(project) as folder:
            if label == "-":
                file, label = spool(sys.stdin.buffer, folder), "standard input"
            file = rereadable(file, folder)
            name, batch, repeated, created = ingesting.ingest(
                project, job, source, file, key=key, label=label, update=False
            )
        if created:
            notice(f"wrote its columns to sources/{name}.toml")
        done = f"batch {batch.number} of {name}: {counted(batch.rows, 'row')}"
        say(f"{done}, already ingested with this key" if repeated else done)
        update_readers(project, job, name)


@click.command()
@name_argument("source", name="source")
@output_options
def batches(source: str, format: str | None, out: Path | None) -> None:
    """List the batches of a stored source, oldest first."""
    from datetime import datetime

    from flowlets.build.batches import batches as standing

    project = current_project()
    columns = {"batch": "BIGINT", "key": "VARCHAR", "rows": "BIGINT", "ingested_at": "TIMESTAMP", "file": "VARCHAR"}
    records = [
        (batch.number, batch.key, batch.rows, datetime.fromisoformat(batch.at).replace(tzinfo=None), batch.file)
        for batch in standing(project, source)
    ]
    print_records(columns, records, format, out)


@click.command()
@name_argument("source", name="source")
@click.argument("batch")
def retract(source: str, batch: str) -> None:
    """Remove an ingested batch, by its number or key.

    \b
      flowlets retract events 12
      flowlets retract events monday
    """
    from flowlets.build import batches as stored

    with working() as job:
        gone = stored.retract(current_project(), job, source, batch)
    say(f"retracted batch {gone.number} of {source}: {counted(gone.rows, 'row')}")
