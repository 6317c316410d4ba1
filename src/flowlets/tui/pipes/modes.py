"""Publishes and materializes the open pipeline, and switches its engine."""

from __future__ import annotations

from flowlets.authoring.pipeline_tests import run_pipeline_tests
from flowlets.authoring.publish import publish
from flowlets.authoring.stored_tests import TestResult
from flowlets.build.materialize import materialize
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.names import identifier
from flowlets.model.pipeline import Pipeline
from flowlets.project.addresses import curl_line
from flowlets.tui.kit.dialogs import TextView
from flowlets.tui.kit.fields import Field, Text, yes_no
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import Line, wrap
from flowlets.tui.pipes.targets import Targets
from flowlets.tui.workbench import Workbench


def open_publish_form(ui: Workbench) -> None:
    draft = ui.draft

    def accept(form: Form) -> None:
        endpoint, private = _name(form, "endpoint"), bool(form.values().get("private"))

        def done(published_as: str) -> None:
            ui.reload()
            if private:
                ui.say(f"Other pipelines can now read {published_as}. It has no endpoint.", "good")
            else:
                show_curl(ui, published_as)

        form.run("publishing", lambda job: publish(ui.project, job, draft.name, endpoint, private=private), done)

    help = "Its name in the URL. Other pipelines can then read it too."
    field = Text("endpoint", None, help, text=draft.data.get("publish", draft.name), proposed=True, required=True)
    about = "Only other pipelines can read it; over HTTP it is not there."
    fields: list[Field] = [field, yes_no("private", None, about, value=bool(draft.data.get("private")))]
    ui.show(Form(f"Publish {draft.name}", fields, accept, verb="publish"))


def show_tests(ui: Workbench) -> None:
    """Runs the open pipeline's tests, and shows how each went."""
    name = ui.draft.name

    def done(results: list[TestResult]) -> None:
        texts = [(f"✗ {test.failure}", "error") if test.failure else (f"✓ {test.name}", "good") for test in results]
        passed = sum(not test.failure for test in results)
        title = f"{passed} of {counted(len(results), 'test')} of {name} passed"
        ui.show(TextView(title, lambda width: [line for text, style in texts for line in wrap(text, width, style)]))

    ui.run(lambda job: list(run_pipeline_tests(ui.project, job, name)), done, label="testing")


def show_curl(ui: Workbench, endpoint: str) -> None:
    line = curl_line(ui.project, Pipeline(publish=endpoint), ui.draft.trial.args)
    params = ", ".join(param["name"] for param in ui.draft.params)
    notes = f"Params: {params}.\n" * bool(params) + "Also as .ndjson, .csv or .parquet. `flowlets serve` answers it."

    notes += f"\n{ui.key_for('app.copy')} copies the line."

    def body(width: int) -> list[Line]:
        return [*wrap(line, width, "string"), [], *wrap(notes, width, "muted")]

    ui.show(TextView(f"The endpoint {endpoint}", body, text=line))


def open_materialize_form(ui: Workbench) -> None:
    draft = ui.draft

    def done(_: object) -> None:
        ui.reload()
        ui.show(Targets(ui))

    def accept(form: Form) -> None:
        target, replace = _name(form, "target"), bool(form.values().get("columns"))
        form.run("backfilling", lambda job: materialize(ui.project, job, draft.name, target, replace=replace), done)

    help = "The stored source to keep equal to the result. A missing one is made."
    target = draft.data.get("to", draft.name)
    fields: list[Field] = [Text("target", None, help, text=target, proposed=True, required=True)]
    if "to" in draft.data:
        fields.append(yes_no("columns", "new columns", "Give the target the columns that the result has now."))
    ui.show(Form(f"Materialize {draft.name}", fields, accept, verb="materialize"))


def switch_engine(ui: Workbench) -> None:
    if ui.draft.data.get("engine") == "spark":
        ui.edit(ui.draft.with_keys(engine=None), "run on DuckDB")
    elif ui.draft.data.keys() & {"publish", "to"}:
        raise FlowletsError("published and materialized pipelines run only on DuckDB")
    else:
        ui.edit(ui.draft.with_keys(engine="spark"), "run on Spark")
        ui.say("It now runs on Spark. Previews stay on DuckDB.")


def _name(form: Form, key: str) -> str:
    text = form[key]
    with error_context(Location(keys=(key,))):
        return identifier(text)
