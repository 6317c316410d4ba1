"""Saves a draft to disk, and renames a pipeline."""

from __future__ import annotations

from flowlets.authoring.drafts.draft import Draft, Ref, Table, same
from flowlets.authoring.drafts.loading import load
from flowlets.authoring.save import save
from flowlets.build.binding import check_targets, require_no_new_error
from flowlets.build.impact.comparison import Impact, compare
from flowlets.disk import explaining
from flowlets.model.base import Model
from flowlets.model.errors import NOWHERE, FlowletsError, Location
from flowlets.model.job import Job
from flowlets.model.names import identifier
from flowlets.model.pipeline import Pipeline
from flowlets.project.catalog import Loaded, parsed
from flowlets.project.documents import document, parse_toml
from flowlets.project.history import History
from flowlets.project.pipelines import Conflict, changed, save_texts
from flowlets.project.project import Project
from flowlets.project.version_store import find_version_store
from flowlets.project.versions import parse_definition


def model_of(kind: str, data: Table, place: Location = NOWHERE) -> Model:
    if kind == "pipeline":
        return Pipeline.parse(data, place)
    return parse_definition(data, place, "fragment" if kind == "fragment" else "flowlet")


def save_draft(project: Project, job: Job, draft: Draft, message: str) -> Draft:
    """Saves the draft, and returns what is then on disk. Raises Conflict if that changed since the draft began."""
    if draft.kind == "pipeline":
        return _save_pipeline(project, job, draft, message)
    definition = parse_definition(draft.data, NOWHERE, "fragment" if draft.kind == "fragment" else "flowlet")
    if draft.saved is None or definition.id != draft.name:
        require_free_id(project, definition.name)
    elif (version_store := find_version_store(project.catalog, draft.name)) and str(
        version_store.number(None)
    ) != draft.version:
        raise Conflict(f"someone else has saved v{version_store.number(None)} meanwhile")
    return load(project, Ref(draft.kind, save(project, job, definition, message).id))


def require_free_id(project: Project, name: str) -> None:
    if taken := find_version_store(project.catalog, name):
        raise FlowletsError(f"there is a {taken.kind} {taken.id!r} already", "choose another name")


def require_free_name(project: Project, name: str) -> None:
    if taken := project.catalog.find("pipeline", identifier(name)):
        raise FlowletsError(f"there is a pipeline {taken!r} already", "choose another name")


def pipeline_change(project: Project, draft: Draft) -> tuple[Loaded[Pipeline], Loaded[Pipeline]]:
    """Returns the pipeline's file as it is, and as the draft makes it: with its comments, and the smallest change."""
    place, pipeline = Location(project.catalog.file_of("pipeline", draft.name)), Pipeline.parse(draft.data)
    if found := project.catalog.find("pipeline", draft.name):
        place = project.catalog.open(project.catalog.file_of("pipeline", found))
        try:
            before = project.catalog.pipeline(found)
        except FlowletsError:
            if draft.saved == {}:  # the user chose their edits over a broken file
                text = document(pipeline.table())
                return Loaded(found, Pipeline(), place), Loaded(found, pipeline, place._replace(text=text))
            raise Conflict("the file has changed on disk, and now has an error", place=Location(place.file)) from None
        if not same(parse_toml(before.place), draft.saved):
            raise Conflict("the file has changed on disk since it was read", place=Location(place.file))
    else:
        before = Loaded(draft.name, Pipeline(), place)
    typed = place._replace(text=draft.text) if draft.text else None
    return before, changed(Loaded(before.name, parsed(Pipeline, typed), typed) if typed else before, pipeline)


def impact_of_saving(project: Project, job: Job, draft: Draft, most_rows: int = 0) -> list[Impact]:
    """Compare the rows with and without a pipeline's unsaved edits: its own first, then those downstream."""
    before, after = pipeline_change(project, draft)
    _require_sound(project, job, before, after)
    edited = project.with_files({str(after.place.file): after.place.text})
    return list(compare(project, edited, job, params=draft.trial.args, most_rows=most_rows))


def _require_sound(project: Project, job: Job, before: Loaded[Pipeline], after: Loaded[Pipeline]) -> None:
    """Refuses a new error in an endpoint or a target, which others depend on. A draft may be saved half done."""
    try:
        if after.value.mode != "draft":
            require_no_new_error(project, job, before, after)
        if after.value.to:
            found = list(check_targets(project.with_files({str(after.place.file): after.place.text}), job))
            old = {(error.cause, error.place.file) for error in check_targets(project, job)} if found else set()
            for error in (error for error in found if (error.cause, error.place.file) not in old):
                raise error
    except FlowletsError as error:
        cause = f"not saved, since the {after.value.mode} pipeline would fail: {error.cause}"
        raise FlowletsError(cause, error.fix, error.place) from None


def _save_pipeline(project: Project, job: Job, draft: Draft, message: str) -> Draft:
    before, after = pipeline_change(project, draft)
    _require_sound(project, job, before, after)
    save_texts(project, {after.name: (before.place.text, after.place.text)}, message)
    return load(project, Ref("pipeline", after.name))


def rename_pipeline(project: Project, old: str, new: str) -> None:
    """Renames a pipeline. Its recorded versions go with it."""
    with project.lock():
        require_free_name(project, new)
        if project.catalog.pipeline(old).value.to:
            raise FlowletsError(
                "a materialized pipeline cannot be renamed, since its target would be rebuilt",
                "make it a draft again first",
            )
        old_past, new_past = (History(project.store_folder, name).folder for name in (old, new))
        if new_past.exists():
            raise FlowletsError(
                f"a deleted pipeline {new!r} still has its history under that name", "choose another name"
            )
        with explaining("rename", file := project.catalog.file_of("pipeline", old)):
            (project.root / file).rename((project.root / file).with_name(f"{new}.toml"))
            if old_past.exists():
                old_past.rename(new_past)
