"""Finds the saved fragment that a step uses."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from flowlets.model.errors import FlowletsError, Location, NotFound
from flowlets.model.names import used_id
from flowlets.model.pipeline import FragmentUse, Step
from flowlets.model.versioned import Fragment
from flowlets.plan.wiring import WiredStep, wire
from flowlets.project.project import Project
from flowlets.project.version_store import VersionStore
from flowlets.project.versions import load_version

_HOW_TO_GET = {False: "save it first: flowlets save FILE", True: "fetch its library: flowlets library update"}


def wired(project: Project, steps: Sequence[Step]) -> list[WiredStep]:
    return wire(steps, partial(used_fragment, project))


def used_fragment(project: Project, use: FragmentUse) -> tuple[Fragment, Location]:
    version_store = VersionStore(project.catalog, "fragment", used_id(use.name))
    if not project.catalog.exists(version_store.file(use.version)):
        saved = ", ".join(f"v{number}" for number in version_store.numbers())
        cause = (
            f"the fragment {use.name!r} has no saved version {use.version}"
            if saved
            else f"there is no fragment {use.name!r}"
        )
        raise NotFound(
            cause,
            f"use one of: {saved}" if saved else _HOW_TO_GET[bool(version_store.library)],
            Location(keys=("fragment",)),
        )
    version = load_version(version_store, use.version).require_intact()
    if use.digest not in (None, version.stamp.digest):
        raise digest_clash(version_store, use.version, "fragment")
    assert isinstance(version.definition, Fragment)
    return version.definition, version.place


def digest_clash(version_store: VersionStore, number: int, key: str) -> FlowletsError:
    cause = (
        f"the step's recorded digest does not match {version_store.id} v{number}: "
        f"two git branches may both have saved a v{number}"
    )
    fix = (
        f"run `flowlets mend {version_store.id}`, or take this v{number} with "
        f"`flowlets insert {version_store.id}@{number} PIPELINE --step STEP --replace`"
    )
    return FlowletsError(cause, fix, Location(keys=(key,)))
