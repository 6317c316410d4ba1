"""Commands that change definitions."""

from __future__ import annotations

from pathlib import Path

import click

from flowlets.cli.common import (
    current_project,
    name_argument,
    notice,
    output_format,
    output_options,
    pairs_option,
    print_records,
    say,
    working,
)
from flowlets.cli.impact import print_impacts
from flowlets.model.display import counted, listed
from flowlets.model.errors import FlowletsError
from flowlets.model.names import split_version, to_identifier

HEADING = "Version and reuse"

_LIBRARY_COLUMNS = {"name": "VARCHAR", "source": "VARCHAR", "commit": "VARCHAR", "versions": "BIGINT"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("-m", "--message", default="", help="What changed, and why.")
def save(file: Path, message: str) -> None:
    """Save a flowlet or fragment as its next version.

    FILE is TOML or JSON. It is run on generated rows, and its tests must pass.

    \b
    flowlets save latest.toml -m "break ties by id"
    """
    from flowlets.authoring import save as saving
    from flowlets.project import listing

    project = current_project()
    definition, place = saving.read_definition(file)
    with working() as job:
        saved = saving.save(project, job, definition, message, place)
    if not saved.is_new:
        return notice(f"{saved.id} is unchanged, so no version was saved")
    say(f"v{saved.number}")
    if behind := [use for use in listing.uses(project, saved.id) if use.state == "outdated"]:
        notice(f"{counted(len(behind), 'step')} on older versions; see what would change: flowlets upgrade {saved.id}")
    return None


@click.command()
@name_argument("flowlet", "fragment")
@name_argument("pipeline", name="pipeline")
@click.option("--step", metavar="NAME", help="The name of the step. By default, the flowlet's or fragment's.")
@click.option(
    "--from", "reads", multiple=True, metavar="STREAM", help="What it reads; INPUT=STREAM for each input of a fragment."
)
@click.option("--after", metavar="STEP", help="Put it between STEP and the steps that read STEP.")
@pairs_option("--arg", "args", "An argument. A list of columns is a,b.")
@pairs_option("--arg-param", "passed", "Pass the pipeline's PARAM as the argument NAME.", "NAME=PARAM")
@click.option(
    "--replace", is_flag=True, help="Replace the step of that name. Its arguments stay unless you give others."
)
def insert(
    name: str,
    pipeline: str,
    step: str | None,
    reads: tuple[str, ...],
    after: str | None,
    args: dict[str, str],
    passed: dict[str, str],
    replace: bool,
) -> None:
    """Add a flowlet or fragment to a pipeline, as a step.

    The pipeline is created if need be.

    \b
    flowlets insert clean-email people --step emails --from customers --arg column=email
    """
    from flowlets.authoring import insert as inserting

    by_input = dict(pair.split("=", 1) for read in reads for pair in read.split(",") if "=" in pair)
    if (len(reads) > 1 and not all("=" in read for read in reads)) or (replace and after):
        raise click.UsageError(
            "--replace cannot be used with --after" if replace and after else "several --from must each be INPUT=STREAM"
        )
    step = step or to_identifier(split_version(name)[0].rpartition("/")[2])
    given = {**args, **{key: {"param": param} for key, param in passed.items()}}
    with working() as job:
        saved = inserting.insert(
            current_project(),
            job,
            name,
            pipeline,
            step,
            given,
            reads=by_input or next(iter(reads), None),
            after=after,
            replace=replace,
        )
    notice(f"{'replaced' if replace else 'added'} the step {step} in {saved.place.file}")


@click.command()
@name_argument("flowlet", "fragment")
@click.argument("tag_name", metavar="TAG")
def tag(name: str, tag_name: str) -> None:
    """Set or move a tag.

    \b
    flowlets tag triage@2 stable
    """
    from flowlets.authoring import retire

    notice(f"{tag_name} is now v{retire.tag(current_project(), name, tag_name)}")


@click.command()
@name_argument("pipeline", name="pipeline")
@click.option("--dry-run", is_flag=True, help="Show the rows that would change, and write nothing.")
def revert(pipeline: str, dry_run: bool) -> None:
    """Restore an earlier version of a pipeline.

    It reports the rows that this changes, downstream too.

    \b
    flowlets revert revenue@3
    flowlets revert revenue@1a2b3c4
    """
    from flowlets.build.impact.changes import of_reverting
    from flowlets.build.impact.report import impact_summary
    from flowlets.project import pipelines

    project = current_project()
    with working() as job:
        impacts = of_reverting(project, job, pipeline, most_rows=10 if dry_run else 0)
    if dry_run:
        return print_impacts(impacts, "", None, None, with_rows=True)
    for impact in impacts:
        notice(f"{impact.name}: {impact.verdict}: {impact_summary(impact)}")
    return say(f"v{pipelines.revert(project, pipeline)}")


@click.command()
@name_argument("flowlet", "fragment")
def archive(name: str) -> None:
    """Hide a flowlet or fragment; pipelines that use it still run."""
    from flowlets.authoring import retire

    notice(f"archived {retire.set_archived(current_project(), name, archived=True).id}")


@click.command()
@name_argument("flowlet", "fragment")
def restore(name: str) -> None:
    """Bring back an archived flowlet or fragment."""
    from flowlets.authoring import retire

    notice(f"restored {retire.set_archived(current_project(), name, archived=False).id}")


@click.command()
@name_argument("flowlet", "fragment")
@click.option("--yes", is_flag=True, help="Confirm the deletion.")
def delete(name: str, yes: bool) -> None:
    """Remove every version of a flowlet or unused fragment."""
    from flowlets.authoring import retire
    from flowlets.project.version_store import require_version_store

    if not yes:
        require_version_store(current_project().catalog, name).require_own()
        raise FlowletsError(f"this would remove every version of {name}", "add --yes, or archive it instead")
    notice(f"deleted {retire.delete(current_project(), name).id}")


@click.command()
@name_argument("pipeline", name="pipeline")
@click.option("--as", "endpoint", metavar="NAME", help="The endpoint's name; by default the pipeline's.")
@click.option("--private/--public", default=None, help="Private: other pipelines can read it, but it is not served.")
def publish(pipeline: str, endpoint: str | None, private: bool | None) -> None:
    """Let other pipelines and HTTP clients read a pipeline."""
    from flowlets.authoring import publish as publishing

    with working() as job:
        name = publishing.publish(project := current_project(), job, pipeline, endpoint, private=private)
    private = project.catalog.pipeline(pipeline).value.private
    notice(f"published as {name}, for other pipelines only" if private else f"published at /v1/pipes/{name}.json")


@click.group()
def library() -> None:
    """Use the flowlets and fragments of other projects."""


@library.command("add")
@click.argument("name")
@click.argument("location")
@click.option("--ref", metavar="REF", help="A branch, tag or commit. By default, the repository's HEAD.")
def add_library(name: str, location: str, ref: str | None) -> None:
    """Fetch another project, and name it in flowlets.toml.

    LOCATION is a git URL or a folder. Its flowlets and fragments are then NAME/ID.

    \b
    flowlets library add acme https://example.com/acme/transforms.git
    """
    from flowlets.project import libraries

    with working() as job:
        state = libraries.add(current_project(), job, name, location, ref)
    say(f"libraries/{name}: {counted(state.versions, 'version')}")
    notice("next: flowlets list")


@library.command("update")
@click.argument("names", nargs=-1, metavar="[NAME...]")
@output_options
def update_libraries(names: tuple[str, ...], format: str | None, out: Path | None) -> None:
    """Fetch the libraries' new versions into libraries/. No pipeline changes."""
    from flowlets.project import libraries, listing

    project = current_project()
    with working() as job:
        states = libraries.update(project, job, names)
    records = [(*state[:4], ", ".join(state.new) or None) for state in states]
    if output_format(format, out) == "table":  # whole, they would wrap
        records = [
            (name, source, commit and commit[:10], count, listed(new, 2) or None)
            for name, source, commit, count, new in states
        ]
    print_records({**_LIBRARY_COLUMNS, "new": "VARCHAR"}, records, format, out)
    for id in dict.fromkeys(reference.partition("@")[0] for state in states for reference in state.new):
        if behind := [use for use in listing.uses(project, id) if use.state == "outdated"]:
            notice(f"{counted(len(behind), 'step')} on older versions; see what would change: flowlets upgrade {id}")


@library.command("list")
@output_options
def list_libraries(format: str | None, out: Path | None) -> None:
    """List the libraries, and the commits that were fetched."""
    from flowlets.project import libraries

    print_records(_LIBRARY_COLUMNS, [state[:4] for state in libraries.libraries(current_project())], format, out)
