"""The list of connections, the form for a new one, and the list of a database's tables."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import partial

from flowlets.authoring import connections
from flowlets.authoring.drafts.draft import Ref
from flowlets.build.pull import PullResult, pull
from flowlets.connectors.databases.driver import TableInfo
from flowlets.model.base import Secret
from flowlets.model.connection import Connection
from flowlets.model.display import counted
from flowlets.model.names import scheme_of
from flowlets.model.source import Source
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.kit.fields import Text, file_path
from flowlets.tui.kit.form import Form
from flowlets.tui.sources.add_form import show_added
from flowlets.tui.workbench import Workbench

_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


def open_connections(ui: Workbench) -> None:
    sources = ui.project.index.of_kind("source").values()
    items = []
    for name, connection in ui.project.settings.connections.items():
        used = sum((summary.get("connection") or "").lower() == name.lower() for summary in sources)
        place = Source().but(connection=name)
        opener = _open_bucket_form if _is_bucket(connection) else open_tables
        items.append(Item(name, partial(opener, ui, place), _shown(connection), counted(used, "source")))
    for path in sorted({summary["path"] for summary in sources if summary.get("is_database") and summary["path"]}):
        items.append(Item(path, partial(open_tables, ui, Source(path=path)), "a database file"))
    items.append(Item("New connection…", partial(open_connection_form, ui), "PostgreSQL, MySQL or S3"))
    items.append(Item("Database file…", partial(_open_file_form, ui), "SQLite or DuckDB"))
    ui.show(Picker("Connections", items, lambda then: then(), verb="open", width=90))


def open_connection_form(ui: Workbench) -> None:
    """The connection is tried first, and saved only if it answers."""
    url_help = "postgresql://user@host/database, mysql://… or s3://bucket; or $NAME of a variable that holds it."
    fields = [
        Text("name", None, "What sources and write steps call it.", required=True),
        Text("url", None, url_help, required=True),
        Text("password", "password in", "The name of the environment variable that holds it.", placeholder="none"),
        Text(
            "endpoint", None, "For a bucket that is not at AWS. Its keys are the AWS_* variables.", placeholder="none"
        ),
    ]

    def accept(form: Form) -> None:
        name, variable = form["name"], _VARIABLE.fullmatch(form["url"])
        keys = {"url": {"secret": variable[1]} if variable else form["url"], "endpoint": form["endpoint"]}
        keys["password"] = form["password"] and {"secret": form["password"].strip("${}")}
        connection = Connection.parse({key: value for key, value in keys.items() if value})

        def done(found: list[TableInfo]) -> None:
            ui.changed(f"Added the connection {name}.")
            place = Source().but(connection=name)
            if _is_bucket(connection):
                _open_bucket_form(ui, place)
            else:
                _show_tables(ui, place, found)

        form.run("connecting", lambda job: connections.add_connection(ui.project, job, name, connection), done)

    form = Form("New connection", fields, accept, verb="test and add")
    form.wanted_width = 100
    ui.show(form)


def open_tables(ui: Workbench, place: Source) -> None:
    ui.run(
        lambda job: connections.tables(ui.project, job, place),
        partial(_show_tables, ui, place),
        label="connecting",
        hold=True,
    )


def pull_now(ui: Workbench, names: Sequence[str]) -> None:
    def done(results: list[PullResult]) -> None:
        ui.reload()
        if error := next((result.error for result in results if result.error), None):
            ui.fail(error)
        else:
            said = "; ".join(f"{result.name}: {result.detail}" for result in results)
            ui.say(f"Pulled {said}." if results else "No source reads a database or a bucket.", "good")

    ui.run(lambda job: pull(ui.project, job, names), done, label="pulling")


def _show_tables(ui: Workbench, place: Source, found: Sequence[TableInfo]) -> None:
    """Choosing a table opens its source, which is added first if there is none."""
    known = {
        summary["table"]: name
        for name, summary in ui.project.index.of_kind("source").items()
        if summary.get("table") and (summary["path"], summary["connection"]) == (place.path, place.connection)
    }

    def choose(table: str) -> None:
        if table in known:
            ui.open(Ref("source", known[table]))
            ui.focus_on("preview")
            return
        source = place.but(table_name=table)
        name = Text(
            "name", None, "What steps call it.", text=connections.name_for(source), proposed=True, required=True
        )
        ui.show(Form(f"Add {table}", [name], lambda form: _add(ui, form, source), verb="pull"))

    items = []
    for name, kind, rows in found:
        size = "" if rows is None else f"about {counted(rows, 'row')}"
        detail = "" if kind == "table" else kind
        items.append(Item(name, name, f"source {known[name]}" if name in known else detail, size))
    ui.show(Picker(f"Tables of {place.address}", items, choose, empty="No table is found.", verb="open", width=90))


def _open_file_form(ui: Workbench) -> None:
    def accept(form: Form) -> None:
        place = connections.place_of(ui.project, form["file"], None)
        form.run("reading", lambda job: connections.tables(ui.project, job, place), partial(_show_tables, ui, place))

    file = Text("file", None, "A SQLite or DuckDB database.", required=True, complete=file_path())
    ui.show(Form("Database file", [file], accept, verb="list its tables"))


def _open_bucket_form(ui: Workbench, place: Source) -> None:
    url = ui.project.settings.connections[place.connection or ""].url
    start = f"{url.rstrip('/')}/" if isinstance(url, str) else "s3://"
    fields = [
        Text("path", None, "An object, a glob, a folder or a Delta table.", text=start, required=True),
        Text("name", None, "What steps call it."),
    ]
    title = f"Add from {place.connection}"
    ui.show(Form(title, fields, lambda form: _add(ui, form, place.but(path=form["path"])), verb="pull"))


def _add(ui: Workbench, form: Form, source: Source) -> None:
    name = form["name"]
    form.run("pulling", lambda job: connections.add_pulled(ui.project, job, source, name), partial(show_added, ui))


def _is_bucket(connection: Connection) -> bool:
    url = connection.url
    return scheme_of(os.environ.get(url.secret) if isinstance(url, Secret) else url) == "s3"


def _shown(connection: Connection) -> str:
    url = connection.url
    return f"${url.secret}" if isinstance(url, Secret) else re.sub(r"(?<=//).*@|\?.*", "", url)
