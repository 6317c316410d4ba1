"""The `flowlets` command. Each subcommand is imported when it is asked for.

A new command is one module here, of its own name, that says under which `HEADING` of --help it goes.
"""

from __future__ import annotations

import atexit
import gc
import os
from functools import partial
from importlib import import_module
from typing import Any

import click

from flowlets.model.display import printable
from flowlets.model.errors import Cancelled, FlowletsError, suggest
from flowlets.model.version import VERSION

# Each heading of --help, with the modules that hold several commands, or one of another name.
SECTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "Start": {"app": ("demo", "open"), "project": ("init",), "add": ("add",)},
    "Run": {"rows": ("run", "count", "apply", "sql"), "project": ("check",), "testing": ("test",)},
    "Look": {"browse": ("list", "show", "history", "diff", "uses", "streams")},
    "Version and reuse": {
        "library": ("save", "insert", "tag", "revert", "archive", "restore", "delete"),
        "upgrades": ("upgrade",),
        "reuse": ("extract", "adopt", "mend"),
    },
    "Publish and store": {
        "library": ("publish",),
        "targets": ("materialize", "refresh", "verify", "status"),
        "stored": ("ingest", "batches", "retract"),
        "push": ("push",),
        "serve": ("serve", "token"),
    },
    "Set up": {"setup": ("completion", "schema")},
}
_MODULES = {name: module for section in SECTIONS.values() for module, names in section.items() for name in names}


def headings() -> dict[str, list[str]]:
    """List the names of all commands, under the headings of --help."""
    found = {heading: [name for names in modules.values() for name in names] for heading, modules in SECTIONS.items()}
    for name in _module_names():
        if name not in _MODULES and _command(name):
            found.setdefault(import_module(f"{__package__}.{name}").HEADING, []).append(name)
    return found


def _module_names() -> list[str]:
    from pkgutil import iter_modules

    return [module.name for module in iter_modules(import_module(__package__).__path__)]


def _command(name: str) -> click.Command | None:
    if name not in _MODULES and name not in _module_names():
        return None
    members = vars(import_module(f"{__package__}.{_MODULES.get(name, name)}")).values()
    return next((member for member in members if isinstance(member, click.Command) and member.name == name), None)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in headings().values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in headings().items():
            commands = [(name, _command(name)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(11), command.get_short_help_str(64)) for name, command in commands if command]
                )

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not _command(args[0]) and not args[0].startswith("-") and not ctx.resilient_parsing:
            fix = (
                f"try `flowlets open {args[0]}`"
                if os.path.exists(args[0])
                else suggest(args[0], self.list_commands(ctx))
            )
            ctx.fail(printable(f"no such command {args[0]!r}; {fix}"))
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FlowletsError as error:
            click.echo(f"error: {printable(str(error), keep_lines=True)}", err=True)
        except (KeyboardInterrupt, Cancelled):
            click.echo("interrupted", err=True)
            raise click.exceptions.Exit(130) from None
        except OSError as error:
            click.echo(printable(f"error: {error.filename or 'the output'}: {error.strerror or error}"), err=True)
        raise click.exceptions.Exit(1)


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "folder", metavar="DIR", help="Work as if started in DIR.")
@click.option("--env", metavar="NAME", help="Use the [env.NAME] settings of flowlets.toml. Also FLOWLETS_ENV.")
@click.version_option(VERSION, message="flowlets %(version)s")
@click.pass_context
def flowlets(ctx: click.Context, folder: str | None, env: str | None) -> None:
    """Write a data transform once, version it, and reuse it.

    With no command, it opens the terminal app on the project in this folder. New here? Try `flowlets demo`.
    """
    if folder:
        os.chdir(folder)
    if env is not None:  # as a variable, it also reaches the processes that this one starts
        ctx.call_on_close(partial(os.environ.__setitem__, "FLOWLETS_ENV", os.environ.get("FLOWLETS_ENV", "")))
        os.environ["FLOWLETS_ENV"] = env
    if ctx.invoked_subcommand is None:
        ctx.invoke(_command("open") or flowlets)


def main() -> None:
    gc.set_threshold(300_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # nor is any worth looking for at the end, which would take a tenth of a second
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would read the metadata of every installed package
    flowlets(prog_name="flowlets")
