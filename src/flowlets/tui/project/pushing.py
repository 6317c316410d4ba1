"""Asks what to push, shows what that would change, and then does it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from flowlets.importers.dbt.project import parse_vars
from flowlets.importers.push import Pushed, push
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.tui.kit.dialogs import Answer, Question, TextView
from flowlets.tui.kit.fields import Text, as_path, file_path
from flowlets.tui.kit.form import Form
from flowlets.tui.workbench import Workbench

_Push = Callable[..., list[Pushed]]


def ask_what_to_push(ui: Workbench) -> None:
    def accept(form: Form) -> None:
        path, variables = as_path(form["path"]), parse_vars(form["vars"] or "")
        form.close()
        _rehearse(ui, partial(push, ui.project, files=[path], dbt_vars=variables), leave_out=False)

    fields = [
        Text(
            "path", None, "A dbt project's folder, or .sql, .yaml or .toml files.", required=True, complete=file_path()
        ),
        Text("vars", None, "For dbt: values of vars.", placeholder="{least: 100}"),
    ]
    ui.show(Form("Push", fields, accept, verb="look"))


def _rehearse(ui: Workbench, run: _Push, *, leave_out: bool) -> None:
    def rehearsal(job: Job) -> tuple[list[Pushed], list[str]]:
        return run(job, dry_run=True, partial=leave_out), job.notices

    def refused(error: FlowletsError) -> None:
        rest = Answer("l", "leave those out, and look again", partial(_rehearse, ui, run, leave_out=True))
        title = "The push is refused"
        ui.show(TextView(title, str(error)) if leave_out else Question(title, str(error), [rest]))

    def ask(found: tuple[list[Pushed], list[str]]) -> None:
        changes = [f"{pushed.change:9} {pushed.file}" for pushed in found[0] if pushed.change != "unchanged"]
        if not changes:
            ui.say("Nothing has changed.")
            return
        answer = Answer(
            "y", f"change {counted(len(changes), 'file')}", lambda: ui.run(write, written, label="pushing", hold=True)
        )
        ui.show(Question("Push", "\n".join([*changes, *(f"\n{notice}" for notice in found[1])]), [answer]))

    def write(job: Job) -> list[Pushed]:
        return run(job, partial=leave_out)

    def written(pushed: list[Pushed]) -> None:
        ui.changed(f"Pushed {counted(sum(own.change != 'unchanged' for own in pushed), 'file')}.")

    ui.run(rehearsal, ask, failed=refused, label="checking", slot="push")
