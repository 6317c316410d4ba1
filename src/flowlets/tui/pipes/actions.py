"""Binds what is done with a pipeline as a whole, with its SQL steps, and with stored sources."""

from __future__ import annotations

from flowlets.tui.actions import Actions, Reason, editable, kind_is, on_disk
from flowlets.tui.workbench import Workbench

action = Actions()

_PIPELINE = kind_is("pipeline")


def _sql_step(ui: Workbench) -> str | None:
    return editable(ui) or (None if "sql" in (ui.state.step or {}) else "select a SQL step")


def _has_params(ui: Workbench) -> str | None:
    return None if ui.draft.params else f"it has no params; {ui.key_for('ops.param')} adds one"


def _has_tests(ui: Workbench) -> str | None:
    return None if ui.draft.data.get("tests") else "it has no [[tests]]; write them in its file"


def _published(ui: Workbench) -> str | None:
    if ui.draft.data.get("private"):
        return "it is private, so it has no endpoint"
    return None if ui.draft.data.get("publish") else f"it is not published; {ui.key_for('pipes.publish')} publishes it"


def _without(key: str, reason: str) -> Reason:
    return lambda ui: reason if key in ui.draft.data else None


def _on_duckdb(ui: Workbench) -> str | None:
    return "a Spark pipeline cannot be published or materialized" if ui.draft.data.get("engine") == "spark" else None


def _no_draft(ui: Workbench) -> str | None:
    return None if ui.draft.data.keys() & {"publish", "to"} else "it is a draft already"


def _stored(ui: Workbench) -> str | None:
    entry = ui.state.entries.get(ui.draft.ref)
    return None if entry and entry.state == "stored" else "this is for a source that holds ingested rows"


def _run_command(ui: Workbench) -> list[str]:
    from flowlets.tui.pipes.runs import run_command

    return run_command(ui.draft)


@action("pipes.edit_sql", "Edit the step's SQL", needs=[_sql_step])
def edit_sql(ui: Workbench) -> None:
    from flowlets.tui.pipes.sql_editor import SqlEditor

    ui.show(SqlEditor(ui, str(ui.state.selection.step)))


@action("pipes.values", "Try values for the params", keys="V", hint="values", needs=[_PIPELINE, _has_params])
def values(ui: Workbench) -> None:
    from flowlets.tui.ops.trial_form import open_trial_form

    open_trial_form(ui)


@action("pipes.run", "Run the pipeline, with its write steps", keys="R", needs=[_PIPELINE], shell=_run_command)
def run(ui: Workbench) -> None:
    from flowlets.tui.pipes.runs import open_run_form
    from flowlets.tui.saving.flow import after_saving

    after_saving(ui, lambda: open_run_form(ui))


@action(
    "pipes.tests", "Run the pipeline's tests", needs=[_PIPELINE, _has_tests], shell=lambda ui: ["test", ui.draft.name]
)
def tests(ui: Workbench) -> None:
    from flowlets.tui.pipes.modes import show_tests
    from flowlets.tui.saving.flow import after_saving

    after_saving(ui, lambda: show_tests(ui))


@action("pipes.engine", "Switch the engine: DuckDB or Spark", needs=[kind_is("pipeline", "fragment"), editable])
def switch_engine(ui: Workbench) -> None:
    from flowlets.tui.pipes import modes

    modes.switch_engine(ui)


@action(
    "pipes.publish",
    "Publish as an HTTP endpoint",
    keys="P",
    needs=[_PIPELINE, editable, _on_duckdb, _without("to", "it is materialized; publish a reader of its target")],
    shell=lambda ui: ["publish", ui.draft.name],
    words="api serve",
)
def publish(ui: Workbench) -> None:
    from flowlets.tui.pipes.modes import open_publish_form
    from flowlets.tui.saving.flow import after_saving

    after_saving(ui, lambda: open_publish_form(ui))


@action("pipes.curl", "Show the endpoint's curl line", keys="C", hint="curl", needs=[_PIPELINE, _published])
def curl(ui: Workbench) -> None:
    from flowlets.tui.pipes.modes import show_curl

    show_curl(ui, ui.draft.data["publish"])


@action(
    "pipes.materialize",
    "Materialize into a stored source",
    keys="M",
    needs=[_PIPELINE, editable, _on_duckdb, _without("publish", "it is published; make it a draft first")],
    shell=lambda ui: ["materialize", ui.draft.name, "--to", ui.draft.data.get("to", ui.draft.name)],
    words="target table incremental",
)
def materialize(ui: Workbench) -> None:
    from flowlets.tui.pipes.modes import open_materialize_form
    from flowlets.tui.saving.flow import after_saving

    after_saving(ui, lambda: open_materialize_form(ui))


@action(
    "pipes.draft", "Make it a draft again: unpublish, or stop materializing", needs=[_PIPELINE, editable, _no_draft]
)
def make_draft(ui: Workbench) -> None:
    ui.edit(ui.draft.with_keys(publish=None, private=None, to=None), "make it a draft")
    ui.do("draft.save")


@action("pipes.targets", "Show each target's strategy and state", keys="I", shell=lambda ui: ["status"], words="status")
def targets(ui: Workbench) -> None:
    from flowlets.tui.pipes.targets import Targets

    ui.show(Targets(ui))


@action(
    "pipes.ingest",
    "Ingest a file into a stored source",
    shell=lambda ui: ["ingest", "SOURCE", "FILE"],
    words="load append import",
)
def ingest(ui: Workbench) -> None:
    from flowlets.tui.pipes.batches import open_ingest_form

    open_ingest_form(ui, ui.draft.name if ui.state.draft and not _stored(ui) else "")


@action(
    "pipes.batches",
    "List the batches, or retract one",
    keys="B",
    hint="batches",
    needs=[on_disk, _stored],
    shell=lambda ui: ["batches", ui.draft.name],
)
def batches(ui: Workbench) -> None:
    from flowlets.tui.pipes.batches import show_batches

    show_batches(ui, ui.draft.name)
