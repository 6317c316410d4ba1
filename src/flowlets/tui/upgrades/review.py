"""Reviews an upgrade: who is on another version, what would change for each, and moving the ticked ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from flowlets.authoring.adopt.adoption import Match, find_matches
from flowlets.authoring.upgrade import report
from flowlets.authoring.upgrade.moves import Held, Move
from flowlets.authoring.upgrade.report import suspect_param
from flowlets.authoring.upgrade.review import Review, UpgradeResult
from flowlets.build.binding import bound
from flowlets.build.impact.report import Heading
from flowlets.build.planning import planning
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.tables import Column
from flowlets.model.versioned import Flowlet
from flowlets.project.listing import version_history
from flowlets.project.version_store import require_version_store
from flowlets.tui.kit.browser import Browser
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.kit.form import Form
from flowlets.tui.kit.lines import GAP, Line, empty_state, fit, joined, wrap
from flowlets.tui.ops.arguments import argument_fields
from flowlets.tui.versions.differences import MOST_ROWS, VERDICTS, block_lines
from flowlets.tui.workbench import Workbench

_SLOT = "upgrades.review"


class ReviewScreen(Browser):
    ui: Workbench
    scope = "review"

    def __init__(self, id: str, number: int | None, start_at: str | None = None) -> None:
        """`number` is the version to move to, by default the newest. The cursor starts at the pipeline `start_at`."""
        super().__init__()
        self.id, self.number, self._start_at = id, number, start_at
        self.args: dict[str, Mapping[str, object]] = {}  # by pipeline
        self.params: dict[str, object] = {}
        self.review: Review | None = None
        self.outcomes: list[UpgradeResult] = []  # of the first users; the others are on their way
        self.matches: list[Match] = []  # the steps that are no users, and have the version's ops
        self.ticked: set[str] = set()
        self.moved: set[str] = set()
        self._seen: dict[str, tuple[UpgradeResult, bool]] = {}  # in the review before this, and whether it was ticked

    @property
    def reference(self) -> str:
        return f"{self.id}@{self.number}" if self.number else self.id

    @property
    def users(self) -> Sequence[Move | Held]:
        return self.review.users if self.review else []

    @property
    def user(self) -> Move | Held | None:
        return self.users[self.cursor.index] if self.cursor.index < len(self.users) else None

    @property
    def outcome(self) -> UpgradeResult | None:
        return self._outcome(self.cursor.index)

    def movable(self) -> list[Move]:
        moves = [result.user for result in self._sound() if isinstance(result.user, Move)]
        return [move for move in moves if move.pipeline not in self.moved]

    def chosen(self) -> list[Move]:
        return [move for move in self.movable() if move.pipeline in self.ticked]

    def tick(self, pipelines: Iterable[str]) -> None:
        """Tick them all, or untick them if they all are."""
        names = set(pipelines)
        self.ticked = self.ticked - names if names <= self.ticked else self.ticked | names

    def start(self) -> None:
        """Review everything anew."""
        ui, reference, args, params = self.ui, self.reference, dict(self.args), dict(self.params)
        self._start_at = self.user.pipeline if self.user else self._start_at

        def done(review: Review) -> None:
            self._seen = {
                result.user.pipeline: (result, result.user.pipeline in self.ticked) for result in self._sound()
            }
            self.review, self.number, self.outcomes, self.reading = review, review.version.number, [], False
            self.ticked, self.moved, self.matches = set(), set(), []
            names = [user.pipeline for user in review.users]
            self.cursor.index = names.index(self._start_at) if self._start_at in names else 0
            ui.run(partial(self._compare, review), label="reviewing", slot=_SLOT)

        def failed(error: FlowletsError) -> None:
            if self.review is None:
                self.close()
            else:
                self.number, self.params = self.review.version.number, dict(self.review.params)
            ui.fail(error)

        ui.run(
            lambda _: Review(ui.project, reference, args_by_pipeline=args, params=params),
            done,
            failed=failed,
            label="finding users",
            hold=True,
        )

    def apply(self) -> None:
        review, chosen = self.review, self.chosen()
        assert review

        def done(_: None) -> None:
            self.moved |= {move.pipeline for move in chosen}
            self.ticked -= self.moved
            back = f"{self.ui.key_for('review.take_back')} rolls it back."
            self.ui.changed(f"Moved {counted(len(chosen), 'pipeline')} to v{self.number}. {back}")

        self.ui.run(lambda job: review.apply(job, chosen), done, label="moving", hold=True)

    def take_back(self) -> None:
        review = self.review
        moves = [user for user in self.users if isinstance(user, Move) and user.pipeline in self.moved]
        assert review

        def done(_: None) -> None:
            self.moved = set()
            self.ui.changed(f"Rolled back {counted(len(moves), 'pipeline')}.")

        self.ui.run(lambda _: review.take_back(moves), done, label="rolling back", hold=True)

    def close(self) -> None:
        self.ui.tasks.cancel(_SLOT)
        if self.moved:  # outside this screen, the undo key only edits the open draft
            back = f"{self.ui.key_for('upgrades.review')}, then {self.ui.key_for('review.version')}"
            self.ui.say(
                f"Moved {counted(len(self.moved), 'pipeline')} to v{self.number}. To roll back: {back}.", "good"
            )
        super().close()

    def title(self) -> Line:
        if not self.review:
            return [("Review", "title")]
        numbers = [use.version for user in self.users for use in user.steps]
        verb = "Roll back" if numbers and min(numbers) > self.review.version.number else "Upgrade"
        return [(f"{verb} to {self.review.version.title}", "title")]

    def status(self) -> Line:
        counts: Counter[str] = Counter(result.verdict for result in self.outcomes)
        found = [[(f"{counts[name]} {name}", style)] for name, (_, style) in VERDICTS.items() if counts[name]]
        waiting = len(self.users) - len(self.outcomes)
        return joined([*found, [(f"{waiting} to go", "muted")] * bool(waiting)], GAP)

    def footnote(self) -> Line:
        could = [(f"{counted(len(self.matches), 'more step')} could adopt it ", "warn")]
        offer = [*could, (self.ui.key_for("review.adopt"), "key")] if self.matches else []
        return joined([offer, super().footnote()], GAP)

    def count(self) -> int:
        return len(self.users)

    def edition(self) -> object:
        return self.review, self.outcome is None

    def empty(self, width: int, height: int) -> list[Line]:
        if not self.review:
            return []
        text = f"No step is on a version other than v{self.number}."
        return empty_state(width, height, text, (self.ui.key_for("review.version"), "choose a version to roll back to"))

    def row(self, index: int, width: int) -> Line:
        user, outcome = self.users[index], self._outcome(index)
        label, style = VERDICTS[outcome.verdict] if outcome else ("…", "faint")
        versions = ",".join(dict.fromkeys(f"v{use.version}" for use in user.steps))
        if outcome and outcome.movable and user.pipeline in self.moved:
            box, versions, (label, style) = ("   ", ""), f"v{self.number}", ("✓ moved", "good")
        elif outcome and outcome.movable:
            box = ("[x]", "accent bold") if user.pipeline in self.ticked else ("[ ]", "")
        else:
            box = ("   ", "")
        name_width = min(max(len(user.pipeline) for user in self.users), width // 3)
        parts = [[box], fit([(user.pipeline, "")], name_width + 1), [(f"{versions:<3}", "badge")]]
        said = report.summary(outcome, with_place=False) if outcome else ""
        return joined([*parts, fit([(label, style)], 10), [(said, "muted")]])

    def details(self, width: int) -> list[Line]:
        review, user, outcome = self.review, self.user, self.outcome
        assert review and user
        blocks = list(report.definition_changes(review.project, user, review.version))
        found = list(report.findings(outcome)) if outcome else [Heading("Running it both ways…")]
        # An error is what its author needs first; otherwise the cause reads better before its effect.
        lines = block_lines([*found, *blocks] if outcome and outcome.error else [*blocks, *found], width)
        return [*lines, *self._advice(outcome, width)]

    def _advice(self, outcome: UpgradeResult | None, width: int) -> list[Line]:
        if not outcome or outcome.movable:
            return []
        key = self.ui.key_for
        redo = f"{key('review.open')} opens the step, where {key('upgrades.edits')} can replace it with the version."
        other = f"{key('review.arguments')} sets arguments and params; {key('review.open')} opens the step."
        return [[], *wrap(redo if outcome.verdict == "edited" else other, width, "muted")]

    def _sound(self) -> list[UpgradeResult]:
        return [result for result in self.outcomes if result.movable]

    def _outcome(self, index: int) -> UpgradeResult | None:
        return self.outcomes[index] if index < len(self.outcomes) else None

    def _compare(self, review: Review, job: Job) -> None:
        for outcome in review.outcomes(job, MOST_ROWS):
            self.ui.post(partial(self._take, review, outcome))
        if isinstance(review.version.definition, Flowlet):
            self.ui.post(partial(self.matches.extend, find_matches(review.project, job, review.version)))

    def _take(self, review: Review, outcome: UpgradeResult) -> None:
        """What changes nothing is ticked. Any other tick is for what was seen, and lasts while that is the same."""
        if review is self.review:
            self.outcomes.append(outcome)
            seen, ticked = self._seen.get(outcome.user.pipeline, (None, False))
            if ticked if seen == outcome else outcome.movable and not outcome.impact.effects:
                self.ticked.add(outcome.user.pipeline)


_PARAM = "param "  # sets a pipeline's param apart from an argument of the same name


def choose_version(ui: Workbench, screen: ReviewScreen) -> None:
    def choose(number: int) -> None:
        screen.number, screen.args = number, {}
        screen.start()

    history = version_history(ui.project, require_version_store(ui.project.catalog, screen.id))
    items = [Item(past.label, past.version, past.message, f"{past.uses} on it") for past in history]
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
