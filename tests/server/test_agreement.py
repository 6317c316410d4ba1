"""A command, the app, HTTP and Python give the same rows for any chain of ops, or all fail."""

import csv
import io
import shutil

import pytest
from hypothesis import given, settings
from properties.cases import cases

import flowlets
from flowlets.authoring.drafts.draft import Ref, Selection
from flowlets.authoring.drafts.loading import load
from flowlets.model.job import Job
from flowlets.preview.previewer import Previewer


def on_the_screen(project):
    """The header and the cells that the app's grid is given. None if it shows an error."""
    previewer = Previewer(project)
    preview = previewer.preview(Job(), load(project, Ref("pipeline", "p")), Selection("s"))
    if preview.error:
        return None
    with previewer.reading(Job(), preview.rows) as reader:
        cells = [[cell or "" for cell in preview.rows.row(reader, row)] for row in range(preview.rows.count)]
    return [[column.name for column in preview.rows.columns], *cells]


def test_every_front_gives_the_same_rows(api, lab):
    @settings(max_examples=settings().max_examples // 3)
    @given(cases())
    def agree(case):
        with case.project() as made:
            shutil.copytree(made.root, lab.root, dirs_exist_ok=True)
        lab.write("pipelines/p.toml", 'publish = "p"\n' + lab.read("pipelines/p.toml"))
        command, project = lab.cli("run", "p", "--format", "csv", status=None), flowlets.open_project(lab.root)
        reply, shown = api.get("/v1/pipes/p.csv"), on_the_screen(lab.project)
        if command.exit_code:
            assert (f"error: {reply.error(500)}\n" in command.stderr, shown) == (True, None)
            with pytest.raises(flowlets.FlowletsError):
                project.run("p")
            return
        assert reply.body == command.stdout_bytes
        assert shown == [row or [""] for row in csv.reader(io.StringIO(reply.text, newline=""))]
        project.export("p", lab.root / "rows.json")
        assert api.get("/v1/pipes/p.json").body == (lab.root / "rows.json").read_bytes()

    agree()
