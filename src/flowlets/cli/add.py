"""The command that makes a source of a file or a table."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Any

import click

from flowlets.cli.common import current_project, notice, output_options, pairs_option, print_records, say, working
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError

_SETTING = re.compile(r'\b(delimiter|encoding|decimal|date_format|sheet|skip|on_error) = ("[^"]*"|\d+)')


@click.command()
@click.argument("files", metavar="[FILE]", nargs=-1, type=click.Path(readable=False))
@click.option("--connection", metavar="NAME", help="A database or bucket under [connections] in flowlets.toml.")
@click.option("--table", metavar="TABLE", help="A table of the database. Without it, the tables are listed.")
@click.option("--query", metavar="SQL", help="A SELECT for the database to run, instead of a table.")
@click.option("--name", help="The source's name. By default, the file's.")
@click.option("--replace", is_flag=True, help="Overwrite a source of that name.")
@pairs_option("--type", "columns", "Set a column's type instead of inferring it. Repeatable.", "COLUMN=TYPE")
@click.option("--null", "nulls", multiple=True, metavar="TEXT", help="A cell text that means NULL. Repeatable.")
@click.option("--date-format", metavar="FORMAT", help="How dates are written, such as %d/%m/%Y.")
@click.option("--decimal", type=click.Choice(".,"), help="The decimal separator.")
@click.option("--delimiter", help=r"What separates cells; \t is a tab.")
@click.option("--encoding", help="The encoding, such as cp1251. UTF-8, UTF-16 and Windows-1252 are detected.")
@click.option("--skip", type=int, metavar="LINES", help="Lines above the header.")
@click.option("--header/--no-header", default=True, help="Whether the first row holds the column names.")
@click.option("--sheet", multiple=True, help="A sheet of a workbook, or '*' for all. May be repeated.")
@click.option(
    "--on-error", type=click.Choice(("fail", "reject")), help="Stop at a bad row, or set it aside in NAME.rejects."
)
@click.option("--origin", is_flag=True, help="Add the columns _file and _row.")
@output_options
def add(
    files: tuple[str, ...], name: str | None, replace: bool, format: str | None, out: Path | None, **keys: Any
) -> None:
    """Add a file, a folder or a database table as a source.

    FILE is CSV, TSV, JSON, NDJSON, Parquet or xlsx, a folder or zip of them, a glob in quotes, an s3:// path, a Delta
    table, or a SQLite or DuckDB database.
    The options are needed only where the file could be read in several ways.

    \b
    flowlets add data/orders.csv
    flowlets add 'logs/*.ndjson.gz' --name events
    flowlets add --connection shop --table public.orders
    flowlets add app.sqlite --table orders
    """
    from flowlets.authoring import connections
    from flowlets.authoring.sources import add_source
    from flowlets.connectors.registry import may_pull
    from flowlets.model.source import Source

    if len(files) > 1:
        raise click.UsageError(f"got {len(files)} files; to read them as one source, put the glob in quotes")
    if not files and not keys["connection"]:
        raise click.UsageError("give a FILE, or --connection")
    project, file = current_project(), files[0] if files else None
    keys["sheet"] = list(keys["sheet"]) if keys["sheet"][1:] else next(iter(keys["sheet"]), None)
    given = {key: value for key, value in keys.items() if value is not None}
    place = connections.place_of(project, file, keys["connection"])
    reads_table = "table" in given or "query" in given
    if not reads_table and (file is None or connections.is_database(Path(file))):
        with working() as job:
            found = connections.tables(project, job, place)
        print_records({"table": "VARCHAR", "kind": "VARCHAR", "rows": "BIGINT"}, found, format, out)
        notice("next: the same command with --table NAME" if found else "it has no tables that you may read")
        return
    settings = Source.parse(given | place.table())
    with working() as job:
        try:
            if file is None or reads_table or may_pull(project, place.table()):
                added = connections.add_pulled(project, job, settings, name, replace=replace)
            else:
                added = add_source(project, job, Path(file), name, settings, replace=replace)
        except FlowletsError as error:
            error.fix = error.fix and error.fix + _as_options(error.fix)
            raise
    say(f"{added.file}: {counted(added.rows, 'row')}, {counted(len(added.columns), 'column')}")
    notice(f"next: flowlets run {added.name}")


def _as_options(fix: str) -> str:
    """Reword advice about keys as options, since there is no file yet in which to set one."""
    options = [f"--{key.replace('_', '-')} {shlex.quote(value.strip(chr(34)))}" for key, value in _SETTING.findall(fix)]
    return f"\n  with add: {' or '.join(options)}" if options else ""
