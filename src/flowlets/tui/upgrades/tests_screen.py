"""Lists a flowlet's tests, runs them on the ops as they are now, and keeps new ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flowlets.authoring.drafts.draft import Draft, Ref, Table
from flowlets.authoring.drafts.loading import load
from flowlets.authoring.stored_tests import failure_of
from flowlets.build.literal_rows import column_values, names_in_rows
from flowlets.build.planning import planning
from flowlets.model import values
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.job import Job
from flowlets.model.names import used_id
from flowlets.model.tables import Column
from flowlets.model.versioned import Flowlet
from flowlets.preview.keep_test import previewed_test
from flowlets.project.documents import inline
from flowlets.tui.feed import Feed
from flowlets.tui.kit.browser import Browser, table_lines
from flowlets.tui.kit.fields import Text
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import Line, empty_state, spread, wrap
from flowlets.tui.workbench import Workbench

_SIGNS = {"- ": "removed", "+ ": "added"}


class TestsScreen(Browser):
    ui: Workbench
    scope = "tests"

    def __init__(self) -> None:
        super().__init__()
        self._tried: Table | None = None
        self._failures: list[FlowletsError | None] = []

    @property
    def tests(self) -> list[Table]:
        return list(self.ui.draft.data.get("tests", []))

    def sync(self) -> None:
        if (data := self.ui.draft.data) is self._tried:
            return

        def work(job: Job) -> list[FlowletsError | None]:
            flowlet = Flowlet.parse(data)
            with planning(self.ui.project, job, binding_only=True) as session:
                return [failure_of(session, flowlet, index, Location()) for index in range(len(flowlet.tests))]

        def take(failures: list[FlowletsError | None]) -> None:
            self._failures = failures

        self._tried, self._failures = data, []
        self.ui.run(
            work, take, failed=lambda error: take([error] * self.count()), label="testing", slot="upgrades.tests"
        )

    def replace(self, test: Table | None, label: str) -> None:
        """Put `test` in the place of the one under the cursor; None deletes that."""
        tests = self.tests
        tests[self.cursor.index : self.cursor.index + 1] = [test] if test else []
        self.ui.edit(self.ui.draft.with_keys(tests=tests or None), label)

    def rename(self) -> None:
        test = self.tests[self.cursor.index]
        name = Text("name", None, "What the test shows.", text=test["name"], required=True, proposed=True)
        self.ui.show(Form("Rename the test", [name], lambda form: self.replace(test | form.values(), "rename test")))

    def title(self) -> Line:
        return [(f"Tests of {self.ui.draft.title}", "title")]

    def status(self) -> Line:
        failing = sum(map(bool, self._failures))
        return [(f"{failing} failing", "error") if failing else ("all pass" * bool(self._failures), "good")]

    def count(self) -> int:
        return len(self.tests)

    def edition(self) -> object:
        return id(self._tried), len(self._failures)

    def empty(self, width: int, height: int) -> list[Line]:
        keep = (self.ui.key_for("upgrades.keep_test"), "keep the rows that matter as a test")
        return empty_state(width, height, "It has no tests yet.", keep)

    def row(self, index: int, width: int) -> Line:
        test = self.tests[index]
        mark = ("…", "faint") if not self._failures else ("✗", "error") if self._failures[index] else ("✓", "good")
        outcome = "an error" if "expect_error" in test else counted(len(test.get("expect", ())), "row")
        size = f"{len(test.get('given', ()))} → {outcome}"
        return spread([mark, (f" {test.get('name')}", "")], [(size, "muted")], width)

    def details(self, width: int) -> list[Line]:
        test, lines = self.tests[self.cursor.index], []
        if self._failures and (failure := self._failures[self.cursor.index]):
            head, *table = failure.cause.split("\n")
            lines += wrap(f"✗ {head}", width, "error")
            lines += [*([(text[2:], _SIGNS.get(text.lstrip()[:2], "muted"))] for text in table), []]
        if args := test.get("args"):
            lines += wrap("with " + ", ".join(f"{key} = {inline(raw)}" for key, raw in args.items()), width, "muted")
        parts = [
            ("Given", test.get("given", [])),
            *((f"And {name}", rows) for name, rows in test.get("tables", {}).items()),
            ("Expect", test.get("expect")),
            ("Rejected", test.get("expect_rejects")),
        ]
        for title, rows in parts:
            lines += [[(title, "title")], *_rows(rows)] if rows is not None else []
        if "expect_error" in test:
            lines += [[("Expect an error with", "title")], *wrap(f"  {test['expect_error']}", width)]
        return lines


def keep_test(ui: Workbench) -> None:
    """Add a test to the open flowlet, or to that of the selected step, and show it."""
    draft, step, feed = ui.draft, ui.state.step or ui.draft.steps[0], ui.part(Feed)
    target = draft if draft.kind == "flowlet" else _flowlet_draft(ui, step["flowlet"]["name"])
    tests = target.data.get("tests", [])

    def done(test: Table) -> None:
        if twin := next((other for other in tests if {**other, "name": ""} == {**test, "name": ""}), None):
            ui.say(f"These rows are the test {twin['name']!r} already.", "warn")
            return
        if draft is not target:
            ui.open(target.ref, jump=True)
        ui.edit(ui.draft.with_keys(tests=[*tests, test]), "add test")
        screen = ui.active if isinstance(ui.active, TestsScreen) else TestsScreen()
        if screen is not ui.active:
            ui.show(screen)
        screen.cursor.index = len(tests)
        rows = counted(len(test.get("given", ())), "row")
        ui.say(f"Kept {rows}. {ui.key_for('tests.save')} saves these very values into the flowlet's file.", "good")

    ui.run(
        lambda job: previewed_test(feed.previewer, job, draft, step, target),
        done,
        label="finding the rows that matter",
        hold=True,
    )


def _flowlet_draft(ui: Workbench, name: str) -> Draft:
    timeline = ui.state.timelines.get(ref := Ref("flowlet", used_id(name)))
    return timeline.now.draft if timeline else load(ui.project, ref, None)


def _rows(rows: Sequence[Table]) -> list[Line]:
    if not rows:
        return [[("  no rows", "muted")]]
    cells = {name: column_values(rows, name) for name in names_in_rows(rows)}
    numeric = {name for name, column in cells.items() if not any(isinstance(cell, str | list) for cell in column)}
    columns = [Column(name, "BIGINT" if name in numeric else "VARCHAR") for name in cells]
    return table_lines(columns, [tuple(map(_text, row)) for row in zip(*cells.values(), strict=True)])


def _text(cell: Any) -> str | None:
    if cell is None or cell == values.NULL_TABLE:
        return None
    return inline(cell) if isinstance(cell, list | dict) else values.as_text(cell)
