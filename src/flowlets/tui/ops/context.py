"""Ties a form to one point of a draft: what its fields can refer to there, and what the preview finds wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

from flowlets.authoring.drafts.draft import Draft, Selection
from flowlets.authoring.steps import nodes_of
from flowlets.engines.instances import binder_of
from flowlets.model.errors import FlowletsError, Location, NeedsData
from flowlets.model.job import Job
from flowlets.model.tables import Column
from flowlets.tui.feed import Feed
from flowlets.tui.kit.fields import Suggestion
from flowlets.tui.kit.form import Form
from flowlets.tui.workbench import Workbench


class FormContext:
    def __init__(self, ui: Workbench, draft: Draft, step: str | None = None) -> None:
        """The point is just before `step`; by default, after the last one."""
        self.ui, self.draft, self._step = ui, draft, step
        self._found: dict[object, Sequence[Any]] = {}

    @property
    def synthetic_input(self) -> bool:
        """Whether its rows are made up, so that any column may be named."""
        return any(name not in self.draft.trial.inputs for name in self.draft.inputs)

    def streams(self) -> list[Suggestion]:
        return self._streams

    def columns_of(self, stream: str | None) -> Sequence[Column]:
        name = str(self.draft.trial.args.get(stream[2:-1], "")) if stream and stream.startswith("${") else stream
        if not name or name.lower() not in (suggestion.text.lower() for suggestion in self._streams):
            return ()
        return self.columns_at(Selection(stream=name))

    def columns_at(self, point: Selection) -> Sequence[Column]:
        previewer = self.ui.part(Feed).previewer

        def find(job: Job) -> Sequence[Column]:
            with previewer.looking(job, self.draft) as (subject, reader):
                return subject.spot(reader, point).rows.columns

        return self._later(point, find, patience=0.3)

    def functions(self) -> Sequence[str]:
        return self._later(
            "functions", lambda _: [*binder_of(self.ui.project).function_names(), "divide", "coalesce", "merge"]
        )

    @cached_property
    def _streams(self) -> list[Suggestion]:
        nodes = nodes_of(self.ui.project, self.draft) if self.draft.has_steps else []
        earlier = takewhile(lambda node: node.name != self._step, nodes)
        own = [Suggestion(name, "input") for name in self.draft.inputs if self.draft.has_steps]
        own += [Suggestion(stream.name, "step") for node in earlier for stream in node.gives]
        shared = [
            Suggestion(entry.name, "source" if entry.kind == "source" else entry.state)
            for entry in self.ui.state.entries.values()
            if entry.kind == "source" or (entry.state == "published" and entry.name != self.draft.name)
        ]
        return [*own[::-1], *sorted(shared, key=lambda option: option.detail != "source")]

    def _later(self, key: object, find: Callable[[Job], Sequence[Any]], patience: float = 0) -> Sequence[Any]:
        if key not in self._found:
            self._found[key] = ()
            self.ui.run(find, lambda found: self._found.update({key: found}), failed=lambda _: None, patience=patience)
        return self._found[key]


class PreviewedForm(Form):
    """Its `change` calls `ui.try_out`. What the preview finds wrong with that shows at its field."""

    ui: Workbench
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
        if isinstance(error, NeedsData):
            return None  # the rows are not here, which no field can change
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
