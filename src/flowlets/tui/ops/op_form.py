"""Finds the place of a new op, and opens the form that adds or edits one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from flowlets.authoring.drafts.changes import changes
from flowlets.authoring.drafts.draft import Draft, Selection, Table, same
from flowlets.authoring.drafts.params import undeclared
from flowlets.authoring.steps import free_name, stream_at, with_step_added
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.placeholders import names_in
from flowlets.ops.registry import OPS, op_class
from flowlets.plan.op_tables import parse_op
from flowlets.preview.renames import CarriedRenames, NotCarried, carry_renames
from flowlets.tui.feed import Feed
from flowlets.tui.kit.dialogs import Answer, Item, Picker, Question, TextView
from flowlets.tui.kit.fields import Named, Text
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.highlight import diff_lines
from flowlets.tui.kit.lines import Line, wrap
from flowlets.tui.ops.context import FormContext, PreviewedForm
from flowlets.tui.ops.op_fields import OpFields, words_of
from flowlets.tui.ops.spelling import read_window
from flowlets.tui.state import UndoEntry
from flowlets.tui.workbench import Workbench


class OpPosition(NamedTuple):
    draft: Draft  # the open one, with a step for the op if that takes a new one
    step: str
    position: int

    @property
    def selection(self) -> Selection:
        return Selection(self.step, self.position)

    def filled(self, op: Table, *, replacing: bool = False) -> Draft:
        return self.draft.with_op(self.step, self.position, op, replacing=replacing)


def next_slot(ui: Workbench) -> OpPosition:
    """After the selected rows. Going on from a flowlet starts a new step, so that the flowlet can still be upgraded."""
    draft, selection, step = ui.draft, ui.state.selection, ui.state.step or {}
    if "ops" in step and not (selection.stream and draft.has_steps):
        position = len(step["ops"]) if selection.op is None else selection.op + 1
        if position < len(step["ops"]) or not is_intact_flowlet(ui, step):
            return OpPosition(draft, step["name"], position)
    stream = stream_at(ui.project, draft, selection)
    name = free_name(ui.project, draft, f"{stream.rpartition('.')[2].removesuffix('_ops')}_ops")
    new = {"name": name, "from": stream, "ops": []}
    return OpPosition(with_step_added(ui.project, draft, new, stream, splice=True), name, 0)


def with_ops_added(ui: Workbench, ops: Sequence[Table]) -> tuple[Draft, Selection]:
    """Put ops after the selected rows. The selection is on the last."""
    draft, step, position = next_slot(ui)
    before = draft.ops(step)
    return draft.with_ops(step, [*before[:position], *ops, *before[position:]]), Selection(
        step, position + len(ops) - 1
    )


def add_op(ui: Workbench, op: Table) -> None:
    slot = next_slot(ui)
    ui.edit(slot.filled(op), f"add {op['op']}", slot.selection)
    offer_to_carry(ui, slot, replacing=False)


def offer_to_carry(ui: Workbench, slot: OpPosition, *, replacing: bool) -> None:
    """If the op just put at `slot` renamed a column that later ops name, offer to rename it there too."""
    draft = ui.draft
    op = draft.ops(slot.step)[slot.position]
    is_last = slot.step == draft.steps[-1]["name"] and slot.position == len(draft.ops(slot.step)) - 1
    if is_last or not (replacing or op["op"] == "rename"):
        return

    def work(job: Job) -> CarriedRenames | None:
        return carry_renames(ui.part(Feed).previewer, job, slot.draft, draft, slot.step, slot.position)

    def offer(carried: CarriedRenames | None) -> None:
        if carried is None or ui.state.draft is not draft:
            return
        names = ", ".join(f"{old} → {new}" for old, new in carried.names.items())
        found = [
            line
            for line in changes(draft.data, carried.draft.data)
            if line.sign != " " or line.text.startswith("step ")
        ]
        answers = [
            Answer("y", "rename it there too", lambda: ui.edit(carried.draft, f"carry {names} through")),
            Answer("n", "leave them as they are"),
        ]
        ui.show(Question(f"Later ops use the old name: {names}", lambda width: diff_lines(found, width), answers))

    def explain(error: FlowletsError) -> None:
        if isinstance(error, NotCarried) and ui.state.draft is draft:
            ui.show(TextView("The rename stops here", f"{error.cause}\n\n{ui.key_for('draft.undo')} undoes it."))

    ui.run(work, offer, failed=explain, slot="renames", patience=2)


def is_intact_flowlet(ui: Workbench, step: Table | None) -> bool:
    badge = ui.state.badge(step)
    return badge is not None and badge.state != "edited"


def pick_op(ui: Workbench) -> None:
    def item(kind: str) -> Item:
        words = [OPS[kind].synonyms, *words_of(OPS[kind])]
        return Item(kind, kind, _summary(kind), words=" ".join(words))

    def choose(kind: str) -> None:
        open_op_form(ui, {"op": kind})

    items = [item(kind) for kind in sorted(OPS, key=lambda kind: OPS[kind].menu_rank)]
    step = f"{ui.key_for('pane.graph')} {ui.key_for('graph.add')}"
    empty = f"Nothing matches. derive computes any SQL expression, and {step} adds a SQL step."
    ui.show(Picker("Add an op", items, choose, verb="add", empty=empty, width=100))


def open_op_form(ui: Workbench, op: Table, *, focus: str | None = None) -> None:
    """For a new op after the selected rows, which begins as `op`."""
    ui.show(form := _OpForm(ui, op, next_slot(ui), replacing=False))
    if focus:
        form.focus_on(focus)


def edit_op(ui: Workbench, step: str, position: int) -> None:
    ui.show(_OpForm(ui, ui.draft.ops(step)[position], OpPosition(ui.draft, step, position), replacing=True))


class _OpForm(PreviewedForm):
    def __init__(self, ui: Workbench, op: Table, slot: OpPosition, *, replacing: bool) -> None:
        self.ui, self._slot, self._replacing = ui, slot, replacing
        self._new_params: list[Table] = []
        kind = op_class(op)
        kind.refuse_unknown_keys(op)
        context = FormContext(ui, slot.draft, slot.step)
        known = ui.state.results_for(ui.draft).columns.get((slot.step, slot.position - 1))
        entering = Selection(slot.step, slot.position - 1)
        self._controls = OpFields(kind, op, context, lambda: known or context.columns_at(entering))
        super().__init__(
            kind.kind,
            self._controls.fields,
            self._keep,
            change=self._try,
            notes=self._consequences,
            subtitle=_summary(kind.kind),
            verb="keep" if replacing else "add",
            place="top",
        )
        needed = next((field for field in self.fields if field.required and field.key not in op), None)
        if needed and self.fields[0].key in op:
            self.focus_on(needed.key)

    def named(self) -> list[Named]:
        stops = {field.key: field for field in self.fields if isinstance(field, Text)}
        own = [Named(stops["column"], stops["expr"])] if stops.keys() >= {"column", "expr"} else []
        return [*own, *super().named()]

    def _take_window_apart(self) -> None:
        """Move what `OVER (…)` says into the fields, unless they say something else."""
        if self.name != "window" or not (parts := read_window(self.field("expr").stops()[0].entry.text)):
            return
        entries = {key: self.field(key).stops()[0].entry for key in parts._fields}
        written = [(entries[key].text, text) for key, text in parts._asdict().items() if key != "expr"]
        if not any(old for old, _ in written) or all(old == new for old, new in written):
            for key, text in parts._asdict().items():
                entries[key].set(text)

    def _edited(self) -> Draft:
        op = self._controls.op(self.__getitem__)
        if not names_in(op):
            parse_op(op)
        draft = self._slot.filled(op, replacing=self._replacing)
        self._new_params = undeclared(draft, op)
        return draft.with_keys(params=[*draft.params, *self._new_params]) if self._new_params else draft

    def _as_typed(self, key: str) -> Any:
        try:
            return self.field(key).value()
        except FlowletsError:
            return ", ".join(stop.entry.text for stop in self.field(key).stops() if stop.entry.text)

    def _try(self, _: Form) -> None:
        self._take_window_apart()
        rough = self._slot.filled(self._controls.op(self._as_typed), replacing=self._replacing)
        self.ui.state.typed = UndoEntry(rough, self._slot.selection)
        edited = self._edited()
        if not self._new_params:  # they have no values yet
            self.ui.try_out(edited, self._slot.selection)

    def _keep(self, _: Form) -> None:
        from flowlets.tui.ops.param_form import open_param_form

        ui, edited = self.ui, self._edited()
        self.close()
        if not same(edited.data, self._slot.draft.data):
            ui.edit(edited, f"{'edit' if self._replacing else 'add'} {self.name}", self._slot.selection)
        if self._new_params:
            first = len(self._slot.draft.params)
            open_param_form(ui, first, then=range(first + 1, len(edited.params)), fresh=True)
        else:
            offer_to_carry(ui, self._slot, replacing=self._replacing)

    def problem(self) -> FlowletsError | None:
        return self.error if self._new_params else super().problem()

    def _consequences(self, width: int) -> list[Line]:
        if is_intact_flowlet(self.ui, self._slot.draft.step(self._slot.step)) and not self._new_params:
            return wrap("This step is a flowlet. Once it is edited here, upgrades skip it.", width, "warn")
        names = ", ".join(f"${{{param['name']}}}" for param in self._new_params)
        return wrap(f"New: {names}. You give each a type and a value next.", width, "param") if names else []


def _summary(kind: str) -> str:
    return (OPS[kind].__doc__ or "").partition(". ")[0].rstrip(".")
