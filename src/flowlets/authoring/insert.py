"""Puts a version of a flowlet or fragment into a pipeline on disk."""

from __future__ import annotations

from collections.abc import Mapping

from flowlets.authoring.drafts.draft import Draft
from flowlets.authoring.steps import StepEditor, instantiate, result_notice, with_step_replaced
from flowlets.build.binding import require_no_new_error
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import identifier
from flowlets.model.params import explaining_defaults
from flowlets.model.pipeline import Pipeline, Step
from flowlets.model.versioned import Fragment
from flowlets.project.catalog import Loaded
from flowlets.project.pipelines import changed, update_pipeline
from flowlets.project.project import Project
from flowlets.project.version_store import require_version
from flowlets.project.versions import Version, load_version

Reads = str | dict[str, str] | None


def insert(
    project: Project,
    job: Job,
    reference: str,
    pipeline: str,
    step: str,
    args: Mapping[str, object] | None = None,
    *,
    reads: Reads = None,
    after: str | None = None,
    replace: bool = False,
) -> Loaded[Pipeline]:
    """Add the step, or with `replace` make it anew. Columns are bound before anything is written."""
    version = insertable(project, reference)
    notices: list[str] = []

    def change(before: Loaded[Pipeline]) -> Pipeline:
        if replace:
            result = with_step_replaced(before.value, step, version, args or {}, reads)
        else:
            new = instantiate(version, identifier(step), args or {}, before.value.params).but(from_=reads)
            result = _with_step_added(project, before, new, version, after)
        made = result.steps[result.index_of(step) or 0]
        use = made.flowlet or made.fragment
        with explaining_defaults(version.definition.params, use.args if use else {}):
            require_no_new_error(project, job, before, changed(before, result))
        notices[:] = filter(None, [_notice(project, before, result, made.name)])
        return result

    saved = update_pipeline(
        project, pipeline, change, f"{'replace' if replace else 'insert'} {step} from {version.title}"
    )
    for notice in notices:
        job.notice(notice)
    return saved


def _notice(project: Project, before: Loaded[Pipeline], after: Pipeline, step: str) -> str | None:
    if after.result and not before.value.result:
        return f'{step} is a branch, so the result stays as it was: result = "{after.result}"'
    return result_notice(project, *(Draft("pipeline", before.name, side.table()) for side in (before.value, after)))


def insertable(project: Project, reference: str) -> Version:
    version_store, number = require_version(project.catalog, reference)
    if version_store.meta().archived:
        raise FlowletsError(
            f"{version_store.id!r} is archived, so it cannot be inserted",
            f"bring it back: flowlets restore {version_store.id}",
        )
    return load_version(version_store, number).require_intact()


def _with_step_added(
    project: Project, before: Loaded[Pipeline], new: Step, version: Version, after: str | None
) -> Pipeline:
    """Put `new` last, or after a step or one of its streams, whose readers then read the new step."""
    if before.value.index_of(new.name) is not None:
        raise FlowletsError(
            f"there is a step {new.name!r} already", "choose another name, or replace it with --replace"
        )
    editor = StepEditor(project, Draft("pipeline", before.name, before.value.table()))
    position = len(editor.nodes) if after is None else editor.index(after.partition(".")[0]) + 1
    stream = after if after and "." in after else editor.nodes[position - 1].sole_output if position else None
    if after is None and before.value.result:
        stream = editor.result
    if isinstance(new.from_, str) and after and new.from_.lower().startswith(f"{after.lower()}."):
        stream = new.from_
    if new.from_ is None and (not isinstance(version.definition, Fragment) or len(version.definition.inputs) == 1):
        new = new.but(from_=stream)
    editor.add(new.table(), position, taking_over=stream if after else editor.result)
    return Pipeline.parse(editor.draft().data)
