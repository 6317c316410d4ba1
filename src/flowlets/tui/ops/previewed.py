"""A form that the preview follows."""

from __future__ import annotations

from flowlets.model.errors import FlowletsError, Location
from flowlets.tui.kit.form import Form


class PreviewedForm(Form):
    """Its `change` calls `ui.try_out`. What the preview finds wrong with that shows at its field."""

    _excused: str | None = None  # an error that the user has chosen to live with

    def problem(self) -> FlowletsError | None:
        return self.error or self._found()

    def submit(self) -> None:
        self.sync()
        if not self.error and (found := self.problem()) and found.cause != self._excused:
            self._excused = found.cause
            self.ui.say("That does not work on these rows. Enter again keeps it anyway.", "warn")
        else:
            super().submit()

    def _found(self) -> FlowletsError | None:
        tried = self.ui.state.tentative
        if not (tried and self.complete and (error := self.ui.state.results_for(tried.draft).error)):
            return None
        step, op, keys = tried.draft.locate(error.place.keys)
        if step not in (None, tried.selection.step) or (op is not None and tried.selection.op not in (None, op)):
            return None  # it is not this form's error
        return FlowletsError(
            error.cause, error.fix, Location(keys=self._located(error, keys if tried.selection.op is not None else ()))
        )

    def _located(self, error: FlowletsError, keys: tuple[str | int, ...]) -> tuple[str | int, ...]:
        """The field to blame. Where the error names none, it is the one that holds the text at fault."""
        if any(field.key in keys for field in self.fields):
            return keys
        named = (
            field.key
            for field in self.fields
            if any(stop.text and f"'{stop.text}'" in error.cause for stop in field.stops())
        )
        return (key,) if (key := next(named, None)) else ()
