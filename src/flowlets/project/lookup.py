"""Finds what a name on the command line or in the app stands for."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.model.errors import FlowletsError, NotFound, suggest
from flowlets.project.catalog import Kind, name_of
from flowlets.project.project import Project
from flowlets.project.version_store import find_version_store, version_stores

KINDS: tuple[Kind, ...] = ("flowlet", "fragment", "pipeline", "source")


def resolve(project: Project, name: str, kinds: Sequence[Kind] = KINDS) -> tuple[Kind, str]:
    """Returns the kind, and the name or id as the files spell it. `pipelines/NAME` and the like settle a tie."""
    folder, slash, bare = name.partition("/")
    if slash and (named := [kind for kind in KINDS if folder == f"{kind}s"]):
        kinds, name = [kind for kind in named if kind in kinds], name_of(bare)
    found = [(kind, spelt) for kind in KINDS if (spelt := _find(project, kind, name))]
    wanted = [(kind, spelt) for kind, spelt in found if kind in kinds]
    if [kind for kind, _ in wanted] == ["pipeline", "source"] and is_own_target(project, name):
        return wanted[kinds.index("source") < kinds.index("pipeline")]
    if len(wanted) > 1:
        both = " and ".join(f"a {kind}" for kind, _ in wanted)
        raise FlowletsError(f"{name!r} is {both}", "say " + " or ".join(f"{kind}s/{spelt}" for kind, spelt in wanted))
    if wanted:
        return wanted[0]
    if "source" in kinds and (target := project.graph().source(name)):  # a target that was never built
        return "source", target.name
    kinds = [kind for kind in KINDS if kind in kinds]
    what = " or ".join(filter(None, [", ".join(kinds[:-1]), *kinds[-1:]])) or "such thing"
    if found:
        fix = f"try `flowlets apply {found[0][1]} FILE`" if found[0][0] == "flowlet" and "source" in kinds else None
        raise NotFound(f"{name!r} is a {found[0][0]}, not a {what}", fix)
    raise NotFound(f"there is no {what} {name!r}", suggest(name, names_of(project, kinds)))


def is_own_target(project: Project, name: str) -> bool:
    """Tells whether a pipeline writes a target of its own name. `resolve` then takes the kind that is asked first."""
    (summary,) = project.index.summaries([project.catalog.file_of("pipeline", name)])
    return (summary.get("to") or summary.get("broken_to") or "").lower() == name.lower()


def names_of(project: Project, kinds: Sequence[str]) -> list[str]:
    return [name for kind in KINDS if kind in kinds for name in _names(project, kind)]


def _find(project: Project, kind: Kind, name: str) -> str | None:
    if kind == "pipeline" or kind == "source":
        return project.catalog.find(kind, name)
    version_store = find_version_store(project.catalog, name)
    return version_store.id if version_store and version_store.kind == kind else None


def _names(project: Project, kind: Kind) -> list[str]:
    if kind == "pipeline" or kind == "source":
        return project.catalog.names(kind)
    return [version_store.id for version_store in version_stores(project.catalog) if version_store.kind == kind]
