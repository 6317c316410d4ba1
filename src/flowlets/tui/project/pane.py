"""Draws pane 6: the project's graph with each node's state, the run history, and a build as it goes."""

from __future__ import annotations

import threading
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from flowlets.model.display import counted
from flowlets.model.events import Event, NodeFinished, NodeStarted
from flowlets.model.job import Job
from flowlets.plan.drawing.lanes import cells
from flowlets.tui.kit.dialogs import filtered_title
from flowlets.tui.kit.lines import GAP, Line, acting, empty_state, fit, indented, joined, plain, spread, wrap
from flowlets.tui.kit.views import Cursor
from flowlets.tui.project.nodes import NodeRow, errors_by_node, node_rows
from flowlets.tui.workbench import Pane, Workbench

if TYPE_CHECKING:
    from flowlets.build.materialize import Status
    from flowlets.project.graph import Node
    from flowlets.project.project import Project
    from flowlets.project.runs import RunRecord

_STATES = {
    "built": ("✓", "good"),
    "unchanged": ("=", "muted"),
    "failed": ("✗", "error"),
    "broken": ("✗", "error"),
    "skipped": ("–", "warn"),
    "running": ("◌", "accent"),
    "interrupted": ("!", "warn"),
    "behind": ("↓", "warn"),
}
_RECENT_RUNS = 3000  # records, and a few more for each node
_POLL = 2  # seconds between two looks at a run of another process


def age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment.astimezone(UTC)).total_seconds()
    units = (("d", 86_400, 2), ("h", 3600, 1), ("min", 60, 1))  # each from so many of it
    return next(
        (f"{seconds // size:.0f} {unit} ago" for unit, size, least in units if seconds >= size * least), "just now"
    )


