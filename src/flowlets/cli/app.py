"""The commands that start the terminal app."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flowlets.cli.common import current_project, notice
from flowlets.model.errors import FlowletsError

if TYPE_CHECKING:
    from flowlets.authoring.drafts.draft import Ref
    from flowlets.authoring.scratch import ScratchProject
    from flowlets.project.project import Project


@click.command("open")
@click.argument("targets", nargs=-1, metavar="[WHAT]...", type=click.Path(allow_dash=True, readable=False))
def open_(targets: tuple[str, ...] = ()) -> None:
    """Open the app on a project, or on files or a database.

    Data needs no project, and nothing is written beside it.

    \b
    flowlets open                        the project in this folder
    flowlets open pipelines/daily.toml   one of its definitions
    flowlets open orders.csv items.json  files, each as a table
    flowlets open exports/               the data files in a folder
    curl … | flowlets open -             standard input
    flowlets open app.sqlite             the tables of a database file
    flowlets open shop                   those of a connection, or of a URL
    """
    from flowlets.authoring.scratch import what_to_open

    if not targets:
        return _start(current_project())
    if "-" in targets and sys.stdin.isatty():
        raise FlowletsError("nothing is piped in", "try: cat orders.csv | flowlets open -")
    opened = what_to_open(*targets)
    if "-" in targets:
        with suppress(OSError):  # keys come from the terminal, now that the pipe is read
            os.dup2(os.open("/dev/tty", os.O_RDWR), sys.stdin.fileno())
    return _start(*opened)


@click.command()
@click.argument("folder", required=False, metavar="[DIR]", type=click.Path(path_type=Path))
@click.option("--sample", default="shop", show_default=True, metavar="NAME", help="Which sample project.")
def demo(folder: Path | None, sample: str) -> None:
    """Open the app on a copy of a sample project.

    The copy is in DIR, or else in your data folder. It keeps your edits from one start to the next.
    """
    from flowlets.project.demo import demo_project

    project = demo_project(sample, folder)
    if _on_a_terminal():
        _start(project)
    notice(f"the sample project is in {project.root}")


def _on_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _start(project: Project, first: Ref | None = None, scratch: ScratchProject | None = None) -> None:
    if not _on_a_terminal():
        raise FlowletsError("the app needs a terminal", "over SSH use ssh -t; in scripts, see `flowlets --help`")
    from flowlets.tui.app import FlowletsApp

    app = FlowletsApp(project, first, scratch)
    app.run()
    if not app.ui.tasks.ended(within=1):  # Python would wait for it; every write is atomic, so there is no need
        atexit._run_exitfuncs()
        os._exit(app.return_code or 0)
    if app.return_code:
        sys.exit(app.return_code)
