"""Puts a file into a stored source, and takes a batch out again."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from flowlets.authoring.drafts.draft import Ref
from flowlets.authoring.sources import set_source_keys
from flowlets.build.batches import batches, retract
from flowlets.build.ingest import Ingested, Rehearsal, ingest, rehearse
from flowlets.connectors.store.log import Batch
from flowlets.model.display import counted
from flowlets.model.errors import Ambiguous
from flowlets.model.job import Job
from flowlets.tui.kit.dialogs import Answer, Item, Picker, Question, confirm
from flowlets.tui.kit.fields import Suggestion, Text, as_path, file_path, one_of
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import Line, fit, wrap
from flowlets.tui.sources.ambiguity import question
from flowlets.tui.workbench import Workbench


def open_ingest_form(ui: Workbench, source: str) -> None:
    stored = [Suggestion(entry.name) for entry in ui.state.entries.values() if entry.state == "stored"]

    def accept(form: Form) -> None:
        _rehearse(ui, form, form["source"], as_path(form["file"]), form["batch key"], {})

    known = one_of(lambda: stored, eager=False)
    fields = [
        Text("file", None, "Its columns are matched by name.", required=True, complete=file_path()),
        Text("source", None, "A missing one is made from the file.", text=source, required=True, complete=known),
        Text("batch key", None, "Any text, such as a date. A batch with that key is never taken twice."),
    ]
    ui.show(Form("Ingest a file", fields, accept, verb="read it"))


def _rehearse(ui: Workbench, form: Form, source: str, file: Path, key: str | None, reading: dict[str, str]) -> None:
    """Read the file, and show what would be stored. Where it can be read in two ways, ask first."""

    def work(job: Job) -> tuple[Rehearsal, list[str]] | Ambiguous:
        try:
            return rehearse(ui.project, job, source, file, reading), job.notices
        except Ambiguous as error:
            return error

    def store(job: Job) -> Ingested:
        result = ingest(ui.project, job, source, file, key=key, reading=reading)
        if reading:  # so that the next batch cannot read the same text another way
            set_source_keys(ui.project, result.source, reading)
        return result

    def commit() -> None:
        ui.run(store, done, label="ingesting", hold=True)

    def done(result: Ingested) -> None:
        ui.open(Ref("source", result.source))
        verb = "already holds" if result.repeated else "took"
        ui.changed(f"{result.source} {verb} batch {result.batch.number}: {counted(result.batch.rows, 'row')}.")

    def ask(found: tuple[Rehearsal, list[str]] | Ambiguous) -> None:
        if isinstance(found, Ambiguous):
            ui.show(form)
            ui.show(
                question(found, lambda value: _rehearse(ui, form, source, file, key, {**reading, found.key: value}))
            )
            return
        twin = found[0].same_as if key is None else None
        answers = [
            Answer("y", "ingest the same rows again" if twin else "ingest", commit),
            Answer("n", "no", lambda: ui.show(form)),
        ]
        ui.show(Question(f"Ingest {file.name} into {source}?", partial(_rehearsal_lines, *found, twin), answers))

    form.run("reading", work, ask)


def _rehearsal_lines(rehearsal: Rehearsal, notices: list[str], twin: Batch | None, width: int) -> list[Line]:
    rejected = f", and {rehearsal.rejected:,} rejected" if rehearsal.rejected else ""
    lines = wrap(
        f"{counted(rehearsal.rows, 'row')}{rejected}{', into a new source' if rehearsal.created else ''}.",
        width,
        "bold",
    )
    if twin:
        lines += wrap(f"Batch {twin.number} has these very bytes, so each row would be there twice.", width, "error")
    lines += [line for notice in notices for line in wrap(notice, width, "warn")]
    name_width = min(max((len(column.name) for column in rehearsal.columns), default=0) + 2, width // 2)
    return [
        *lines,
        [],
        *([*fit([(name, "")], name_width), (type_name.lower(), "muted")] for name, type_name in rehearsal.columns),
    ]


def show_batches(ui: Workbench, source: str) -> None:
    def show(found: list[Batch]) -> None:
        items = [Item("ingest a file", partial(open_ingest_form, ui, source))]
        for batch in reversed(found):
            detail = "  ".join(filter(None, [batch.at[:19].replace("T", " "), batch.key, batch.file]))
            items.append(Item(f"batch {batch.number}", partial(_ask, ui, source, batch), detail, f"{batch.rows:,}"))
        ui.show(Picker(f"Batches of {source}", items, lambda choose: choose(), verb="ingest or retract"))

    ui.run(lambda _: batches(ui.project, source), show, label="reading the batches", hold=True)


def _ask(ui: Workbench, source: str, batch: Batch) -> None:
    def go() -> None:
        ui.run(
            lambda job: retract(ui.project, job, source, f"batch:{batch.number}"),
            lambda _: ui.changed(f"Retracted batch {batch.number}."),
            label="retracting",
            hold=True,
        )

    body = f"Its {counted(batch.rows, 'row')} will leave {source} and its targets. This cannot be undone."
    ui.show(confirm(f"Retract batch {batch.number}?", body, "retract", go))
