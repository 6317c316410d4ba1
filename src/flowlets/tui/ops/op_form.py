"""The form that adds or edits one op."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from flowlets.model.errors import FlowletsError
from flowlets.model.placeholders import names_in
from flowlets.ops.registry import OPS, op_class
from flowlets.ops.templates import parse_op
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import Line, wrap
from flowlets.tui.ops.context import Context
from flowlets.tui.ops.op_fields import OpFields
from flowlets.tui.ops.previewed import PreviewedForm
from flowlets.workspace.drafts.draft import Draft, Selection, Table, same
from flowlets.workspace.drafts.params import undeclared
from flowlets.workspace.drafts.timeline import Moment

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench

_FIRST = ("filter", "derive", "select", "dedupe", "sort", "aggregate", "join", "rename", "drop", "cast")


def pick_op(ui: Workbench) -> None:
    kinds = [*_FIRST, *(kind for kind in OPS if kind not in _FIRST)]
    items = [Item(kind, kind, _summary(kind)) for kind in kinds]
    ui.show(Picker("Add an op", items, lambda kind: open_op_form(ui, {"op": kind}), verb="add", width=100))


def open_op_form(ui: Workbench, op: Table, *, replacing: bool = False) -> None:
    """For a new op after the selected one, which begins as `op`; or for the selected op itself."""
    step, index = ui.next_op()
    ui.show(_OpForm(ui, op, Selection(step, index - replacing), replacing))


class _OpForm(PreviewedForm):
    def __init__(self, ui: Workbench, op: Table, at: Selection, replacing: bool) -> None:
        assert at.step is not None and at.op is not None
        self.ui, self._draft, self._name, self._index, self._replacing = ui, ui.draft, at.step, at.op, replacing
        self._new_params: list[Table] = []
        kind = op_class(op)
        kind.refuse_unknown_keys(op)
        context = Context(ui, ui.draft, at.step)
        known = ui.state.results_for(ui.draft).columns.get((at.step, at.op - 1))
        entering = Selection(at.step, at.op - 1)
        self._controls = OpFields(kind, op, context, lambda: known or context.columns_at(entering))
        super().__init__(
            kind.kind,
            self._controls.fields,
            self._keep,
            change=self._try,
            notes=self._about_params,
            subtitle=_summary(kind.kind),
            verb="keep" if replacing else "add",
            place="top",
        )
        needed = next((field for field in self.fields if field.required and field.key not in op), None)
        if needed and self.fields[0].key in op:
            self.focus_on(needed.key)

    def _edited(self) -> Draft:
        op = self._controls.op(self.__getitem__)
        if not names_in(op):
            parse_op(op)
        draft = self._draft.with_op(self._name, self._index, op, replacing=self._replacing)
        self._new_params = undeclared(draft, op)
        return draft.with_keys(params=[*draft.params, *self._new_params]) if self._new_params else draft

    def _as_typed(self, key: str) -> Any:
        try:
            return self.field(key).value()
        except FlowletsError:
            return ", ".join(stop.entry.text for stop in self.field(key).stops() if stop.entry.text)

    def _try(self, _: Form) -> None:
        rough = self._draft.with_op(
            self._name, self._index, self._controls.op(self._as_typed), replacing=self._replacing
        )
        self.ui.state.typed = Moment(rough, Selection(self._name, self._index))
        edited = self._edited()
        if not self._new_params:  # they have no values yet
            self.ui.try_out(edited, Selection(self._name, self._index))

    def _keep(self, _: Form) -> None:
        from flowlets.tui.ops.param_form import open_param_form

        ui, edited = self.ui, self._edited()
        self.close()
        if not same(edited.data, self._draft.data):
            ui.edit(edited, f"{'edit' if self._replacing else 'add'} {self.name}", Selection(self._name, self._index))
        if self._new_params:
            first = len(self._draft.params)
            open_param_form(ui, first, then=range(first + 1, len(edited.params)), fresh=True)

    def problem(self) -> FlowletsError | None:
        return self.error if self._new_params else super().problem()

    def _about_params(self, width: int) -> list[Line]:
        names = ", ".join(f"${{{param['name']}}}" for param in self._new_params)
        return wrap(f"New: {names}. You give each a type and a value next.", width, "param") if names else []


def _summary(kind: str) -> str:
    return (OPS[kind].__doc__ or "").partition(". ")[0].rstrip(".")
