"""Runs a whole pipeline on either engine, writing its files, with progress and a way to stop it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from flowlets.authoring.drafts.draft import Draft
from flowlets.build.running import export, running
from flowlets.connectors.writers.table import table_text
from flowlets.model.display import counted
from flowlets.model.events import RowsRejected
from flowlets.model.job import Job
from flowlets.model.params import Param
from flowlets.model.pipeline import EngineName
from flowlets.project.project import Project
from flowlets.tui.kit.dialogs import Body, TextView
from flowlets.tui.kit.fields import Choice, Field, Text, as_path, file_path, yes_no
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import Line, wrap
from flowlets.tui.ops.arguments import argument_fields, argument_options
from flowlets.tui.workbench import Workbench

_ROWS_SHOWN = 100
_ENGINE, _FILE, _OVERWRITE = "run on", "result to", "write over"  # with a space, so that no param has these keys


def open_run_form(ui: Workbench) -> None:
    draft = ui.draft
    arguments = argument_fields([Param.parse(param) for param in draft.params], draft.trial.args, required=False)
    file_help = "A file for the result. Its write steps are carried out either way."
    fields: list[Field] = [
        *arguments,
        Text(_FILE, None, file_help, placeholder="the screen", complete=file_path()),
        Choice(_ENGINE, choices=["duckdb", "spark"], value=draft.data.get("engine", "duckdb")),
    ]

    if any(step.get("write", {}).keys() & {"table", "partition_by"} for step in draft.data.get("steps", ())):
        fields.append(yes_no(_OVERWRITE, None, "Lets it replace a table or folder that Flowlets did not write."))

    def accept(form: Form) -> None:
        params = form.values()
        engine, file = params.pop(_ENGINE), params.pop(_FILE, None)
        overwrite = bool(params.pop(_OVERWRITE, False))
        ui.run(
            lambda job: _run(ui.project, job, _reference(draft), params, engine, file and as_path(file), overwrite),
            lambda report: ui.show(TextView(f"Ran {draft.name} on {engine}", report)),
            label=f"running {draft.name}",
        )

    ui.show(Form(f"Run {draft.name}", fields, accept, verb="run"))


def run_command(draft: Draft) -> list[str]:
    return ["run", _reference(draft), *argument_options(draft.trial.args, "--param")]


def _reference(draft: Draft) -> str:
    return f"pipelines/{draft.name}" + (f"@{draft.version}" if draft.read_only and draft.version else "")


def _run(
    project: Project,
    job: Job,
    reference: str,
    params: Mapping[str, object],
    engine: EngineName,
    file: Path | None,
    overwrite: bool,
) -> Body:
    if file:
        count = export(project, job, reference, file, params=params, engine=engine, overwrite=overwrite)
        return "\n".join([*_notices(job), f"wrote {counted(count, 'row')} to {file}"])
    with running(project, job, reference, None, params, engine, overwrite=overwrite) as (cursor, query):
        as_text = f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({query.sql}) LIMIT {_ROWS_SHOWN + 1}"
        rows = cursor.execute(as_text, dict(query.values)).fetchall()

    def report(width: int) -> list[Line]:
        table = "".join(table_text(query.columns, [rows[:_ROWS_SHOWN]], width)).splitlines()
        table[-1] = table[-1].replace(": --format csv shows all", "")
        if len(rows) > _ROWS_SHOWN:
            table[-1] = table[-1].replace("(", "(the first ", 1)
        said = [line for text in _notices(job) for line in wrap(text, width, "bold")]
        return [*said, *[[]] * bool(said), *([(row, "")] for row in table)]

    return report


def _notices(job: Job) -> list[str]:
    """The job's messages. A stream that the command line reaches with an option is a row of the graph here."""
    return [
        f"{counted(message.rows, 'row')} rejected: see {message.stream} in the Graph"
        if isinstance(message, RowsRejected) and not (message.origin or message.pipeline)
        else str(message)
        for message in job.messages
    ]
