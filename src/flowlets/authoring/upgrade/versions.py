"""Compares the rows that two versions of a flowlet, a fragment or a pipeline give."""

from __future__ import annotations

from flowlets.authoring.upgrade.moves import Move, find_moves
from flowlets.build.impact.changes import between, by_name
from flowlets.build.impact.comparison import Impact, Params, compare
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import split_version
from flowlets.project.lookup import resolve
from flowlets.project.project import Project
from flowlets.project.version_store import require_version
from flowlets.project.versions import load_version


def diff_rows(
    project: Project, job: Job, old: str, new: str | None = None, *, params: Params | None = None, most_rows: int = 0
) -> list[Impact]:
    """Compare `old` with `new`, by default the newest. The users of a flowlet are all put on one, then on the other."""
    references = old, new or split_version(old)[0]
    found = [
        resolve(project, split_version(reference)[0], ("flowlet", "fragment", "pipeline")) for reference in references
    ]
    if {kind for kind, _ in found} == {"pipeline"}:
        return by_name(between(project, job, *references, params=params, most_rows=most_rows))
    if found[0] != found[1]:
        raise FlowletsError("--rows compares two pipelines, or two versions of one flowlet or fragment")
    states, stuck = [], {}
    for reference in references:
        users = find_moves(
            project, load_version(*require_version(project.catalog, reference)).require_intact(), lambda _: {}
        )
        states.append(
            project.with_files(
                {str(user.after.place.file): user.after.place.text for user in users if isinstance(user, Move)}
            )
        )
        for user in (user for user in users if not isinstance(user, Move)):
            breaks = user.verdict == "breaks" and reference is references[1]
            stuck[user.pipeline] = Impact(user.pipeline, "breaks" if breaks else "unknown", error=user.reason)
    impacts = compare(states[0], states[1], job, params=params, most_rows=most_rows, doubt_empty=True)
    return by_name(({impact.name: impact for impact in impacts} | stuck).values())
