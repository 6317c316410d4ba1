"""Loads and saves pipelines, and their versions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from flowlets.disk import write_files
from flowlets.model.errors import FlowletsError, Location, NotFound
from flowlets.model.job import Job
from flowlets.model.names import identifier, split_version, version_number
from flowlets.model.pipeline import Pipeline
from flowlets.project import history
from flowlets.project.catalog import Loaded, parsed
from flowlets.project.history import History
from flowlets.project.project import Project


class Conflict(FlowletsError):
    """A file changed between reading it and saving it."""


def load_pipeline(project: Project, reference: str) -> Loaded[Pipeline]:
    """Loads NAME as it is now, or NAME@2 or NAME@<commit> as it was."""
    name, version = split_version(reference)
    if version is None:
        return project.catalog.pipeline(project.catalog.require("pipeline", name))
    name = _deleted(project, name) or project.catalog.require("pipeline", name)
    file, past = project.catalog.file_of("pipeline", name), History(project.store_folder, name)
    number = version_number(version)
    text = (
        past.text(number)
        if number is not None and number in past.numbers()
        else history.committed_text(project.root, file, version)
    )
    if text is None:
        raise NotFound(f"the pipeline {name!r} has no version or commit {version!r}", f"see `flowlets history {name}`")
    place = Location(f"{file}@{version}", text=text)
    return Loaded(name, parsed(Pipeline, place), place)


def _deleted(project: Project, name: str) -> str | None:
    """Returns the name of a pipeline that has lost its file, and still has its history."""
    name = name.removeprefix("pipelines/")
    is_gone = name.isidentifier() and not project.catalog.find("pipeline", name)
    return name if is_gone and History(project.store_folder, name).numbers() else None


def load_or_new(project: Project, name: str) -> Loaded[Pipeline]:
    name = name.removeprefix("pipelines/")
    if project.catalog.find("pipeline", name):
        return project.catalog.pipeline(name)
    return Loaded(identifier(name), Pipeline(), Location(project.catalog.file_of("pipeline", name)))


def changed(before: Loaded[Pipeline], after: Pipeline) -> Loaded[Pipeline]:
    """Returns `after`, in the text of `before` with the smallest change. Nothing is written."""
    from flowlets.project.editing import edited

    place = before.place._replace(text=edited(before.place.text, before.value.table(), after.table()))
    value = parsed(Pipeline, place)
    if value.table() != after.table():
        raise FlowletsError("cannot make this change and keep the file's layout", "make it in an editor", before.place)
    return Loaded(before.name, value, place)


def for_readers(pipeline: Pipeline, job: Job) -> Pipeline:
    """Make the rows that a draft's last step writes its result. Readers want those, not the write's event row."""
    if pipeline.mode != "draft" or pipeline.result or len(pipeline.steps) < 2:
        return pipeline
    *earlier, last = pipeline.steps
    stream = str(last.from_ or earlier[-1].name)
    of_rows = {step.name.lower() for step in earlier if not step.write}
    if not last.write or last.events or stream.partition(".")[0].lower() not in of_rows:
        return pipeline
    job.notice(f'set result = "{stream}", so that readers get the rows that the step {last.name!r} writes')
    return pipeline.but(result=stream)


def save_texts(
    project: Project,
    texts: Mapping[str, tuple[str | None, str]],
    message: str,
    beside: Mapping[Path, str | bytes] | None = None,
    new_files: Mapping[str, str] | None = None,
) -> None:
    """Replaces pipelines, and any files `beside` them, all or none.

    Each name has the text that it must still have (None: any), and its new one. `new_files` says where those go
    that belong in a subfolder.
    """
    author = history.author(project.root)
    with project.lock():
        files = {name: (new_files or {}).get(name) or project.catalog.file_of("pipeline", name) for name in texts}
        current = {
            name: project.catalog.open(file).text if project.catalog.exists(file) else ""
            for name, file in files.items()
        }
        for name, (expected, _) in texts.items():
            if expected not in (None, current[name]):
                raise Conflict(
                    "the file has changed on disk since it was read",
                    "review the change, and try again",
                    Location(files[name]),
                )
            if current[name]:
                History(project.store_folder, name).record_found(current[name], author)
        changes = {project.root / files[name]: text for name, (_, text) in texts.items() if text != current[name]}
        for name, (_, text) in texts.items():
            changes |= History(project.store_folder, name).next_record(text, author, message)
        write_files({**(beside or {}), **changes})


def save_pipeline(project: Project, before: Loaded[Pipeline], after: Pipeline, message: str) -> Loaded[Pipeline]:
    saved = changed(before, after)
    save_texts(project, {before.name: (before.place.text, saved.place.text)}, message)
    return saved


def update_pipeline(
    project: Project, name: str, change: Callable[[Loaded[Pipeline]], Pipeline], message: str
) -> Loaded[Pipeline]:
    """Saves what `change` makes of the pipeline; it sees all that others have saved."""
    change(load_or_new(project, name))  # a first read of a source is slow, and must keep no one else waiting
    with project.lock():
        before = load_or_new(project, name)
        return save_pipeline(project, before, change(before), message)


def record_hand_edit(project: Project, loaded: Loaded[Pipeline]) -> None:
    """Records a text that was edited by hand. In a read-only project it does nothing, and the run goes on."""
    past = History(project.store_folder, loaded.name)
    with suppress(FlowletsError):
        if loaded.place.file == project.catalog.file_of("pipeline", loaded.name) and not past.is_newest(
            loaded.place.text
        ):
            with project.lock():
                past.record_found(loaded.place.text, history.author(project.root))


def revert(project: Project, reference: str) -> int:
    """Makes an old version the newest, and returns its number."""
    if (version := split_version(reference)[1]) is None:
        raise FlowletsError("revert needs a version", f"write {reference}@2; `flowlets history {reference}` lists them")
    old = load_pipeline(project, reference)
    number = version_number(version)
    save_texts(
        project, {old.name: (None, old.place.text)}, f"revert to v{number}" if number else f"revert to {version}"
    )
    return History(project.store_folder, old.name).numbers()[-1]
