"""Builds the project, shows its runs, traces a node or a column, pushes files and manages tokens."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, cast

from flowlets.authoring.drafts.draft import Ref
from flowlets.tui.actions import Actions, a_draft, a_project, kind_is
from flowlets.tui.kit.dialogs import Answer, Item, Picker, Question, TextView
from flowlets.tui.preview.pane import PreviewPane, a_column
from flowlets.tui.project.pane import ProjectPane
from flowlets.tui.workbench import Workbench

if TYPE_CHECKING:
    from flowlets.project.graph import Node
    from flowlets.tui.project.lineage import LineageDialog

action = Actions()

_A_NODE = kind_is("pipeline", "source")


def _on_a_node(ui: Workbench) -> str | None:
    return None if ui.part(ProjectPane).current else "the cursor is not on a source or a pipeline"


def _subject(ui: Workbench) -> Ref | None:
    """Find the node under the cursor of the Project pane, or else the one that is open."""
    if ui.focus == "project":
        row = ui.part(ProjectPane).current
        return Ref(*row.node) if row else None
    return None if _A_NODE(ui) or ui.draft.saved is None else ui.draft.ref


def _has_subject(ui: Workbench) -> str | None:
    return None if _subject(ui) else "this is for a saved source or pipeline"


@action("project.open", "Open it", keys="enter", panes="project", hint="open", needs=[_on_a_node])
def open_node(ui: Workbench) -> None:
    if ref := _subject(ui):
        _go_to(ui, ref)


def _go_to(ui: Workbench, ref: Ref) -> None:
    ui.open(ref, jump=True)
    ui.focus_on("preview" if ref.kind == "source" and not a_draft(ui) else "ops")


def _can_build(ui: Workbench) -> str | None:
    if ui.part(ProjectPane).building:
        return "a build is going on"
    return a_project(ui) or ("you may not write to the project" if ui.read_only else None)


@action(
    "project.build",
    "Build the project, or a part of it",
    keys="b",
    panes="project",
    hint="build",
    needs=[_can_build],
    shell=lambda _: ["build"],
    words="run update refresh make",
)
def build(ui: Workbench) -> None:
    pane = ui.part(ProjectPane)
    answers = [Answer("b", "everything that has changed", partial(pane.build, []))]
    if row := pane.current:
        name = row.node.name
        answers.append(Answer("u", f"{name}, and all upstream", partial(pane.build, [f"+{name}"])))
        answers.append(Answer("d", f"{name}, and all downstream", partial(pane.build, [f"{name}+"])))
    answers.append(Answer("F", "everything, changed or not", partial(pane.build, [], full=True)))
    body = "It pulls sources, updates targets, and runs write steps and checks."
    if ui.state.unsaved():
        body += " Unsaved edits are no part of it."
    ui.show(Question(f"Build {ui.project.env}" if ui.project.env else "Build", body, answers))


@action(
    "project.runs",
    "Show its runs",
    keys="r",
    panes="project",
    hint="its runs",
    needs=[_on_a_node, lambda ui: "they are shown" if ui.part(ProjectPane).only else None],
    shell=lambda ui: ["runs", ref.name] if (ref := _subject(ui)) else None,
    words="history log",
)
def runs_of_node(ui: Workbench) -> None:
    pane = ui.part(ProjectPane)
    pane.show_runs(True, pane.current.node.name if pane.current else None)


@action(
    "project.tab",
    "Show the run history, or the graph again",
    keys="] [",
    panes="project",
    hint="tabs",
    shell=lambda ui: ["runs" if ui.part(ProjectPane).on_runs else "graph"],
    words="runs log last night",
)
def turn_tab(ui: Workbench) -> None:
    ui.part(ProjectPane).show_runs(not ui.part(ProjectPane).on_runs)


@action(
    "project.failure", "Go to the next failure", keys="f", panes="project", hint="next failure", words="failed error"
)
def next_failure(ui: Workbench) -> None:
    if not ui.part(ProjectPane).go_to_failure():
        ui.say("Nothing has failed.", "good")


@action(
    "project.impact",
    "Show the rows that differ from a git branch or commit",
    keys="W",
    panes="project",
    hint="impact",
    needs=[a_project],
    shell=lambda _: ["impact"],
    words="impact review pull request compare diff",
)
def impact(ui: Workbench) -> None:
    from flowlets.build.impact.changes import since
    from flowlets.tui.kit.fields import Text
    from flowlets.tui.kit.form import Form
    from flowlets.tui.versions.differences import MOST_ROWS, Differences

    def accept(form: Form) -> None:
        revision = form["against"]
        title = f"Impact against {revision}" + (", without your unsaved edits" if ui.state.unsaved() else "")
        form.run(
            "comparing the rows",
            lambda job: since(ui.project, job, revision, params={}, most_rows=MOST_ROWS),
            lambda impacts: ui.show(Differences(title, impacts)),
        )

    help = "A branch, such as main, or a commit. The saved files are compared with it."
    field = Text("against", None, help, text="HEAD", proposed=True, required=True)
    ui.show(Form("Impact", [field], accept, verb="compare"))


@action("project.details", "Show all the details", keys="v", panes="project", words="cause error log")
def details(ui: Workbench) -> None:
    ui.show(TextView("Details", ui.part(ProjectPane).details))


@action(
    "project.back",
    "Go back to the graph",
    keys="escape",
    panes="project",
    needs=[lambda ui: None if ui.part(ProjectPane).on_runs and not ui.active.query else "it is shown"],
)
def back_to_graph(ui: Workbench) -> None:
    ui.part(ProjectPane).show_runs(False)


def _neighbours(ui: Workbench, *, down: bool) -> None:
    from flowlets.project.graph import Node

    graph, ref = ui.project.graph(), _subject(ui)
    assert ref
    start = Node("source" if ref.kind == "source" else "pipeline", ref.name)
    step: Callable[[Node], list[Node]] = graph.readers if down else graph.inputs
    reached, through = [start], {start: start}
    for node in reached:  # the nearest first
        for other in step(node):
            if other not in through:
                through[other] = node
                reached.append(other)

    def item(node: Node) -> Item:
        kind = "target" if node.kind == "source" and graph.writer_of(node.name) else node.kind
        return Item(
            node.name, Ref(*node), "directly" if through[node] == start else f"through {through[node].name}", kind
        )

    title = f"Who reads {ref.name}" if down else f"What {ref.name} reads"
    if len(reached) == 1:
        ui.say(f"Nothing reads {ref.name}." if down else f"{ref.name} reads nothing else in the project.")
    else:
        ui.show(Picker(title, [item(node) for node in reached[1:]], partial(_go_to, ui), verb="go there"))


_NODE_PANES = "project library versions ops graph"


@action(
    "project.reads",
    "Show what it reads",
    keys="<",
    panes=_NODE_PANES,
    hint="reads, readers",
    needs=[_has_subject],
    shell=lambda ui: ["graph", f"+{ref.name}"] if (ref := _subject(ui)) else None,
    words="upstream inputs dependencies depends parents",
)
def what_it_reads(ui: Workbench) -> None:
    _neighbours(ui, down=False)


@action(
    "project.readers",
    "Show who reads it",
    keys=">",
    panes=_NODE_PANES,
    hint="reads, readers",
    needs=[_has_subject],
    shell=lambda ui: ["uses", ref.name] if (ref := _subject(ui)) else None,
    words="downstream readers dependents uses children",
)
def who_reads_it(ui: Workbench) -> None:
    _neighbours(ui, down=True)


def _lineage(name: str, text: str, keys: str, words: str, *, down: bool) -> None:
    def command(ui: Workbench) -> list[str] | None:
        column = ui.part(PreviewPane).tab.column()
        return ["lineage", f"{ui.draft.name}.{column.name}", *(["--down"] if down else [])] if column else None

    @action(
        f"lineage.{name}",
        text,
        keys=keys,
        panes="preview lineage",
        hint="lineage",
        needs=[_A_NODE, a_column],
        shell=command,
        words=f"lineage {words}",
    )
    def follow(ui: Workbench) -> None:
        from flowlets.tui.project.lineage import show_lineage

        show_lineage(ui, down=down)


@action("lineage.go", "Go to the op, or to the column", keys="enter", panes="lineage", hint="go there")
def go_there(ui: Workbench) -> None:
    cast("LineageDialog", ui.active).go()


_lineage("up", "Show where the column comes from", "<", "sources origin upstream", down=False)
_lineage("down", "Show where the column goes", ">", "reaches used downstream", down=True)


@action("project.push", "Push a dbt project, SQL or Airfold files", needs=[a_project], words="import migrate yaml")
def push(ui: Workbench) -> None:
    from flowlets.tui.project.pushing import ask_what_to_push

    ask_what_to_push(ui)


@action("tokens.create", "Create a token for HTTP", needs=[a_project], words="api key scope access")
def create_token(ui: Workbench) -> None:
    from flowlets.tui.project import tokens

    tokens.create(ui)


@action("tokens.revoke", "List the tokens, or revoke one", needs=[a_project], words="api key http access")
def revoke_token(ui: Workbench) -> None:
    from flowlets.tui.project import tokens

    tokens.revoke(ui)
