"""Commands that read definitions and no data."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from flowlets.cli.common import current_project, name_argument, notice, output_options, print_records, say, working
from flowlets.cli.impact import comparison_options, print_impacts
from flowlets.model.display import printable
from flowlets.model.errors import FlowletsError

_TEXT, _NUMBER = "VARCHAR", "BIGINT"
_COLOURS = {"+": "green", "-": "red", " ": None}


@click.command("list")
@click.option("--all", "archived", is_flag=True, help="Include what is archived, and the libraries' own starters.")
@output_options
def list_(archived: bool, format: str | None, out: Path | None) -> None:
    """List flowlets, fragments, pipelines and sources."""
    from flowlets.project.listing import entries

    columns = {"kind": _TEXT, "name": _TEXT, "version": _NUMBER, "state": _TEXT, "description": _TEXT}
    found = entries(current_project(), archived=archived)
    found = [entry for entry in found if archived or not (entry.is_starter and "/" in entry.name)]
    print_records(
        columns,
        [(entry.kind, entry.name, entry.version, entry.state, entry.error or entry.description) for entry in found],
        format,
        out,
    )


@click.command()
@name_argument("flowlet", "fragment", "pipeline", "source")
@click.option("--expand", is_flag=True, help="Show the steps inside fragments.")
def show(name: str, expand: bool) -> None:
    """Show a definition; for a pipeline, draw its steps.

    \b
    flowlets show dedupe-by-key@1
    """
    from flowlets.authoring.describe import describe

    say("\n".join(describe(current_project(), name, expand=expand)))


@click.command()
@name_argument("flowlet", "fragment", "pipeline")
@output_options
def history(name: str, format: str | None, out: Path | None) -> None:
    """List the versions, newest first, and a pipeline's commits."""
    from flowlets.project.history import git_refusal
    from flowlets.project.listing import pipeline_history, version_history
    from flowlets.project.lookup import resolve
    from flowlets.project.version_store import require_version_store

    project = current_project()
    kind, found = resolve(project, name, ("flowlet", "fragment", "pipeline"))
    columns = {
        "version": _NUMBER,
        "saved_at": "TIMESTAMP",
        "author": _TEXT,
        "message": _TEXT,
        "tags": _TEXT,
        "uses": _NUMBER,
    }
    columns |= {"commit": _TEXT} if kind == "pipeline" else {}
    if kind == "pipeline" and (refusal := git_refusal(project.root)):
        notice(str(refusal))
    past = (
        pipeline_history(project, found)
        if kind == "pipeline"
        else version_history(project, require_version_store(project.catalog, found))
    )
    print_records(
        columns,
        [(*entry[:4], ", ".join(entry.tags) or None, *entry[5:])[: len(columns)] for entry in past],
        format,
        out,
    )


@click.command()
@name_argument("flowlet", "fragment", "pipeline", name="old")
@name_argument("flowlet", "fragment", "pipeline", name="new", required=False)
@click.option("--rows", is_flag=True, help="Run both, and count the rows that differ, here and downstream.")
@comparison_options
def diff(
    old: str,
    new: str | None,
    rows: bool,
    show_diff: bool,
    limit: int,
    params: dict[str, str],
    format: str | None,
    out: Path | None,
) -> None:
    """Compare two versions, op by op or row by row.

    NEW is by default the newest.

    \b
    flowlets diff dedupe-by-key@1 dedupe-by-key@2
    flowlets diff revenue@HEAD
    flowlets diff revenue@3 revenue --rows
    """
    from flowlets.model.names import split_version
    from flowlets.project import diffs

    project = current_project()
    if rows:
        from flowlets.authoring.upgrade.versions import diff_rows

        # On a terminal there is room for the rows themselves.
        show_diff = show_diff or (not (format or out) and sys.stdout.isatty())
        with working() as job:
            impacts = diff_rows(project, job, old, new, params=params, most_rows=limit if show_diff else 0)
        return print_impacts(impacts, f"From {old} to {new or 'the newest'}", format, out, with_rows=show_diff)
    if show_diff or params or format or out:
        raise click.UsageError("--diff, --param, --format and --out go with --rows")
    lines = diffs.diff(diffs.definition_at(project, old), diffs.definition_at(project, new or split_version(old)[0]))
    if all(line.sign == " " for line in lines):
        return notice("no difference")
    for sign, text in lines:
        click.secho(f"{sign} {printable(text)}", fg=_COLOURS[sign])
    return None


@click.command()
@name_argument("flowlet", "fragment", "pipeline", "source")
@output_options
def uses(name: str, format: str | None, out: Path | None) -> None:
    """List the steps that use a flowlet, fragment or table.

    A table is a source or a pipeline.
    """
    from flowlets.project.listing import users

    found = users(current_project(), name)
    print_records(
        {"pipeline": _TEXT, "step": _TEXT, "version": _NUMBER, "state": _TEXT}, [use[:4] for use in found], format, out
    )


@click.command()
@name_argument("fragment", name="fragment")
@output_options
def streams(fragment: str, format: str | None, out: Path | None) -> None:
    """List a fragment's inputs and outputs, in stream order."""
    from flowlets.authoring.describe import stream_table
    from flowlets.model.versioned import Fragment
    from flowlets.project.diffs import definition_at

    definition = definition_at(current_project(), fragment)
    if not isinstance(definition, Fragment):
        raise FlowletsError(f"{fragment!r} is not a fragment", f"see its steps: flowlets show {fragment}")
    print_records(
        {"direction": _TEXT, "position": _NUMBER, "stream": _TEXT, "kind": _TEXT}, stream_table(definition), format, out
    )
