"""What keeps a pipeline from running on Spark. It needs neither pyspark nor Java."""

from __future__ import annotations

from collections.abc import Iterator

from flowlets.compiler.plan import Plan
from flowlets.compiler.spark.context import Setting
from flowlets.compiler.spark.statement import Translation
from flowlets.model.errors import FlowletsError, blame
from flowlets.workspace.planning import Session
from flowlets.workspace.spark.outputs import targets
from flowlets.workspace.spark.sources import remote_format


def spark_faults(session: Session, plan: Plan) -> Iterator[FlowletsError]:
    """For a plan that binds. Each op that does not carry over is named once."""
    project, outputs = session.project, plan.outputs()
    translation = Translation(Setting(session, project.settings.timezone), lambda source: source.sql)
    faults = list(translation.refusals([*plan.all_streams().values(), plan.result()]))
    for name in session.sources:
        if project.catalog.find("source", name) and "://" in (
            (source := project.catalog.source(name)).value.path or ""
        ):
            try:
                with blame(source.place):
                    remote_format(source.value)
            except FlowletsError as fault:
                faults.append(fault)
    try:
        targets(project, outputs)
    except FlowletsError as fault:
        faults.append(fault)
    return iter({str(fault): fault for fault in faults}.values())
