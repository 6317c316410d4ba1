"""Shows the insert dialog: a version, one typed control for each param, and the rows that would result."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from flowlets.authoring.drafts.draft import Draft, Selection, Table, use_in
from flowlets.authoring.insert import insertable
from flowlets.authoring.steps import (
    free_name,
    is_read,
    nodes_of,
    selected_stream,
    with_inserted,
    with_replaced,
    without_empty_step,
)
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import Column
from flowlets.model.versioned import Fragment
from flowlets.project.listing import HistoryEntry, version_history
from flowlets.project.version_store import require_version_store
from flowlets.project.versions import Version
from flowlets.tui.kit.fields import Choice, Field, Incomplete, Text
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import Line, joined
from flowlets.tui.library.making import nearest_source
from flowlets.tui.ops import completion
from flowlets.tui.ops.arguments import argument_fields
from flowlets.tui.ops.context import FormContext, PreviewedForm
from flowlets.tui.saving.flow import free_ref, name_field
from flowlets.tui.state import UndoStack
from flowlets.tui.workbench import Workbench

# The dialog's own fields have keys that no param can have.
_VERSION, _STEP, _PIPELINE, _PLACE, _FROM = ".version", ".step", ".pipeline", ".place", ".from "
_MOST_VERSIONS = 20  # more than a line holds; the dropdown has them all


def open_insert(
    ui: Workbench, id: str, version: str | None = None, *, into: Draft | None = None, stream: str | None = None
) -> None:
    """After `stream` or the selected step of the open draft; or into a new pipeline, which the dialog names."""
    ui.show(_InsertForm(ui, id, version, into or ui.draft, is_new=into is not None, stream=stream))


def open_reinsert(ui: Workbench, step: Table) -> None:
    use = use_in(step)
    ui.show(_InsertForm(ui, use["name"], str(use["version"]), ui.draft, replacing=step))


class _InsertForm(PreviewedForm):
    def __init__(
        self,
        ui: Workbench,
        id: str,
        version: str | None,
        into: Draft,
        *,
        is_new: bool = False,
        replacing: Table | None = None,
        stream: str | None = None,
    ) -> None:
        self.ui, self._id, self._is_new, self._replacing = ui, id, is_new, replacing
        self._into = into if replacing else without_empty_step(into)
        self._context = FormContext(ui, self._into, replacing["name"] if replacing else None)
        self._version = insertable(ui.project, f"{id}@{version}" if version else id)
        selection = Selection() if is_new else ui.state.selection
        self._stream = stream or selected_stream(ui.project, into, selection) or nearest_source(ui)
        self._history = version_history(ui.project, require_version_store(ui.project.catalog, id))
        self._arguments: list[Field] = []
        self._inputs: dict[str, Text] = {}
        self._head, self._tail = self._fixed_fields()
        name = self._version.definition.name
        title = f"{replacing['name']}: {name}" if replacing else f"Insert {name}"
        super().__init__(
            title,
            [],
            self._keep,
            change=self._try,
            notes=self._notes_under,
            subtitle=self._version.definition.description,
            verb="keep" if replacing else "insert",
            place="top",
        )
        self._lay_out(use_in(replacing).get("args", {}))
        empty = [field for field in (*self._head, *self._inputs.values()) if not field.stops()[0].text]
        self.focus_on(_VERSION if replacing else [*empty, *self._arguments, *self.fields][0].key)

    def _fixed_fields(self) -> tuple[list[Field], list[Field]]:
        project, into = self.ui.project, self._into
        history = self._history
        choices = {f"{past.label} {past.message}": past.version for past in history}
        help = f"The newest is v{history[0].version}. The step stays on its version until you change it."
        head: list[Field] = [Choice(_VERSION, "version", help, choices=choices, value=self._version.number)]
        if self._replacing:
            return head, []
        if self._is_new:
            head.insert(0, name_field("pipeline", key=_PIPELINE))
            head[0].label = "new pipeline"
        name, stream = free_name(project, into, self._id.rpartition("/")[2]), self._stream
        tail: list[Field] = [Text(_STEP, "step", "The new step's name.", text=name, proposed=True, required=True)]
        if stream and into.step(stream.partition(".")[0]) and is_read(nodes_of(project, into), stream):
            help = "In between, the steps that read its input will read it."
            places = {"in between": True, "as a new branch": False}
            tail.append(Choice(_PLACE, "place", help, choices=places, value=True))
        return head, tail

    def _lay_out(self, args: Table) -> None:
        definition = self._version.definition
        names = definition.inputs if isinstance(definition, Fragment) else [""]
        wired = self._replacing.get("from") if self._replacing else self._stream
        old, self._inputs = self._inputs, {}
        for index, name in enumerate(names):
            text = wired.get(name, "") if isinstance(wired, dict) else (wired or "") if index == 0 else ""
            label = f"from ({name})" if len(names) > 1 else "from"
            streams = completion.whole(self._context.streams)
            self._inputs[name] = old.get(name) or Text(
                _FROM + name,
                label,
                "The stream that it reads.",
                text=text,
                proposed=True,
                required=not self._replacing,
                complete=streams,
            )
        self._arguments = argument_fields(
            definition.params, args, self._columns, self._context.streams, outer=self._into.params
        )
        self.fields = [*self._head, *self._inputs.values(), *self._arguments, *self._tail]

    def _columns(self) -> Sequence[Column]:
        tables = [param.name for param in self._version.definition.params if param.type == "table"]
        typed = [self.field(name).stops()[0] for name in tables]
        streams = [
            *(field.text or self._stream for field in self._inputs.values()),
            *(stop.text or stop.placeholder for stop in typed),
        ]
        return list({column.name: column for stream in streams for column in self._context.columns_of(stream)}.values())

    def _edited(self) -> tuple[Draft, Selection]:
        args = {field.key: value for field in self._arguments if (value := self[field.key]) is not None}
        reads = {name: stream for name, field in self._inputs.items() if (stream := self[field.key])}
        if self._replacing:
            name = self._replacing["name"]
            return with_replaced(self._into, name, self._version, args, reads), Selection(name)
        splice = self[_PLACE] if len(self._tail) > 1 else False
        name = self[_STEP]
        return with_inserted(
            self.ui.project, self._into, self._version, name, args, reads, splice=splice, located=_STEP
        ), Selection(name)

    def _try(self, _: Form) -> None:
        if self[_VERSION] != self._version.number:
            self._switch(insertable(self.ui.project, f"{self._id}@{self[_VERSION]}"))
        self._columns()
        try:
            self.ui.try_out(*self._edited())
        except Incomplete:
            stream = next((field.text for field in self._inputs.values()), None)
            if any(suggestion.text == stream for suggestion in self._context.streams()):
                self.ui.try_out(self._into, Selection(stream=stream))  # meanwhile, the rows that it will read
            raise

    def _switch(self, version: Version) -> None:
        kept = {}
        for field in self._arguments:
            with suppress(FlowletsError):
                kept[field.key] = field.value()
        self._version = version
        self._lay_out(kept)

    def _keep(self, _: Form) -> None:
        ui, (draft, selection) = self.ui, self._edited()
        if self._is_new:
            ref = free_ref(ui, "pipeline", self[_PIPELINE], _PIPELINE)
            if ui.state.draft and ui.draft.kind == "source":
                ui.state.timelines.pop(ui.draft.ref, None)  # its ops go on in the pipeline
            ui.enter(UndoStack.starting(Draft(*ref, self._into.data)))
            draft = Draft(*ref, draft.data)
        ui.edit(
            draft,
            f"{'replace' if self._replacing else 'insert'} {selection.step} from {self._version.title}",
            selection,
        )
        ui.focus_on(ui.upper)
        ui.say(f"{selection.step} is on {self._version.title}. {ui.key_for('draft.save')} saves {draft.title}.", "good")

    def _notes_under(self, width: int) -> list[Line]:
        def word(past: HistoryEntry) -> Line:
            return [(f"▸{past.label}", "badge bold") if past.version == self._version.number else (past.label, "muted")]

        lines = [[("history  ", "faint"), *joined(map(word, self._history[:_MOST_VERSIONS]), (" · ", "faint"))]]
        badge = self.ui.state.badge(self._replacing)
        if badge and badge.state == "edited":
            lines.append([("This step was edited, and keeping this replaces those edits.", "warn")])
        return lines
