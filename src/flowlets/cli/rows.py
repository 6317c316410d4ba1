"""Commands that compute rows."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flowlets.cli.common import (
    current_project,
    name_argument,
    output_format,
    output_options,
    pairs_option,
    print_bytes,
    print_records,
    print_rows,
    unlisted,
    working,
)

if TYPE_CHECKING:
    from flowlets.model.pipeline import EngineName

_engine_option = click.option(
    "--engine", type=click.Choice(["duckdb", "spark"]), help="Override the pipeline's engine."
)
_step_option = click.option(
    "--step", "stream", metavar="STREAM", help="Use the rows of this step or stream instead of the result."
)
_params_option = pairs_option("--param", "params", "A value for one of the pipeline's params.")


@click.command()
@name_argument("pipeline", "source")
@_step_option
@_params_option
@_engine_option
@click.option("--limit", type=unlisted(click.IntRange(0, 10**18)), metavar="N", help="Print only the first N rows.")
@click.option("--offline", is_flag=True, help="Do not pull sources: use their last copies.")
@click.option("--overwrite", is_flag=True, help="Let a write replace a table or folder that Flowlets did not write.")
@output_options
def run(
    name: str,
    stream: str | None,
    params: dict[str, str],
    engine: EngineName | None,
    limit: int | None,
    offline: bool,
    overwrite: bool,
    format: str | None,
    out: Path | None,
) -> None:
    """Print the rows of a pipeline or source.

    Database sources are pulled first. Only a whole run writes the pipeline's files and tables; --step writes none.

    \b
    flowlets run revenue --param min_total=10
    flowlets run clean_orders --step typed.rejects
    flowlets run revenue@2 --out before.parquet
    flowlets run revenue --engine spark
    """
    from flowlets.build.running import running
    from flowlets.connectors.files import require_writable

    project, format = current_project(), output_format(format, out)
    if out:
        require_writable(project, out)
    with (
        working() as job,
        running(project, job, name, stream, params, engine, offline=offline, overwrite=overwrite) as rows,
    ):
        if limit is not None:
            rows = rows._replace(query=rows.query._replace(sql=f"SELECT * FROM ({rows.query.sql}\n) LIMIT {limit}"))
        print_rows(rows, format, out, job)


@click.command()
@name_argument("pipeline", name="pipeline")
@_params_option
@output_options
def count(pipeline: str, params: dict[str, str], format: str | None, out: Path | None) -> None:
    """Count each step's rows, to see where they vanish or multiply.

    \b
    flowlets count revenue
    """
    from flowlets.build.running import stream_counts

    with working() as job:
        counts = stream_counts(current_project(), job, pipeline, params)
    print_records({"stream": "VARCHAR", "rows": "BIGINT"}, list(counts.items()), format, out)


@click.command()
@name_argument("flowlet", name="flowlet")
@click.argument("file", type=click.Path(path_type=Path, allow_dash=True, readable=False))
@pairs_option("--arg", "args", "An argument. A list of columns is a,b; a table is a source or a file.")
@output_options
def apply(flowlet: str, file: Path, args: dict[str, str], format: str | None, out: Path | None) -> None:
    """Run one flowlet on one file.

    FILE may be - for stdin. The starter flowlets need no project.

    \b
    flowlets apply clean-email people.csv --arg column=email
    """
    from flowlets.authoring.starters import flowlet_to_apply
    from flowlets.build.running import applying
    from flowlets.connectors.files import require_writable
    from flowlets.connectors.readers.files import rereadable, spool
    from flowlets.project.project import find_project, scratch_project, temporary_folder

    project, format = find_project(Path()) or scratch_project(), output_format(format, out)
    if out:
        require_writable(project, out)
    definition, place = flowlet_to_apply(project, flowlet)
    folder = temporary_folder()
    file = spool(sys.stdin.buffer, folder) if str(file) == "-" else rereadable(file, folder)
    with working() as job, applying(project, job, definition, place, file, args) as rows:
        print_rows(rows, format, out, job)


@click.command()
@name_argument("pipeline", name="pipeline")
@_step_option
@_params_option
@_engine_option
def sql(pipeline: str, stream: str | None, params: dict[str, str], engine: EngineName | None) -> None:
    """Print SQL that gives the same rows in plain DuckDB, or Spark.

    \b
    flowlets sql revenue | duckdb
    flowlets sql revenue --engine spark
    """
    from flowlets.build.running import standalone_sql

    with working() as job:
        text = standalone_sql(current_project(), job, pipeline, stream, params, engine)
    print_bytes([f"{text}\n".encode()])
