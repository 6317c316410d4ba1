"""Commands that make steps the users of a version, or mend which version they use."""

from __future__ import annotations

from pathlib import Path

import click

from flowlets.cli.common import (
    current_project,
    name_argument,
    notice,
    output_options,
    pairs_option,
    print_records,
    say,
    working,
)
from flowlets.model.display import counted
from flowlets.model.errors import NotFound


@click.command()
@name_argument("pipeline", name="pipeline")
@click.option(
    "--step",
    "steps",
    multiple=True,
    required=True,
    metavar="NAME",
    help="The step to extract. Repeat it to make a fragment of several.",
)
@click.option("--name", required=True, metavar="TEXT", help="The name of the new flowlet or fragment.")
@click.option("--description", default="", metavar="TEXT", help="What it is for.")
@pairs_option("--param", "params", "Make a param of a column, or else of a stream or a value.", "NAME=COLUMN")
@pairs_option("--value", "values", "Make a param of a value, even if a column has that name.")
@click.option("--fragment", is_flag=True, help="Make a fragment even of one step of ops.")
def extract(
    pipeline: str,
    steps: tuple[str, ...],
    name: str,
    description: str,
    params: dict[str, str],
    values: dict[str, str],
    fragment: bool,
) -> None:
    """Turn a step into a flowlet, or several into a fragment.

    The pipeline becomes its first user, and gives the same rows as before.

    \b
    flowlets extract orders --step big --name "Above a floor" --param col=total --param floor=100
    flowlets extract views --step parsed --step kind --name "Triage views"
    """
    from flowlets.authoring.adopt.adoption import find_matches
    from flowlets.authoring.extract import extraction
    from flowlets.authoring.slots import find_slot

    if twice := params.keys() & values.keys():
        raise click.UsageError(f"{twice.pop()!r} is given twice")
    project = current_project()
    loaded = project.catalog.pipeline(pipeline)
    ops = extraction.ops_of(loaded.value, steps)
    slots = {key: find_slot(ops, text, is_value=key in values) for key, text in (params | values).items()}
    with working() as job:
        version, step = extraction.extract(
            project, job, loaded, steps, name, slots, description=description, as_fragment=fragment
        )
        definition = version.definition
        matches = find_matches(project, job, version) if definition.kind == "flowlet" else []
    say(f"v{version.number}")
    notice(f"saved the {definition.kind} {definition.id}; the step {step} of {loaded.name} uses it")
    if matches:
        notice(f"{counted(len(matches), 'other step')} with the same ops: flowlets adopt {definition.id}")


@click.command()
@name_argument("flowlet")
@click.option("--pipeline", "pipelines", multiple=True, metavar="NAME", help="Only this pipeline; it may be repeated.")
@click.option("--step", metavar="NAME", help="Only steps of this name.")
@click.option("--apply", is_flag=True, help="Mark the steps as users of the flowlet.")
@output_options
def adopt(
    name: str, pipelines: tuple[str, ...], step: str | None, apply: bool, format: str | None, out: Path | None
) -> None:
    """Link steps that have a flowlet's ops to that flowlet.

    Their rows stay the same, and they can then be upgraded. Nothing is written without --apply.

    \b
    flowlets adopt dedupe-by-key
    flowlets adopt dedupe-by-key --pipeline orders --apply
    """
    from flowlets.authoring.adopt import adoption
    from flowlets.authoring.insert import insertable
    from flowlets.project.documents import inline

    project = current_project()
    version = insertable(project, name)
    with working() as job:
        found = adoption.find_matches(project, job, version, pipelines)
    matches = [match for match in found if step is None or match.step.lower() == step.lower()]
    if not matches and (step or pipelines):
        raise NotFound(
            f"none of those steps can adopt {version.title}",
            "leave out --pipeline and --step",
        )
    records = [(match.pipeline.name, match.step, inline(match.args)) for match in matches]
    print_records(dict.fromkeys(("pipeline", "step", "args"), "VARCHAR"), records, format, out)
    if not matches:
        notice(f"no other step has the same ops as {version.title}")
    elif apply:
        adoption.adopt(project, matches)
        notice(f"marked {counted(len(matches), 'step')} as from {version.title}")
    else:
        notice(f"nothing was written: --apply would mark {counted(len(matches), 'step')}")


@click.command()
@name_argument("flowlet", "fragment")
@click.pass_context
def mend(context: click.Context, name: str) -> None:
    """Renumber a version that two git branches both saved.

    Run it during the merge or after it. One version keeps the number; the other gets the next, and its users follow.
    """
    from flowlets.authoring import mend as mending

    done = mending.mend(current_project(), name)
    id = done.version_store.id
    for version, number in done.renumbered:
        message = f" ({version.stamp.message})" if version.stamp.message else ""
        say(f"the v{version.number} of {version.stamp.author}{message} is now v{number}")
    for use, number in done.repointed.items():
        say(f"{use.pipeline}.{use.step}: v{use.version} → v{number}")
    for use in done.unsure:
        notice(f"{use.pipeline}.{use.step} records no digest, so it stays on v{use.version}: check that this is right")
    for pipeline in done.unreadable:
        notice(f"error: {pipeline} cannot be read\n  fix: resolve its conflict, and run this again")
    for use in done.lost:
        notice(
            f"error: the v{use.version} that {use.pipeline}.{use.step} was made from is in no commit here\n"
            f"  fix: fetch its branch and retry, or: flowlets upgrade {id}@{use.version} --pipeline {use.pipeline}"
        )
    if done.renumbered:
        last = done.renumbered[-1].number
        notice(f"v{last} is the newest, and holds one branch's changes only: flowlets diff {id}@{last - 1} {id}@{last}")
    if done.files or done.repointed:
        notice(f"next: git add {done.version_store.folder}" + " pipelines" * bool(done.repointed))
    elif not (done.lost or done.unreadable):
        notice(f"{id} has no conflicting versions")
    context.exit(int(bool(done.lost or done.unreadable)))