class ProjectPane(Pane):
    """It has the whole screen while it has the focus, and none of it otherwise."""

    scope, name = "project", "Project"

    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self.on_runs = False
        self.only: str | None = None  # the node whose runs are listed
        self.building: Job | None = None
        self._rows: list[NodeRow] = []
        self._runs: list[RunRecord] = []
        self._last: dict[str, RunRecord] = {}
        self._statuses: dict[str, Status] = {}
        self._live: dict[str, Event] = {}  # the last word on each node, in the build that goes on
        self._cursors = {False: Cursor(), True: Cursor()}
        self._loaded: tuple[int, bool] | None = None
        self._is_placed = False
        self._list_height = 0

    @property
    def rows(self) -> list[NodeRow]:
        words = self.query.casefold().split()
        if not words:
            return self._rows
        texts = (f"{row.node.name} {row.target or ''} {row.kind} {self._state(row)}".casefold() for row in self._rows)
        return [row for row, text in zip(self._rows, texts, strict=True) if all(word in text for word in words)]

    @property
    def runs(self) -> list[RunRecord]:
        words = self.query.casefold().split()
        return [
            run
            for run in self._runs
            if self.only in (None, run.name)
            and all(word in f"{run.name} {run.command} {run.state} {run.detail}".casefold() for word in words)
        ]

    @property
    def current(self) -> NodeRow | None:
        index = self._cursor.index
        if not self.on_runs:
            return next(iter(self.rows[index:]), None)
        run = next(iter(self.runs[index:]), None)
        return next((row for row in self._rows if run and run.name in (row.node.name, row.target)), None)

    @property
    def _cursor(self) -> Cursor:
        return self._cursors[self.on_runs]

    def show_runs(self, on_runs: bool, only: str | None = None) -> None:
        self.on_runs, self.only, self.query = on_runs, only, ""
        self._cursors[True] = Cursor()

    def sync(self) -> None:
        ui, is_seen = self.ui, self.ui.focus == self.scope
        if self.building and all(task.job is not self.building for task in ui.tasks.running):
            self.building = None
            ui.reload()
        if self._loaded == (ui.state.generation, is_seen):
            return
        was_left = self._loaded == (ui.state.generation, True)
        self._loaded = ui.state.generation, is_seen
        self._is_placed &= is_seen
        if is_seen or not (was_left or ui.scratch):
            self._load(is_seen)

    def _load(self, is_seen: bool) -> None:
        """Out of sight, only the history is read: the Library marks what failed."""
        project = self.ui.project

        def read(_: Job) -> tuple[list[NodeRow], list[RunRecord]]:
            from flowlets.project.runs import runs

            rows = node_rows(project.graph()) if is_seen else self._rows
            return rows, runs(project, limit=_RECENT_RUNS + 3 * len(rows))

        def take(found: tuple[list[NodeRow], list[RunRecord]]) -> None:
            self._rows, self._runs = found
            self._last = {run.name: run for run in reversed(self._runs)}
            if not self.building:
                self._live = {}
            self._note_failures()
            if is_seen:
                self._place_cursor()
                self._look_further(project)

        failed = None if is_seen else lambda _: None
        self.ui.run(read, take, failed=failed, slot="project", patience=0.5 if is_seen else 0)

    def _look_further(self, project: Project) -> None:
        def statuses(job: Job) -> list[Status]:
            from flowlets.build import materialize

            return materialize.statuses(project, job, update=False)

        def take(found: list[Status]) -> None:
            self._statuses = {status.pipeline: status for status in found}
            self._note_failures()

        def mark(errors: dict[Node, str]) -> None:
            self._rows = [row._replace(error=row.error or errors.get(row.node)) for row in self._rows]

        def look_again() -> None:
            self._loaded = None

        if self.building:
            return
        if any(run.state == "running" for run in self._last.values()):
            timer = threading.Timer(_POLL, self.ui.post, [look_again])
            timer.daemon = True
            timer.start()
            return
        if any(row.target for row in self._rows):
            self.ui.run(statuses, take, failed=lambda _: None, slot="statuses")
        self.ui.run(partial(errors_by_node, project), mark, failed=lambda _: None, slot="errors")

    def _note_failures(self) -> None:
        failed = {name for name, run in self._last.items() if run.state == "failed"}
        if self.ui.focus == self.scope:
            failed |= {name for name, status in self._statuses.items() if status.state == "failed"}
        self.ui.state.failed = failed & {ref.name for ref in self.ui.state.entries}  # one may have been deleted since

    def _place_cursor(self) -> None:
        """On coming in, go to what failed; else to what is open."""
        if not self._is_placed:
            draft, rows = self.ui.state.draft, list(enumerate(self.rows))
            failed = [index for index, row in rows if self._state(row) in ("failed", "broken")]
            opened = [index for index, row in rows if draft and draft.name in (row.node.name, row.target)]
            self._cursors[False].index, self._is_placed = [*failed, *opened, 0][0], True

    def go_to_failure(self) -> bool:
        states = [run.state for run in self.runs] if self.on_runs else [self._state(row) for row in self.rows]
        failed = [index for index, state in enumerate(states) if state in ("failed", "broken")]
        if failed:
            self._cursor.index = next((index for index in failed if index > self._cursor.index), failed[0])
        return bool(failed)

    def build(self, selectors: list[str], *, full: bool = False) -> None:
        ui = self.ui

        def work(job: Job) -> list[NodeFinished]:
            from flowlets.build.building import build

            def hear(event: Event) -> None:
                if isinstance(event, NodeStarted | NodeFinished):
                    ui.post(lambda: self._live.update({event.node: event}))

            job.listeners.append(hear)
            return build(ui.project, job, selectors, full=full)

        def done(results: list[NodeFinished]) -> None:
            counts = Counter(result.state for result in results)
            told = ", ".join(f"{count:,} {state}" for state, count in counts.items())
            nothing = "Nothing to build: no target, write step or check is among them."
            ui.say(f"Build: {told}." if told else nothing, "error" if counts["failed"] else "good")
            if counts["failed"] and not self.on_runs:
                self._is_placed = False
                self._place_cursor()

        ui.tasks.cancel("statuses")
        self._live, self._statuses = {}, {}
        self.building = ui.run(work, done, label="building", background=True)

    def filter(self, query: str) -> None:
        self.query, self._cursor.index = query, 0

    def move(self, rows: int) -> None:
        self._cursor.move(rows, len(self.runs if self.on_runs else self.rows))

    def click(self, x: int, y: int) -> None:
        if 0 < y <= self._list_height:
            self.move(self._cursor.top + y - 1 - self._cursor.index)

    def copy(self) -> str | None:
        return "\n".join(map(plain, self.details(10_000))) or None

    def title(self) -> Line:
        names = {False: "Project", True: f"Runs of {self.only}" if self.only else "Runs"}
        tabs = (
            [(name, "title underline")] if on_runs == self.on_runs else acting([(name, "muted")], "project.tab")
            for on_runs, name in names.items()
        )
        return filtered_title(joined(tabs, (" │ ", "muted")), self.query)

    def status(self) -> Line:
        counts = Counter(map(self._state, self._rows))
        shown = ("running", "failed", "broken", "skipped", "behind", *(("built", "unchanged") if self.building else ()))
        return joined(([(f"{counts[state]:,} {state}", _STATES[state][1])] for state in shown if counts[state]), GAP)

    def footnote(self) -> Line:
        return self._cursor.position(len(self.runs if self.on_runs else self.rows))

    def draw(self, width: int, height: int) -> list[Line]:
        rows, runs = self.rows, self.runs if self.on_runs else []
        count = len(runs if self.on_runs else rows)
        if not count:
            if self.query or not self.on_runs:
                return empty_state(width, height, "Nothing matches." if self.query else "No sources or pipelines yet.")
            return empty_state(width, height, "Nothing has run yet.", (self.ui.key_for("project.build"), "build"))
        self._list_height = min(count, max(height - 2 - max(height * 3 // 10, 2), 1))
        lanes = (
            max(rows[index].track.lanes for index in self._cursor.window(count, self._list_height)) if not runs else 0
        )

        def line(index: int) -> Line:
            return _run_line(runs[index], width - 2) if runs else self._node_line(rows[index], lanes, width - 2)

        titles = (
            ("started", "name", "command", "state", "rows", "took")
            if runs
            else ("", "", "", "state", "rows", "last run")
        )
        head = _columns(*([(word, "muted")] for word in titles), width=width - 2, first=13 if runs else 0)
        listed = self._cursor.draw(count, line, width, self._list_height, self.focused)
        details, room = self.details(width - 2), height - self._list_height - 2
        if len(details) > room:
            details[room - 1 :] = [[(self.ui.key_for("project.details"), "key"), (" shows it all", "muted")]]
        return [[(" ", ""), *head], *listed, [("─" * width, "border")], *indented(details)]

    def _state(self, row: NodeRow) -> str:
        name = row.node.name
        if live := self._live.get(name):
            return live.state if isinstance(live, NodeFinished) else "running"
        if row.error or self.building:
            return "broken" if row.error else ""
        last, status = self._last.get(row.node.name), self._statuses.get(name) if row.target else None
        if last and last.state not in ("built", "unchanged"):
            return last.state
        if status and status.state != "current":
            return status.state
        return last.state if last else ""

    def _node_line(self, row: NodeRow, lanes: int, width: int) -> Line:
        picture: Line = (
            []
            if self.query
            else [(mark, f"lane{lane % 6}") for mark, lane in cells(row.track, lanes, max(width // 5, 2))]
        )
        name = [(row.node.name, "" if row.node.kind == "source" else "bold")]
        if row.target not in (None, row.node.name):
            name.append((f" → {row.target}", "muted"))
        last, live = self._last.get(row.node.name), self._live.get(row.node.name)
        status = self._statuses.get(row.node.name) if row.target else None
        counts = (source.rows for source in (live if isinstance(live, NodeFinished) else None, status, last) if source)
        count = next((f"{number:,}" for number in counts if number is not None), "")
        if count and last and not live and not row.target:  # a batch is not the table
            count = {"ingest": "+", "retract": "-"}.get(last.command, "") + count
        when = "just now" if live else age(last.started_at) if last else ""
        kind = (status.strategy, "keyword") if status and status.strategy else (row.kind, "muted")
        return _columns(
            [],
            joined([picture, name]),
            [kind],
            _state_line(self._state(row)),
            [(count, "number")],
            [(when, "muted")],
            width=width,
        )

    def details(self, width: int) -> list[Line]:
        """Describe what the cursor is on. The cause of a failure comes first."""
        if self.on_runs:
            return next((_run_details(run, width) for run in self.runs[self._cursor.index :]), [])
        if (row := self.current) is None:
            return []
        last, live = self._last.get(row.node.name), self._live.get(row.node.name)
        status = self._statuses.get(row.node.name) if row.target else None
        lines = wrap(f"✗ {row.error}", width, "error") if row.error else []
        if isinstance(live, NodeFinished):
            lines += wrap(live.detail or live.state, width, "error" if live.state == "failed" else "")
        elif last and not row.error:
            lines += _run_details(last, width)
        if status and status.state != "failed":
            lines += wrap(f"{status.strategy}: {status.reason}", width, "muted")
        elif status and not row.error and not (last and last.state == "failed"):
            lines = wrap(status.reason, width, "error") + lines
        for heading, names in (("reads", row.reads), ("read by", row.readers)):
            lines += [[(f"{heading} ", "muted"), (", ".join(names), "")]] if names else []
        return lines


def _state_line(state: str) -> Line:
    return [(f"{_STATES[state][0]} {state}", _STATES[state][1])] if state else []


def _columns(
    lead: Line, name: Line, kind: Line, state: Line, rows: Line, last: Line, *, width: int, first: int = 0
) -> Line:
    wide = width >= 70
    right = [
        fit(kind, 9) if wide else [],
        fit(state, 13),
        fit(rows, 10, right=True) if wide else [],
        fit(last, 11, right=True),
    ]
    return spread([*fit(lead, first), *name], joined(right), width)


def _took(run: RunRecord) -> str:
    if run.seconds is None:
        return ""
    return f"{run.seconds:.1f} s" if run.seconds < 120 else f"{run.seconds / 60:.0f} min"


def _run_line(run: RunRecord, width: int) -> Line:
    return _columns(
        [(f"{run.started_at.astimezone():%m-%d %H:%M}", "muted")],
        [(run.name, "bold")],
        [(run.command, "keyword")],
        _state_line(run.state),
        [("" if run.rows is None else f"{run.rows:,}", "number")],
        [(_took(run), "muted")],
        width=width,
        first=13,
    )


def _run_details(run: RunRecord, width: int) -> list[Line]:
    facts = [f"run {run.run}", run.command, f"{run.started_at.astimezone():%Y-%m-%d %H:%M:%S %Z}", _took(run)]
    facts += [
        f"{run.rejected:,} rejected" if run.rejected else "",
        counted(run.warnings, "warning") if run.warnings else "",
    ]
    lines = [[*_state_line(run.state), (f"  {' · '.join(filter(None, facts))}", "muted")]]
    lines += wrap(run.detail, width, "error" if run.state == "failed" else "") if run.detail else []
    notices = (notice for notice in run.notices if notice not in run.detail)
    return [*lines, *(line for notice in notices for line in wrap(notice, width, "warn"))]
