"""What the review screen asks: another version, and the arguments and params of one pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from flowlets.authoring.upgrade.report import suspect_param
from flowlets.build.binding import bound
from flowlets.build.session import planning
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.tables import Column
from flowlets.project.listing import version_history
from flowlets.project.version_store import require_version_store
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.kit.form import Form
from flowlets.tui.ops.arguments import argument_fields
from flowlets.tui.upgrades.review import ReviewScreen

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench

_PARAM = "param "  # sets a pipeline's param apart from an argument of the same name


def choose_version(ui: Workbench, screen: ReviewScreen) -> None:
    def choose(number: int) -> None:
        screen.number, screen.args = number, {}
        screen.start()

    history = version_history(ui.project, require_version_store(ui.project.catalog, screen.id))
    items = [
        Item(" ".join([f"v{past.version}", *past.tags]), past.version, past.message, f"{past.uses} on it")
        for past in history
    ]
    start = next((at for at, past in enumerate(history) if past.version == screen.number), 0)
    ui.show(Picker("Move the users to", items, choose, start=start, verb="review"))


def ask_for_arguments(ui: Workbench, screen: ReviewScreen) -> None:
    review, user, outcome = screen.review, screen.user, screen.outcome
    assert review and user
    loaded = ui.project.catalog.pipeline(user.pipeline)
    pipeline, params = loaded.value, review.version.definition.params
    step = pipeline.steps[pipeline.index_of(user.steps[0].step) or 0]
    use = step.flowlet or step.fragment
    given = {**(use.args if use else {}), **screen.args.get(user.pipeline, {})}
    if not params and not pipeline.params:
        raise FlowletsError(f"neither {review.version.title} nor {user.pipeline} has any params")

    def find_columns(job: Job) -> Sequence[Column]:
        with planning(ui.project, job, binding_only=True) as session:
            return [column for rows in bound(session, loaded).step(step.name).stages[:1] for column in rows.columns]

    def accept(form: Form) -> None:
        # Only what was changed here: the pipeline's other steps keep their own arguments.
        typed = {param.name: param.default if form[param.name] is None else form[param.name] for param in params}
        before = {param.name: given.get(param.name, param.default) for param in params}
        changed = {name: value for name, value in typed.items() if value is not None and value != before[name]}
        screen.args[user.pipeline] = {**screen.args.get(user.pipeline, {}), **changed}
        merged = screen.params | {param.name: form[_PARAM + param.name] for param in pipeline.params}
        screen.params = {name: value for name, value in merged.items() if value is not None}
        screen.start()

    def show(columns: Sequence[Column]) -> None:
        outer = [param.table() for param in pipeline.params]
        fields = argument_fields(params, given, lambda: columns, outer=outer, eager=bool(columns))
        for field in argument_fields(pipeline.params, screen.params, required=False):
            field.key = field.label = _PARAM + field.key
            field.help = "A value to run the pipeline with, for this review only."
            fields.append(field)
        form = Form(f"Arguments for {user.pipeline}", fields, accept, subtitle=f"v{screen.number}", verb="review")
        if outcome and (suspect := suspect_param(outcome, review.version)):
            form.focus_on(suspect)
        elif outcome and outcome.verdict == "unknown" and pipeline.params:
            form.focus_on(_PARAM + pipeline.params[0].name)
        ui.show(form)

    ui.run(find_columns, show, failed=lambda _: show(()), label="reading columns", hold=True)
