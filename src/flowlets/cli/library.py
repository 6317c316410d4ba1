"""Commands that change definitions."""

from __future__ import annotations

from pathlib import Path

import click

from flowlets.cli.common import current_project, name_argument, notice, pairs_option, say, working
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("-m", "--message", default="", help="What changed, and why.")
def save(file: Path, message: str) -> None:
    """Save a flowlet or fragment as its next version.

    FILE is TOML or JSON. It is tried on made-up rows, and its tests must pass.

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
@click.option("--step", required=True, metavar="NAME", help="The name of the new step.")
@click.option(
    "--from", "reads", multiple=True, metavar="STREAM", help="What it reads; INPUT=STREAM for each input of a fragment."
)
@click.option("--after", metavar="STEP", help="Splice it in after STEP, whose readers then read it.")
@pairs_option("--arg", "args", "An argument. A list of columns is a,b.")
@pairs_option("--arg-param", "passed", "Hand the pipeline's PARAM on as an argument.", "NAME=PARAM")
@click.option("--replace", is_flag=True, help="Make the existing step anew; its recorded arguments are the defaults.")
def insert(
    name: str,
    pipeline: str,
    step: str,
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
            "--replace takes no --after" if replace and after else "several --from must each be INPUT=STREAM"
        )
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
def revert(pipeline: str) -> None:
    """Make an old version of a pipeline its newest.

    \b
    flowlets revert revenue@3
    flowlets revert revenue@1a2b3c4
    """
    from flowlets.project import pipelines

    say(f"v{pipelines.revert(current_project(), pipeline)}")


@click.command()
@name_argument("flowlet", "fragment")
def archive(name: str) -> None:
    """Hide a flowlet or fragment; its users go on as before."""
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
@click.option("--yes", is_flag=True, help="Confirm it.")
def delete(name: str, yes: bool) -> None:
    """Remove every version of a flowlet or unused fragment."""
    from flowlets.authoring import retire

    if not yes:
        raise FlowletsError(f"this would remove every version of {name}", "add --yes, or archive it instead")
    notice(f"deleted {retire.delete(current_project(), name).id}")


@click.command()
@name_argument("pipeline", name="pipeline")
@click.option("--as", "endpoint", metavar="NAME", help="The endpoint's name; by default the pipeline's.")
@click.option("--private/--public", default=None, help="Private: other pipelines can read it, but it is not served.")
def publish(pipeline: str, endpoint: str | None, private: bool | None) -> None:
    """Make a draft an endpoint, which other pipelines can read too."""
    from flowlets.authoring import publish as publishing

    with working() as job:
        name = publishing.publish(project := current_project(), job, pipeline, endpoint, private=private)
    private = project.catalog.pipeline(pipeline).value.private
    notice(f"published as {name}, for other pipelines only" if private else f"published at /v1/pipes/{name}.json")
