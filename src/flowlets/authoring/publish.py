"""Makes a draft an endpoint."""

from __future__ import annotations

from flowlets.build.binding import errors_of
from flowlets.build.planning import planning
from flowlets.model.errors import FlowletsError, NeedsData
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.project.catalog import Loaded
from flowlets.project.pipelines import changed, for_readers, update_pipeline
from flowlets.project.project import Project


def publish(project: Project, job: Job, name: str, endpoint: str | None = None, *, private: bool | None = None) -> str:
    """Publishes a pipeline, and returns the endpoint's name. It stays `private`, or not, unless told."""
    name = project.catalog.require("pipeline", name)

    def change(before: Loaded[Pipeline]) -> Pipeline:
        if before.value.to:
            fix = f"publish another pipeline that reads {before.value.to!r}"
            raise FlowletsError(f"{name!r} is materialized, and only a draft can be published", fix)
        keys = {
            "publish": endpoint or before.value.publish or name,
            "private": before.value.private if private is None else private,
        }
        after = Pipeline.parse({**for_readers(before.value, job).table(), **keys})
        if (other := project.graph().pipeline_named(str(after.publish))) not in (None, name):
            raise FlowletsError(
                f"the name {after.publish!r} is taken by the pipeline {other!r}", "choose another with --as"
            )
        with planning(project, job, binding_only=True) as session:
            for error in errors_of(session, changed(before, after)._replace(place=before.place)):
                if not isinstance(error, NeedsData):
                    raise error
        return after

    return str(update_pipeline(project, name, change, "publish").value.publish)
