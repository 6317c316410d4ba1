"""The command that brings the copies of database and bucket sources up to date."""

from __future__ import annotations

from pathlib import Path

import click

from flowlets.cli.common import current_project, notice, output_format, output_options, print_records, working

HEADING = "Run"

_COLUMNS = {"name": "VARCHAR", "state": "VARCHAR", "rows": "BIGINT", "seconds": "DOUBLE", "detail": "VARCHAR"}


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--full", is_flag=True, help="Read every row again, not only those that changed.")
@output_options
@click.pass_context
def pull(context: click.Context, names: tuple[str, ...], full: bool, format: str | None, out: Path | None) -> None:
    """Update the local copies of database and bucket sources.

    Tables of one database come from one snapshot. A pull that fails leaves the last copy whole, and the exit status
    is then 1. `run` and `build` pull by themselves.

    \b
    flowlets pull              every source
    flowlets pull orders       one source
    flowlets pull revenue      every source upstream of a pipeline
    """
    from flowlets.build import pull as pulling

    project, format = current_project(), output_format(format, out)
    if out:
        from flowlets.connectors.files import require_writable

        require_writable(project, out)
    with working() as job:
        results = pulling.pull(project, job, names, full=full)
    rows = [
        (own.name, own.state, own.rows, round(own.seconds, 3), own.error.cause if own.error else own.detail)
        for own in results
    ]
    print_records(_COLUMNS, rows, format, out)
    errors = dict.fromkeys(str(result.error) for result in results if result.error)
    for error in errors:
        notice(f"error: {error}")
    if not results:
        notice("nothing to pull: no source reads a database or a bucket")
    context.exit(int(bool(errors)))
