"""Runs scratch SQL over the project and the rows on the screen, remembers it, and keeps it as a step."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from flowlets.authoring.drafts.draft import Draft, Selection, Table
from flowlets.authoring.steps import free_name, stream_at, with_step_added
from flowlets.build.query import THIS, plan_query
from flowlets.ir.relation import Relation, upstream
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import quote_name
from flowlets.model.tables import Column
from flowlets.plan.sql.reads import mentions
from flowlets.preview.conditions import column_sql
from flowlets.preview.errors import catching
from flowlets.preview.phases import is_slow, sampled
from flowlets.preview.reader import PreviewReader
from flowlets.preview.rows import PreviewRows
from flowlets.preview.subject import Basis, DraftPlan
from flowlets.preview.view import RowView
from flowlets.tui.disk.autosave import recall_queries, remember_queries
from flowlets.tui.disk.following import Puller
from flowlets.tui.feed import Feed
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.kit.editor import SqlBox
from flowlets.tui.kit.fields import Suggestion
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.grid import Grid
from flowlets.tui.kit.lines import Line, fit, folded, indented
from flowlets.tui.ops.context import FormContext
from flowlets.tui.ops.op_form import with_ops_added
from flowlets.tui.pipes.sql_editor import complete_sql
from flowlets.tui.preview.pane import PreviewPane
from flowlets.tui.preview.sheet import SheetScreen, fetched
from flowlets.tui.saving.flow import free_ref, name_field
from flowlets.tui.state import UndoStack
from flowlets.tui.workbench import Workbench

_EDITOR_ROWS = 6  # while it is typed in, so that suggestions have room


class _Tables(FormContext):
    """What a query can read: `this`, the steps of the open draft, and every source and pipeline."""

    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui, ui.state.draft or Draft("pipeline", "", {"steps": []}))
        self.sheet = ui.part(PreviewPane).rows

    def is_step(self, name: str) -> bool:
        return self.draft.has_steps and name.partition(".")[0].lower() in (
            step["name"].lower() for step in self.draft.steps
        )

    def plan(self, subject: DraftPlan, reader: PreviewReader, sql: str, this: PreviewRows | None) -> Relation:
        def own(name: str) -> Relation | None:
            if name.lower() == THIS and this:
                return this.spot.rows
            if self.draft.kind == "pipeline" and name.lower() == self.draft.name.lower() and not self.is_step(name):
                with subject.planning(reader) as plan:
                    return plan.result()  # with its unsaved edits
            return subject.stream(reader, name).rows if self.is_step(name) else None

        return plan_query(subject.session, sql, own)

    def streams(self) -> list[Suggestion]:
        steps = [Suggestion(step["name"], "step") for step in self.draft.steps if self.draft.has_steps]
        entries = self.ui.state.entries
        shared = [Suggestion(ref.name, kind) for kind in ("source", "pipeline") for ref in entries if ref.kind == kind]
        return [*([Suggestion(THIS, "on screen")] if self.sheet.rows else []), *steps, *shared]

    def columns_of(self, stream: str | None) -> Sequence[Column]:
        if (stream or "").lower() == THIS and self.sheet.rows:
            return self.sheet.rows.columns
        if not stream or stream.lower() not in (known.text.lower() for known in self.streams()):
            return ()

        def find(job: Job) -> Sequence[Column]:
            with self.ui.part(Feed).previewer.looking(job, self.draft) as (subject, reader):
                return self.plan(subject, reader, f"FROM {quote_name(stream)}", None).columns

        return self._later(stream.lower(), find, patience=0.3)


class QueryScreen(SheetScreen):
    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui, "querying")
        self._tables = _Tables(ui)
        # Until a table is named, the columns on the screen are the likeliest.
        self._box = SqlBox("", partial(complete_sql, self._tables, default=THIS), ui.copy)
        self._history = recall_queries(ui)
        self._recalled = len(self._history)
        self._asked: tuple[str, int] | None = None  # the text that was run, and how many runs there were
        self._awaited = False  # the cursor goes to the rows when they come
        self._editor_rows = 0
        self._editing = True

    @property
    def sql(self) -> str:
        return self._box.text.strip()

    @property
    def editing(self) -> bool:
        return self._editing

    @editing.setter
    def editing(self, editing: bool) -> None:
        self._editing, self.scope = editing, "" if editing else "query"

    @property
    def takes_text(self) -> bool:
        return self.editing

    def sync(self) -> None:
        self._tables.sheet.sync()
        self._box.completion()  # starts looking for the columns of a table as soon as it is named
        if self._asked:
            sql = self._asked[0]
            this = self._tables.sheet.rows if THIS in (mention.name.lower() for mention in mentions(sql)) else None
            self.answer.ask((self._asked, this and (this.key, this.basis)), partial(self._work, sql, this))
        if self._awaited and not self.answer.pending:
            self._awaited, self.editing = False, self.answer.value is None
        super().sync()

    def _work(self, sql: str, this: PreviewRows | None, job: Job, report: Callable[[PreviewRows, Basis], None]) -> None:
        if self.ui.scratch:
            self.ui.part(Puller).copy(job, [mention.name for mention in mentions(sql)])
        with self.ui.part(Feed).previewer.looking(job, self._tables.draft, this) as (subject, reader):
            rows = self._tables.plan(subject, reader, sql, this)
            with catching():  # the whole will say what is wrong
                if is_slow(reader, rows) and (sample := sampled(reader, rows)):
                    report(fetched(reader, sample, "sample"), "sample")
            reads_this = this and any(relation.key == this.spot.rows.key for relation in upstream([rows]))
            basis = this.basis if this and reads_this and this.basis != "exact" else subject.basis(rows)
            report(fetched(reader, rows, basis), basis)
            reader.compute(rows)

    def press(self, key: str) -> bool:
        box = self._box
        if not self.editing:
            return False
        self._awaited = False
        line, last = box.buffer.spot[0], box.text.count("\n")
        if key == "enter" and not box.is_choosing():
            self._run()
        elif key == "ctrl+s":
            self.keep()
        elif key == "ctrl+o":
            self._pick_from_history()
        elif key == "shift+tab" and self.sheet.rows:
            self.editing = False
        elif (key, line) in (("up", 0), ("down", last)) and not box.offered():
            self._recall(self._recalled + (1 if key == "down" else -1))
        else:
            box.press("enter" if key == "ctrl+j" else key, self._error())
        return True

    def _run(self) -> None:
        self._box.dismiss()
        if self.sql:
            self._remember()
            self._asked, self._awaited = (self._box.text, self._asked[1] + 1 if self._asked else 0), True
            sheet = self.sheet
            sheet.view, sheet.history, sheet.marked, sheet.search, sheet.grid = RowView(), [], (), None, Grid()
            sheet.cells = None
            self.answer.forget()

    def _remember(self) -> None:
        if self.sql and self._history[-1:] != [self.sql]:
            self._history = [*(old for old in self._history if old != self.sql), self.sql]
            with suppress(FlowletsError):  # it is only a convenience
                remember_queries(self.ui, self._history)
        self._recalled = len(self._history) - bool(self.sql)

    def _recall(self, index: int) -> None:
        """Put an earlier query in the editor. What was typed there joins them."""
        if 0 <= index <= len(self._history):
            text = [*self._history, ""][index]
            if self.sql not in self._history:
                self._remember()
            self._recalled = index if text else len(self._history)
            self._box.buffer.replace(0, len(self._box.text), text)

    def _pick_from_history(self) -> None:
        items = [Item(" ".join(sql.split()), index) for index, sql in enumerate(self._history)][::-1]
        empty = "Nothing matches." if items else "Queries that you run are listed here."
        self.ui.show(Picker("Earlier queries", items, self._recall, empty=empty, verb="take", width=120))

    def keep(self) -> None:
        """Add the query to the open pipeline if it reads that; else make a new pipeline of it."""
        ui, tables, sql = self.ui, self._tables, self.sql
        if not sql or self._error():
            raise FlowletsError("there is no query that runs", "write one, and press Enter")
        names = [mention.name.lower() for mention in mentions(sql)]
        draft, stream = tables.draft, None
        if THIS in names and tables.sheet.rows:
            draft, stream = self._up_to_this()
            sql = _renamed(sql, stream)
        if draft.has_steps and (stream or any(map(tables.is_step, names))):
            name = free_name(ui.project, draft, "query")
            edited = with_step_added(ui.project, draft, {"name": name, "sql": sql}, draft.steps[-1]["name"])
            ui.edit(edited, "add query", Selection(name))
            self._kept(name, stream)
        else:
            earlier = draft.steps if stream and stream != draft.name else []
            accept = partial(self._keep_as_pipeline, earlier, sql, stream)
            ui.show(Form("Keep it as a new pipeline", [name_field("pipeline")], accept, verb="keep"))

    def _up_to_this(self) -> tuple[Draft, str]:
        """Find the stream that `this` stands for. The view becomes ops, so that the step gives the same rows."""
        ui, viewed = self.ui, self._tables.sheet.viewed.value
        draft, selection = with_ops_added(ui, viewed.ops) if viewed and viewed.ops else (ui.draft, ui.state.selection)
        ops = draft.ops(selection.step)
        if draft.kind == "flowlet":
            raise FlowletsError("a flowlet holds only ops", "ask it of a source or a pipeline, and keep it there")
        if not selection.stream and selection.op is not None and selection.op < len(ops) - 1:
            raise FlowletsError("`this` is in the middle of a step, where no SQL can read", "select the step's last op")
        if draft.kind == "source":
            return draft, draft.steps[0]["name"] if ops else draft.name
        return draft, stream_at(ui.project, draft, selection)

    def _keep_as_pipeline(self, earlier: list[Table], sql: str, stream: str | None, form: Form) -> None:
        ui = self.ui
        draft = Draft(*free_ref(ui, "pipeline", form["name"].strip()), {"steps": earlier})
        name = free_name(ui.project, draft, "query")
        if earlier:
            ui.state.timelines.pop(ui.draft.ref, None)  # the source's ops go on in the pipeline
        ui.enter(UndoStack.starting(draft.with_steps([*earlier, {"name": name, "sql": sql}])))
        self._kept(name, stream)

    def _kept(self, step: str, stream: str | None) -> None:
        if stream:
            self._tables.sheet.view = RowView()
        self.close()
        self.ui.focus_on("ops")
        self.ui.say(
            f"The query is the step {step}. {self.ui.key_for('draft.save')} saves {self.ui.draft.name}.", "good"
        )

    def cancel(self) -> None:
        if not self.editing:
            super().cancel()
        elif self._box.dismiss():
            return
        elif self.ui.tasks.slow():
            self.ui.do("app.stop")
        else:
            self.close()

    def shut_down(self) -> None:
        self._remember()
        super().shut_down()

    def paste(self, text: str) -> None:
        self.editing = True
        self._box.paste(text)

    def move(self, rows: int) -> None:
        self.sheet.move(rows)

    def click(self, x: int, y: int) -> None:
        self.editing = y <= self._editor_rows or self.sheet.rows is None
        if y < self._editor_rows:
            self._box.click(x, y)
        elif not self.editing:
            self.sheet.click(x, y - self._editor_rows - 1)

    def drag(self, x: int, y: int) -> None:
        if self.editing:
            self._box.click(x, y, selecting=True)

    def title(self) -> Line:
        return [("SQL", "title")]

    def hints(self) -> list[tuple[str, str]]:
        if not self.editing:
            return super().hints()
        now = self._box.hints(self._error())
        usual = [("^j", "new line"), ("↑", "earlier"), ("^o", "history"), ("^s", "keep"), ("esc", "close")]
        return [("enter", "run"), *now, *([] if "esc" in dict(now) else usual)]

    def draw(self, width: int, height: int) -> list[Line]:
        error, lines = self._error(), self._box.text.count("\n") + 1
        wanted = max(lines + 2 * bool(error), _EDITOR_ROWS) if self.editing else lines
        self._editor_rows = max(min(wanted, height // (2 if self.editing else 4)), 1)
        editor = self._box.draw(width, self._editor_rows, error, focused=self.editing)
        room = height - self._editor_rows - 1
        if self.sheet.rows:
            below = self.sheet.draw(width, room, not self.editing)
        elif self._asked and not self.answer.error:
            below = self.waiting(self.answer, width, room)
        else:
            below = self._catalog(width)
        return [*editor, [("─" * width, "border")], *below]

    def _error(self) -> FlowletsError | None:
        error = self.answer.error if self._asked and self._asked[0] == self._box.text else None
        if error and error.place.file:  # it is in something that the query reads
            return FlowletsError(f"{error.place}: {error.cause}", error.fix)
        return error

    def _catalog(self, width: int) -> list[Line]:
        """List what there is to read, in the place of the rows."""
        rows, draft, known = self._tables.sheet.rows, self._tables.draft, self._tables.streams()
        sections: dict[str, Line] = {}
        if rows:
            size = counted(rows.count, "row") if rows.basis == "exact" else "rows"
            sections[THIS] = [(f"the {size} of {draft.title} on the screen: ", "muted"), (_listed(rows.columns), "")]
        for kind in ("step", "source", "pipeline"):
            if names := [table.text for table in known if table.detail == kind]:
                sections[f"{kind}s"] = [(", ".join(names[:200]), "")]
        lines: list[Line] = []
        for heading, text in sections.items():
            wrapped = folded(
                [*fit([(heading, "key" if heading == THIS else "muted")], 11), *text], width - 2, indent=11
            )
            lines += [*wrapped[:2], [*wrapped[2][:-2], ("…", "muted")]] if len(wrapped) > 3 else wrapped
        return indented(lines)


def _listed(columns: Sequence[Column]) -> str:
    return ", ".join(column.name for column in columns[:200])


def _renamed(sql: str, stream: str) -> str:
    """Write a stream's name for `this`, which stays as an alias where columns are qualified with it."""
    is_qualifier = re.search(rf"\b{THIS}\"?\s*\.", sql, re.IGNORECASE)
    for mention in reversed(mentions(sql)):
        if mention.name.lower() == THIS:
            alias = f" AS {THIS}" if is_qualifier and not mention.aliased else ""
            sql = sql[: mention.start] + column_sql(stream) + alias + sql[mention.end :]
    return sql
