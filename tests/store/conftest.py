import json

import pytest

from flowlets.build.ingest import ingest
from flowlets.build.materialize import materialize, refresh, statuses, verify
from flowlets.build.planning import Targets
from flowlets.build.targets.inputs import TargetSession
from flowlets.build.targets.plan import plan_target
from flowlets.connectors.store.table import Table
from flowlets.engines.duckdb.row_diff.compare import diff_rows
from flowlets.model.job import Job


class Store:
    """A lab with one open project, for tests that write often."""

    def __init__(self, lab):
        self.lab, self.project, self.job = lab, lab.project, Job()

    def source(self, name, **columns):
        self.lab.write(f"sources/{name}.toml", "[columns]\n" + "".join(f"{k} = '{v}'\n" for k, v in columns.items()))

    def ingest(self, text, source="events", **options):
        """Targets are left behind, so that `refresh` tells what it had to do."""
        file = self.lab.write("batch.ndjson" if text.startswith("{") else "batch.csv", text)
        return ingest(self.project, self.job, source, file, **{"update": False, **options})

    def pipeline(self, steps, name="m"):
        """Each step is SQL, or a list of ops over the step before it; the first over `events`."""
        tables = [
            f'[[steps]]\nname = "s{at}"\n'
            + (
                f"sql = {json.dumps(step)}\n"
                if isinstance(step, str)
                else f'from = "{f"s{at - 1}" if at else "events"}"\nops = [{", ".join(step)}]\n'
            )
            for at, step in enumerate([steps] if isinstance(steps, str) else steps)
        ]
        self.lab.pipeline(name, "\n".join(tables))

    def materialize(self, steps, target="target", name="m"):
        self.pipeline(steps, name)
        materialize(self.project, self.job, name, target, replace=True)

    def refresh(self, name="m"):
        (outcome,) = refresh(self.project, self.job, [name])
        if outcome.error:
            raise outcome.error
        return outcome.action

    def status(self, name="m"):
        return next(each for each in statuses(self.project, self.job) if each.pipeline == name)

    def assert_equal_to_recompute(self):
        """In the same order too, which verify leaves unsaid where there are floats. Nothing may write meanwhile."""
        assert {verdict.detail for verdict in verify(self.project, self.job)} == {""}
        targets = Targets(self.project, self.job)
        with targets.session() as reader:
            session = TargetSession(self.project, self.job, reader.run.cursor, targets, {}, {})
            for pipeline, target in targets.graph.targets.items():
                plan = plan_target(
                    session, self.project.catalog.pipeline(pipeline), self.project.catalog.source(target)
                )
                sides = reader.run.query(reader.source(target)), session.run.query(plan.strategy.as_read())
                with diff_rows(reader.run.cursor, *sides) as diff:
                    assert diff.first_difference is None, self.lab.read(f"pipelines/{pipeline}.toml")

    def query(self, steps):
        """The rows, without the header."""
        self.pipeline(steps, "q")
        return self.lab.rows("run", "q")[1:]

    def table(self, name="events"):
        return Table(self.project.store_folder, name)

    def files(self, name="events"):
        return sorted(path.name for path in self.table(name).folder.glob("*.parquet"))


@pytest.fixture
def store(lab):
    return Store(lab)
