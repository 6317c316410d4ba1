"""Puts a file into a stored source, and takes a batch out again."""

from __future__ import annotations

from functools import partial

from flowlets.build.batches import batches, retract
from flowlets.build.ingest import Ingested, ingest
from flowlets.connectors.store.log import Batch
from flowlets.model.display import counted
from flowlets.tui.kit.dialogs import Item, Picker, confirm
from flowlets.tui.kit.fields import Suggestion, Text, as_path, file_path, one_of
from flowlets.tui.kit.form import Form
from flowlets.tui.workbench import Workbench


def open_ingest_form(ui: Workbench, source: str) -> None:
    stored = [Suggestion(entry.name) for entry in ui.state.entries.values() if entry.state == "stored"]

    def done(result: Ingested) -> None:
        verb = "already holds" if result.repeated else "took"
        _done(ui, f"{result.source} {verb} batch {result.batch.number}: {counted(result.batch.rows, 'row')}.")

    def accept(form: Form) -> None:
        file, name, key = as_path(form["file"]), form["source"], form["key"]
        form.run("ingesting", lambda job: ingest(ui.project, job, name, file, key=key), done)

    known = one_of(lambda: stored, eager=False)
    fields = [
        Text("file", None, "Its columns are matched by name.", required=True, complete=file_path()),
        Text("source", None, "A missing one is made from the file.", text=source, required=True, complete=known),
        Text("key", None, "With a key, the same batch is never taken twice."),
    ]
    ui.show(Form("Ingest a file", fields, accept, verb="ingest"))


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
            lambda _: _done(ui, f"Retracted batch {batch.number}."),
            label="retracting",
            hold=True,
        )

    body = f"Its {counted(batch.rows, 'row')} will leave {source} and its targets. This cannot be undone."
    ui.show(confirm(f"Retract batch {batch.number}?", body, "retract", go))


def _done(ui: Workbench, message: str) -> None:
    ui.reload()
    ui.say(message, "good")
