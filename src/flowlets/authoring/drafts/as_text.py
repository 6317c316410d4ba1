"""Converts a draft to the text of its file, and back: for editors, and for copying."""

from __future__ import annotations

from contextlib import suppress

from flowlets.authoring.drafts.draft import Draft, Table
from flowlets.authoring.drafts.loading import file_for
from flowlets.authoring.drafts.saving import model_of, pipeline_change
from flowlets.model.base import Model
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.params import Params
from flowlets.model.pipeline import EngineName, Steps
from flowlets.model.versioned import FlowletTest
from flowlets.project.documents import document, parse_toml
from flowlets.project.project import Project
from flowlets.project.versions import STAMP_KEYS


class _Chain(Model):
    """A flowlet that may not be finished."""

    name: str = ""
    description: str = ""
    params: Params = []
    ops: list[Table] = []
    tests: list[FlowletTest] = []


class _Steps(Model):
    """A fragment that may not be finished."""

    name: str = ""
    description: str = ""
    params: Params = []
    engine: EngineName = "duckdb"
    inputs: list[str] = []
    steps: Steps = []


def text_of(project: Project, draft: Draft) -> str:
    if (draft.broken or draft.kind == "source") and not draft.unsaved and (file := file_for(project, draft)):
        return project.catalog.open(file).text
    if draft.kind == "pipeline" and not draft.read_only:
        with suppress(FlowletsError):
            return pipeline_change(project, draft)[1].place.text
    return document(draft.data)


def data_in(draft: Draft, text: str) -> Table:
    """Returns what `text` says, if it has the shape of the draft's kind. Its ops may still be wrong."""
    place = Location(draft.title, text=text)
    data = {key: value for key, value in parse_toml(place).items() if key not in STAMP_KEYS}
    if draft.kind == "pipeline":
        model_of(draft.kind, data, place)
    else:
        (_Steps if draft.has_steps else _Chain).parse(data, place)
    return data
