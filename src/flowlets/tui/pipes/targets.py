"""Lists every materialized pipeline: how its target is kept, and whether it is up to date."""

from __future__ import annotations

from collections.abc import Callable

from flowlets.authoring.drafts.draft import Ref
from flowlets.build.materialize import Status, refresh, statuses, verify
from flowlets.model.job import Job
from flowlets.tui.kit.lines import Line, fit, indented, spread, wrap
from flowlets.tui.kit.views import Cursor, Dialog
from flowlets.tui.workbench import Workbench

_STATES = {"current": ("✓ current", "good"), "behind": ("↓ behind", "warn"), "failed": ("✗ failed", "error")}
_DETAIL_ROWS = 5


class Targets(Dialog):
    ui: Workbench
    scope = "targets"
    wanted_width = 96

    def __init__(self, ui: Workbench) -> None:
        self.ui = ui
        self._statuses: list[Status] | None = None
        self._said: dict[str, tuple[str, str]] = {}  # what the last refresh or verify found, by pipeline
        self._cursor = Cursor()
        self._generation = -1

    @property
    def chosen(self) -> Status | None:
        return self._statuses[self._cursor.index] if self._statuses else None

    def sync(self) -> None:
        if self._generation != self.ui.state.generation:
            self._generation = self.ui.state.generation
            self.ui.run(lambda job: statuses(self.ui.project, job, update=False), self._take, slot="targets")

    def open_chosen(self) -> None:
        if self.chosen:
            self.close()
            self.ui.open(Ref("pipeline", self.chosen.pipeline), jump=True)

    def refresh(self, *, full: bool) -> None:
        def work(job: Job, pipeline: str) -> tuple[str, str]:
            outcome = refresh(self.ui.project, job, [pipeline], full=full)[-1]
            return str(outcome), "error" if outcome.error else "good"

        self._work("rebuilding" if full else "refreshing", work)

    def verify(self) -> None:
        def work(job: Job, pipeline: str) -> tuple[str, str]:
            detail = verify(self.ui.project, job, [pipeline])[-1].detail
            return (detail, "error") if detail else ("It equals a full recompute.", "good")

        self._work("verifying", work)

    def move(self, rows: int) -> None:
        self._cursor.move(rows, len(self._statuses or ()))

    def title(self) -> Line:
        return [("Targets", "title")]

    def wanted_height(self, width: int) -> int:
        return len(self._statuses or ()) + 2 + _DETAIL_ROWS if self._statuses else 1

    def draw(self, width: int, height: int) -> list[Line]:
        if not (chosen := self.chosen) or not self._statuses:
            empty = f" No pipeline is materialized. Open one, and press {self.ui.key_for('pipes.materialize')}."
            return [[(" Looking…" if self._statuses is None else empty, "muted")]]
        head = _row([("pipeline → target", "muted")], "strategy", ("state", "muted"), "rows", width - 2)
        found = self._statuses
        room = max(height - 2 - _DETAIL_ROWS, 1)
        rows = self._cursor.draw(len(found), lambda index: _status_row(found[index], width - 2), width, room, True)
        text, style = self._said.get(chosen.pipeline, ("", ""))
        why = "It is rebuilt in full, since " * (chosen.strategy == "rebuild" and chosen.state != "failed")
        details = wrap(why + chosen.reason, width - 2, "error" if chosen.state == "failed" else "")
        details = [*(wrap(text, width - 2, style) if text else []), *details]
        return [
            [(" ", ""), *((text, "muted") for text, _ in head)],
            *rows,
            [],
            *indented(details),
        ]

    def _take(self, found: list[Status]) -> None:
        if self._statuses is None and (draft := self.ui.state.draft):
            self._cursor.index = next((at for at, status in enumerate(found) if draft.name in status[:2]), 0)
        self._statuses = found
        self.move(0)

    def _work(self, label: str, work: Callable[[Job, str], tuple[str, str]]) -> None:
        if not (chosen := self.chosen):
            return

        def done(said: tuple[str, str]) -> None:
            self._said[chosen.pipeline] = said
            self.ui.reload()

        self.ui.run(lambda job: work(job, chosen.pipeline), done, label=f"{label} {chosen.target}", hold=True)


def _status_row(status: Status, width: int) -> Line:
    names = [(status.pipeline, ""), (" → ", "muted"), (status.target, "bold")]
    rows = "" if status.rows is None else f"{status.rows:,}"
    return _row(names, status.strategy or "", _STATES[status.state], rows, width)


def _row(names: Line, strategy: str, state: tuple[str, str], rows: str, width: int) -> Line:
    return spread(names, [(f"{strategy:<9}", "keyword"), *fit([state], 10), (f"{rows:>11}", "number")], width)
